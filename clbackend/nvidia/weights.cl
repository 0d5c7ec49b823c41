// Groups of INTERLEAVED rows take turns in memory, a run of elements each, so that a warp's loads are contiguous.
#define PLACE(n, i, length, run) \
  ((uint)(n) / INTERLEAVED * (INTERLEAVED * (length)) + (uint)(i) / (run) * (INTERLEAVED * (run)) + (uint)(n) % INTERLEAVED * (run) + (uint)(i) % (run))
#define WEIGHTS_AT(n, vector) (WEIGHTS + (INTERLEAVED == 1 ? (uint)(n) * ROW_VECTORS + (vector) : PLACE(n, vector, ROW_VECTORS, RUN)))

// The rest turns quantised weights into pairs of halves. Under the exponent of 1024 a half's lowest bit counts as 1,
// so a code converts where it lies: as 1024 + q, or four bits up as 1024 + 16q.

#if BITS
#define SPAN_BLOCKS CEIL_DIV(SPAN, BLOCK)
#define SPAN_PAIRS CEIL_DIV(SPAN_BLOCKS, 2)
#define BLOCK_AT(n, k) PLACE(n, (uint)(k) / BLOCK, BLOCKS, CEIL_DIV(WIDEST_SPAN, BLOCK))
#define HIGH_WORDS (SPAN * EXTRA_BITS / 32)

// What SPAN weights have beside their codes, as it is stored, so that nothing waits for it until it is used.
typedef struct {
  uint scales[SPAN_PAIRS], minimums[SPAN_PAIRS], zeros[SPAN_BLOCKS], high[2];
} Span;

#define FROM(plane, at) (once ? load_bytes_once(plane + (at), sizeof *plane) : plane[at])

// once says that no other work-group will load the same.
INLINE void load_span(WITH_ARGS, Span *span, int n, int k, bool once) {
  uint at = BLOCK_AT(n, k), pair = SPAN_BLOCKS > 1 ? at / 2 : at;
  EACH(i, SPAN_PAIRS) span->scales[i] = FROM(SCALES, pair + i);
#if HAS_MINIMUMS
  EACH(i, SPAN_PAIRS) span->minimums[i] = FROM(MINIMUMS, pair + i);
#endif
#if HAS_ZEROS
  EACH(i, SPAN_BLOCKS) span->zeros[i] = FROM(ZEROS, at + i);
#endif
#if EXTRA_BITS
  uint word = PLACE(n, (uint)k / 32 * EXTRA_BITS, ROW_VECTORS * VECTOR / 32 * EXTRA_BITS, WIDEST_SPAN / 32 * EXTRA_BITS);
  EACH(i, HIGH_WORDS) span->high[i] = FROM(HIGH_BITS, word + i);
#endif
}

// Copies another lane's.
INLINE void shuffle_span(Span *span, const Span *own, int lane) {
  EACH(i, SPAN_PAIRS) span->scales[i] = shuffle_from(own->scales[i], lane);
  if (HAS_MINIMUMS) EACH(i, SPAN_PAIRS) span->minimums[i] = shuffle_from(own->minimums[i], lane);
  if (HAS_ZEROS) EACH(i, SPAN_BLOCKS) span->zeros[i] = shuffle_from(own->zeros[i], lane);
  EACH(i, HIGH_WORDS) span->high[i] = shuffle_from(own->high[i], lane);
}

INLINE uint zero_of(const Span *span, int block) {
  return HAS_ZEROS ? span->zeros[block] : HAS_MINIMUMS ? 0 : 1 << (BITS + EXTRA_BITS - 1);
}

INLINE uint twice(const uint *halves, int i) { return pick_bytes(halves[i / 2], 0, i % 2 ? 0x3232 : 0x1010); }

// up marks the halves of a word in which a code is four bits up.
#define UP_NONE 0x00000000u
#define UP_SECOND 0xffff0000u
#define UP_BOTH 0xffffffffu
#define WHERE_UP(up, plain, raised) (((plain) * 0x10001u & ~(up)) | ((raised) * 0x10001u & (up)))
#define CODE_MASK ((1u << BITS) - 1)
#define HIGH_MASK (((1u << EXTRA_BITS) - 1) << BITS)

// Looks up the two codes in a byte, in a table of 16 bytes.
INLINE uint look_up(uint4 table, uint codes) {
  return pick_bytes(pick_bytes(table.s0, table.s1, codes & 0x77), pick_bytes(table.s2, table.s3, codes & 0x77), (codes >> 1 & 0x44) | 0x10);
}

