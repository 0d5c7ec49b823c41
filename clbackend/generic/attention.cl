// A work-group attends for ROWS of the queries that share a KV head, over one of the SPLITS of the live keys. It takes
// KEYS at a time and rescales its running sums, so the score matrix is never stored. Work-items take one of the PARTS
// of a key each for the scores, and then a column of the values each, within a slice of the keys.

#define COLUMNS (VALUE_SIZE / WIDTH)
#define PARTS CEIL_DIV(LOCAL, KEYS)
#define SLICES (LOCAL / TEAM)
#define OWN CEIL_DIV(COLUMNS, TEAM)

typedef FLOATS(WIDTH) Vector;

// The weights' memory holds the parts of the scores first.
// Rows past the end repeat the last one, and aren't stored.
#define ROW(r) min(first_row + (r), rows - 1)
#define QUERY(r) (ROW(r) / GROUP)
#define HEAD(r) (kv_head * GROUP + ROW(r) % GROUP)

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int split = 0, tile = group;
#if SPLITS > 1
  // With few keys only the first splits have work, so they start first.
  split = group / ALL_TILES, tile = group % ALL_TILES;
#endif
  int tiles = CEIL_DIV(QUERIES * GROUP, ROWS), first_row = tile % tiles * ROWS, kv_head = tile / tiles % KV_HEADS, task = tile / tiles / KV_HEADS;
  int batch = find_batch(ARGS, task), cache = find_cache(ARGS, batch), rows = count_queries(ARGS, task) * GROUP;
  int start = load_start(ARGS, batch), column = ITEM % TEAM, slice = ITEM / TEAM;
  int oldest = WINDOW ? max(start + QUERY(0) - WINDOW + 1, 0) : 0, live = CAUSAL ? start + QUERY(ROWS - 1) + 1 : CAPACITY;
  int share = max(CEIL_DIV(live - oldest, SPLITS), KEYS), begin = oldest + split * share;
  int end = first_row < rows ? min(begin + share, live) : begin;

  SHARE(i, begin < end ? ROWS * SIZE / WIDTH : 0) {
    int r = i / (SIZE / WIDTH), d = i % (SIZE / WIDTH);
    shared->queries[r][d] = load_q(ARGS, batch, HEAD(r), QUERY(r), d * WIDTH);
  }
#if APPEND
  // Work-groups can't wait for each other, so each writes all the new rows that it reads. They write the same bits.
  for (int age = count_earlier(ARGS, batch); age >= 0; age--) {
    if (start - age < begin || start - age >= end) continue;
    SHARE(d, SIZE / WIDTH) append_k(ARGS, batch - age, kv_head, 0, d * WIDTH);
    SHARE(d, COLUMNS) append_v(ARGS, batch - age, kv_head, 0, d * WIDTH);
  }
#endif
  MEET(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  Vector sums[ROWS][OWN];
  float tops[ROWS], totals[ROWS];
  EACH(r, ROWS) {
    tops[r] = -INFINITY, totals[r] = 0;
    EACH(c, OWN) sums[r][c] = 0;
  }
  for (int first = begin; first < end; first += KEYS) {
    int count = min(end - first, KEYS);
    SHARE(i, count * PARTS) {
      Vector dots[ROWS];
      EACH(r, ROWS) dots[r] = 0;
      _Pragma("unroll 8") for (int step = 0; step < CEIL_DIV(SIZE / WIDTH, PARTS); step++) {
        int d = step * PARTS + i % PARTS;
        if (SIZE / WIDTH % PARTS != 0 && d >= SIZE / WIDTH) break;
        Vector key = load_k(ARGS, cache, kv_head, first + i / PARTS, d * WIDTH);
        EACH(r, ROWS) dots[r] += key * shared->queries[r][d];
      }
      EACH(r, ROWS) shared->weights[r][i] = LANE_SUM(WIDTH, dots[r]);
    }
    if (PARTS > 1) MEET(CLK_LOCAL_MEM_FENCE);
    SHARE(j, count) EACH(r, ROWS) {
      float product = 0;
      EACH(part, PARTS) product += shared->weights[r][j * PARTS + part];
      int age = start + QUERY(r) - first - j;
      bool visible = !CAUSAL || (age >= 0 && (WINDOW == 0 || age < WINDOW));
      shared->scores[r][j] = visible ? score(ARGS, batch, HEAD(r), QUERY(r), first + j, product) : -INFINITY;
    }
    SHARE(j, KEYS - count) EACH(r, ROWS) shared->scores[r][count + j] = -INFINITY;
    MEET(CLK_LOCAL_MEM_FENCE);
    EACH(r, ROWS) {
      local Vector *scores = (local Vector *)shared->scores[r];
      Vector highest = tops[r];
      _Pragma("unroll 4") for (int j = 0; j < KEYS / WIDTH; j++) highest = fmax(highest, scores[j]);
      float top = LANE_MAX(WIDTH, highest), base = top == -INFINITY ? 0 : top, fade = exp(tops[r] - base);
      SHARE(j, KEYS / WIDTH) ((local Vector *)shared->weights[r])[j] = exp(scores[j] - base);
      tops[r] = top, totals[r] *= fade;
      EACH(c, OWN) sums[r][c] *= fade;
    }
    MEET(CLK_LOCAL_MEM_FENCE);
    _Pragma("unroll 4") for (int j = slice; j < count; j += SLICES) {
      EACH(r, ROWS) totals[r] += shared->weights[r][j];
      EACH(c, OWN) {
        Vector value = load_v(ARGS, cache, kv_head, first + j, min(c * TEAM + column, COLUMNS - 1) * WIDTH);
        EACH(r, ROWS) sums[r][c] += shared->weights[r][j] * value;
      }
    }
    MEET(CLK_LOCAL_MEM_FENCE);
  }

  EACH(r, ROWS) {
    EACH(c, OWN) if (c * TEAM + column < COLUMNS) shared->outputs[slice][c * TEAM + column] = sums[r][c];
    if (column == 0) shared->totals[slice] = totals[r];
    MEET(CLK_LOCAL_MEM_FENCE);
    if (first_row + r < rows) SHARE(c, COLUMNS) {
      Vector sum = 0;
      float total = 0;
      for (int s = 0; s < SLICES; s++) sum += shared->outputs[s][c], total += shared->totals[s];
#if SPLITS > 1
      store_sums(ARGS, split, batch, HEAD(r), c * WIDTH, sum);
      if (c == 0) store_top(ARGS, split, batch, HEAD(r), tops[r]), store_total(ARGS, split, batch, HEAD(r), total);
#else
      store(ARGS, batch, QUERY(r), HEAD(r), c * WIDTH, sum * normaliser(ARGS, HEAD(r), total, tops[r]));
#endif
    }
    MEET(CLK_LOCAL_MEM_FENCE);
  }
}
