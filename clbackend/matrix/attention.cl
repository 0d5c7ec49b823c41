// A work-group attends for QUERY_TILE queries of one head, ROWS for each wave, over KEY_TILE keys at a time, and sums
// one of the VALUE_PARTS of their values. Scores stay in registers, and running sums are rescaled as the maximum grows.
// Values load while scores are computed, and keys while values are summed.

// A tile has size elements of each row, from the given column on. Those past the row's length are zeros. Rows past the
// end repeat the last one, and are masked.
#define PRESENT(size, column, length) (length % size == 0 || column + piece * 8 < length)
#define ELEMENT(size, column, length) (PRESENT(size, column, length) ? column + piece * 8 : 0)

#if RAW  // The accessors then give places, not values. All are found first, so that the loads from a page table overlap.
#define COPY_TILE(tile, NAME, find, first, size, column, length)                                                             \
  {                                                                                                                          \
    uint places[OWN_PIECES(KEY_TILE, size / 8)];                                                                             \
    EACH_PIECE(KEY_TILE, size / 8) places[i] = find(ARGS, cache, kv_head, min(first + row, live - 1), ELEMENT(size, column, length)); \
    EACH_PIECE(KEY_TILE, size / 8) {                                                                                         \
      local uint4 *to = place(tile, row, piece);                                                                             \
      finish_copy(to, start_copy(to, (global const uint4 *)(NAME + places[i]), PRESENT(size, column, length)));              \
    }                                                                                                                        \
  }
#else
#define COPY_TILE(tile, NAME, load, first, size, column, length)                                                 \
  EACH_PIECE(KEY_TILE, size / 8) {                                                                               \
    float8 x = load(ARGS, cache, kv_head, min(first + row, live - 1), ELEMENT(size, column, length));            \
    *place(tile, row, piece) = PRESENT(size, column, length) ? pack8(x) : 0;                                     \
  }
#endif
#define COPY_KEYS(first) COPY_TILE(keys, KEYS, load_k, first, DEPTH, 0, SIZE)

