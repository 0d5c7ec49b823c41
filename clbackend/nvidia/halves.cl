// What the kernels share, over the intrinsics.

#define WARP (ITEM / 32)
#define LANE (ITEM % 32)
// A lane's row of a matrix, and its pair of columns.
#define LANE_ROW (LANE / 4)
#define LANE_PAIR (ITEM % 4)

INLINE uint4 pack8(float8 x) { return (uint4)(pack(x.s0, x.s1), pack(x.s2, x.s3), pack(x.s4, x.s5), pack(x.s6, x.s7)); }

// Over the four lanes that hold one row.
INLINE float row_max(float x) {
  x = fmax(x, shuffle_xor(x, 1));
  return fmax(x, shuffle_xor(x, 2));
}

INLINE float row_sum(float x) {
  x += shuffle_xor(x, 1);
  return x + shuffle_xor(x, 2);
}
