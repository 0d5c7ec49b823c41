// A task multiplies every row of A by ROWS rows of B. Its lanes stride along K.

// Returns x . B[n][k...].
INLINE float product(WITH_ARGS, int batch, int n, int k, Vector x) {
#if BITS
  uint8 fields = (uint8)as_uint(load_bytes(ARGS, n, k / 2)) >> (uint8)(0, 4, 8, 12, 16, 20, 24, 28) & 15;
  return LANE_DOT(8, 0, convert_float8(fields) - load_zero(ARGS, n, k / BLOCK), x) * load_scale(ARGS, n, k / BLOCK);
#else
  return LANE_DOT(WIDTH, 0, load_b(ARGS, batch, n, k), x);
#endif
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int down = CEIL_DIV(N, TASKS * ROWS), batch = group / down, first = group % down * TASKS * ROWS;
  float scales[TOKENS];
#if NORM
  EACH(t, TOKENS) {
    float squares = 0;
    EACH_VECTOR(k, K) {
      Vector x = load_a(ARGS, batch, min(t, M - 1), k);
      squares = LANE_DOT(WIDTH, squares, x, x);
    }
    scales[t] = rsqrt(TEAM_SUM(squares) / K + EPSILON);
  }
#endif
  EACH_TASK(task, min(TASKS, CEIL_DIV(N - first, ROWS))) {
    int n = first + task * ROWS;
    float sums[TOKENS][ROWS + 1] = {{0}};
    EACH_VECTOR(k, K) EACH(t, TOKENS) {
      Vector x = load_a(ARGS, batch, min(t, M - 1), k);
      if (NORM) x = finish_a(ARGS, batch, min(t, M - 1), k, x * scales[t]);
      EACH(r, ROWS) sums[t][r] += product(ARGS, batch, min(n + r, N - 1), k, x);
    }
    EACH(t, TOKENS) EACH(r, ROWS) sums[t][r] = TEAM_SUM(sums[t][r]);
    EACH(t, TOKENS) EACH(i, ROWS / PARTS) {
      if (LANE == 0 && t < M && n + i * PARTS < N) STORE(batch, t, n / PARTS + i, sums[t][i * PARTS], sums[t][i * PARTS + 1]);
    }
  }
}