INLINE void await_tile() {
  await_copies();
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int column = group % VALUE_PARTS * VALUE_PART;
  group /= VALUE_PARTS;
  // Later causal queries see more keys, so they start first. Otherwise a head's tiles run together, and share its keys.
  int tiles = CEIL_DIV(QUERIES, QUERY_TILE), heads = BATCH * KV_HEADS * GROUP, own = CAUSAL ? group % heads : group / tiles;
  int first_query = (CAUSAL ? tiles - 1 - group / heads : group % tiles) * QUERY_TILE;
  int task = BATCH - 1 - own / (KV_HEADS * GROUP), head = own % (KV_HEADS * GROUP), kv_head = head / GROUP;
  int batch = find_batch(ARGS, task), cache = find_cache(ARGS, batch), count = count_queries(ARGS, task);
  int start = load_start(ARGS, batch), wave_query = first_query + WARP * ROWS;
  int oldest = WINDOW ? max(start + first_query - WINDOW + 1, 0) : 0, live = CAUSAL ? start + min(first_query + QUERY_TILE, count) : CAPACITY;
  Tile keys = tile_of(shared->keys, KEY_TILE, DEPTH / 8), values = tile_of(shared->then.values, KEY_TILE, VALUE_PART / 8);
  Tile queries = tile_of(shared->then.queries, QUERY_TILE, QUERY_PART / 8);

  COPY_KEYS(oldest)
  Rows held[HELD ? DEPTH / 16 : 1];
  EACH(part, CEIL_DIV(DEPTH, QUERY_PART)) {
    if (part > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH_PIECE(QUERY_TILE, QUERY_PART / 8) {
      float8 x = load_q(ARGS, batch, head, min(first_query + row, count - 1), ELEMENT(QUERY_PART, part * QUERY_PART, SIZE));
      *place(queries, row, piece) = PRESENT(QUERY_PART, part * QUERY_PART, SIZE) ? pack8(x) : 0;
    }
#if HELD
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, QUERY_PART / 16) {
      if (part * QUERY_PART + i * 16 < DEPTH) held[part * (QUERY_PART / 16) + i] = load_rows(from_row(queries, WARP * ROWS), 2 * i);
    }
#endif
  }

  float sums[VALUE_PART / 16][OWN * SPAN], tops[OWN], totals[OWN];
  EACH(j, VALUE_PART / 16) EACH(s, OWN * SPAN) sums[j][s] = 0;
  EACH(r, OWN) tops[r] = -INFINITY, totals[r] = 0;
  for (int first = oldest; first < live; first += KEY_TILE) {
    await_tile();
    COPY_TILE(values, VALUES, load_v, first, VALUE_PART, column, VALUE_SIZE)
    // The last tiles of queries and of keys may be nearly empty.
    int blocks = wave_query < count ? CEIL_DIV(live - first, 16) : 0;
    float scores[KEY_TILE / 16][OWN * SPAN];
    EACH(j, KEY_TILE / 16) EACH(s, OWN * SPAN) scores[j][s] = 0;
    if (blocks > 0) EACH(i, DEPTH / 16) {
      Rows rows = HELD ? held[HELD ? i : 0] : load_rows(from_row(queries, WARP * ROWS), 2 * i);
      EACH(j, KEY_TILE / 16) multiply(scores[j], rows, load_columns(from_row(keys, 16 * j), 2 * i));
    }
    await_tile();
    if (first + KEY_TILE < live) COPY_KEYS(first + KEY_TILE)
    if (blocks == 0) continue;

    bool all_visible = WINDOW == 0 && first + KEY_TILE <= (CAUSAL ? min(start + first_query + 1, live) : live);
    EACH(r, OWN) {
      int asker = min(wave_query + ROW_OF(r), count - 1), newest = CAUSAL ? start + asker : live - 1;
#define EACH_SCORE EACH(j, KEY_TILE / 16) EACH(c, SPAN)
#define KEY (first + j * 16 + COLUMN_OF(c))
#define SCORE scores[j][SUM(r, c)]
      if (all_visible) {
        EACH_SCORE SCORE = score(ARGS, batch, head, asker, KEY, SCORE);
      } else {
        EACH_SCORE {
          float given = score(ARGS, batch, head, asker, min(KEY, live - 1), SCORE);
          SCORE = KEY <= newest && (WINDOW == 0 || newest - KEY < WINDOW) ? given : -INFINITY;
        }
      }
      float top = tops[r];
      EACH_SCORE top = fmax(top, SCORE);
      top = row_max(top);
      float base = top == -INFINITY ? 0 : top, fade = fast_exp(tops[r] - base);
      tops[r] = top, totals[r] *= fade;
      EACH(j, VALUE_PART / 16) EACH(c, SPAN) sums[j][SUM(r, c)] *= fade;
      EACH_SCORE totals[r] += SCORE = fast_exp(SCORE - base);
    }
    EACH(i, KEY_TILE / 16) if (i < blocks) {
      Rows weights = as_rows(scores[i]);
      EACH(j, VALUE_PART / 16) multiply(sums[j], weights, load_turned(from_row(values, 16 * i), 2 * j));
    }
  }
  EACH(r, OWN) {
    float scale = normaliser(ARGS, head, row_sum(totals[r]), tops[r]);
    if (wave_query + ROW_OF(r) < count) EACH(j, VALUE_PART / 16) EACH(i, SPAN / ADJACENT) {
      int element = column + j * 16 + COLUMN_OF(i * ADJACENT);
#if ADJACENT == 1
      float results = sums[j][SUM(r, i)];
#else
      FLOATS(ADJACENT) results = PASTE(vload, ADJACENT)(0, &sums[j][SUM(r, i * ADJACENT)]);
#endif
      if (VALUE_SIZE % VALUE_PART == 0 || element < VALUE_SIZE) store(ARGS, batch, wave_query + ROW_OF(r), head, element, results * scale);
    }
  }
}
