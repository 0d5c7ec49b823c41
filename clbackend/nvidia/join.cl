// Adds up the SPLITS of a product, in order. They lie as stream.cl's lanes held them: a vector has two tokens of two
// weight rows. A work-item has EACH_ITEM vectors, and loads them all at once.

#define TILE_VECTORS (N * 2)  // for 8 tokens

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  AWAIT_INPUTS(a);
  float4 sums[EACH_ITEM];
  uint first = group * EACH_ITEM * LOCAL + ITEM, last = CEIL_DIV(M, 8) * TILE_VECTORS - 1;
  EACH(i, EACH_ITEM) {
    sums[i] = 0;
    EACH(split, SPLITS) sums[i] += PARTIAL[split * TOKENS / 8 * TILE_VECTORS + min(first + i * LOCAL, last)];
  }
  EACH(i, EACH_ITEM) {
    uint at = first + i * LOCAL;
    int token = at / TILE_VECTORS * 8 + at % 4 * 2, n = at % TILE_VECTORS / 4 * 2;
    if (token < M) STORE_PAIR(token, n, sums[i].even);
    if (token + 1 < M) STORE_PAIR(token + 1, n, sums[i].odd);
  }
}
