// A work-group attends for ROWS of the queries that share a KV head, over one of the SPLITS of the live keys. It takes
// KEYS at a time and rescales its running sums, so the score matrix is never stored. Work-items take one of the PARTS
// of a key each for the scores, and then a column of the values each, within a slice of the keys.
// If EARLY, they load those values with the keys, and so wait for memory once.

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
// Loops that begin at different work-items wait for their loads at the same time.
#define SHARE_FROM(item, i, count) for (int i = (ITEM + LOCAL - (item)) % LOCAL; i < (count); i += LOCAL)
#define VALUE(j, c) load_v(ARGS, cache, kv_head, first + (j), min((c) * TEAM + column, COLUMNS - 1) * WIDTH)

#if JOINS
// A split's sums for its one row, then its highest score and its total. Only atomics are sure to pass between work-groups.
#define PART(split, i) (PARTIAL + (tile * SPLITS + (split)) * (VALUE_SIZE + 2) + (i))
#define GIVE(i, x) atomic_xchg(PART(split, i), as_int(x))
#define TAKE(split, i) as_float(atomic_or(PART(split, i), 0))

// Of the splits that have keys, the last to arrive adds up all of their parts, in the order of the keys.
INLINE void join(WITH_ARGS, local Shared *shared, float own_top, int tile, int split, int splits, int batch, int head) {
  int replaced = 0;
  SHARE(i, split < splits ? VALUE_SIZE : 0) {
    float sum = 0, total = 0;
    EACH(s, SLICES) sum += ((local float *)shared->outputs[s])[i], total += shared->totals[s];
    if (splits == 1) store(ARGS, batch, 0, head, i, sum * normaliser(ARGS, head, total, own_top));
    if (splits > 1) replaced |= GIVE(i, sum);
    if (splits > 1 && i == 0) replaced |= GIVE(VALUE_SIZE, own_top) | GIVE(VALUE_SIZE + 1, total);
  }
  // Using what the atomics return makes them finish before the count rises.
  shared->weights[0][ITEM] = as_float(replaced);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (ITEM == 0) shared->arrival = splits > 1 && split < splits ? atomic_inc(COUNTERS + tile) : -1;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  int joined = shared->arrival == splits - 1 ? VALUE_SIZE : 0;
  if (joined > 0 && ITEM == 0) atomic_xchg(COUNTERS + tile, 0);
  float parts[SPLITS];
#define TAKE_PARTS(i) EACH(s, SPLITS) parts[s] = s < splits && (i) < joined ? TAKE(s, i) : 0
  TAKE_PARTS(ITEM);
  SHARE_FROM(LOCAL / 2, i, joined > 0 ? 2 * SPLITS : 0) shared->scores[0][i] = i / 2 < splits ? TAKE(i / 2, VALUE_SIZE + i % 2) : i % 2 ? 0 : -INFINITY;
  barrier(CLK_LOCAL_MEM_FENCE);
  SHARE(i, joined) {
    float top = -FLT_MAX, sum = 0, total = 0;
    EACH(s, SPLITS) top = fmax(top, shared->scores[0][2 * s]);
    EACH(s, SPLITS) {
      float weight = exp(shared->scores[0][2 * s] - top);
      sum += weight * parts[s], total += weight * shared->scores[0][2 * s + 1];
    }
    store(ARGS, batch, 0, head, i, sum * normaliser(ARGS, head, total, top));
    if (VALUE_SIZE > LOCAL) TAKE_PARTS(i + LOCAL);
  }
}
#endif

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
    SHARE_FROM(LOCAL / 2, d, SIZE / WIDTH) append_k(ARGS, batch - age, kv_head, 0, d * WIDTH);
    SHARE_FROM(LOCAL * 3 / 4, d, COLUMNS) append_v(ARGS, batch - age, kv_head, 0, d * WIDTH);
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
#if EARLY
    // With no branch between them, all of these loads overlap.
    Vector values[CEIL_DIV(KEYS, SLICES)][OWN];
    EACH(step, CEIL_DIV(KEYS, SLICES)) EACH(c, OWN) values[step][c] = VALUE(min(step * SLICES + slice, count - 1), c);
    EACH(pass, KEYS * PARTS / LOCAL) {
      int i = pass * LOCAL + ITEM, own_key = min(i / PARTS, count - 1);
#else
    SHARE(i, count * PARTS) {
      int own_key = i / PARTS;
#endif
      Vector dots[ROWS];
      EACH(r, ROWS) dots[r] = 0;
      _Pragma("unroll 8") for (int step = 0; step < CEIL_DIV(SIZE / WIDTH, PARTS); step++) {
        int d = step * PARTS + i % PARTS;
        if (SIZE / WIDTH % PARTS != 0 && d >= SIZE / WIDTH) break;
        Vector key = load_k(ARGS, cache, kv_head, first + own_key, d * WIDTH);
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
#if EARLY
    EACH(step, CEIL_DIV(KEYS, SLICES)) {
      int j = step * SLICES + slice;
      if (j >= count) continue;
#else
    _Pragma("unroll 4") for (int j = slice; j < count; j += SLICES) {
#endif
      EACH(r, ROWS) totals[r] += shared->weights[r][j];
      EACH(c, OWN) {
#if EARLY
        Vector value = values[step][c];
#else
        Vector value = VALUE(j, c);
#endif
        EACH(r, ROWS) sums[r][c] += shared->weights[r][j] * value;
      }
    }
    MEET(CLK_LOCAL_MEM_FENCE);
  }

  EACH(r, ROWS) {
    EACH(c, OWN) if (c * TEAM + column < COLUMNS) shared->outputs[slice][c * TEAM + column] = sums[r][c];
    if (column == 0) shared->totals[slice] = totals[r];
    MEET(CLK_LOCAL_MEM_FENCE);
#if JOINS
    join(ARGS, shared, tops[r], tile, split, max(CEIL_DIV(live - oldest, share), 1), batch, HEAD(r));
#else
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
#endif
  }
}