// Returns the levels of a pair of codes in float16.
INLINE uint levels_of(uint codes, uint up) {
  codes = up == UP_BOTH ? codes >> 4 : up == UP_SECOND ? pick_bytes(codes, codes >> 4, 0x7610) : codes;
  // Such a code's bits are those of a float16 that is 2 to the 14 times smaller.
  if (FLOAT4) return pair_mul(and_or(codes << 9, 0x0e000e00, codes << 12 & 0x80008000), 0x74007400);
  codes = and_or(codes >> 12, 0xf0, codes & 0xf);
  return pick_bytes(look_up(LOW_BYTES, codes), look_up(HIGH_BYTES, codes), 0x5140);
}

// codes and high have their parts of one weight in each half, among other bits. group counts the span's weights in eights.
// none is 0. Where the compiler can't see that, it keeps the factors in a register and doesn't make them again each time.
INLINE uint dequantise(uint codes, uint high, uint up, const Span *span, int group, uint none) {
  int block = group * 8 / BLOCK;
  uint biased = and_or(codes, WHERE_UP(up, CODE_MASK, CODE_MASK << 4), 0x64006400);
  if (EXTRA_BITS) biased = and_or(high, WHERE_UP(up, HIGH_MASK, HIGH_MASK << 4), biased);
  uint factors = WHERE_UP(up, 0x3c00, 0x2c00) | none;  // 1 or 1/16
  uint offsets = WHERE_UP(up, 0xe400, 0xd400) + zero_of(span, block) * WHERE_UP(up, 1, 16);
  uint level = HAS_LEVELS ? levels_of(codes, up) : pair_fma(biased, factors, offsets), scales = twice(span->scales, block);
  if (BFLOAT) {
    float2 pair = unpack_float16(level) * unpack(scales).x - (HAS_MINIMUMS ? unpack(twice(span->minimums, block)).x : 0);
    return pack(pair.x, pair.y);
  }
  return HAS_MINIMUMS ? pair_fma(level, scales, twice(span->minimums, block) ^ 0x80008000) : pair_mul(level, scales);
}

// Returns a group's first four numbers from bit 0, and its last four from bit 16.
INLINE uint spread(const uint *words, int bits, int group) {
  if (bits == 4) return words[group];
  if (bits == 2) return pick_bytes(words[group / 2], 0, group % 2 ? 0x4342 : 0x4140);
  return pick_bytes(words[group / 4], 0, 0x4440 + group % 4) * 0x1001;
}

// Returns a group's weights i and i + 4, which are the cheapest to take together.
INLINE uint pair_apart(const uint *codes, const Span *span, int group, int i) {
  if (BITS == 8) return dequantise(pick_bytes(codes[2 * group], codes[2 * group + 1], 0x4400 + i * 0x1111), 0, UP_NONE, span, group, 0);
  int up = i * BITS & 4, shift = BITS + up - i * EXTRA_BITS;
  uint high = EXTRA_BITS ? spread(span->high, EXTRA_BITS, group) : 0;
  return dequantise(spread(codes, BITS, group) >> (i * BITS - up), shift < 0 ? high >> -shift : high << shift, up ? UP_BOTH : UP_NONE, span, group, 0);
}

// Returns a group's numbers 2 * LANE_PAIR, from bit 0, and the next, from bit second.
INLINE uint part(WITH_ARGS, const uint *words, int bits, int group, int second) {
  return (words[group * bits / 4] >> (group * bits % 4 * 8 + 2 * bits * LANE_PAIR) & ((1 << 2 * bits) - 1)) * (1 + (1 << (second - bits)));
}

// Returns the neighbouring weights of a group that this lane holds in a matrix.
INLINE uint own_pair(WITH_ARGS, const uint *codes, const Span *span, int group, uint none) {
  uint pair = BITS == 8   ? pick_bytes(codes[2 * group], codes[2 * group + 1], 0x1100 + LANE_PAIR * 0x2222)
              : BITS == 4 ? pick_bytes(codes[group], 0, 0x4040 + LANE_PAIR * 0x0101)
                          : part(ARGS, codes, BITS, group, 16);
  uint high = EXTRA_BITS ? part(ARGS, span->high, EXTRA_BITS, group, BITS == 4 ? 20 : 16) << BITS : 0;
  return dequantise(pair, high, BITS == 4 ? UP_SECOND : UP_NONE, span, group, none);
}
#endif
