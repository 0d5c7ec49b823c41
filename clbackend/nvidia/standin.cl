// The intrinsics, for a runtime with Intel's subgroups. They define what the kernels rely on.
// Lane 4g+t of a warp holds row g of an 8 by 8 matrix of halves, and of that the pair of columns 2t and 2t+1.

#define STAND_IN 1
#define ATTRIBUTES __attribute__((intel_reqd_sub_group_size(32)))

INLINE float2 unpack_float16(uint pair) { return from_half2(as_ushort2(pair)); }

// Halves are float16, unless BFLOAT says bfloat16.
#if BFLOAT
#define WIDEN(pair) as_float2(convert_uint2(as_ushort2(pair)) << 16)
INLINE uint pack(float low, float high) {
  uint2 bits = as_uint2((float2)(low, high));
  return as_uint(convert_ushort2((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}
#else
#define WIDEN unpack_float16
INLINE uint pack(float low, float high) { return as_uint(to_half2((float2)(low, high))); }
#endif

// c += x y^T. x is 16 by 16: the top and bottom of its left half, then of its right. y is 8 by 16, and c is 16 by 8.
INLINE float4 mma_product(uint4 x, uint2 y) {
  int g = get_sub_group_local_id() / 4, t = get_sub_group_local_id() % 4;
  float4 c = 0;
  EACH(i, 8) {
    float2 top = WIDEN(intel_sub_group_shuffle(i < 4 ? x.s0 : x.s2, 4 * g + i % 4));
    float2 bottom = WIDEN(intel_sub_group_shuffle(i < 4 ? x.s1 : x.s3, 4 * g + i % 4));
    float2 left = WIDEN(intel_sub_group_shuffle(i < 4 ? y.s0 : y.s1, 8 * t + i % 4));
    float2 right = WIDEN(intel_sub_group_shuffle(i < 4 ? y.s0 : y.s1, 8 * t + 4 + i % 4));
    c += (float4)(dot(top, left), dot(top, right), dot(bottom, left), dot(bottom, right));
  }
  return c;
}

INLINE void mma(float *c, uint4 x, uint2 y) { vstore4(vload4(0, c) + mma_product(x, y), 0, c); }

// The same with four bytes in the place of each pair of halves. They are signed, unless the kernel says otherwise.
#ifdef ROW_BYTES
#define WIDEN_BYTES(type, word) convert_int4(PASTE(as_, type)(word))
#else
#define WIDEN_BYTES(type, word) convert_int4(as_char4(word))
#endif
INLINE void mma_bytes(int *c, uint4 x, uint2 y) {
  int g = get_sub_group_local_id() / 4, t = get_sub_group_local_id() % 4;
  for (int i = 0; i < 8; i++) for (int j = 0; j < 4; j++) {
    uint2 halves = j < 2 ? x.even : x.odd;
    int4 row = WIDEN_BYTES(ROW_BYTES, intel_sub_group_shuffle(i < 4 ? halves.s0 : halves.s1, 4 * g + i % 4));
    int4 products = row * WIDEN_BYTES(COLUMN_BYTES, intel_sub_group_shuffle(i < 4 ? y.s0 : y.s1, 8 * t + j % 2 * 4 + i % 4));
    c[j] += products.s0 + products.s1 + products.s2 + products.s3;
  }
}

// Loads four matrices. Lane 8m+r gives the address of row r of matrix m.
INLINE uint4 gather_matrices(local const uint4 *row, bool transposed) {
  int g = get_sub_group_local_id() / 4, t = get_sub_group_local_id() % 4;
  ushort halves[8];
  EACH(i, 8) {
    int r = transposed ? 2 * t + i % 2 : g, column = transposed ? g : 2 * t + i % 2;
    halves[i] = ((local const ushort *)intel_sub_group_shuffle((ulong)row, i / 2 * 8 + r))[column];
  }
  return as_uint4(vload8(0, halves));
}

INLINE uint4 load_matrices(local const uint4 *row) { return gather_matrices(row, false); }
INLINE uint4 load_transposed(local const uint4 *row) { return gather_matrices(row, true); }

// Transposes the matrix that a warp holds.
INLINE uint transpose(uint pair) {
  int g = get_sub_group_local_id() / 4, t = get_sub_group_local_id() % 4;
  uint first = intel_sub_group_shuffle(pair, 8 * t + g / 2), second = intel_sub_group_shuffle(pair, 8 * t + 4 + g / 2);
  return upsample((ushort)(second >> g % 2 * 16), (ushort)(first >> g % 2 * 16));
}

INLINE float shuffle_xor(float x, int mask) { return intel_sub_group_shuffle_xor(x, mask); }
INLINE uint shuffle_from(uint x, int lane) { return intel_sub_group_shuffle(x, lane); }

// Brings a line into the cache that all work-groups share.
INLINE void prefetch_line(global const void *from) {}

// Copies are committed in groups. AWAIT_COPIES waits until at most the newest pending groups are unfinished.
INLINE void copy_async(local uint4 *to, global const uint4 *from, bool present) { *to = present ? *from : 0; }
INLINE void commit_copies() {}
#define AWAIT_COPIES(pending)

// Loads what won't be needed again soon.
INLINE uint4 load_once(global const uint4 *from) { return *from; }
INLINE uint load_bytes_once(global const void *from, int count) {
  return count == 1 ? *(global const uchar *)from : count == 2 ? *(global const ushort *)from : *(global const uint *)from;
}

// Orders this work-item's accesses, and those that it has seen, as other work-groups see them.
INLINE void fence_device() { mem_fence(CLK_GLOBAL_MEM_FENCE); }

// These two are always in float16.
INLINE uint pair_fma(uint x, uint y, uint z) { return as_uint(to_half2(unpack_float16(x) * unpack_float16(y) + unpack_float16(z))); }
INLINE uint pair_mul(uint x, uint y) { return pair_fma(x, y, 0); }

// Each hexadecimal digit of picks chooses one of the eight bytes.
INLINE uint pick_bytes(uint low, uint high, uint picks) {
  uint4 bytes = convert_uint4((ulong4)upsample(high, low) >> convert_ulong4(8 * ((uint4)picks >> (uint4)(0, 4, 8, 12) & 7))) & 255;
  return bytes.s0 | bytes.s1 << 8 | bytes.s2 << 16 | bytes.s3 << 24;
}

INLINE uint and_or(uint x, uint mask, uint bits) { return (x & mask) | bits; }
INLINE float fast_exp2(float x) { return exp2(x); }
