// A unit made of dot products of two words. Lanes share nothing: each loads four rows and four columns as it multiplies.

#define WARP (ITEM / 16)
#define LANE (ITEM % 16)
#define OWN 4
#define SPAN 4
#define SUM(r, c) ((r) * 4 + (c))
#define ROW_OF(r) ((r) * 4 + LANE / 4)
#define COLUMN_OF(c) ((c) * 4 + LANE % 4)

#if defined(STAND_IN)
#define DOT(x, y, sum) (word_product(x, y) + sum)
#elif defined(AMD_DOTS) && BYTES
#define DOT(x, y, sum) __builtin_amdgcn_sdot4(x, y, sum, false)
#elif defined(AMD_DOTS)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define DOT(x, y, sum) __builtin_amdgcn_fdot2(as_half2(x), as_half2(y), sum, false)
#elif defined(ARM_DOTS)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define DOT(x, y, sum) arm_dot_acc(as_char4(x), as_char4(y), sum)
#elif defined(__opencl_c_integer_dot_product_input_4x8bit)  // Intel's older compilers have only this form.
#define DOT(x, y, sum) dot_acc_sat(as_char4(x), as_char4(y), sum)
#else
#define DOT(x, y, sum) (dot_4x8packed_ss_int(x, y) + sum)
#endif

typedef struct {
  Tile tile;
  int vector;
} Rows;
typedef Rows Columns;

INLINE Rows load_rows(Tile t, int vector) {
  Rows rows = {t, vector};
  return rows;
}

INLINE Columns load_columns(Tile t, int vector) { return load_rows(t, vector); }

INLINE void multiply(Sum *sums, Rows rows, Columns columns) {
  EACH(v, 2) {
    uint4 y[SPAN];
    EACH(c, SPAN) y[c] = *place(columns.tile, COLUMN_OF(c), columns.vector + v);
    EACH(r, OWN) {
      uint4 x = *place(rows.tile, ROW_OF(r), rows.vector + v);
      EACH(c, SPAN) {
        Sum first = DOT(x.s1, y[c].s1, DOT(x.s0, y[c].s0, sums[SUM(r, c)]));
        sums[SUM(r, c)] = DOT(x.s3, y[c].s3, DOT(x.s2, y[c].s2, first));
      }
    }
  }
}
