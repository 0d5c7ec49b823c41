// Reads quantised weights a run of RUN at a time, which is in one block. Loading and decoding are apart, so that
// a kernel can do other work while the words arrive.

#if PACKED
typedef struct {
  uint low[CEIL_DIV(RUN * CODE_BITS, 32)], high[CEIL_DIV(RUN * EXTRA_BITS + 1, 32)];
  float scale, zero, minimum;
} Run;

// Loads the bits of a row's run from k on, in one piece.
INLINE void load_words(uint *words, global const uchar *row, uint k, int bits) {
  global const uchar *first = row + k / 8 * bits;
  if (RUN * bits == 8) words[0] = *first;
  if (RUN * bits == 16) words[0] = *(global const ushort *)first;
  if (RUN * bits == 32) words[0] = *(global const uint *)first;
  if (RUN * bits == 64) vstore2(*(global const uint2 *)first, 0, words);
  EACH(i, RUN * bits / 128) vstore4(((global const uint4 *)first)[i], i, words);
}

INLINE void load_run(WITH_ARGS, Run *codes, int n, uint k) {
  load_words(codes->low, WEIGHTS + (size_t)n * ROW_BYTES, k, CODE_BITS);
#if EXTRA_BITS
  load_words(codes->high, HIGH_BITS + (size_t)n * (ROW_BYTES * EXTRA_BITS / CODE_BITS), k, EXTRA_BITS);
#endif
  codes->scale = load_scale(ARGS, n, k / BLOCK_LENGTH), codes->zero = load_zero(ARGS, n, k / BLOCK_LENGTH);
#if HAS_MINIMUMS
  codes->minimum = load_minimum(ARGS, n, k / BLOCK_LENGTH);
#endif
}

#define SHIFTS(bits) ((uint8)(0, 1, 2, 3, 4, 5, 6, 7) * (bits) % 16)

// Returns a group of eight codes, each at its SHIFTS in a lane.
INLINE uint8 fields_of(const uint *words, int group, int bits) {
  uint word = words[group * bits / 4] >> (group * bits % 4 * 8), next = words[group * bits / 4 + bits / 8];
  uint8 lanes = bits == 8   ? (uint8)((uint2)word, (uint2)(word >> 16), (uint2)next, (uint2)(next >> 16))
                : bits == 4 ? (uint8)((uint4)word, (uint4)(word >> 16))
                            : (uint8)word;
  return lanes & ((uint8)((1 << bits) - 1) << SHIFTS(bits));
}

INLINE uint8 codes_of(const Run *codes, int group) {
  uint8 fields = fields_of(codes->low, group, CODE_BITS);
#if EXTRA_BITS
  fields |= fields_of(codes->high, group, EXTRA_BITS) >> SHIFTS(EXTRA_BITS) << (SHIFTS(CODE_BITS) + CODE_BITS);
#endif
  return fields;
}

// Returns eight weights, which are still to be scaled and to lose their minimum.
INLINE float8 decode(WITH_ARGS, const Run *codes, int group) {
  uint8 fields = codes_of(codes, group);
#if HAS_LEVELS
  uint8 c = fields >> SHIFTS(CODE_BITS);
  return (float8)(LEVELS[c.s0], LEVELS[c.s1], LEVELS[c.s2], LEVELS[c.s3], LEVELS[c.s4], LEVELS[c.s5], LEVELS[c.s6], LEVELS[c.s7]) - codes->zero;
#else
  // Setting a float's exponent so that a field's lowest bit counts as 1 converts the field where it lies.
  const uint8 exponents = (150 - SHIFTS(CODE_BITS)) << 23;
  float8 biased = as_float8(fields | exponents);
  return WHOLE_ZEROS ? biased - (as_float8(exponents) + codes->zero) : biased - as_float8(exponents) - codes->zero;
#endif
}

INLINE float8 weights_of(WITH_ARGS, const Run *codes, int group) {
  return HAS_MINIMUMS ? decode(ARGS, codes, group) * codes->scale - codes->minimum : decode(ARGS, codes, group) * codes->scale;
}
#endif
