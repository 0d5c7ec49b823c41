// Attention for one query. A team of warps serves up to 8 heads that share a KV head, over one split of the live keys,
// and each of its WARPS takes 16 keys at a time. Those go from global memory straight into tensor-core operands.
// A work-group's TEAMS serve one token, so they keep in step. The last split to finish joins them all, in a fixed order.

#define PASS (WARPS * 16)
#define TILES CEIL_DIV(GROUP, ROWS)
#define TEAM (LOCAL / TEAMS)
#define MEMBER (ITEM % TEAM)
#define TEAM_WARP (MEMBER / 32)

typedef struct {
  uint4 queries[ROWS][SIZE / 8], new_keys[LONGEST_RUN][SIZE / 8], new_values[LONGEST_RUN][VALUE_SIZE / 8];
  float sums[WARPS][ROWS][VALUE_SIZE + 4], tops[WARPS][ROWS], totals[WARPS][ROWS];
} Team;

typedef struct {
  Team teams[TEAMS];
  int arrival;
} Shared;

typedef struct {
  uint4 keys[2][SIZE / 32], values[4][VALUE_SIZE / 64];
} Rows;

// Which of the 16 a lane holds.
#define KEY_ROW(j) ((j) * 8 + LANE_ROW)
#define VALUE_ROW(j) ((j) / 2 * 8 + LANE_PAIR * 2 + (j) % 2)

// Fetches the 16 rows from the one given on, which are in one page. Those outside low to high repeat an end, and are masked.
INLINE void fetch(const Args *a, Rows *rows, size_t first, int low, int high) {
#define ROW_AT(i) (first + min(WINDOW ? max(i, low) : i, high))
  EACH(j, 2) EACH(i, SIZE / 32) rows->keys[j][i] = load_once(KEYS + (ROW_AT(KEY_ROW(j)) * (SIZE / 8) + i * 4 + LANE_PAIR));
  EACH(j, 4) EACH(i, VALUE_SIZE / 64) rows->values[j][i] = load_once(VALUES + (ROW_AT(VALUE_ROW(j)) * (VALUE_SIZE / 8) + i * 8 + LANE_ROW));
}

// The new rows, from the one given on, may have been fetched before they were written.
INLINE void insert_new_rows(const Args *a, local Team *team, Rows *rows, int first, int earlier) {
  EACH(j, 2) EACH(i, SIZE / 32) if (KEY_ROW(j) >= first) {
    rows->keys[j][i] = team->new_keys[min(KEY_ROW(j) - first, earlier)][i * 4 + LANE_PAIR];
  }
  EACH(j, 4) EACH(i, VALUE_SIZE / 64) if (VALUE_ROW(j) >= first) {
    rows->values[j][i] = team->new_values[min(VALUE_ROW(j) - first, earlier)][i * 8 + LANE_ROW];
  }
}

// Brings in so many of a sequence's new rows, and if own_row isn't negative, writes the last of them there.
#define STAGE_NEW_ROWS(kept, size, CACHE, load, first_item)                                                     \
  for (int i = (MEMBER + TEAM - first_item) % TEAM; i < count * (size / 8); i += TEAM) {                       \
    int row = i / (size / 8), d = i % (size / 8);                                                               \
    uint4 vector = kept[row][d] = pack8(load(a, batch - (count - 1 - row), kv_head, 0, d * 8));                 \
    if (row == count - 1 && own_row >= 0) CACHE[(size_t)own_row * (size / 8) + d] = vector;                     \
  }

