// A work-group goes through a run's rows for COLUMNS columns of one head's state, which stay in registers: columns never
// affect each other. PARTS work-items share a column, and meet only once for a row. They take the key's and the query's
// products with the state as it was before the row, and add what its update contributes, which needs only the product of
// the query with the key. Those two are normalised by scaling what comes of them.

#define QUADS (OWN / 4)
#define LENGTH (PARTS * OWN)

typedef FLOATS(WIDTH) Vector;
typedef FLOATS(KEY_WIDTH) KeyVector;

#if PARTS > 1
#define EACH_OWN(i, count) EACH(i, count)
#else
#define EACH_OWN(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)
#endif

// A work-item's share of ROWS rows, which it loads while the rows before are worked on.
#define KEY_VECTORS (LENGTH / KEY_WIDTH)
#define SHARES(each) CEIL_DIV(ROWS * (each), LOCAL)
typedef struct {
  KeyVector queries[SHARES(KEY_VECTORS)], keys[SHARES(KEY_VECTORS)];
  Vector values[SHARES(COLUMNS)];
  float decays[SHARES(DECAYS)], betas[SHARES(1)];
} Inputs;

// Goes through those of its items that are in the first rows: item i is element j of row t.
#define EACH_INPUT(each, rows)  \
  EACH_OWN(i, PARTS > 1 ? SHARES(each) : (rows) * (each)) \
  for (int t = (i * LOCAL + ITEM) / (each), j = (i * LOCAL + ITEM) % (each); t < (rows); t = ROWS)

INLINE void fetch(WITH_ARGS, Inputs *in, int first, int count, int head, int first_column) {
  int rows = PARTS > 1 ? ROWS : count;  // A GPU repeats the last row, so that no branch parts the loads.
#define ROW (first + min(t, count - 1))
  EACH_INPUT(KEY_VECTORS, rows) {
    int d = min(j * KEY_WIDTH, SIZE - KEY_WIDTH);
    in->queries[i] = load_q(ARGS, ROW, head, d), in->keys[i] = load_k(ARGS, ROW, head, d);
  }
  EACH_INPUT(COLUMNS, rows) in->values[i] = load_v(ARGS, ROW, head, min(first_column + j * WIDTH, VALUE_SIZE - WIDTH));
  EACH_INPUT(DECAYS, rows) in->decays[i] = load_decay(ARGS, ROW, head, min(j, SIZE - 1));
  EACH_INPUT(1, rows) in->betas[i] = load_beta(ARGS, ROW, head);
}

INLINE void bring(WITH_ARGS, local Shared *shared, const Inputs *in, int count) {
  EACH_INPUT(KEY_VECTORS, count) {
    ((local KeyVector *)shared->queries[t])[j] = j * KEY_WIDTH < SIZE ? in->queries[i] : 0;
    ((local KeyVector *)shared->keys[t])[j] = j * KEY_WIDTH < SIZE ? in->keys[i] : 0;
  }
  EACH_INPUT(COLUMNS, count) shared->values[t][j] = in->values[i];
  EACH_INPUT(DECAYS, count) shared->decays[t][j] = in->decays[i];
  EACH_INPUT(1, count) shared->betas[t] = in->betas[i];
  MEET(CLK_LOCAL_MEM_FENCE);
  SHARE(i, count * PARTS) {
    float4 sums = 0;
    _Pragma("unroll 4") for (int j = i % PARTS; j < LENGTH / 4; j += PARTS) {
      float4 query = shared->queries[i / PARTS][j], key = shared->keys[i / PARTS][j];
      sums.xyz = (float3)(lane_dot4(sums.x, key, key), lane_dot4(sums.y, query, key), lane_dot4(sums.z, query, query));
    }
    shared->products[i / PARTS][i % PARTS] = sums;
  }
  MEET(CLK_LOCAL_MEM_FENCE);
  SHARE(t, count) {
    float4 sums = 0;
    EACH(part, PARTS) sums += shared->products[t][part];
    shared->products[t][0] = sums;
    shared->scales[t] = (EPSILON != 0 ? rsqrt(sums.zx + EPSILON) : (float2)1) * (float2)(SCALE, 1);
  }
  MEET(CLK_LOCAL_MEM_FENCE);
}

