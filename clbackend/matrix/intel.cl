// Intel's cl_intel_subgroup_matrix_multiply_accumulate. A lane holds a whole row, which is the instruction's b. Its a
// is eight of the columns, with their terms spread over the lanes.

#define ATTRIBUTES __attribute__((intel_reqd_sub_group_size(LANES)))
#define WARP ((int)get_sub_group_id())
#define LANE ((int)get_sub_group_local_id())
#define OWN 1
#define SPAN 16
#define SUM(r, c) (c)
#define ROW_OF(r) LANE
#define COLUMN_OF(c) (c)

#if LANES == 8
#define EIGHT int8
#define BLOCK_READ(from) as_int8(intel_sub_group_block_read8((local const uint *)(from)))
#else
#define EIGHT short8
#define BLOCK_READ(from) as_short8(intel_sub_group_block_read_us8((local const ushort *)(from)))
#endif

#if BYTES
#define SUMS8 int8
#define MAD intel_sub_group_i8_i8_matrix_mad_k32
#elif BFLOAT
#define SUMS8 float8
#define MAD intel_sub_group_bf16_bf16_matrix_mad_k16
#else
#define SUMS8 float8
#define MAD intel_sub_group_f16_f16_matrix_mad_k16
#endif

#ifndef STAND_IN  // Some compilers that have these don't declare them.
SUMS8 __attribute__((overloadable)) MAD(EIGHT a, int8 b, SUMS8 sums);
uint8 __attribute__((overloadable)) intel_sub_group_block_read8(local const uint *from);
ushort8 __attribute__((overloadable)) intel_sub_group_block_read_us8(local const ushort *from);
#endif

typedef int8 Rows;
typedef struct {
  EIGHT halves[2];
} Columns;

INLINE Rows load_rows(Tile t, int vector) { return as_int8((uint8)(*place(t, LANE, vector), *place(t, LANE, vector + 1))); }

INLINE Columns load_columns(Tile t, int vector) {
  Columns columns;
  EACH(h, 2) columns.halves[h] = BLOCK_READ(place(t, 8 * h, vector));
  return columns;
}

INLINE void multiply(Sum *sums, Rows rows, Columns columns) {
  EACH(h, 2) vstore8(MAD(columns.halves[h], rows, vload8(h, sums)), h, sums);
}

#if !BYTES
INLINE Columns load_turned(Tile t, int vector) {
  Columns columns;
#if LANES == 8
  EACH(h, 2) columns.halves[h] = as_int8(upsample(as_ushort8(*place(t, 2 * LANE + 1, vector + h)), as_ushort8(*place(t, 2 * LANE, vector + h))));
#else
  EACH(h, 2) columns.halves[h] = as_short8(*place(t, LANE, vector + h));
#endif
  return columns;
}

INLINE Rows as_rows(const float *sums) { return as_int8((uint8)(pack8(vload8(0, sums)), pack8(vload8(1, sums)))); }
INLINE float row_max(float x) { return x; }
INLINE float row_sum(float x) { return x; }
#endif
