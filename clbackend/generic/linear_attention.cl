// A work-group goes through a run's rows for COLUMNS columns of one head's state, which stay in registers: columns never
// affect each other. PARTS work-items share a column. With q S taken before the update, and (q . k) u added to it,
// they meet only once for a row. Queries and keys are normalised by scaling what comes of them.

typedef FLOATS(WIDTH) Vector;

typedef struct {
  Vector values[ROWS][COLUMNS], recalled[2][PARTS][COLUMNS], read[2][PARTS][COLUMNS];
  // q . q, k . k and q . k in parts; and then the scales of q and k, q . k and beta.
  float4 products[ROWS][PARTS], factors[ROWS];
  float queries[ROWS][PARTS * OWN], keys[ROWS][PARTS * OWN], decays[ROWS][DECAYS];
} Shared;

#if PARTS > 1
#define EACH_OWN(i) EACH(i, OWN)
#else
#define EACH_OWN(i) _Pragma("unroll 4") for (int i = 0; i < OWN; i++)
#endif

INLINE void bring(const Args *a, local Shared *shared, int first, int count, int head, int first_column) {
  _Pragma("unroll 4") SHARE(i, count * PARTS * OWN) {
    int t = i / (PARTS * OWN), d = i % (PARTS * OWN);
    shared->queries[t][d] = d < SIZE ? load_q(a, first + t, head, d) : 0;
    shared->keys[t][d] = d < SIZE ? load_k(a, first + t, head, d) : 0;
  }
  SHARE(i, count * DECAYS) shared->decays[i / DECAYS][i % DECAYS] = load_decay(a, first + i / DECAYS, head, min(i % DECAYS, SIZE - 1));
  SHARE(i, count * COLUMNS) {
    shared->values[i / COLUMNS][i % COLUMNS] = load_v(a, first + i / COLUMNS, head, min(first_column + i % COLUMNS * WIDTH, VALUE_SIZE - WIDTH));
  }
  SHARE(t, count) shared->factors[t].w = load_beta(a, first + t, head);
  MEET(CLK_LOCAL_MEM_FENCE);
  SHARE(i, count * PARTS) {
    float4 sums = 0;
    EACH_OWN(j) {
      float q = shared->queries[i / PARTS][j * PARTS + i % PARTS], k = shared->keys[i / PARTS][j * PARTS + i % PARTS];
      sums += (float4)(q * q, k * k, q * k, 0);
    }
    shared->products[i / PARTS][i % PARTS] = sums;
  }
  MEET(CLK_LOCAL_MEM_FENCE);
  SHARE(t, count) {
    float4 sums = 0;
    EACH(part, PARTS) sums += shared->products[t][part];
    float2 scales = EPSILON != 0 ? rsqrt(sums.xy + EPSILON) : (float2)1;
    shared->factors[t] = (float4)(scales.x * SCALE, scales.y, sums.z, shared->factors[t].w);
  }
  MEET(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(const Args *a, int group, local Shared *shared) {
  int across = CEIL_DIV(VALUE_SIZE, COLUMNS * WIDTH), head = group / across % HEADS, which = group / across / HEADS;
  int first_column = group % across * COLUMNS * WIDTH, lane = ITEM % COLUMNS, part = ITEM / COLUMNS, column = first_column + lane * WIDTH;
  int row = load_run(a, which, RUN_FIRST), from = load_run(a, which, RUN_FROM);
  int kept = row + load_run(a, which, RUN_KEPT), last = row + load_run(a, which, RUN_COUNT);
#define EXISTS(i) (part * OWN + (i) < SIZE && column < VALUE_SIZE)
  Vector state[OWN];
  EACH_OWN(i) state[i] = EXISTS(i) ? load_state(a, from, head, part * OWN + i, column) : 0;

  while (row < last) {
    int count = min((row < kept ? kept : last) - row, ROWS);
    bring(a, shared, row, count, head, first_column);
    for (int t = 0; t < count; t++) {
      local float *query = shared->queries[t] + part * OWN, *key = shared->keys[t] + part * OWN;
      Vector recalled = 0, read = 0;
      EACH_OWN(i) {
        state[i] *= shared->decays[t][DECAYS > 1 ? part * OWN + i : 0];
        recalled += state[i] * key[i], read += state[i] * query[i];
      }
      shared->recalled[t % 2][part][lane] = recalled, shared->read[t % 2][part][lane] = read;
      MEET(CLK_LOCAL_MEM_FENCE);
      float4 factors = shared->factors[t];
      Vector update = shared->values[t][lane];
      if (DELTA) {
        recalled = 0;
        EACH(other, PARTS) recalled += shared->recalled[t % 2][other][lane];
        update = (update - recalled * factors.y) * factors.w;
      }
      update *= factors.y;
      EACH_OWN(i) state[i] += key[i] * update;
#if RESULTS
      if (part == t % PARTS && column < VALUE_SIZE) {
        read = factors.z * update;
        EACH(other, PARTS) read += shared->read[t % 2][other][lane];
        store(a, row + t, head, column, read * factors.x);
      }
#endif
    }
    MEET(CLK_LOCAL_MEM_FENCE);
    row += count;
#if FINAL
    for (int stage = row != kept; stage < 1 + (row == last); stage++) {
      int slot = load_run(a, which, stage ? RUN_TO : RUN_KEPT_IN);
      EACH_OWN(i) if (EXISTS(i)) store_state(a, slot, head, part * OWN + i, column, state[i]);
    }
#endif
  }
}
