// Operands that are bytes less a zero point for each row. The unit multiplies them as signed bytes, x' = x - shift, and
// the shifts are put back at the end: sum(x w) = sum(x' w') + w_shift sum(x') + x_shift (sum(w') + K w_shift).

typedef struct {
  uint4 x[OWN_PIECES(TILE_M, VECTORS)], w[OWN_PIECES(TILE_N, VECTORS)];
  int x_totals[OWN_PIECES(TILE_M, VECTORS)], w_totals[OWN_PIECES(TILE_N, VECTORS)];
} Held;

#define FETCH_VECTOR(to, load, row, flip)                                                               \
  {                                                                                                     \
    uint words[4];                                                                                      \
    EACH(j, 4) {                                                                                        \
      int k = first + piece * 16 + j * 4;                                                               \
      uint word = as_uint(load(ARGS, corner.batch, row, TERM_AT(k))) ^ (flip ? 0x80808080 : 0);         \
      words[j] = PRESENT(k) ? word : 0;                                                                 \
    }                                                                                                   \
    to = vload4(0, words);                                                                              \
  }

INLINE void fetch(WITH_ARGS, Held *held, local Stage *stage, Corner corner, int first) {
  EACH_PIECE(TILE_M, VECTORS) FETCH_VECTOR(held->x[i], load_x, TOKEN(corner, row), X_UNSIGNED)
  EACH_PIECE(TILE_N, VECTORS) FETCH_VECTOR(held->w[i], load_w, WEIGHT_ROW(corner, row), W_UNSIGNED)
}

// Adds up 16 signed bytes, two at a time.
INLINE int total_of(uint4 bytes) {
  uint4 biased = bytes ^ 0x80808080, pairs = (biased & 0xff00ff) + (biased >> 8 & 0xff00ff);
  uint sums = pairs.s0 + pairs.s1 + pairs.s2 + pairs.s3;
  return (int)((sums & 0xffff) + (sums >> 16)) - 16 * 128;
}

INLINE void put(WITH_ARGS, Held *held, local Stage *stage) {
  EACH_PIECE(TILE_M, VECTORS) *place(X_TILE(stage), row, piece) = held->x[i], held->x_totals[i] += total_of(held->x[i]);
  EACH_PIECE(TILE_N, VECTORS) *place(W_TILE(stage), row, piece) = held->w[i], held->w_totals[i] += total_of(held->w[i]);
}

// The last step has been put twice.
INLINE void conclude(WITH_ARGS, Held *held, local Extra *extra, Corner corner, int split) {
  EACH_PIECE(TILE_M, 1) extra->x_shifts[row] = 128 * X_UNSIGNED - load_x_zero(ARGS, corner.batch, TOKEN(corner, row)), extra->x_totals[row] = 0;
  EACH_PIECE(TILE_N, 1) {
    int shift = 128 * W_UNSIGNED - load_w_zero(ARGS, corner.batch, WEIGHT_ROW(corner, row));
    extra->w_shifts[row] = shift, extra->w_totals[row] = split == 0 ? K * shift : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_PIECE(TILE_M, VECTORS) atomic_add(&extra->x_totals[row], held->x_totals[i] - total_of(held->x[i]));
  EACH_PIECE(TILE_N, VECTORS) atomic_add(&extra->w_totals[row], held->w_totals[i] - total_of(held->w[i]));
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE RESULT result_of(local const Extra *extra, int row, int column, int total) {
  return total + extra->w_shifts[column] * extra->x_totals[row] + extra->x_shifts[row] * extra->w_totals[column];
}
