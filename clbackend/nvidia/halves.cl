// What the kernels share, over the intrinsics.

#define WARP (ITEM / 32)
#define LANE (ITEM % 32)
// A lane's row of a matrix, and its pair of columns.
#define LANE_ROW (LANE / 4)
#define LANE_PAIR (ITEM % 4)

INLINE float2 unpack(uint pair) { return BFLOAT ? as_float2((uint2)(pair << 16, pair & 0xffff0000)) : unpack_float16(pair); }
INLINE uint4 pack8(float8 x) { return (uint4)(pack(x.s0, x.s1), pack(x.s2, x.s3), pack(x.s4, x.s5), pack(x.s6, x.s7)); }
INLINE float fast_exp(float x) { return fast_exp2(x * M_LOG2E_F); }

// Over the four lanes that hold one row.
INLINE float row_max(float x) {
  x = fmax(x, shuffle_xor(x, 1));
  return fmax(x, shuffle_xor(x, 2));
}

INLINE float row_sum(float x) {
  x += shuffle_xor(x, 1);
  return x + shuffle_xor(x, 2);
}

// Reports whether this work-group is the last of count to get here. It then sees what the others wrote before they did.
INLINE bool arrives_last(global int *counter, int count, local int *arrival, int item) {
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (item == 0) {
    fence_device();
    *arrival = atomic_inc(counter);
    fence_device();
    if (*arrival == count - 1) *counter = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  return *arrival == count - 1;
}
