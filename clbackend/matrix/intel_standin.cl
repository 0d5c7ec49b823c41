// Each of a's eight components is a row of 32 bytes, which the lanes hold in order. A lane holds one column of b, and
// of the result.

#if BYTES
#define RESULTS int8
#else
#define RESULTS float8
#endif

#if LANES == 8
#define PARTS_OF_A int8
#define WORD_OF_A(part, k) intel_sub_group_shuffle(part, k)
#else
#define PARTS_OF_A short8
#define WORD_OF_A(part, k) (intel_sub_group_shuffle(part, 2 * k) & 0xffff | intel_sub_group_shuffle(part, 2 * k + 1) << 16)
#endif

INLINE RESULTS matrix_mad(PARTS_OF_A a, int8 b, RESULTS before) {
  uint parts[8], words[8];
  Sum sums[8];
  vstore8(convert_uint8(a), 0, parts), vstore8(as_uint8(b), 0, words), vstore8(before, 0, sums);
  LOOP(m, 8) LOOP(k, 8) sums[m] += word_product(WORD_OF_A(parts[m], k), words[k]);
  return vload8(0, sums);
}

#define intel_sub_group_i8_i8_matrix_mad_k32 matrix_mad
#define intel_sub_group_bf16_bf16_matrix_mad_k16 matrix_mad
#define intel_sub_group_f16_f16_matrix_mad_k16 matrix_mad

// A block read gives each lane the element at its own number, and those at strides of the subgroup's size.
#define STRIDED(type, p) (type)(p[0], p[LANES], p[2 * LANES], p[3 * LANES], p[4 * LANES], p[5 * LANES], p[6 * LANES], p[7 * LANES])
#define intel_sub_group_block_read8(from) STRIDED(uint8, ((from) + get_sub_group_local_id()))
#define intel_sub_group_block_read_us8(from) STRIDED(ushort8, ((from) + get_sub_group_local_id()))
