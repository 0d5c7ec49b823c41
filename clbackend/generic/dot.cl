// A work-group computes TILES blocks of TOKENS by ROWS dot products. Its work-items stride along K, so neighbours read
// adjacent weights. Unless STAGED, no operand goes through local memory, so this also suits devices that have none.

typedef FLOATS(WIDTH) Vector;
typedef FLOATS(TERMS) Terms;

// Under a LATE_NORM each token has one sum more, of its squares.
#define SUMS (TOKENS * (ROWS + LATE_NORM))

// A CPU keeps vectors of sums. On a GPU those would take WIDTH times the registers.
#if LOCAL == 1
typedef Vector Sum;
#define TOTAL(sum) LANE_SUM(WIDTH, sum)
#define ADD_PRODUCTS(sum, w, x) ((w) * (x) + (sum))
#else
typedef float Sum;
#define TOTAL(sum) (sum)
#define ADD_PRODUCTS(sum, w, x) LANE_DOT(WIDTH, sum, w, x)
#endif

#if PACKED
// Adds a run of one row's weights times each token's terms.
INLINE void add_run(WITH_ARGS, Sum *sums, const Run *codes, Vector x[TOKENS][RUN / WIDTH]) {
#if WHOLE_WEIGHTS
  EACH(i, RUN / WIDTH) {
#if WIDTH == 16
    Vector w = (float16)(weights_of(ARGS, codes, 0), weights_of(ARGS, codes, 1));
#else
    Vector w = weights_of(ARGS, codes, i);
#endif
    EACH(t, TOKENS) sums[t] = ADD_PRODUCTS(sums[t], w, x[t][i]);
  }
#elif SUBNORMAL
  // Read as a float, a code is a subnormal number, and needs no converting. The terms make up for most of its smallness.
  const float8 raised = as_float8((127 + 80 - SHIFTS(BITS)) << 23);
  EACH(t, TOKENS) {
    float sum = 0, terms = 0;
    EACH(i, RUN / 8) sum = lane_dot8(sum, as_float8(codes_of(codes, i)), x[t][i] * raised), terms += lane_sum8(x[t][i]);
    sums[t] += (sum * 0x1p69f - terms * codes->zero) * codes->scale;
    if (HAS_MINIMUMS) sums[t] -= terms * codes->minimum;
  }
#else
  // The scale and the minimum are applied once. The compiler shares the sums of x between rows.
  EACH(t, TOKENS) {
    float sum = 0, terms = 0;
    EACH(i, RUN / 8) sum = lane_dot8(sum, decode(ARGS, codes, i), x[t][i]), terms += lane_sum8(x[t][i]);
    sums[t] += sum * codes->scale;
    if (HAS_MINIMUMS) sums[t] -= terms * codes->minimum;
  }
#endif
}
#endif

#define EACH_VECTOR(k) for (uint k = ITEM * TERMS; k < K; k += LOCAL * TERMS)

// Returns a row's mean and the scale that normalises it.
INLINE float2 statistics(WITH_ARGS, local float *scratch, int batch, int m) {
  Terms sum = 0, squares = 0;
  float mean = 0;
#if CENTER
  EACH_VECTOR(k) sum += load_a(ARGS, batch, m, k);
  mean = team_sum(scratch, LANE_SUM(TERMS, sum)) / K;
#endif
  EACH_VECTOR(k) {
    Terms x = load_a(ARGS, batch, m, k) - mean;
    squares += x * x;
  }
  return (float2)(mean, rsqrt(team_sum(scratch, LANE_SUM(TERMS, squares)) / K + EPSILON));
}

