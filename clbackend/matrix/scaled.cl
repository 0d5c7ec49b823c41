// Operands that are signed bytes with a scale for each block of 32: activations from quantise.cl, and weights of 4 or
// 8 bits. A word of 4-bit codes gives its even weights and then its odd ones.

#define BLOCKS (VECTORS / 2)

typedef struct {
  uint4 x[OWN_PIECES(TILE_M, VECTORS)];
  uint codes[OWN_PIECES(TILE_N, BLOCKS)][BITS], zeros[OWN_PIECES(TILE_N, BLOCKS)];
  float x_scales[OWN_PIECES(TILE_M, BLOCKS)], w_scales[OWN_PIECES(TILE_N, BLOCKS)];
} Held;

INLINE void fetch(WITH_ARGS, Held *held, local Stage *stage, Corner corner, int first) {
  EACH_PIECE(TILE_M, VECTORS) {
    int k = first + piece * 16;
    held->x[i] = start_copy(place(X_TILE(stage), row, piece), X + (corner.batch * M + TOKEN(corner, row)) * (K / 16) + TERM_AT(k) / 16, PRESENT(k));
  }
  EACH_PIECE(TILE_M, BLOCKS) {
    int k = first + piece * 32;
    float scale = X_SCALES[(corner.batch * M + TOKEN(corner, row)) * (K / 32) + TERM_AT(k) / 32];
    held->x_scales[i] = PRESENT(k) ? scale : 0;
  }
  EACH_PIECE(TILE_N, BLOCKS) {
    int n = corner.first_weights + WEIGHT_ROW(corner, row), k = TERM_AT(first + piece * 32);
    float scale = load_scale(ARGS, n, k / BLOCK);
    fetch_words(held->codes[i], CODES + (uint)find_codes(ARGS, n, k / (8 / BITS)), 4 * BITS);
    held->w_scales[i] = PRESENT(first + piece * 32) ? scale : 0, held->zeros[i] = (uint)load_zero(ARGS, n, k / BLOCK) * 0x01010101;
  }
}

INLINE void put(WITH_ARGS, Held *held, local Stage *stage) {
  EACH_PIECE(TILE_M, VECTORS) finish_copy(place(X_TILE(stage), row, piece), held->x[i]);
  EACH_PIECE(TILE_M, BLOCKS) stage->x_scales[piece][row] = held->x_scales[i];
  EACH_PIECE(TILE_N, BLOCKS) {
    stage->w_scales[piece][row] = held->w_scales[i];
    EACH(v, 2) {
#if BITS == 4
      uint4 codes = vload2(v, held->codes[i]).s0011 >> (uint4)(0, 4, 0, 4) & 0x0f0f0f0f;
      // With its top bit set, no byte borrows from the next.
      *place(W_TILE(stage), row, 2 * piece + v) = ((codes | 0x80808080) - held->zeros[i]) ^ 0x80808080;
#else
      *place(W_TILE(stage), row, 2 * piece + v) = vload4(v, held->codes[i]) ^ 0x80808080;
#endif
    }
  }
}
