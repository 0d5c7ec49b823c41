// Adds up the SPLITS of a product, in order. A work-item has EACH_ITEM vectors of results, and loads them all at once.

#define ACROSS (N / RESULT_WIDTH)

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  AWAIT_INPUTS(a);
  FLOATS(RESULT_WIDTH) sums[EACH_ITEM];
  uint first = group * EACH_ITEM * LOCAL + ITEM, count = M * ACROSS;
  EACH(i, EACH_ITEM) {
    sums[i] = 0;
    EACH(split, SPLITS) sums[i] += ((global const FLOATS(RESULT_WIDTH) *)PARTIAL)[split * TOKENS * ACROSS + min(first + i * LOCAL, count - 1)];
  }
  EACH(i, EACH_ITEM) {
    uint at = first + i * LOCAL, token = at / ACROSS, n = at % ACROSS * (RESULT_WIDTH / PARTS);
#if PARTS == 2
    if (at < count) STORE(0, token, n, sums[i].even, sums[i].odd);
#else
    if (at < count) STORE(0, token, n, sums[i], 0);
#endif
  }
}
