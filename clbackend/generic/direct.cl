// A work-item computes ROWS by COLUMNS products from registers, with no local memory and no barrier. Its neighbours
// find the same rows in the cache, which for images is the texture cache.

typedef FLOATS(WIDTH) Vector;

#if PACKED
INLINE float8 load_b(WITH_ARGS, int batch, int n, int k) {
  uint8 nibbles = ((uint8)as_uint(load_bytes(ARGS, n, k / 2)) >> (uint8)(0, 4, 8, 12, 16, 20, 24, 28)) & 15;
  return (convert_float8(nibbles) - load_zero(ARGS, n, k / BLOCK)) * load_scale(ARGS, n, k / BLOCK);
}
#endif

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(N, ACROSS * COLUMNS), down = CEIL_DIV(M, LOCAL / ACROSS * ROWS), batch = group / across / down;
  int m = (group / across % down * (LOCAL / ACROSS) + ITEM / ACROSS) * ROWS, n = (group % across * ACROSS + ITEM % ACROSS) * COLUMNS;
  if (m >= M || n >= N) return;
  float sums[ROWS][COLUMNS];
  EACH(i, ROWS) EACH(j, COLUMNS) sums[i][j] = 0;
  for (int k = 0; k < K; k += WIDTH) {
    Vector x[ROWS];
    EACH(i, ROWS) x[i] = load_a(ARGS, batch, min(m + i, M - 1), k);
    EACH(j, COLUMNS) {
      Vector w = load_b(ARGS, batch, min(n + j, N - 1), k);
      EACH(i, ROWS) sums[i][j] += LANE_DOT(WIDTH, 0, x[i], w);
    }
  }
  EACH(i, ROWS) if (m + i < M) STORE_FOUR(batch, m + i, n, sums[i]);
}
