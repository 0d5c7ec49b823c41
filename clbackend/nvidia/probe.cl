// Multiplies ones by a tile at the far end of large local memory, in which each token's elements are its number.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  local uint4 *tile = shared->vectors + BYTES / 16 - TOKENS * 8;
  for (int i = ITEM; i < TOKENS * 8; i += LOCAL) tile[i] = pack(i / 8, i / 8);
  publish_tile();
  barrier(CLK_LOCAL_MEM_FENCE);
  float sums[TOKENS / 2];
  EACH(i, TOKENS / 2) sums[i] = 0;
  uint4 weights[4] = {(uint4)pack(1, 1), (uint4)0, (uint4)0, (uint4)0};
  start_products(sums, weights, tile);
  await_products(sums);
  RESULT[ITEM] = sums[TOKENS / 2 - 1];
}
