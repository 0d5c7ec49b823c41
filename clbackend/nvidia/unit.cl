// mma.sync as the matrix package's unit. The rows are the instruction's x, and the columns two of its y.

#define OWN 2
#define SPAN 4
#define SUM(r, c) ((c) / 2 * 4 + (r) * 2 + (c) % 2)
#define ROW_OF(r) ((r) * 8 + LANE_ROW)
#define COLUMN_OF(c) ((c) / 2 * 8 + LANE_PAIR * 2 + (c) % 2)

typedef uint4 Rows;
typedef uint4 Columns;

INLINE Rows load_rows(Tile t, int vector) { return load_matrices(place(t, LANE % 16, vector + LANE / 16)); }
INLINE Columns load_columns(Tile t, int vector) { return load_matrices(place(t, LANE / 16 * 8 + LANE % 8, vector + LANE / 8 % 2)); }
INLINE Columns load_turned(Tile t, int vector) { return load_transposed(place(t, LANE % 16, vector + LANE / 16)); }
INLINE Rows as_rows(const float *sums) { return pack8(vload8(0, sums)); }

INLINE void multiply(Sum *sums, Rows rows, Columns columns) {
#if BYTES
  mma_bytes(sums, rows, columns.lo), mma_bytes(sums + 4, rows, columns.hi);
#else
  mma(sums, rows, columns.lo), mma(sums + 4, rows, columns.hi);
#endif
}

INLINE uint4 start_copy(local uint4 *to, global const uint4 *from, bool present) {
  copy_async(to, from, present);
  return 0;
}

INLINE void finish_copy(local uint4 *to, uint4 held) {}

INLINE void await_copies() {
  commit_copies();
  AWAIT_COPIES(0);
}
