// A work-group attends for TILE queries of one head, 16 for each warp, over TILE keys at a time. Scores stay in
// registers, and running sums are rescaled as the maximum grows. Values load while scores are computed, and keys
// while values are summed.

#define TILE (LOCAL / 2)

// The queries pass through values first. A vector of padding puts the rows of a matrix in different banks.
typedef struct {
  uint4 keys[TILE][SIZE / 8 + 1], values[TILE][(SIZE > VALUE_SIZE ? SIZE : VALUE_SIZE) / 8 + 1];
} Shared;

// Rows past the end repeat the last one, and are masked.
#define EACH_VECTOR(size, first, end)  \
  EACH(i, TILE * size / 8 / LOCAL)     \
  for (int at = i * LOCAL + ITEM, row = at / (size / 8), d = at % (size / 8), source = min(first + row, end - 1); at >= 0; at = -1)

#if RAW  // The accessors then give places, not values. All are found first, so that the loads from a page table overlap.
#define COPY_TILE(tile, size, NAME, find, first)                                                      \
  {                                                                                                   \
    uint places[TILE * size / 8 / LOCAL];                                                             \
    EACH_VECTOR(size, first, live) places[i] = find(a, cache, kv_head, source, d * 8);                \
    EACH_VECTOR(size, first, live) copy_async(&tile[row][d], (global const uint4 *)(NAME + places[i]), true); \
  }
#else
#define COPY_TILE(tile, size, NAME, load, first) EACH_VECTOR(size, first, live) tile[row][d] = pack8(load(a, cache, kv_head, source, d * 8))
#endif

INLINE void await_tile() {
  commit_copies();
  AWAIT_COPIES(0);
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(const Args *a, int group, local Shared *shared) {
  // Later causal queries see more keys, so they start first. Otherwise a head's tiles run together, and share its keys.
  int tiles = CEIL_DIV(QUERIES, TILE), heads = BATCH * KV_HEADS * GROUP, own = CAUSAL ? group % heads : group / tiles;
  int first_query = (CAUSAL ? tiles - 1 - group / heads : group % tiles) * TILE;
  int task = BATCH - 1 - own / (KV_HEADS * GROUP), head = own % (KV_HEADS * GROUP), kv_head = head / GROUP;
  int batch = find_batch(a, task), cache = find_cache(a, batch), count = count_queries(a, task);
  int start = load_start(a, batch), query = first_query + WARP * 16 + LANE_ROW;
  int oldest = WINDOW ? max(start + first_query - WINDOW + 1, 0) : 0, live = CAUSAL ? start + min(first_query + TILE, count) : CAPACITY;

  COPY_TILE(shared->keys, SIZE, KEYS, load_k, oldest);
  EACH_VECTOR(SIZE, first_query, count) shared->values[row][d] = pack8(load_q(a, batch, head, source, d * 8));
  barrier(CLK_LOCAL_MEM_FENCE);
  uint4 queries[SIZE / 16];
  EACH(i, SIZE / 16) queries[i] = load_matrices(&shared->values[WARP * 16 + LANE % 16][i * 2 + LANE / 16]);

  float sums[VALUE_SIZE / 8][4], tops[2] = {-INFINITY, -INFINITY}, totals[2] = {0, 0};
  EACH(j, VALUE_SIZE / 8) EACH(c, 4) sums[j][c] = 0;
  for (int first = oldest; first < live; first += TILE) {
    await_tile();
    COPY_TILE(shared->values, VALUE_SIZE, VALUES, load_v, first);
    // The last tiles of queries and of keys may be nearly empty.
    int blocks = first_query + WARP * 16 < count ? CEIL_DIV(live - first, 16) : 0;
    float scores[TILE / 8][4];
    EACH(j, TILE / 8) EACH(c, 4) scores[j][c] = 0;
    if (blocks > 0) EACH(i, SIZE / 16) EACH(j, TILE / 16) {
      uint4 keys = load_matrices(&shared->keys[j * 16 + LANE / 16 * 8 + LANE % 8][i * 2 + LANE / 8 % 2]);
      mma(scores[2 * j], queries[i], keys.lo);
      mma(scores[2 * j + 1], queries[i], keys.hi);
    }
    await_tile();
    if (first + TILE < live) COPY_TILE(shared->keys, SIZE, KEYS, load_k, first + TILE);
    if (blocks == 0) continue;

    bool all_visible = WINDOW == 0 && first + TILE <= (CAUSAL ? min(start + first_query + 1, live) : live);
    EACH(lower, 2) {
      int asker = min(query + lower * 8, count - 1), newest = CAUSAL ? start + asker : live - 1;
#define KEY (first + j * 8 + LANE_PAIR * 2 + c)
#define SCORE scores[j][lower * 2 + c]
      if (all_visible) {
        EACH(j, TILE / 8) EACH(c, 2) SCORE = score(a, batch, head, asker, KEY, SCORE);
      } else {
        EACH(j, TILE / 8) EACH(c, 2) {
          float given = score(a, batch, head, asker, min(KEY, live - 1), SCORE);
          SCORE = KEY <= newest && (WINDOW == 0 || newest - KEY < WINDOW) ? given : -INFINITY;
        }
      }
      float top = tops[lower];
      EACH(j, TILE / 8) EACH(c, 2) top = fmax(top, SCORE);
      top = row_max(top);
      float base = top == -INFINITY ? 0 : top, fade = fast_exp(tops[lower] - base);
      tops[lower] = top, totals[lower] *= fade;
      EACH(j, VALUE_SIZE / 8) EACH(c, 2) sums[j][lower * 2 + c] *= fade;
      EACH(j, TILE / 8) EACH(c, 2) totals[lower] += SCORE = fast_exp(SCORE - base);
    }
    EACH(i, TILE / 16) if (i < blocks) {
      uint4 weights = pack8((float8)(vload4(0, scores[2 * i]), vload4(0, scores[2 * i + 1])));
      EACH(j, VALUE_SIZE / 16) {
        uint4 values = load_transposed(&shared->values[i * 16 + LANE % 16][j * 2 + LANE / 16]);
        mma(sums[2 * j], weights, values.lo);
        mma(sums[2 * j + 1], weights, values.hi);
      }
    }
  }
  EACH(lower, 2) {
    float scale = normaliser(a, head, row_sum(totals[lower]), tops[lower]);
    if (query + lower * 8 < count) EACH(j, VALUE_SIZE / 8) {
      store(a, batch, query + lower * 8, head, j * 8 + LANE_PAIR * 2, (float2)(sums[j][lower * 2], sums[j][lower * 2 + 1]) * scale);
    }
  }
}
