// Lane l holds row l % 16 of a, and that column of b and of the result. In RDNA 3 it has all of their terms, and of the
// result the rows 2i + l / 16. In RDNA 4 it has the first or second half of the terms, and the rows 8 * (l / 16) + i.

#define ATTRIBUTES __attribute__((intel_reqd_sub_group_size(32)))

#if BYTES
#define RESULTS int8
#else
#define RESULTS float8
#endif

INLINE float partner(float x) { return intel_sub_group_shuffle_xor(x, 16); }

INLINE RESULTS wmma(uint8 a, uint8 b, int words, RESULTS before) {
  uint left[8], right[8], lane = get_sub_group_local_id();
  Sum sums[8];
  vstore8(a, 0, left), vstore8(b, 0, right), vstore8(before, 0, sums);
#if RDNA == 3
  LOOP(i, 8) LOOP(k, words) sums[i] += word_product(intel_sub_group_shuffle(left[k], lane / 16 * 17 + 2 * i), right[k]);
#else
  LOOP(i, 8) LOOP(h, 2) LOOP(k, words) {
    sums[i] += word_product(intel_sub_group_shuffle(left[k], 16 * h + lane / 16 * 8 + i), intel_sub_group_shuffle(right[k], 16 * h + lane % 16));
  }
#endif
  return vload8(0, sums);
}

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) wmma(as_uint8(a), as_uint8(b), 8, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) wmma(as_uint4(a).s01230123, as_uint4(b).s01230123, 4, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(signed_a, a, signed_b, b, c, clamps) wmma(as_uint4(a).s01230123, as_uint4(b).s01230123, 4, c)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(signed_a, a, signed_b, b, c, clamps) wmma(as_uint2(a).s01010101, as_uint2(b).s01010101, 2, c)
