// AMD's WMMA in waves of 32. Lanes l and l + 16 share a row, which is the instruction's b, and the columns are its a.
// In RDNA 3 both hold all of an operand's terms, and in RDNA 4 each holds one vector.

#define WARP (ITEM / 32)
#define LANE (ITEM % 32)
#define UPPER (LANE / 16)
#define OWN 1
#define SPAN 8
#define SUM(r, c) (c)
#define ROW_OF(r) (LANE % 16)

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#ifndef STAND_IN
INLINE float partner(float x) { return as_float(__builtin_amdgcn_permlanex16(0, as_uint(x), 0x76543210, 0xfedcba98, true, false)); }
#endif

#if RDNA == 3
#define COLUMN_OF(c) (2 * (c) + UPPER)
#define TERMS 16
#define FIRST_TERM 0
typedef uint8 Rows;

INLINE Rows load_rows(Tile t, int vector) { return (uint8)(*place(t, LANE % 16, vector), *place(t, LANE % 16, vector + 1)); }

INLINE void multiply(Sum *sums, Rows b, Rows a) {
#if BYTES
  int8 first = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(a.lo), true, as_int4(b.lo), vload8(0, sums), false);
  vstore8(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(a.hi), true, as_int4(b.hi), first, false), 0, sums);
#elif BFLOAT
  vstore8(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), vload8(0, sums)), 0, sums);
#else
  vstore8(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), vload8(0, sums)), 0, sums);
#endif
}
#else
#define COLUMN_OF(c) (8 * UPPER + (c))
#define TERMS 8
#define FIRST_TERM (8 * UPPER)
typedef uint4 Rows;

INLINE Rows load_rows(Tile t, int vector) { return *place(t, LANE % 16, vector + UPPER); }

INLINE void multiply(Sum *sums, Rows b, Rows a) {
#if BYTES
  int8 first = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(a.lo), true, as_int2(b.lo), vload8(0, sums), false);
  vstore8(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(a.hi), true, as_int2(b.hi), first, false), 0, sums);
#elif BFLOAT
  vstore8(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(a), as_short8(b), vload8(0, sums)), 0, sums);
#else
  vstore8(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), vload8(0, sums)), 0, sums);
#endif
}
#endif

typedef Rows Columns;
INLINE Columns load_columns(Tile t, int vector) { return load_rows(t, vector); }

#if !BYTES
INLINE Columns load_turned(Tile t, int vector) {
  uint words[TERMS / 2];
#define TERM(k) ((local const ushort *)place(t, FIRST_TERM + (k), vector + LANE / 8 % 2))[LANE % 8]
  EACH(i, TERMS / 2) words[i] = upsample(TERM(2 * i + 1), TERM(2 * i));
#if RDNA == 3
  return vload8(0, words);
#else
  return vload4(0, words);
#endif
}

INLINE Rows as_rows(const float *sums) {
#if RDNA == 3
  uint words[8];
  EACH(c, 8) {
    float other = partner(sums[c]);
    words[c] = pack(UPPER ? other : sums[c], UPPER ? sums[c] : other);
  }
  return vload8(0, words);
#else
  return pack8(vload8(0, sums));
#endif
}

INLINE float row_max(float x) { return fmax(x, partner(x)); }
INLINE float row_sum(float x) { return x + partner(x); }
#endif
