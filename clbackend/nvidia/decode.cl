// Attention for one query. A team of warps serves up to 8 heads that share a KV head, over one split of the live keys,
// and each of its WARPS takes 16 keys at a time, with one of the VALUE_PARTS of their values. Those go from global
// memory straight into tensor-core operands, a key in parts of KEY_PART.
// A work-group's TEAMS serve one token, so they keep in step. The last split to finish joins them all, in a fixed order.

#define PASS (WARPS / VALUE_PARTS * 16)
#define KEY_PARTS CEIL_DIV(SIZE, KEY_PART)
#define TILES CEIL_DIV(GROUP, ROWS)
#define TEAM (LOCAL / TEAMS)
#define MEMBER (ITEM % TEAM)
#define TEAM_WARP (MEMBER / 32)
#define VALUE_COLUMN (TEAM_WARP % VALUE_PARTS * VALUE_PART)

typedef struct {
  uint4 keys[4][KEY_PART / 64], values[4][VALUE_PART / 64];
} Rows;

// Which of the 16 a lane loads, and which it gets the scores of. Eight neighbouring lanes load a whole cache line, so
// in a matrix the two halves of a line are neighbouring rows.
#define LOADED_ROW(j) ((j) * 4 + LANE / 8)
#define SCORED_ROW(j) ((j) * 4 + LANE_PAIR)

// A lane's ith vector in a part of a row, and whether the head is that long.
#define KEY_VECTOR(part, i) ((part) * (KEY_PART / 8) + (i) * 8 + LANE % 8)
#define VALUE_VECTOR(i) (VALUE_COLUMN / 8 + (i) * 8 + LANE % 8)
#define HAS_KEY(part, i) ((part) * KEY_PART + (i) * 64 + 64 <= SIZE || KEY_VECTOR(part, i) < SIZE / 8)
#define HAS_VALUE(i) (VALUE_SIZE == VALUE_PART * VALUE_PARTS || VALUE_VECTOR(i) < VALUE_SIZE / 8)

// These fetch the 16 rows from the one given on, which are in one page. Those outside low to high repeat an end, and are masked.
#define FROM_LOW(i) (WINDOW ? max(i, low) : i)
#define ROW_AT(i) (first + min(FROM_LOW(i), high))

INLINE void fetch_keys(WITH_ARGS, Rows *rows, int part, size_t first, int low, int high) {
  EACH(j, 4) EACH(i, KEY_PART / 64) {
    rows->keys[j][i] = HAS_KEY(part, i) ? load_once(KEYS + (ROW_AT(LOADED_ROW(j)) * (SIZE / 8) + KEY_VECTOR(part, i))) : 0;
  }
  if (part == 0) EACH(later, KEY_PARTS - 1) {
    prefetch_line(KEYS + (ROW_AT(LANE / 2) * (SIZE / 8) + min((later + 1) * (KEY_PART / 8) + LANE % 2 * 8, SIZE / 8 - 1)));
  }
}

INLINE void fetch_values(WITH_ARGS, Rows *rows, size_t first, int low, int high) {
  EACH(j, 4) EACH(i, VALUE_PART / 64) {
    rows->values[j][i] = HAS_VALUE(i) ? load_once(VALUES + (ROW_AT(LOADED_ROW(j)) * (VALUE_SIZE / 8) + VALUE_VECTOR(i))) : 0;
  }
}

// The new rows, from the one given on, may have been fetched before they were written.
INLINE void insert_new_keys(WITH_ARGS, local Team *team, Rows *rows, int part, int first, int earlier) {
  EACH(j, 4) EACH(i, KEY_PART / 64) if (LOADED_ROW(j) >= first && HAS_KEY(part, i)) {
    rows->keys[j][i] = team->new_keys[min(LOADED_ROW(j) - first, earlier)][KEY_VECTOR(part, i)];
  }
}

