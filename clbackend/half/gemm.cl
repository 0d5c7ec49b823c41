// A work-item computes SIDE by SIDE outputs from registers. Its neighbours find the same rows in the cache.

#define COLUMNS (SIDE * PARTS)

#if STAND_IN
// Rounding floats has the same effect, on a runtime without cl_khr_fp16.
typedef FLOATS(WIDTH) Halves;
#define NARROW(x) PASTE(from_half, WIDTH)(PASTE(to_half, WIDTH)(x))
#define PRODUCTS(x, w) NARROW((x) * (w))
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define HALVES PASTE(half, WIDTH)
typedef HALVES Halves;
#define NARROW(x) PASTE(convert_, HALVES)(x)
#define PRODUCTS(x, w) PASTE(convert_float, WIDTH)((x) * (w))
#endif

// Many devices flush a product below 2^-14 to zero. Scaling A keeps usual ones far above that, and below 2^16.
#define GAIN 16.0f
// With scaled products of this size, what is flushed stays under 2e-4 of the sum.
#define SMALLEST_TYPICAL 0.04f

// Returns one product, multiplied in float32.
INLINE float exact(WITH_ARGS, int batch, int m, int n) {
  float sum = 0;
  for (int k = 0; k < K; k += WIDTH) sum = LANE_DOT(WIDTH, sum, load_a(ARGS, batch, m, k), load_b(ARGS, batch, n, k));
  return sum;
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(N, ACROSS * COLUMNS), down = CEIL_DIV(M, LOCAL / ACROSS * SIDE), batch = group / across / down;
  int m = (group / across % down * (LOCAL / ACROSS) + ITEM / ACROSS) * SIDE, n = (group % across * ACROSS + ITEM % ACROSS) * COLUMNS;
  if (m >= M || n >= N) return;
  float sums[SIDE * COLUMNS] = {0};
  for (int k = 0; k < K; k += WIDTH) {
    Halves w[COLUMNS];
    EACH(j, COLUMNS) w[j] = NARROW(load_b(ARGS, batch, min(n + j, N - 1), k));
    EACH(i, SIDE) {
      Halves x = NARROW(load_a(ARGS, batch, min(m + i, M - 1), k) * GAIN);
      EACH(j, COLUMNS) sums[i * COLUMNS + j] += LANE_SUM(WIDTH, PRODUCTS(x, w[j]));
    }
  }
  // A block whose products left float16's range, at either end, is computed again.
  float largest = 0, results[SIDE * COLUMNS];
  EACH(i, SIDE * COLUMNS) largest = isfinite(sums[i]) ? fmax(largest, fabs(sums[i])) : INFINITY;
  EACH(i, SIDE * COLUMNS) results[i] = sums[i] / GAIN;
  bool trusted = isfinite(largest) && largest >= SMALLEST_TYPICAL * sqrt((float)K);
  for (int i = 0; i < SIDE * COLUMNS && !trusted; i++) results[i] = exact(ARGS, batch, min(m + i / COLUMNS, M - 1), min(n + i % COLUMNS, N - 1));
  for (int i = 0; i < SIDE && m + i < M; i++) STORE_FOUR(batch, m + i, n, results + i * COLUMNS);
}
