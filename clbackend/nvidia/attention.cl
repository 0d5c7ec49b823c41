// A work-group attends for TILE queries of one head, 16 for each warp, over KEY_TILE keys at a time, and sums one of the
// VALUE_PARTS of their values. Scores stay in registers, and running sums are rescaled as the maximum grows. Values
// load while scores are computed, and keys while values are summed.

#define TILE (LOCAL / 2)
#define DEPTH (CEIL_DIV(SIZE, 16) * 16)

// A vector of padding puts the rows of a matrix in different banks.
typedef struct {
  uint4 keys[KEY_TILE][DEPTH / 8 + 1];
  union {
    uint4 queries[TILE][QUERY_PART / 8 + 1], values[KEY_TILE][VALUE_PART / 8 + 1];
  };
} Shared;

// Rows past the end repeat the last one, and are masked.
#define VECTORS(rows, size) CEIL_DIV(rows * size / 8, LOCAL)
#define EACH_VECTOR(rows, size, first, end)                                                                       \
  EACH(i, VECTORS(rows, size))                                                                                    \
  for (int at = i * LOCAL + ITEM, row = at / (size / 8), d = at % (size / 8), source = min(first + row, end - 1); \
       at >= 0 && (rows * size / 8 % LOCAL == 0 || row < rows); at = -1)

// A tile has size elements of each row, from the given column on. Those past the row's length are zeros.
#define PRESENT(size, column, length) (length % size == 0 || column + d * 8 < length)
#define ELEMENT(size, column, length) (PRESENT(size, column, length) ? column + d * 8 : 0)
#if RAW  // The accessors then give places, not values. All are found first, so that the loads from a page table overlap.
#define COPY_TILE(tile, NAME, find, first, size, column, length)                                                          \
  {                                                                                                                       \
    uint places[VECTORS(KEY_TILE, size)];                                                                                 \
    EACH_VECTOR(KEY_TILE, size, first, live) places[i] = find(a, cache, kv_head, source, ELEMENT(size, column, length));  \
    EACH_VECTOR(KEY_TILE, size, first, live) {                                                                            \
      copy_async(&tile[row][d], (global const uint4 *)(NAME + places[i]), PRESENT(size, column, length));                 \
    }                                                                                                                     \
  }
#else
#define COPY_TILE(tile, NAME, load, first, size, column, length) \
  EACH_VECTOR(KEY_TILE, size, first, live) tile[row][d] = PRESENT(size, column, length) ? pack8(load(a, cache, kv_head, source, column + d * 8)) : 0
#endif
#define COPY_KEYS(first) COPY_TILE(shared->keys, KEYS, load_k, first, DEPTH, 0, SIZE)

