// A work-item adds up the splits' parts of a vector of results, and stores it.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = N / RESULT_WIDTH, at = group * LOCAL + ITEM, n = at % across * RESULT_WIDTH, m = at / across % M, batch = at / across / M;
  if (batch >= BATCH || m >= count_rows(ARGS, batch)) return;
  RESULT_VECTOR results = 0;
  _Pragma("unroll 4") for (int split = 0; split < SPLITS; split++) results += load_part(ARGS, batch * SPLITS + split, m, n);
#if PARTS == 2
  STORE(batch, m, n / 2, results.even, results.odd);
#else
  STORE(batch, m, n, results, 0);
#endif
}
