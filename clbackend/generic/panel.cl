// One work-item computes up to TALL by WIDE outputs, DEPTH terms at a time, as a CPU's BLAS does. It unpacks a block of
// A once, and then each panel of B, turned so that a vector holds one term of 16 outputs. ROWS by VECTORS sums stay in
// registers while a panel, which fits the first cache, is multiplied.

#define PANEL (16 * VECTORS)
#define LOOP _Pragma("unroll 1") for  // Unrolling these only makes them slow to compile.

// Past the end of a row, this leaves the terms as they are. Nothing multiplies them.
#define UNPACK(to, load, row, k, count) LOOP (int i = 0; i < (count); i += WIDTH) *(FLOATS(WIDTH) *)((float *)(to) + i) = load(ARGS, batch, row, (k) + i)

// Separating even from odd elements four times transposes 16 by 16.
INLINE void transpose(float16 *block) {
  LOOP (int round = 0; round < 4; round++) {
    float16 before[16];
    EACH(i, 16) before[i] = block[i];
    EACH(i, 8) {
      block[i] = (float16)(before[2 * i].even, before[2 * i + 1].even);
      block[i + 8] = (float16)(before[2 * i].odd, before[2 * i + 1].odd);
    }
  }
}

INLINE void unpack_panel(WITH_ARGS, float16 panel[DEPTH][VECTORS], int batch, int n, int k, int terms) {
  LOOP (int j = 0; j < VECTORS; j++) {
    float16 rows[16][DEPTH / 16];
    LOOP (int row = 0; row < 16; row++) UNPACK(rows[row], load_b, min(n + j * 16 + row, N - 1), k, terms);
    LOOP (int first = 0; first < terms; first += 16) {
      float16 block[16];
      EACH(i, 16) block[i] = rows[i][first / 16];
      transpose(block);
      EACH(i, 16) panel[first + i][j] = block[i];
    }
  }
}

INLINE void multiply(float16 totals[ROWS][WIDE / 16], int column, float16 x[ROWS][DEPTH / 16], float16 panel[DEPTH][VECTORS], int terms) {
  float16 sums[ROWS][VECTORS];
  EACH(i, ROWS) EACH(j, VECTORS) sums[i][j] = 0;
  LOOP (int k = 0; k < terms; k++) EACH(i, ROWS) EACH(j, VECTORS) sums[i][j] += ((float *)x[i])[k] * panel[k][j];
  EACH(i, ROWS) EACH(j, VECTORS) totals[i][column / 16 + j] += sums[i][j];
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // The rows are shared out evenly, in whole blocks.
  int across = CEIL_DIV(M, TALL), down = CEIL_DIV(N, WIDE), share = CEIL_DIV(M, across * ROWS) * ROWS;
  int m = group % across * share, n = group / across % down * WIDE, batch = group / across / down;
  int rows = min(count_rows(ARGS, batch) - m, share), columns = min(N - n, WIDE), padded = CEIL_DIV(rows, ROWS) * ROWS;
  float16 totals[TALL][WIDE / 16], x[TALL][DEPTH / 16], panel[DEPTH][VECTORS];
  LOOP (int row = 0; row < padded; row++) EACH(j, WIDE / 16) totals[row][j] = 0;
  LOOP (int k = 0; k < K && rows > 0; k += DEPTH) {
    int terms = min(K - k, DEPTH);
    LOOP (int row = 0; row < padded; row++) UNPACK(x[row], load_a, min(m + row, M - 1), k, terms);
    LOOP (int column = 0; column < columns; column += PANEL) {
      unpack_panel(ARGS, panel, batch, n + column, k, terms);
      LOOP (int row = 0; row < padded; row += ROWS) multiply(totals + row, column, x + row, panel, terms);
    }
  }
  LOOP (int row = 0; row < rows; row++) LOOP (int column = 0; column < columns; column += RESULTS) {
    // Without volatile, one CPU compiler crashes on an epilogue such as exp of a single result.
    FLOATS(RESULTS) results = *(volatile FLOATS(RESULTS) *)((float *)totals[row] + column);
#if PARTS == 2
    STORE(batch, m + row, (n + column) / 2, results.even, results.odd);
#else
    STORE(batch, m + row, n + column, results, 0);
#endif
  }
}