#define ADD_QUAD(sum, state, quad) sum = (state)[3] * (quad).w + ((state)[2] * (quad).z + ((state)[1] * (quad).y + ((state)[0] * (quad).x + (sum))))

// Takes the state through row t of those in local memory, which begin at row.
INLINE void advance(WITH_ARGS, local Shared *shared, Vector *state, int t, int row, int head, int column) {
  int lane = ITEM % COLUMNS, part = ITEM / COLUMNS, turn = t % 2;
  if (DECAYS > 1) EACH_OWN(i, OWN) state[i] *= shared->decays[t][DECAYS > 1 ? part * OWN + i : 0];
  Vector recalled = 0, read = 0;
  EACH_OWN(j, QUADS) {
    float4 key = shared->keys[t][part * QUADS + j], query = shared->queries[t][part * QUADS + j];
    ADD_QUAD(recalled, state + 4 * j, key), ADD_QUAD(read, state + 4 * j, query);
  }
  shared->recalled[turn][part][lane] = recalled, shared->read[turn][part][lane] = read;
  MEET(CLK_LOCAL_MEM_FENCE);
  float fade = DECAYS > 1 ? 1 : shared->decays[t][0];
  float2 scales = shared->scales[t];
  Vector update = shared->values[t][lane];
  if (DELTA) {
    recalled = 0;
    EACH(other, PARTS) recalled += shared->recalled[turn][other][lane];
    update = (update - recalled * fade * scales.y) * shared->betas[t];
  }
  update *= scales.y;
#if RESULTS
  if (part == t % PARTS && column < VALUE_SIZE) {
    read = 0;
    EACH(other, PARTS) read += shared->read[turn][other][lane];
    store(ARGS, row + t, head, column, (read * fade + shared->products[t][0].y * update) * scales.x);
  }
#endif
  EACH_OWN(j, QUADS) {
    float4 key = shared->keys[t][part * QUADS + j];
    EACH(i, 4) state[4 * j + i] = state[4 * j + i] * fade + COMPONENT(key, i) * update;
  }
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(VALUE_SIZE, COLUMNS * WIDTH), head = group / across % HEADS, which = group / across / HEADS;
  int first_column = group % across * COLUMNS * WIDTH, lane = ITEM % COLUMNS, part = ITEM / COLUMNS, column = first_column + lane * WIDTH;
  int row = load_run(ARGS, which, RUN_FIRST), from = load_run(ARGS, which, RUN_FROM);
  int kept = row + load_run(ARGS, which, RUN_KEPT), last = row + load_run(ARGS, which, RUN_COUNT);
#define EXISTS(i) (part * OWN + (i) < SIZE && column < VALUE_SIZE)
  Vector state[OWN];
  EACH_OWN(i, OWN) state[i] = EXISTS(i) ? load_state(ARGS, from, head, part * OWN + i, column) : 0;

#define COUNT_FROM(row) min(((row) < kept ? kept : last) - (row), ROWS)
  Inputs next;
  if (row < last) fetch(ARGS, &next, row, COUNT_FROM(row), head, first_column);
  while (row < last) {
    int count = COUNT_FROM(row);
    bring(ARGS, shared, &next, count);
    if (row + count < last) fetch(ARGS, &next, row + count, COUNT_FROM(row + count), head, first_column);
    for (int t = 0; t < count; t++) advance(ARGS, shared, state, t, row, head, column);
    MEET(CLK_LOCAL_MEM_FENCE);
    row += count;
#if FINAL
    for (int stage = row != kept; stage < 1 + (row == last); stage++) {
      int slot = load_run(ARGS, which, stage ? RUN_TO : RUN_KEPT_IN);
      EACH_OWN(i, OWN) if (EXISTS(i)) store_state(ARGS, slot, head, part * OWN + i, column, state[i]);
    }
#endif
  }
}