// Leaves each product's total in the first column of shared->sums.
INLINE void add_up(local Shared *shared) {
#if LOCAL > 1
#define FANOUT (LOCAL < 16 ? LOCAL : 16)
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = ITEM; i < SUMS * FANOUT; i += LOCAL) {
    local float *first = &shared->sums[i / FANOUT][i % FANOUT];
    float sum = 0;
    EACH(j, LOCAL / FANOUT) sum += first[j * FANOUT];
    *first = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = ITEM; i < SUMS; i += LOCAL) {
    float sum = 0;
    EACH(j, FANOUT) sum += shared->sums[i][j];
    shared->sums[i][0] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// Normalises a token's terms from k on, but for the scale of a LATE_NORM.
INLINE Terms normalise(WITH_ARGS, Terms given, float2 norm, int batch, int token, uint k) {
  if (NORM && !LATE_NORM) given = (CENTER ? given - norm.x : given) * norm.y;
  return NORM ? finish_a(ARGS, batch, token, k, given) : given;
}

#define ROW(r) (N % ROWS == 0 ? n + (r) : min(n + (r), N - 1))
#define STEP (LOCAL * RUN)

#if STAGED
// A long run's terms are far from the next work-item's, so one token's are loaded side by side and exchanged in local memory.
// The barrier also keeps a compiler from putting off some of the weights' loads, and then waiting again.
INLINE void add_staged(WITH_ARGS, local Shared *shared, Sum sums[ROWS + 1][1], float2 norm, int batch, int m, int first_weights, int n) {
  _Pragma("unroll 1") for (uint first = 0; first < K; first += STEP) {
    uint k = first + ITEM * RUN;
    if (first > 0) barrier(CLK_LOCAL_MEM_FENCE);
    Run codes[ROWS];
    EACH(r, ROWS) load_run(ARGS, &codes[r], first_weights + ROW(r), K % STEP == 0 ? k : min(k, (uint)K - RUN));
    EACH(i, RUN / 4) {
      uint quad = i * LOCAL + ITEM, wanted = first + 4 * quad, at = K % STEP == 0 ? wanted : min(wanted, (uint)K - 4);
      float4 given = load_a(ARGS, batch, m, at);
      if (LATE_NORM && at == wanted) sums[ROWS][0] += lane_dot4(0, given, given);
      shared->terms[quad / (RUN / 4)][quad % (RUN / 4)] = normalise(ARGS, given, norm, batch, m, at);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    Vector x[1][RUN / 8];
    EACH(i, RUN / 8) x[0][i] = (float8)(shared->terms[ITEM][2 * i], shared->terms[ITEM][2 * i + 1]);
    if (K % STEP == 0 || k < K) EACH(r, ROWS) add_run(ARGS, sums[r], &codes[r], x);
  }
}
#endif

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(M, TOKENS), down = CEIL_DIV(N, ROWS * TILES);
  int m = group % across * TOKENS, first = group / across % down * ROWS * TILES, batch = group / across / down;
  int first_weights = find_weights(ARGS, batch), end = m < count_rows(ARGS, batch) ? min(first + ROWS * TILES, N) : first;
  float2 norms[TOKENS];
#if NORM && !LATE_NORM
  EACH(t, TOKENS) norms[t] = statistics(ARGS, shared->scratch, batch, min(m + t, M - 1));
#endif
  for (int n = first; n < end; n += ROWS) {
    Sum sums[ROWS + 1][TOKENS];
    EACH(r, ROWS + 1) EACH(t, TOKENS) sums[r][t] = 0;
#if STAGED
    add_staged(ARGS, shared, sums, norms[0], batch, m, first_weights, n);
#else
#if UNROLLED
    _Pragma("unroll 2")
#else
    _Pragma("unroll 1")
#endif
    for (uint k = ITEM * RUN; k < K; k += STEP) {
      Vector x[TOKENS][RUN / WIDTH];
      EACH(t, TOKENS) EACH(i, RUN / WIDTH) {
        int token = min(m + t, M - 1);
        Vector given = load_a(ARGS, batch, token, k + i * WIDTH);
        if (LATE_NORM) sums[ROWS][t] = ADD_PRODUCTS(sums[ROWS][t], given, given);
        x[t][i] = normalise(ARGS, given, norms[t], batch, token, k + i * WIDTH);
      }
      EACH(r, ROWS) {
#if PACKED
        Run codes;
        load_run(ARGS, &codes, first_weights + ROW(r), k);
        add_run(ARGS, sums[r], &codes, x);
#else
        Vector w = load_b(ARGS, batch, ROW(r), k);
        EACH(t, TOKENS) sums[r][t] = ADD_PRODUCTS(sums[r][t], w, x[t][0]);
#endif
      }
    }
#endif
    EACH(t, TOKENS) EACH(r, ROWS) shared->sums[t * ROWS + r][ITEM] = TOTAL(sums[r][t]);
    if (LATE_NORM) EACH(t, TOKENS) shared->sums[SUMS - TOKENS + t][ITEM] = TOTAL(sums[ROWS][t]);
    add_up(shared);
    for (int i = ITEM * PARTS; i < TOKENS * ROWS; i += LOCAL * PARTS) {
      int token = m + i / ROWS, row = n + i % ROWS;
      float scale = LATE_NORM ? rsqrt(shared->sums[SUMS - TOKENS + i / ROWS][0] / K + EPSILON) : 1;
      if (token < M && row < N) STORE(batch, token, row / PARTS, shared->sums[i][0] * scale, shared->sums[i + 1][0] * scale);
    }
    if (TILES > 1 && LOCAL > 1) barrier(CLK_LOCAL_MEM_FENCE);
  }
}
