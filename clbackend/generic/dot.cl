// A work-group computes TILES blocks of TOKENS by ROWS dot products. Its work-items stride along K, so neighbours read
// adjacent weights. No operand goes through local memory, so this also suits devices that have none.

typedef FLOATS(WIDTH) Vector;

typedef struct {
  float scratch[LOCAL];
  float sums[TOKENS * ROWS][LOCAL + 1];
} Shared;

#if PACKED
#define SHIFTS(bits) ((uint8)(0, 1, 2, 3, 4, 5, 6, 7) * (bits) % 16)

// Returns eight codes from k on, each at its SHIFTS in a lane.
INLINE uint8 load_fields(global const uchar *row, int k, int bits) {
  uint8 words;
  if (bits == 1) {
    words = row[k / 8];
  } else if (bits == 2) {
    words = ((global const ushort *)row)[k / 8];
  } else if (bits == 4) {
    uint word = ((global const uint *)row)[k / 8];
    words = (uint8)((uint4)word, (uint4)(word >> 16));
  } else {
    uint2 word = ((global const uint2 *)row)[k / 8];
    words = (uint8)((uint2)word.x, (uint2)(word.x >> 16), (uint2)word.y, (uint2)(word.y >> 16));
  }
  return words & ((uint8)((1 << bits) - 1) << SHIFTS(bits));
}

INLINE float8 unpack(const Args *a, int n, int k, float zero) {
  uint8 fields = load_fields(WEIGHTS + (size_t)n * ROW_BYTES, k, BITS);
#if EXTRA_BITS
  uint8 high = load_fields(HIGH_BITS + (size_t)n * (ROW_BYTES * EXTRA_BITS / BITS), k, EXTRA_BITS);
  fields |= high >> SHIFTS(EXTRA_BITS) << (SHIFTS(BITS) + BITS);
#endif
#if HAS_LEVELS
  uint8 c = fields >> SHIFTS(BITS);
  return (float8)(LEVELS[c.s0], LEVELS[c.s1], LEVELS[c.s2], LEVELS[c.s3], LEVELS[c.s4], LEVELS[c.s5], LEVELS[c.s6], LEVELS[c.s7]) - zero;
#else
  // Setting a float's exponent so that a field's lowest bit counts as 1 converts the field where it lies.
  const uint8 exponents = (150 - SHIFTS(BITS)) << 23;
  float8 biased = as_float8(fields | exponents);
  return WHOLE_ZEROS ? biased - (as_float8(exponents) + zero) : biased - as_float8(exponents) - zero;
#endif
}

// The weights are still to be multiplied by their scale, unless they have minimums.
INLINE Vector load_packed(const Args *a, int n, int k) {
  float zero = load_zero(a, n, k / BLOCK);
#if WIDTH == 16
  Vector w = (float16)(unpack(a, n, k, zero), unpack(a, n, k + 8, zero));
#else
  Vector w = unpack(a, n, k, zero);
#endif
#if HAS_MINIMUMS
  w = w * load_scale(a, n, k / BLOCK) - load_minimum(a, n, k / BLOCK);
#endif
  return w;
}
#endif

// A CPU keeps vectors of sums. On a GPU those would take WIDTH times the registers.
#if LOCAL == 1
typedef Vector Sum;
#define TOTAL(sum) LANE_SUM(WIDTH, sum)
#define ACCUMULATE(sum, w, x, scale) ((PACKED ? (w) * (scale) : (w)) * (x) + (sum))
#else
typedef float Sum;
#define TOTAL(sum) (sum)
#define ACCUMULATE(sum, w, x, scale) (PACKED ? LANE_DOT(WIDTH, 0, w, x) * (scale) + (sum) : LANE_DOT(WIDTH, sum, w, x))
#endif

#define EACH_VECTOR(k) for (uint k = ITEM * WIDTH; k < K; k += LOCAL * WIDTH)

// Returns a row's mean and the scale that normalises it.
INLINE float2 statistics(const Args *a, local float *scratch, int batch, int m) {
  Vector sum = 0, squares = 0;
  float mean = 0;
#if CENTER
  EACH_VECTOR(k) sum += load_a(a, batch, m, k);
  mean = team_sum(scratch, LANE_SUM(WIDTH, sum)) / K;
#endif
  EACH_VECTOR(k) {
    Vector x = load_a(a, batch, m, k) - mean;
    squares += x * x;
  }
  return (float2)(mean, rsqrt(team_sum(scratch, LANE_SUM(WIDTH, squares)) / K + EPSILON));
}

// Leaves each product's total in the first column of shared->sums.
INLINE void add_up(local Shared *shared) {
#if LOCAL > 1
#define FANOUT (LOCAL < 16 ? LOCAL : 16)
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = ITEM; i < TOKENS * ROWS * FANOUT; i += LOCAL) {
    local float *first = &shared->sums[i / FANOUT][i % FANOUT];
    float sum = 0;
    EACH(j, LOCAL / FANOUT) sum += first[j * FANOUT];
    *first = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = ITEM; i < TOKENS * ROWS; i += LOCAL) {
    float sum = 0;
    EACH(j, FANOUT) sum += shared->sums[i][j];
    shared->sums[i][0] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

INLINE void run(const Args *a, int group, local Shared *shared) {
  int across = CEIL_DIV(M, TOKENS), down = CEIL_DIV(N, ROWS * TILES);
  int m = group % across * TOKENS, first = group / across % down * ROWS * TILES, batch = group / across / down;
  int first_weights = find_weights(a, batch), end = m < count_rows(a, batch) ? min(first + ROWS * TILES, N) : first;
  float2 norms[TOKENS];
#if NORM
  EACH(t, TOKENS) norms[t] = statistics(a, shared->scratch, batch, min(m + t, M - 1));
#endif
  for (int n = first; n < end; n += ROWS) {
    Sum sums[TOKENS][ROWS];
    EACH(t, TOKENS) EACH(r, ROWS) sums[t][r] = 0;
    _Pragma("unroll 2") EACH_VECTOR(k) {
      Vector x[TOKENS];
      EACH(t, TOKENS) {
        int token = min(m + t, M - 1);
        x[t] = load_a(a, batch, token, k);
        if (NORM) x[t] = finish_a(a, batch, token, k, (CENTER ? x[t] - norms[t].x : x[t]) * norms[t].y);
      }
      EACH(r, ROWS) {
        int row = N % ROWS == 0 ? n + r : min(n + r, N - 1);
#if PACKED
        Vector w = load_packed(a, first_weights + row, k);
        float scale = HAS_MINIMUMS ? 1 : load_scale(a, first_weights + row, k / BLOCK);
#else
        Vector w = load_b(a, batch, row, k);
        float scale = 1;
#endif
        EACH(t, TOKENS) sums[t][r] = ACCUMULATE(sums[t][r], w, x[t], scale);
      }
    }
    EACH(t, TOKENS) EACH(r, ROWS) shared->sums[t * ROWS + r][ITEM] = TOTAL(sums[t][r]);
    add_up(shared);
    for (int i = ITEM * PARTS; i < TOKENS * ROWS; i += LOCAL * PARTS) {
      int token = m + i / ROWS, row = n + i % ROWS;
      if (token < M && row < N) STORE(batch, token, row / PARTS, shared->sums[i][0], shared->sums[i + 1][0]);
    }
    if (TILES > 1 && LOCAL > 1) barrier(CLK_LOCAL_MEM_FENCE);
  }
}
