// A work-group computes a TILE_M by TILE_N block of outputs, DEPTH terms at a time through local memory. Each
// work-item holds BLOCKS_M by BLOCKS_N blocks of 4 by 4, spread out so that neighbours read adjacent vectors.
// The next terms are loaded into registers while these are multiplied. SPLITS work-groups may share a block's terms.

#define ITEMS_M (TILE_M / BLOCKS_M / 4)
#define ITEMS_N (TILE_N / BLOCKS_N / 4)
#define LOADS_A CEIL_DIV(TILE_M * DEPTH / WIDTH, LOCAL)
#define B_WIDTH (PACKED ? RUN : WIDTH)
#define LOADS_B CEIL_DIV(TILE_N * DEPTH / B_WIDTH, LOCAL)

typedef FLOATS(WIDTH) Vector;

// The padding spreads the stores of one term over the banks.
// Where a work-item's ith load is in a tile.
#define LOAD_ROW(i, width) (((i) * LOCAL + ITEM) / (DEPTH / (width)))
#define LOAD_TERM(width) (ITEM % (DEPTH / (width)) * (width))

// Quantised weights stay as they are stored until they go to local memory, so nothing waits for their loads.
typedef struct {
  Vector a[LOADS_A];
#if PACKED
  Run b[LOADS_B];
#else
  Vector b[LOADS_B];
#endif
} Terms;

#define IS_TERM(k) (K % (DEPTH * SPLITS) == 0 || (k) < K)

INLINE void fetch(WITH_ARGS, Terms *terms, int batch, int m, int n, int first) {
  int k = first + LOAD_TERM(WIDTH);
#if PACKED
  EACH(i, LOADS_A) terms->a[i] = IS_TERM(k) ? load_a(ARGS, batch, min(m + LOAD_ROW(i, WIDTH), M - 1), k) : 0;
  k = first + LOAD_TERM(RUN);
  EACH(i, LOADS_B) {
    int row = min(n + min(LOAD_ROW(i, RUN), TILE_N - 1), N - 1);
    load_run(ARGS, &terms->b[i], find_weights(ARGS, batch) + row, IS_TERM(k) ? k : 0);
    if (!IS_TERM(k)) terms->b[i].scale = terms->b[i].minimum = 0;
  }
#else
  if (IS_TERM(k)) {
    EACH(i, LOADS_A) terms->a[i] = load_a(ARGS, batch, min(m + LOAD_ROW(i, WIDTH), M - 1), k);
    EACH(i, LOADS_B) terms->b[i] = load_b(ARGS, batch, min(n + LOAD_ROW(i, WIDTH), N - 1), k);
  } else {
    EACH(i, LOADS_A) terms->a[i] = 0;
    EACH(i, LOADS_B) terms->b[i] = 0;
  }
#endif
}

INLINE void transpose_into(local float4 *tile, int rows, int i, const float *lanes, int width) {
  local float *first = (local float *)(tile + LOAD_TERM(width) * (rows / 4 + 1)) + LOAD_ROW(i, width);
  if (LOAD_ROW(i, width) < rows) EACH(lane, width) first[lane * (rows + 4)] = lanes[lane];
}

#if WIDTH == 1
#define SPILL(x, lanes) lanes[0] = x
#else
#define SPILL(x, lanes) PASTE(vstore, WIDTH)(x, 0, lanes)
#endif

INLINE void keep_terms(WITH_ARGS, local Shared *shared, int buffer, const Terms *terms) {
  float lanes[B_WIDTH];
  EACH(i, LOADS_A) {
    SPILL(terms->a[i], lanes);
    transpose_into(shared->a[buffer][0], TILE_M, i, lanes, WIDTH);
  }
  EACH(i, LOADS_B) if (LOAD_ROW(i, B_WIDTH) < TILE_N) {
#if PACKED
    vstore8(weights_of(ARGS, &terms->b[i], 0), 0, lanes);
#else
    SPILL(terms->b[i], lanes);
#endif
    transpose_into(shared->b[buffer][0], TILE_N, i, lanes, B_WIDTH);
  }
}

INLINE void store_four(WITH_ARGS, int batch, int m, int n, float4 sums) {
#if WHOLE_VECTORS && PARTS == 1
  STORE(batch, m, n, sums, 0);
#elif WHOLE_VECTORS
  STORE(batch, m, n / 2, sums.even, sums.odd);
#else
  float lanes[5] = {sums.x, sums.y, sums.z, sums.w, 0};
  EACH(i, 4 / PARTS) if (n + i * PARTS < N) STORE(batch, m, n / PARTS + i, lanes[i * PARTS], lanes[i * PARTS + 1]);
#endif
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Work-groups that run together share the larger operand.
  int across = CEIL_DIV(M, TILE_M), down = CEIL_DIV(N, TILE_N), part = group / (across * down), tile = group % (across * down);
  int m = (M < N ? tile % across : tile / down) * TILE_M, n = (M < N ? tile / across : tile % down) * TILE_N;
  int batch = part / SPLITS, steps = CEIL_DIV(K, DEPTH * SPLITS), first = part % SPLITS * steps * DEPTH;
  if (INDEXED && m >= count_rows(ARGS, batch)) steps = 0;  // Otherwise the compiler knows how many there are.
  int item_m = ITEM / ITEMS_N, item_n = ITEM % ITEMS_N;

  float4 sums[BLOCKS_M * 4][BLOCKS_N];
  EACH(i, BLOCKS_M * 4) EACH(j, BLOCKS_N) sums[i][j] = 0;
  Terms next;
  fetch(ARGS, &next, batch, m, n, first);
  for (int step = 0; step < steps; step++) {
    int buffer = step % 2;
    keep_terms(ARGS, shared, buffer, &next);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (step + 1 < steps) fetch(ARGS, &next, batch, m, n, first + (step + 1) * DEPTH);
    // Small tiles serve a network's many small layers, where the time to compile matters more.
#if BLOCKS_N == 1
    _Pragma("unroll 4")
#else
    UNROLL
#endif
    for (int k = 0; k < DEPTH; k++) {
      float4 x[BLOCKS_M], w[BLOCKS_N];
      EACH(i, BLOCKS_M) x[i] = shared->a[buffer][k][i * ITEMS_M + item_m];
      EACH(j, BLOCKS_N) w[j] = shared->b[buffer][k][j * ITEMS_N + item_n];
      EACH(i, BLOCKS_M) EACH(j, BLOCKS_N) {
        sums[4 * i + 0][j] += x[i].x * w[j];
        sums[4 * i + 1][j] += x[i].y * w[j];
        sums[4 * i + 2][j] += x[i].z * w[j];
        sums[4 * i + 3][j] += x[i].w * w[j];
      }
    }
  }
  // With no branch between them, the loads of a whole tile's epilogues overlap.
  bool inside = m + TILE_M <= M && n + TILE_N <= N;
#define ROW (m + (i / 4 * ITEMS_M + item_m) * 4 + i % 4)
#define COLUMN (n + (j * ITEMS_N + item_n) * 4)
  if (inside && WHOLE_VECTORS) {
    EACH(i, BLOCKS_M * 4) EACH(j, BLOCKS_N) store_four(ARGS, part, ROW, COLUMN, sums[i][j]);
  } else {
    EACH(i, BLOCKS_M * 4) EACH(j, BLOCKS_N) if (ROW < M && COLUMN < N) store_four(ARGS, part, ROW, COLUMN, sums[i][j]);
  }
}
