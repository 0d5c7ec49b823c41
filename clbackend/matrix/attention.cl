// Attention on a matrix unit. Values load while scores are computed, and keys while values are summed.

#if RAW  // The accessors then give places, not values. All are found first, so that the loads from a page table overlap.
#define COPY_TILE(tile, NAME, find, first, size, column, length)                                                             \
  {                                                                                                                          \
    uint places[OWN_PIECES(KEY_TILE, size / 8)];                                                                             \
    EACH_PIECE(KEY_TILE, size / 8) places[i] = find(ARGS, t.cache, t.kv_head, min(first + row, t.live - 1), ELEMENT(size, column, length)); \
    EACH_PIECE(KEY_TILE, size / 8) {                                                                                         \
      local uint4 *to = place(tile, row, piece);                                                                             \
      finish_copy(to, start_copy(to, (global const uint4 *)(NAME + places[i]), PRESENT(size, column, length)));              \
    }                                                                                                                        \
  }
#else
#define COPY_TILE(tile, NAME, load, first, size, column, length)                                                 \
  EACH_PIECE(KEY_TILE, size / 8) {                                                                               \
    float8 x = load(ARGS, t.cache, t.kv_head, min(first + row, t.live - 1), ELEMENT(size, column, length));            \
    *place(tile, row, piece) = PRESENT(size, column, length) ? pack8(x) : 0;                                     \
  }
#endif
#define COPY_KEYS(first) COPY_TILE(keys, KEYS, load_k, first, DEPTH, 0, SIZE)

INLINE void await_tile() {
  await_copies();
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  Task t = find_task(ARGS, group);
  Tile keys = tile_of(shared->keys, KEY_TILE, DEPTH / 8), values = tile_of(shared->then.values, KEY_TILE, VALUE_PART / 8);
  Tile queries = tile_of(shared->then.queries, QUERY_TILE, QUERY_PART / 8);

  COPY_KEYS(t.oldest)
  Rows held[HELD ? DEPTH / 16 : 1];
  EACH(part, CEIL_DIV(DEPTH, QUERY_PART)) {
    if (part > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH_PIECE(QUERY_TILE, QUERY_PART / 8) {
      float8 x = load_q(ARGS, t.batch, t.head, min(t.first_query + row, t.count - 1), ELEMENT(QUERY_PART, part * QUERY_PART, SIZE));
      *place(queries, row, piece) = PRESENT(QUERY_PART, part * QUERY_PART, SIZE) ? pack8(x) : 0;
    }
#if HELD
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, QUERY_PART / 16) {
      if (part * QUERY_PART + i * 16 < DEPTH) held[part * (QUERY_PART / 16) + i] = load_rows(from_row(queries, WARP * ROWS), 2 * i);
    }
#endif
  }

  Block sums[VALUE_PART / 16];
  Softmax softmax;
  start_softmax(&softmax, sums);
  for (int first = t.oldest; first < t.live; first += KEY_TILE) {
    await_tile();
    COPY_TILE(values, VALUES, load_v, first, VALUE_PART, t.column, VALUE_SIZE)
    // The last tiles of queries and of keys may be nearly empty.
    int blocks = t.query < t.count ? CEIL_DIV(t.live - first, 16) : 0;
    Block scores[KEY_TILE / 16];
    EACH(j, KEY_TILE / 16) EACH(s, OWN * SPAN) scores[j][s] = 0;
    if (blocks > 0) EACH(i, DEPTH / 16) {
      Rows rows = HELD ? held[HELD ? i : 0] : load_rows(from_row(queries, WARP * ROWS), 2 * i);
      EACH(j, KEY_TILE / 16) multiply(scores[j], rows, load_columns(from_row(keys, 16 * j), 2 * i));
    }
    await_tile();
    if (first + KEY_TILE < t.live) COPY_KEYS(first + KEY_TILE)
    if (blocks == 0) continue;

    weigh(ARGS, t, &softmax, scores, first);
    fade(&softmax, sums);
    EACH(i, KEY_TILE / 16) if (i < blocks) {
      Rows weights = as_rows(scores[i]);
      EACH(j, VALUE_PART / 16) multiply(sums[j], weights, load_turned(from_row(values, 16 * i), 2 * j));
    }
  }
  EACH(r, OWN) {
    float scale = scale_of(ARGS, t, &softmax, r);
    if (t.query + ROW_OF(r) < t.count) EACH(j, VALUE_PART / 16) EACH(i, SPAN / ADJACENT) {
      int element = t.column + j * 16 + COLUMN_OF(i * ADJACENT);
#if ADJACENT == 1
      float results = sums[j][SUM(r, i)];
#else
      FLOATS(ADJACENT) results = PASTE(vload, ADJACENT)(0, &sums[j][SUM(r, i * ADJACENT)]);
#endif
      if (VALUE_SIZE % VALUE_PART == 0 || element < VALUE_SIZE) store(ARGS, t.batch, t.query + ROW_OF(r), t.head, element, results * scale);
    }
  }
}
