// Attention on wgmma, with a warpgroup for each 64 queries. Keys and values each alternate between two tiles.
// While one tile's scores become weights, the tensor cores sum the values of the tile before.

// So many work-items share out the rows of a tile, eight to a row, and each takes a piece of every panel.
#define EACH_VECTOR(items, rows, size)                                                                                                         \
  EACH(i, CEIL_DIV(rows, items / 8) * CEIL_DIV(size, 64))                                                                                      \
  for (int row = i / CEIL_DIV(size, 64) * (items / 8) + (uint)ITEM % items / 8, piece = i % CEIL_DIV(size, 64) * 8 + (uint)ITEM % 8, once = 1; \
       once && (rows % (items / 8) == 0 || row < rows) && (size % 64 == 0 || piece < size / 8); once = 0)

// Rows past the end become zeros: many work-groups would be slow to copy the same last row.
#define COPY_TILE(ring, NAME, find, tile, size, column, length)                                           \
  EACH_VECTOR(LOCAL, KEY_TILE, size) {                                                                    \
    int key = t.oldest + (tile) * KEY_TILE + row;                                                         \
    uint from = find(ARGS, t.cache, t.kv_head, min(key, t.live - 1), ELEMENT(size, column, length));      \
    local uint4 *to = shared->tiles.ring[(uint)(tile) % 2] + IN_PANELS(KEY_TILE, (uint)row, (uint)piece); \
    copy_async(to, (global const uint4 *)(NAME + from), PRESENT(size, column, length) && key < t.live);   \
  }

// A round has one tile's keys, and the values of the tile before.
INLINE void copy_round(WITH_ARGS, Task t, local Shared *shared, int round) {
  COPY_TILE(keys, KEYS, load_k, round, DEPTH, 0, SIZE)
  if (round > 0) COPY_TILE(values, VALUES, load_v, round - 1, VALUE_PART, t.column, VALUE_SIZE)
}

INLINE void await_round() {
  await_copies();
  publish_tile();
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void start_scores(Block *scores, local const uint4 *queries, local const uint4 *keys) {
  PIN((float *)scores, KEY_TILE / 2);
  begin_products();
  EACH(i, DEPTH / 16) MULTIPLY_TILES(WGMMA_SCORES, (float *)scores, queries, keys, KEY_TILE, i);
  commit_products();
}

INLINE void prepare_sums(const Softmax *softmax, Block *sums, Block *scores, Rows *weights) {
  AWAIT_PRODUCTS(0);
  PIN((float *)sums, VALUE_PART / 2);
  fade(softmax, sums);
  EACH(i, KEY_TILE / 16) weights[i] = as_rows(scores[i]);
  PIN_ROWS(weights, KEY_TILE / 16);
  PIN((float *)sums, VALUE_PART / 2);
  await_round();
}

INLINE void start_sums(Block *sums, const Rows *weights, local const uint4 *values) {
  begin_products();
  EACH(i, KEY_TILE / 16) ADD_TURNED(WGMMA_SUMS, (float *)sums, weights[i], values, KEY_TILE, VALUE_PART, i);
  commit_products();
}

// Lanes hold scattered results, so they are turned round in local memory, and stored as rows.
INLINE void store_results(WITH_ARGS, Task t, local Shared *shared, const Softmax *softmax, Block *sums) {
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(r, OWN) {
    float scale = scale_of(ARGS, t, softmax, r);
    EACH(j, VALUE_PART / 16) EACH(i, 2) {
      *(local float2 *)&shared->results[WARP * ROWS + ROW_OF(r)][j * 16 + COLUMN_OF(2 * i)] = vload2(0, &sums[j][SUM(r, 2 * i)]) * scale;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_VECTOR(LOCAL, QUERY_TILE, VALUE_PART) if (t.first_query + row < t.count && PRESENT(VALUE_PART, t.column, VALUE_SIZE)) {
    store(ARGS, t.batch, t.first_query + row, t.head, t.column + piece * 8, *(local const float8 *)&shared->results[row][piece * 8]);
  }
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  Task t = find_task(ARGS, group);
  int tiles = CEIL_DIV(t.live - t.oldest, KEY_TILE);
  copy_round(ARGS, t, shared, 0);
  // The shuffle shows the compiler that a warp has one address, which it can then keep in a uniform register.
  local uint4 *queries = shared->tiles.queries[shuffle_from(WARP / 4, 0)];
  EACH_VECTOR(128, 64, DEPTH) {
    float8 x = load_q(ARGS, t.batch, t.head, min(t.query / 64 * 64 + row, t.count - 1), ELEMENT(DEPTH, 0, SIZE));
    queries[IN_PANELS(64, row, piece)] = PRESENT(DEPTH, 0, SIZE) ? pack8(x) : 0;
  }

  Block sums[VALUE_PART / 16], scores[KEY_TILE / 16];
  Rows weights[KEY_TILE / 16];
  Softmax softmax;
  start_softmax(&softmax, sums);
  EACH(j, KEY_TILE / 16) EACH(i, 8) scores[j][i] = 0;
  await_round();
  start_scores(scores, queries, shared->tiles.keys[0]);
  copy_round(ARGS, t, shared, 1);
  AWAIT_PRODUCTS(0);
  PIN((float *)scores, KEY_TILE / 2);
  weigh(ARGS, t, &softmax, scores, t.oldest);
  // The assembler would lift a wait that followed the weighing above it, so the loop's end comes between them.
  _Pragma("unroll 1") for (int tile = 1; tile < tiles; tile++) {
    prepare_sums(&softmax, sums, scores, weights);
    start_scores(scores, queries, shared->tiles.keys[(uint)tile % 2]);
    start_sums(sums, weights, shared->tiles.values[(uint)(tile - 1) % 2]);
    copy_round(ARGS, t, shared, tile + 1);
    AWAIT_PRODUCTS(1);
    PIN((float *)scores, KEY_TILE / 2);
    weigh(ARGS, t, &softmax, scores, t.oldest + tile * KEY_TILE);
    PIN((float *)scores, KEY_TILE / 2);
  }
  prepare_sums(&softmax, sums, scores, weights);
  start_sums(sums, weights, shared->tiles.values[(uint)(tiles - 1) % 2]);
  AWAIT_PRODUCTS(0);
  PIN((float *)sums, VALUE_PART / 2);
  store_results(ARGS, t, shared, &softmax, sums);
}
