// Operands of 16 bits. Activations are copied. Weights are COPIED too, or DECODED from their codes a PIECE at a time,
// or else loaded through an accessor, which reads any format.

#define ACROSS (DEPTH / PIECE)
#define CODE_BYTES (PIECE * BITS / 8)
// Weights are asked into the cache this many terms before they are loaded.
#define AHEAD 256

typedef struct {
#if COPIED
  uint4 halves;
#elif DECODED
  uint codes[CEIL_DIV(CODE_BYTES, 4)], high[2];
  float scale, zero, minimum;
#else
  float8 numbers;
#endif
  bool present;
} Piece;

typedef struct {
  uint4 x[OWN_PIECES(TILE_M, VECTORS)];
  Piece w[OWN_PIECES(TILE_N, ACROSS)];
} Held;

#if DECODED
// Under the exponent of 2^(23 - shift), a float's bit number shift counts as 1. So a code converts where it lies.
INLINE float level(WITH_ARGS, const Piece *p, int i) {
  int shift = i * BITS % 16;
  uint word = p->codes[i * BITS / 32] >> (i * BITS & 16), mask = (1 << BITS) - 1;
#if EXTRA_BITS || HAS_LEVELS
  word = (word >> shift & mask) | (p->high[i * EXTRA_BITS / 32] >> (i * EXTRA_BITS % 32) & ((1 << EXTRA_BITS) - 1)) << BITS;
  shift = 0, mask = (1 << (BITS + EXTRA_BITS)) - 1;
#endif
#if HAS_LEVELS
  return load_level(ARGS, word);
#else
  return as_float(and_or(word, mask << shift, (150 - shift) << 23)) - (float)(1 << (23 - shift));
#endif
}
#endif

INLINE void fetch(WITH_ARGS, Held *held, local Stage *stage, Corner corner, int first) {
  EACH_PIECE(TILE_M, VECTORS) {
    int k = first + piece * 8, index = find_x(ARGS, corner.batch, TOKEN(corner, row), TERM_AT(k));
    global const uint4 *from = (global const uint4 *)(X + (uint)(PADDED ? max(index, 0) : index));
    held->x[i] = start_copy(place(X_TILE(stage), row, piece), from, PRESENT(k) && (!PADDED || index >= 0));
  }
  EACH_PIECE(TILE_N, ACROSS) {
    Piece *p = &held->w[i];
    int n = WEIGHT_ROW(corner, row), k = TERM_AT(first + piece * PIECE), later = min(k + AHEAD, K - PIECE);
    p->present = PRESENT(first + piece * PIECE);
#if COPIED
    p->halves = start_copy(place(W_TILE(stage), row, piece), (global const uint4 *)(W + (uint)find_w(ARGS, corner.batch, n, k)), p->present);
    if (piece == 0) prefetch_line(W + (uint)find_w(ARGS, corner.batch, n, later));
#elif DECODED
    n += corner.first_weights;
    fetch_words(p->codes, CODES + (uint)find_codes(ARGS, n, k / (8 / BITS)), CODE_BYTES);
    p->high[0] = 0;
#if EXTRA_BITS
    fetch_words(p->high, HIGH_BITS + (uint)find_high_bits(ARGS, n, k / (8 / EXTRA_BITS)), PIECE * EXTRA_BITS / 8);
#endif
    p->scale = load_scale(ARGS, n, k / BLOCK), p->zero = load_zero(ARGS, n, k / BLOCK), p->minimum = 0;
#if HAS_MINIMUMS
    p->minimum = load_minimum(ARGS, n, k / BLOCK);
#endif
    prefetch_line(CODES + (uint)find_codes(ARGS, n, later / (8 / BITS)));
#ifdef SCALES
    prefetch_line(SCALES + (uint)find_scales(ARGS, n, later / BLOCK));
#endif
#else
    p->numbers = load_w(ARGS, corner.batch, n, k);
#endif
  }
}

INLINE void put(WITH_ARGS, Held *held, local Stage *stage) {
  EACH_PIECE(TILE_M, VECTORS) finish_copy(place(X_TILE(stage), row, piece), held->x[i]);
  EACH_PIECE(TILE_N, ACROSS) {
    const Piece *p = &held->w[i];
#if COPIED
    finish_copy(place(W_TILE(stage), row, piece), p->halves);
#elif DECODED
    float scale = p->present ? p->scale : 0, offset = p->present ? -p->zero * p->scale - p->minimum : 0;
    EACH(v, PIECE / 8) {
      float weights[8];
      EACH(j, 8) weights[j] = level(ARGS, p, v * 8 + j) * scale + offset;
      *place(W_TILE(stage), row, piece * (PIECE / 8) + v) = pack8(vload8(0, weights));
    }
#else
    *place(W_TILE(stage), row, piece) = p->present ? pack8(p->numbers) : 0;
#endif
  }
}
