// A work-group multiplies TILE_M tokens by TILE_N rows of weights, and its waves make a grid of WAVES_M by WAVES_N.
// While they multiply one step, the next is on its way to the other stage. SPLITS work-groups may share a tile's terms.

#define BLOCKS_M (TILE_M / WAVES_M / ROWS)
#define BLOCKS_N (TILE_N / WAVES_N / 16)
#define FIRST_ROW(i) (((i) * WAVES_M + WARP / WAVES_N) * ROWS)
#define FIRST_COLUMN(j) ((WARP % WAVES_N * BLOCKS_N + (j)) * 16)
#define SLICE (WAVES_M * ROWS)

#if SCALED
typedef float Total;
#else
typedef Sum Total;
#endif

INLINE void multiply_step(local Stage *stage, Total totals[BLOCKS_M][BLOCKS_N][OWN * SPAN]) {
#if SCALED  // Unrolled, the blocks' scales would all be loaded at once, and spill.
  _Pragma("unroll 1") for (int block = 0; block < VECTORS / 2; block++) {
#else
  EACH(block, VECTORS / 2) {
#endif
    Rows rows[BLOCKS_M];
    EACH(i, BLOCKS_M) rows[i] = load_rows(from_row(X_TILE(stage), FIRST_ROW(i)), 2 * block);
    EACH(j, BLOCKS_N) {
      Columns columns = load_columns(from_row(W_TILE(stage), FIRST_COLUMN(j)), 2 * block);
      EACH(i, BLOCKS_M) {
#if SCALED
        int sums[OWN * SPAN] = {0};
        multiply(sums, rows[i], columns);
        EACH(r, OWN) EACH(c, SPAN) {
          totals[i][j][SUM(r, c)] += sums[SUM(r, c)] * stage->x_scales[block][FIRST_ROW(i) + ROW_OF(r)] * stage->w_scales[block][FIRST_COLUMN(j) + COLUMN_OF(c)];
        }
#else
        multiply(totals[i][j], rows[i], columns);
#endif
      }
    }
  }
}

// Lanes hold scattered results, so they are turned round in local memory, a SLICE of tokens at a time, and stored as rows.
#define STORERS (TILE_N / RESULT_WIDTH)
#define STRIDE (LOCAL / STORERS)

INLINE void store_slice(WITH_ARGS, local Shared *shared, int batch, int m, int n) {
  int count = min(M - m, SLICE);
  _Pragma("unroll 1") for (int column = ITEM % STORERS * RESULT_WIDTH; column < min(N - n, TILE_N); column += LOCAL * RESULT_WIDTH) {
    // Tokens past the end repeat the last one. With no branch between them, the epilogues' loads overlap.
    _Pragma("unroll 1") for (int first = ITEM / STORERS; first < count; first += STORES * max(STRIDE, 1)) EACH(i, STORES) {
      int token = min(first + i * max(STRIDE, 1), count - 1);
      RESULT_VECTOR results = *(local const RESULT_VECTOR *)&shared->as.results[token][column];
#if PARTS == 2
      STORE(batch, m + token, (n + column) / 2, results.even, results.odd);
#else
      STORE(batch, m + token, n + column, results, 0);
#endif
    }
  }
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Work-groups that run together share the larger operand.
  int across = CEIL_DIV(M, TILE_M), down = CEIL_DIV(N, TILE_N), part = group / (across * down), tile = group % (across * down);
  int steps = CEIL_DIV(K, DEPTH * SPLITS), first = part % SPLITS * steps;
  Corner corner = {part / SPLITS, (M < N ? tile % across : tile / down) * TILE_M, (M < N ? tile / across : tile % down) * TILE_N};
  corner.first_weights = find_weights(ARGS, corner.batch);
  if (corner.m >= count_rows(ARGS, corner.batch)) return;

  Total totals[BLOCKS_M][BLOCKS_N][OWN * SPAN];
  EACH(i, BLOCKS_M) EACH(j, BLOCKS_N) EACH(s, OWN * SPAN) totals[i][j][s] = 0;
  Held held = {0};
  fetch(ARGS, &held, shared->as.stages, corner, first * DEPTH);
  put(ARGS, &held, shared->as.stages);
  // The last step is fetched again, so that the loop has no branch, and decoding can go on among the products.
  _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
    local Stage *next = &shared->as.stages[~step & 1];
    await_copies();
    barrier(CLK_LOCAL_MEM_FENCE);
    fetch(ARGS, &held, next, corner, (first + min(step + 1, steps - 1)) * DEPTH);
    multiply_step(&shared->as.stages[step & 1], totals);
    put(ARGS, &held, next);
  }
  await_copies();
  conclude(ARGS, &held, &shared->extra, corner, part % SPLITS);

  EACH(i, BLOCKS_M) {
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(j, BLOCKS_N) EACH(r, OWN) EACH(c, SPAN) {
      int row = FIRST_ROW(0) + ROW_OF(r), column = FIRST_COLUMN(j) + COLUMN_OF(c);
      shared->as.results[row][column] = result_of(&shared->extra, i * SLICE + row, column, totals[i][j][SUM(r, c)]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_slice(ARGS, shared, part, corner.m + i * SLICE, corner.n);
  }
}