// Masked values still meet a weight of 0, so the repeats of a new row must be replaced too.
INLINE void insert_new_values(WITH_ARGS, local Team *team, Rows *rows, int low, int first, int earlier) {
  EACH(j, 4) EACH(i, VALUE_PART / 64) if (FROM_LOW(LOADED_ROW(j)) >= first && HAS_VALUE(i)) {
    rows->values[j][i] = team->new_values[min(FROM_LOW(LOADED_ROW(j)) - first, earlier)][VALUE_VECTOR(i)];
  }
}

// Returns what an RMS norm multiplies a head by, given the vector of it that each of its lanes has.
INLINE float head_scale(float8 x, int size, float epsilon) {
  float squares = lane_sum8(x * x);
  EACH(bit, 5) if (8 << bit < size) squares += shuffle_xor(squares, 1 << bit);
  return rsqrt(squares / size + epsilon);
}

// Brings in count rows of queries, keys or values. A warp goes round as one, for the norm's sake.
#define STAGE(what, kept, count, size, first_item, batch, head, then)                                           \
  for (int i = (MEMBER + TEAM - (first_item) / 32 * 32) % TEAM; i - LANE < (count) * (size / 8); i += TEAM) {   \
    int row = min(i / (size / 8), (count) - 1), d = i % (size / 8);                                             \
    float scale = NORMED_##what ? head_scale(plain_##what(ARGS, batch, head, 0, d * 8), size, EPSILON_##what) : 1; \
    if (i < (count) * (size / 8)) {                                                                             \
      uint4 vector = kept[row][d] = pack8(load_##what(ARGS, batch, head, 0, d * 8, (float8)scale));             \
      then;                                                                                                     \
    }                                                                                                           \
  }

// If own_row isn't negative, the last of a sequence's new rows is written there.
#define STAGE_NEW_ROWS(what, CACHE, size, first_item)                                        \
  STAGE(what, team->new_##what, count, size, first_item, batch - (count - 1 - row), kv_head, \
        if (row == count - 1 && own_row >= 0) CACHE[(size_t)own_row * (size / 8) + d] = vector)

// Different warps bring in the queries, the new keys and the new values, so that their waits overlap.
INLINE void stage(WITH_ARGS, local Team *team, int batch, int kv_head, int first_head, int count, int own_row) {
  STAGE(queries, team->queries, ROWS, SIZE, 0, batch, kv_head * GROUP + min(first_head + row, GROUP - 1), (void)vector)
#if APPEND
  STAGE_NEW_ROWS(keys, KEYS, SIZE, TEAM / 2)
  STAGE_NEW_ROWS(values, VALUES, VALUE_SIZE, TEAM / 4 * 3)
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
}

// The top of a product has the queries' first half of a line, and its bottom the second. Each counts where it meets the
// same half of a key.
INLINE void add_scores(WITH_ARGS, float *scores, const Rows *rows, local const uint4 *query, int part) {
  EACH(i, KEY_PART / 64) {
    uint4 halves[2];
    EACH(second, 2) {
      int vector = part * (KEY_PART / 8) + i * 8 + second * 4;
      halves[second] = vector + 4 <= SIZE / 8 || vector + LANE_PAIR < SIZE / 8 ? query[vector + LANE_PAIR] : 0;
    }
    EACH(j, 4) {
      float c[4] = {scores[j], 0, 0, 0};
      mma(c, (uint4)(halves[0].s0, halves[1].s0, halves[0].s1, halves[1].s1), rows->keys[j][i].lo);
      mma(c, (uint4)(halves[0].s2, halves[1].s2, halves[0].s3, halves[1].s3), rows->keys[j][i].hi);
      scores[j] = c[0] + c[3];
    }
  }
}

// Only the top half of each product is used.
INLINE void mma_top(float *sums, uint2 x, uint2 y) {
  float c[4] = {sums[0], sums[1], 0, 0};
  mma(c, (uint4)(x.s0, 0, x.s1, 0), y);
  sums[0] = c[0], sums[1] = c[1];
}

// Where in a line a lane's sums[e][c] belongs.
#define SUMMED_ELEMENT(e, c) ((e) % 2 * 32 + LANE_PAIR * 8 + (e) / 2 * 2 + (c))

// Adds weights times values. Once transposed, a word has an element from each half of a line, of a row that the lane has scored.
INLINE void add_values(float sums[VALUE_PART / 64][8][2], const Rows *rows, uint2 weights) {
  EACH(i, VALUE_PART / 64) {
    uint4 v[4] = {rows->values[0][i], rows->values[1][i], rows->values[2][i], rows->values[3][i]};
    EACH(e, 8) {
      if (e % 2 == 0) EACH(j, 4) v[j].s0 = transpose(v[j].s0);
      uint picks = e % 2 ? 0x7632 : 0x5410;
      mma_top(sums[i][e], weights, (uint2)(pick_bytes(v[0].s0, v[1].s0, picks), pick_bytes(v[2].s0, v[3].s0, picks)));
      if (e % 2) EACH(j, 4) v[j] = v[j].s1230;
    }
  }
}

#if MOST_SPLITS > 1
// A split's result for a head is its sums, then its top and its total.
#define PART(split, head) (PARTS + ((size_t)(batch * KV_HEADS * GROUP + (head)) * SPLITS + (split)) * (VALUE_SIZE + 2))

INLINE void join_splits(WITH_ARGS, local Shared *shared, int counter, int splits, int batch, int first_head, int heads) {
  if (!arrives_last(COUNTERS + counter, splits, &shared->arrival, ITEM)) return;
  for (int i = MEMBER; i < heads * VALUE_SIZE; i += TEAM) {
    int head = first_head + i / VALUE_SIZE;
    float tops[MOST_SPLITS], top = -FLT_MAX, sum = 0, total = 0;
    EACH(s, MOST_SPLITS) top = fmax(top, tops[s] = PART(min(s, splits - 1), head)[VALUE_SIZE]);
    EACH(s, MOST_SPLITS) {
      float weight = s < splits ? fast_exp(tops[s] - top) : 0;
      sum += weight * PART(min(s, splits - 1), head)[i % VALUE_SIZE], total += weight * PART(min(s, splits - 1), head)[VALUE_SIZE + 1];
    }
    store(ARGS, batch, 0, head, i % VALUE_SIZE, sum * normaliser(ARGS, head, total, top));
  }
}
#endif

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  local Team *team = &shared->teams[ITEM / TEAM];
  int tasks = BATCH * (KV_HEADS * TILES / TEAMS), split = group / tasks, task = group % tasks * TEAMS + ITEM / TEAM;
  int batch = task / (KV_HEADS * TILES), kv_head = task / TILES % KV_HEADS, first_head = task % TILES * ROWS;
  if (!EARLY) AWAIT_INPUTS(a);
  int live = CAUSAL ? load_start(ARGS, batch) + 1 : CAPACITY, oldest = WINDOW ? max(live - WINDOW, 0) : 0;
  int cache = find_cache(ARGS, batch), earlier = count_earlier(ARGS, batch), from = oldest / 16 * 16;
  // Every part of a wide head loads the keys, so once there are splits to join, shorter ones pay.
  int least = live - from <= PASS ? PASS : max(PASS / VALUE_PARTS, 16);
  int share = max(CEIL_DIV(live - from, SPLITS * 16) * 16, least), begin = from + split * share, end = min(begin + share, live);
  int first = TEAM_WARP < WARPS ? begin + TEAM_WARP / VALUE_PARTS * 16 : end;
  // Each pass looks up the next one's page, so that its keys don't wait for that.
#define FIND_ROWS(position) find_row(ARGS, cache, kv_head, min(position, live - 1))
  int own_row = APPEND && end == live && first_head == 0 ? FIND_ROWS(live - 1) : -1, place = FIND_ROWS(first), next = FIND_ROWS(first + PASS);
  Rows rows = {0};
  if (first < end) {
    fetch_keys(ARGS, &rows, 0, place, oldest - first, end - 1 - first);
    fetch_values(ARGS, &rows, place, oldest - first, end - 1 - first);
  }
  if (EARLY) AWAIT_INPUTS(a);
  if (begin >= end) return;
  stage(ARGS, team, batch, kv_head, first_head, end >= live - earlier ? earlier + 1 : 0, own_row);

  int row = min(LANE_ROW, ROWS - 1), head = kv_head * GROUP + min(first_head + row, GROUP - 1);
  float sums[VALUE_PART / 64][8][2], top = -INFINITY, total = 0;
  EACH(i, VALUE_PART / 64) EACH(e, 8) sums[i][e][0] = sums[i][e][1] = 0;
  while (first < end) {
    bool has_new_rows = APPEND && first + 16 >= live - earlier;
    if (has_new_rows) insert_new_values(ARGS, team, &rows, oldest - first, live - 1 - earlier - first, earlier);
    float scores[4] = {0, 0, 0, 0}, highest = top;
    EACH(part, KEY_PARTS) {
      if (part > 0) fetch_keys(ARGS, &rows, part, place, oldest - first, end - 1 - first);
      if (has_new_rows) insert_new_keys(ARGS, team, &rows, part, live - 1 - earlier - first, earlier);
      add_scores(ARGS, scores, &rows, team->queries[row], part);
    }
    // The next keys are on their way while these values are added.
    if (first + PASS < end) fetch_keys(ARGS, &rows, 0, next, 0, end - 1 - first - PASS);
    EACH(j, 4) {
      float given = score(ARGS, batch, head, 0, min(first + SCORED_ROW(j), end - 1), scores[j]);
      highest = fmax(highest, scores[j] = first + SCORED_ROW(j) < end && (!WINDOW || first + SCORED_ROW(j) >= oldest) ? given : -INFINITY);
    }
    highest = row_max(highest);
    float base = highest == -INFINITY ? 0 : highest, fade = fast_exp(top - base);
    top = highest, total *= fade;
    EACH(i, VALUE_PART / 64) EACH(e, 8) sums[i][e][0] *= fade, sums[i][e][1] *= fade;
    EACH(j, 4) total += scores[j] = fast_exp(scores[j] - base);
    add_values(sums, &rows, (uint2)(pack(scores[0], scores[1]), pack(scores[2], scores[3])));
    first += PASS;
    if (first < end) fetch_values(ARGS, &rows, place = next, 0, end - 1 - first), next = FIND_ROWS(first + PASS);
  }
  total = row_sum(total);
  if (TEAM_WARP < WARPS && LANE_ROW < ROWS) {
    team->tops[TEAM_WARP][row] = top, team->totals[TEAM_WARP][row] = total;
    EACH(i, VALUE_PART / 64) EACH(e, 8) EACH(c, 2) team->sums[TEAM_WARP][row][i * 64 + SUMMED_ELEMENT(e, c)] = sums[i][e][c];
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  int heads = min(GROUP - first_head, ROWS), splits = CEIL_DIV(live - from, share);
  for (int i = MEMBER; i < heads * VALUE_SIZE; i += TEAM) {
    int r = i / VALUE_SIZE, d = i % VALUE_SIZE;
    float sum = 0;
    top = -FLT_MAX, total = 0, head = kv_head * GROUP + first_head + r;
    EACH(j, WARPS / VALUE_PARTS) top = fmax(top, team->tops[j * VALUE_PARTS][r]);
    EACH(j, WARPS / VALUE_PARTS) {
      int warp = j * VALUE_PARTS + (VALUE_PARTS > 1 ? d / VALUE_PART : 0);
      float weight = fast_exp(team->tops[warp][r] - top);
      sum += weight * team->sums[warp][r][VALUE_PARTS > 1 ? d % VALUE_PART : d], total += weight * team->totals[warp][r];
    }
    if (splits == 1) store(ARGS, batch, 0, head, d, sum * normaliser(ARGS, head, total, top));
#if MOST_SPLITS > 1
    if (splits > 1) PART(split, head)[d] = sum;
    if (splits > 1 && d == 0) PART(split, head)[VALUE_SIZE] = top, PART(split, head)[VALUE_SIZE + 1] = total;
#endif
  }
#if MOST_SPLITS > 1
  if (splits > 1) join_splits(ARGS, shared, task / TEAMS, splits, batch, kv_head * GROUP + first_head, heads);
#endif
}
