// What tiled attentions share. A work-group attends for QUERY_TILE queries of one head, ROWS for each wave, over
// KEY_TILE keys at a time, and sums one of the VALUE_PARTS of their values.
// Scores stay in registers, and running sums are rescaled as the maximum grows.

// A tile has size elements of each row, from the given column on. Those past the row's length are zeros. Rows past the
// end repeat the last one, and are masked.
#define PRESENT(size, column, length) (length % size == 0 || column + piece * 8 < length)
#define ELEMENT(size, column, length) (PRESENT(size, column, length) ? column + piece * 8 : 0)

typedef struct {
  // The work-group's queries are among count, of which the first has the position start. They see the keys from oldest to live.
  int batch, cache, head, kv_head, first_query, count, start, oldest, live, column;
  // The wave's first.
  int query;
} Task;

INLINE Task find_task(WITH_ARGS, int group) {
  Task t;
  t.column = group % VALUE_PARTS * VALUE_PART;
  group /= VALUE_PARTS;
  // Later causal queries see more keys, so they start first. Otherwise a head's tiles run together, and share its keys.
  int tiles = CEIL_DIV(QUERIES, QUERY_TILE), heads = BATCH * KV_HEADS * GROUP, own = CAUSAL ? group % heads : group / tiles;
  int task = BATCH - 1 - own / (KV_HEADS * GROUP);
  t.head = own % (KV_HEADS * GROUP), t.kv_head = t.head / GROUP;
  t.first_query = (CAUSAL ? tiles - 1 - group / heads : group % tiles) * QUERY_TILE, t.query = t.first_query + WARP * ROWS;
  t.batch = find_batch(ARGS, task), t.cache = find_cache(ARGS, t.batch), t.count = count_queries(ARGS, task), t.start = load_start(ARGS, t.batch);
  t.oldest = WINDOW ? max(t.start + t.first_query - WINDOW + 1, 0) : 0;
  t.live = CAUSAL ? t.start + min(t.first_query + QUERY_TILE, t.count) : CAPACITY;
  return t;
}

// For each of a lane's queries: its highest score, its part of the total of weights, and what the last keys made earlier ones fade by.
typedef struct {
  float tops[OWN], totals[OWN], fades[OWN];
} Softmax;

typedef float Block[OWN * SPAN];

INLINE void start_softmax(Softmax *s, Block *sums) {
  EACH(j, VALUE_PART / 16) EACH(i, OWN * SPAN) sums[j][i] = 0;
  EACH(r, OWN) s->tops[r] = -INFINITY, s->totals[r] = 0;
}

// Turns the products with the keys from first on into their weights.
INLINE void weigh(WITH_ARGS, Task t, Softmax *s, Block *scores, int first) {
#define EACH_SCORE EACH(j, KEY_TILE / 16) EACH(c, SPAN)
#define KEY (first + j * 16 + COLUMN_OF(c))
#define SCORE scores[j][SUM(r, c)]
#define ASKER min(t.query + ROW_OF(r), t.count - 1)
  bool all_visible = first + KEY_TILE <= (CAUSAL ? min(t.start + t.query + 1, t.live) : t.live) && (WINDOW == 0 || t.start + t.query + ROWS - first <= WINDOW);
  if (all_visible) {
    EACH(r, OWN) EACH_SCORE SCORE = score(ARGS, t.batch, t.head, ASKER, KEY, SCORE);
  } else {
    EACH(r, OWN) EACH_SCORE {
      int newest = CAUSAL ? t.start + ASKER : t.live - 1;
      float given = score(ARGS, t.batch, t.head, ASKER, min(KEY, t.live - 1), SCORE);
      SCORE = KEY <= newest && (WINDOW == 0 || newest - KEY < WINDOW) ? given : -INFINITY;
    }
  }
  EACH(r, OWN) {
    float top = s->tops[r];
    EACH_SCORE top = fmax(top, SCORE);
    top = row_max(top);
    float base = top == -INFINITY ? 0 : top;
    s->fades[r] = fast_exp2((s->tops[r] - base) * TO_EXPONENT);
    s->tops[r] = top, s->totals[r] *= s->fades[r];
    EACH_SCORE s->totals[r] += SCORE = fast_exp2((SCORE - base) * TO_EXPONENT);
  }
}

INLINE void fade(const Softmax *s, Block *sums) { EACH(r, OWN) EACH(j, VALUE_PART / 16) EACH(c, SPAN) sums[j][SUM(r, c)] *= s->fades[r]; }

// What the sums of a lane's rth query are multiplied by at the end.
INLINE float scale_of(WITH_ARGS, Task t, const Softmax *s, int r) { return normaliser(ARGS, t.head, row_sum(s->totals[r]), s->tops[r]); }