INLINE void await_tile() {
  commit_copies();
  AWAIT_COPIES(0);
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(const Args *a, int group, local Shared *shared) {
  int column = group % VALUE_PARTS * VALUE_PART;
  group /= VALUE_PARTS;
  // Later causal queries see more keys, so they start first. Otherwise a head's tiles run together, and share its keys.
  int tiles = CEIL_DIV(QUERIES, TILE), heads = BATCH * KV_HEADS * GROUP, own = CAUSAL ? group % heads : group / tiles;
  int first_query = (CAUSAL ? tiles - 1 - group / heads : group % tiles) * TILE;
  int task = BATCH - 1 - own / (KV_HEADS * GROUP), head = own % (KV_HEADS * GROUP), kv_head = head / GROUP;
  int batch = find_batch(a, task), cache = find_cache(a, batch), count = count_queries(a, task);
  int start = load_start(a, batch), query = first_query + WARP * 16 + LANE_ROW;
  int oldest = WINDOW ? max(start + first_query - WINDOW + 1, 0) : 0, live = CAUSAL ? start + min(first_query + TILE, count) : CAPACITY;

  COPY_KEYS(oldest);
  uint4 queries[DEPTH / 16];
  EACH(part, CEIL_DIV(DEPTH, QUERY_PART)) {
    if (part > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH_VECTOR(TILE, QUERY_PART, first_query, count) {
      bool present = PRESENT(QUERY_PART, part * QUERY_PART, SIZE);
      shared->queries[row][d] = present ? pack8(load_q(a, batch, head, source, part * QUERY_PART + d * 8)) : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, QUERY_PART / 16) if (part * QUERY_PART + i * 16 < DEPTH) {
      queries[part * (QUERY_PART / 16) + i] = load_matrices(&shared->queries[WARP * 16 + LANE % 16][i * 2 + LANE / 16]);
    }
  }

  float sums[VALUE_PART / 8][4], tops[2] = {-INFINITY, -INFINITY}, totals[2] = {0, 0};
  EACH(j, VALUE_PART / 8) EACH(c, 4) sums[j][c] = 0;
  for (int first = oldest; first < live; first += KEY_TILE) {
    await_tile();
    COPY_TILE(shared->values, VALUES, load_v, first, VALUE_PART, column, VALUE_SIZE);
    // The last tiles of queries and of keys may be nearly empty.
    int blocks = first_query + WARP * 16 < count ? CEIL_DIV(live - first, 16) : 0;
    float scores[KEY_TILE / 8][4];
    EACH(j, KEY_TILE / 8) EACH(c, 4) scores[j][c] = 0;
    if (blocks > 0) EACH(i, DEPTH / 16) EACH(j, KEY_TILE / 16) {
      uint4 keys = load_matrices(&shared->keys[j * 16 + LANE / 16 * 8 + LANE % 8][i * 2 + LANE / 8 % 2]);
      mma(scores[2 * j], queries[i], keys.lo);
      mma(scores[2 * j + 1], queries[i], keys.hi);
    }
    await_tile();
    if (first + KEY_TILE < live) COPY_KEYS(first + KEY_TILE);
    if (blocks == 0) continue;

    bool all_visible = WINDOW == 0 && first + KEY_TILE <= (CAUSAL ? min(start + first_query + 1, live) : live);
    EACH(lower, 2) {
      int asker = min(query + lower * 8, count - 1), newest = CAUSAL ? start + asker : live - 1;
#define KEY (first + j * 8 + LANE_PAIR * 2 + c)
#define SCORE scores[j][lower * 2 + c]
      if (all_visible) {
        EACH(j, KEY_TILE / 8) EACH(c, 2) SCORE = score(a, batch, head, asker, KEY, SCORE);
      } else {
        EACH(j, KEY_TILE / 8) EACH(c, 2) {
          float given = score(a, batch, head, asker, min(KEY, live - 1), SCORE);
          SCORE = KEY <= newest && (WINDOW == 0 || newest - KEY < WINDOW) ? given : -INFINITY;
        }
      }
      float top = tops[lower];
      EACH(j, KEY_TILE / 8) EACH(c, 2) top = fmax(top, SCORE);
      top = row_max(top);
      float base = top == -INFINITY ? 0 : top, fade = fast_exp(tops[lower] - base);
      tops[lower] = top, totals[lower] *= fade;
      EACH(j, VALUE_PART / 8) EACH(c, 2) sums[j][lower * 2 + c] *= fade;
      EACH(j, KEY_TILE / 8) EACH(c, 2) totals[lower] += SCORE = fast_exp(SCORE - base);
    }
    EACH(i, KEY_TILE / 16) if (i < blocks) {
      uint4 weights = pack8((float8)(vload4(0, scores[2 * i]), vload4(0, scores[2 * i + 1])));
      EACH(j, VALUE_PART / 16) {
        uint4 values = load_transposed(&shared->values[i * 16 + LANE % 16][j * 2 + LANE / 16]);
        mma(sums[2 * j], weights, values.lo);
        mma(sums[2 * j + 1], weights, values.hi);
      }
    }
  }
  EACH(lower, 2) {
    float scale = normaliser(a, head, row_sum(totals[lower]), tops[lower]);
    if (query + lower * 8 < count) EACH(j, VALUE_PART / 8) if (VALUE_SIZE % VALUE_PART == 0 || column + j * 8 < VALUE_SIZE) {
      store(a, batch, query + lower * 8, head, column + j * 8 + LANE_PAIR * 2, (float2)(sums[j][lower * 2], sums[j][lower * 2 + 1]) * scale);
    }
  }
}