// Different warps bring in the queries, the new keys and the new values, so that their waits overlap.
INLINE void stage(const Args *a, local Team *team, int batch, int kv_head, int first_head, int count, int own_row) {
  for (int i = MEMBER; i < ROWS * SIZE / 8; i += TEAM) {
    int head = kv_head * GROUP + min(first_head + i / (SIZE / 8), GROUP - 1), d = i % (SIZE / 8);
    team->queries[i / (SIZE / 8)][d] = pack8(load_q(a, batch, head, 0, d * 8));
  }
#if APPEND
  STAGE_NEW_ROWS(team->new_keys, SIZE, KEYS, load_new_key, TEAM / 2)
  STAGE_NEW_ROWS(team->new_values, VALUE_SIZE, VALUES, load_new_value, TEAM / 4 * 3)
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Only the top half of each product is used.
INLINE void mma_top(float *sums, uint2 x, uint2 y) {
  float c[4] = {sums[0], sums[1], 0, 0};
  mma(c, (uint4)(x.s0, 0, x.s1, 0), y);
  sums[0] = c[0], sums[1] = c[1];
}

// Adds weights times values. Sum e of a vector is for element e of the vectors in lanes' rows 2t and 2t+1.
INLINE void add_values(float sums[VALUE_SIZE / 64][8][2], const Rows *rows, uint2 weights) {
  EACH(i, VALUE_SIZE / 64) {
    uint4 v[4] = {rows->values[0][i], rows->values[1][i], rows->values[2][i], rows->values[3][i]};
    EACH(e, 8) {
      uint picks = e % 2 ? 0x7632 : 0x5410;
      mma_top(sums[i][e], weights, (uint2)(pick_bytes(v[0].s0, v[1].s0, picks), pick_bytes(v[2].s0, v[3].s0, picks)));
      if (e % 2) EACH(j, 4) v[j] = v[j].s1230;
    }
  }
}

#if MOST_SPLITS > 1
// A split's result for a head is its sums, then its top and its total.
#define PART(split, head) (PARTS + ((size_t)(batch * KV_HEADS * GROUP + (head)) * SPLITS + (split)) * (VALUE_SIZE + 2))

INLINE void join_splits(const Args *a, local Shared *shared, int counter, int splits, int batch, int first_head, int heads) {
  if (!arrives_last(COUNTERS + counter, splits, &shared->arrival, ITEM)) return;
  for (int i = MEMBER; i < heads * VALUE_SIZE; i += TEAM) {
    int head = first_head + i / VALUE_SIZE;
    float tops[MOST_SPLITS], top = -FLT_MAX, sum = 0, total = 0;
    EACH(s, MOST_SPLITS) top = fmax(top, tops[s] = PART(min(s, splits - 1), head)[VALUE_SIZE]);
    EACH(s, MOST_SPLITS) {
      float weight = s < splits ? fast_exp(tops[s] - top) : 0;
      sum += weight * PART(min(s, splits - 1), head)[i % VALUE_SIZE], total += weight * PART(min(s, splits - 1), head)[VALUE_SIZE + 1];
    }
    store(a, batch, 0, head, i % VALUE_SIZE, sum * normaliser(a, head, total, top));
  }
}
#endif

INLINE void run(const Args *a, int group, local Shared *shared) {
  local Team *team = &shared->teams[ITEM / TEAM];
  int tasks = BATCH * (KV_HEADS * TILES / TEAMS), split = group / tasks, task = group % tasks * TEAMS + ITEM / TEAM;
  int batch = task / (KV_HEADS * TILES), kv_head = task / TILES % KV_HEADS, first_head = task % TILES * ROWS;
  if (!EARLY) AWAIT_INPUTS(a);
  int live = CAUSAL ? load_start(a, batch) + 1 : CAPACITY, oldest = WINDOW ? max(live - WINDOW, 0) : 0;
  int cache = find_cache(a, batch), earlier = count_earlier(a, batch), from = oldest / 16 * 16;
  int share = max(CEIL_DIV(live - from, SPLITS * 16) * 16, PASS), begin = from + split * share, end = min(begin + share, live);
  int first = TEAM_WARP < WARPS ? begin + TEAM_WARP * 16 : end;
  // Each pass looks up the next one's page, so that its keys don't wait for that.
#define FIND_ROWS(position) find_row(a, cache, kv_head, min(position, live - 1))
  int own_row = APPEND && end == live ? FIND_ROWS(live - 1) : -1, place = FIND_ROWS(first), next = FIND_ROWS(first + PASS);
  Rows rows = {0};
  if (first < end) fetch(a, &rows, place, oldest - first, end - 1 - first);
  if (EARLY) AWAIT_INPUTS(a);
  if (begin >= end) return;
  stage(a, team, batch, kv_head, first_head, end >= live - earlier ? earlier + 1 : 0, own_row);

  int row = min(LANE_ROW, ROWS - 1), head = kv_head * GROUP + min(first_head + row, GROUP - 1);
  float sums[VALUE_SIZE / 64][8][2], top = -INFINITY, total = 0;
  EACH(i, VALUE_SIZE / 64) EACH(e, 8) sums[i][e][0] = sums[i][e][1] = 0;
  while (first < end) {
    if (APPEND && first + 16 >= live - earlier) insert_new_rows(a, team, &rows, live - 1 - earlier - first, earlier);
    float scores[4] = {0, 0, 0, 0}, highest = top;
    EACH(i, SIZE / 32) {
      uint4 query = team->queries[row][i * 4 + LANE_PAIR];
      EACH(j, 2) mma_top(scores + 2 * j, query.lo, rows.keys[j][i].lo);
      EACH(j, 2) mma_top(scores + 2 * j, query.hi, rows.keys[j][i].hi);
    }
    EACH(j, 4) {
      float given = score(a, batch, head, 0, min(first + VALUE_ROW(j), end - 1), scores[j]);
      highest = fmax(highest, scores[j] = first + VALUE_ROW(j) < end && (!WINDOW || first + VALUE_ROW(j) >= oldest) ? given : -INFINITY);
    }
    highest = row_max(highest);
    float base = highest == -INFINITY ? 0 : highest, fade = fast_exp(top - base);
    top = highest, total *= fade;
    EACH(i, VALUE_SIZE / 64) EACH(e, 8) sums[i][e][0] *= fade, sums[i][e][1] *= fade;
    EACH(j, 4) total += scores[j] = fast_exp(scores[j] - base);
    add_values(sums, &rows, (uint2)(pack(scores[0], scores[1]), pack(scores[2], scores[3])));
    first += PASS;
    if (first < end) fetch(a, &rows, next, 0, end - 1 - first), next = FIND_ROWS(first + PASS);
  }
  total = row_sum(total);
  if (TEAM_WARP < WARPS && LANE_ROW < ROWS) {
    team->tops[TEAM_WARP][row] = top, team->totals[TEAM_WARP][row] = total;
    EACH(i, VALUE_SIZE / 64) EACH(e, 8) EACH(c, 2) team->sums[TEAM_WARP][row][i * 64 + (LANE_PAIR * 2 + c) * 8 + e] = sums[i][e][c];
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  int heads = min(GROUP - first_head, ROWS), splits = CEIL_DIV(live - from, share);
  for (int i = MEMBER; i < heads * VALUE_SIZE; i += TEAM) {
    int r = i / VALUE_SIZE, d = i % VALUE_SIZE;
    float sum = 0;
    top = -FLT_MAX, total = 0, head = kv_head * GROUP + first_head + r;
    EACH(warp, WARPS) top = fmax(top, team->tops[warp][r]);
    EACH(warp, WARPS) {
      float weight = fast_exp(team->tops[warp][r] - top);
      sum += weight * team->sums[warp][r][d], total += weight * team->totals[warp][r];
    }
    if (splits == 1) store(a, batch, 0, head, d, sum * normaliser(a, head, total, top));
#if MOST_SPLITS > 1
    if (splits > 1) PART(split, head)[d] = sum;
    if (splits > 1 && d == 0) PART(split, head)[VALUE_SIZE] = top, PART(split, head)[VALUE_SIZE + 1] = total;
#endif
  }
#if MOST_SPLITS > 1
  if (splits > 1) join_splits(a, shared, task / TEAMS, splits, batch, kv_head * GROUP + first_head, heads);
#endif
}
