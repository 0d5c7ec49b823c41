// Weights that go from global memory straight into tensor-core operands, in the order in which they are stored. A sum
// doesn't care about order, so it is the activations that are shuffled to match.

#define CHUNK (4 * VECTOR)  // the terms that a row's four lanes load at once
#define GROUPS_OF_8 (VECTOR / 8)

// A lane's part of LOADS chunks of two rows.
typedef struct {
  uint4 weights[LOADS][2];
#if BITS
  Span spans[2];
#endif
} Step;

// Past the end of a row the activations are 0, so any of its weights will do.
INLINE void fetch_chunk(WITH_ARGS, Step *step, int load, int lower, uint n, uint chunk) {
  uint vector = chunk * 4 + LANE_PAIR;
  if (K % (LOADS * CHUNK) != 0) vector = min(vector, (uint)K / VECTOR - 1);
  step->weights[load][lower] = load_once(WEIGHTS_AT(n, vector));
#if BITS
  load_span(ARGS, &step->spans[lower], n, vector * VECTOR, true);
#endif
}

// Makes two operands of a group of 8 terms from each lane.
INLINE void make_operands(const Step *step, int load, int group, uint4 *operands) {
  uint4 top = step->weights[load][0], bottom = step->weights[load][1];
#if BITS
  uint above[] = {top.s0, top.s1, top.s2, top.s3}, below[] = {bottom.s0, bottom.s1, bottom.s2, bottom.s3};
#define PAIRS(i) pair_apart(above, &step->spans[0], group, i), pair_apart(below, &step->spans[1], group, i)
  operands[0] = (uint4)(PAIRS(0), PAIRS(1)), operands[1] = (uint4)(PAIRS(2), PAIRS(3));
#else
  operands[0] = (uint4)(top.s0, bottom.s0, top.s1, bottom.s1), operands[1] = (uint4)(top.s2, bottom.s2, top.s3, bottom.s3);
#endif
}

// Puts 8 activations in the order of their weights. With quantised ones, neighbouring pairs can be swapped for free.
INLINE uint4 match_weights(uint4 x, bool swapped) {
  uint first = swapped ? 0x7632 : 0x5410, second = first ^ 0x2222;
  return BITS ? (uint4)(pick_bytes(x.s0, x.s2, first), pick_bytes(x.s0, x.s2, second), pick_bytes(x.s1, x.s3, first), pick_bytes(x.s1, x.s3, second)) : x;
}
