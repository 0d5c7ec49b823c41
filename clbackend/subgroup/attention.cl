// A task attends for one query in ROWS heads that share a KV head, over one of the SPLITS of the live keys. Its lanes
// take a key each for the scores, and then a column of the values each. join.cl puts the tasks' parts together.

#define COLUMNS (VALUE_SIZE / WIDTH)
// One pass covers the values if a subgroup has 16 lanes. A narrower one repeats the scores.
#define OWN CEIL_DIV(COLUMNS, 16)
#define HEAD(r) (kv_head * GROUP + min(first_row + (r), GROUP - 1))
#define SHARE(i, count) for (int i = ITEM; i < (count); i += LOCAL)

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int tiles = CEIL_DIV(GROUP, ROWS), first_row = group / SHARES % tiles * ROWS, kv_head = group / SHARES / tiles % KV_HEADS;
  int batch = find_batch(ARGS, group / SHARES / tiles / KV_HEADS), cache = find_cache(ARGS, batch), start = load_start(ARGS, batch);
  int oldest = WINDOW ? max(start - WINDOW + 1, 0) : 0, live = CAUSAL ? start + 1 : CAPACITY;
  int length = CEIL_DIV(live - oldest, SPLITS * 16) * 16, first_split = group % SHARES * TASKS;
  local Vector *queries = shared->kept;
  SHARE(i, ROWS * SIZE / WIDTH) queries[i] = load_q(ARGS, batch, HEAD(i / (SIZE / WIDTH)), 0, i % (SIZE / WIDTH) * WIDTH);
#if APPEND
  // Work-groups can't wait for each other, so each writes all the new rows that it reads. They write the same bits.
  for (int age = count_earlier(ARGS, batch); age >= 0; age--) {
    int offset = start - age - oldest - first_split * length;
    if (offset < 0 || offset >= TASKS * length) continue;
    SHARE(d, SIZE / WIDTH) append_k(ARGS, batch - age, kv_head, 0, d * WIDTH);
    SHARE(d, COLUMNS) append_v(ARGS, batch - age, kv_head, 0, d * WIDTH);
  }
#endif
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  EACH_TASK(task, TASKS) for (int column = 0; column < COLUMNS; column += OWN * LANES) {
    int split = first_split + task, begin = oldest + split * length, end = min(begin + length, live);
    Vector sums[ROWS][OWN];
    float tops[ROWS], totals[ROWS];
    EACH(r, ROWS) {
      tops[r] = -INFINITY, totals[r] = 0;
      EACH(c, OWN) sums[r][c] = 0;
    }
    for (int first = begin; first < end; first += LANES) {
      int key = min(first + LANE, end - 1);
      float weights[ROWS] = {0};
      _Pragma("unroll 4") for (int d = 0; d < SIZE / WIDTH; d++) {
        Vector x = load_k(ARGS, cache, kv_head, key, d * WIDTH);
        EACH(r, ROWS) weights[r] = LANE_DOT(WIDTH, weights[r], x, queries[r * (SIZE / WIDTH) + d]);
      }
      EACH(r, ROWS) {
        float given = score(ARGS, batch, HEAD(r), 0, key, weights[r]), own = first + LANE < end ? given : -INFINITY;
        float top = fmax(tops[r], TEAM_MAX(own)), base = top == -INFINITY ? 0 : top, fade = exp(tops[r] - base);
        weights[r] = exp(own - base), tops[r] = top, totals[r] = totals[r] * fade + weights[r];
        EACH(c, OWN) sums[r][c] *= fade;
      }
      int count = min(end - first, LANES);
      for (int j = 0; j < count; j++) {
        float theirs[ROWS];
        EACH(r, ROWS) theirs[r] = TEAM_BROADCAST(weights[r], j);
        EACH(c, OWN) if (column + c * LANES + LANE < COLUMNS) {
          Vector value = load_v(ARGS, cache, kv_head, first + j, (column + c * LANES + LANE) * WIDTH);
          EACH(r, ROWS) sums[r][c] += theirs[r] * value;
        }
      }
    }
    EACH(r, ROWS) totals[r] = TEAM_SUM(totals[r]);
    EACH(r, ROWS) if (first_row + r < GROUP) {
      EACH(c, OWN) if (column + c * LANES + LANE < COLUMNS) store_part(ARGS, batch, HEAD(r), split, (column + c * LANES + LANE) * WIDTH, sums[r][c]);
      if (column + LANE == 0) store_part(ARGS, batch, HEAD(r), split, VALUE_SIZE, tops[r]), store_part(ARGS, batch, HEAD(r), split, VALUE_SIZE + WIDTH, totals[r]);
    }
  }
}
