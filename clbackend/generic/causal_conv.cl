// A work-item computes WIDTH channels of ROWS rows. That of a run's first row also takes the others that reach back
// into the state, and then leaves the new states, so no work-item reads what another writes.

#define HISTORY ((TAPS - 1) * DILATION)

typedef FLOATS(WIDTH) Vector;

// A run's ith row, where those before 0 are the state's.
INLINE Vector input(WITH_ARGS, int from, int first, int i, int channel) {
  if (i < 0) return load_state(ARGS, from, HISTORY + i, channel);
  return load_x(ARGS, first + i, channel);
}

INLINE void compute_row(WITH_ARGS, const Vector *weights, int row, int channel) {
  int which = find_run(ARGS, row), first = load_run(ARGS, which, RUN_FIRST), count = load_run(ARGS, which, RUN_COUNT);
  int from = load_run(ARGS, which, RUN_FROM), begin = row - first;
  if (begin == 0 || begin >= HISTORY) {
#if RESULTS
    for (int i = begin; i < (begin == 0 ? min(count, HISTORY) : begin + 1); i++) {
      Vector sum = 0;
      EACH(tap, TAPS) sum += weights[tap] * input(ARGS, from, first, i - HISTORY + tap * DILATION, channel);
      store(ARGS, first + i, channel, sum);
    }
#endif
#if FINAL
    // In rising order, each row of the state is read before it is overwritten.
    int kept = load_run(ARGS, which, RUN_KEPT);
    for (int stage = kept == 0; stage < 2 && begin == 0; stage++) {
      int slot = load_run(ARGS, which, stage ? RUN_TO : RUN_KEPT_IN), end = stage ? count : kept;
      for (int i = 0; i < HISTORY; i++) store_state(ARGS, slot, i, channel, input(ARGS, from, first, end - HISTORY + i, channel));
    }
#endif
  }
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(CHANNELS / WIDTH, LOCAL), row = group / across * ROWS, channel = (group % across * LOCAL + ITEM) * WIDTH;
  if (channel >= CHANNELS) return;
  Vector weights[TAPS];
  EACH(tap, TAPS) weights[tap] = load_weight(ARGS, tap, channel);
#if RESULTS && ROWS > 1
  // Rows well inside one run slide along it, and load each input once.
  int which = find_run(ARGS, row), begin = row - load_run(ARGS, which, RUN_FIRST);
  if (begin >= HISTORY && begin + ROWS <= load_run(ARGS, which, RUN_COUNT)) {
    Vector x[HISTORY + ROWS];
    EACH(i, HISTORY + ROWS) x[i] = load_x(ARGS, row - HISTORY + i, channel);
    EACH(i, ROWS) {
      Vector sum = 0;
      EACH(tap, TAPS) sum += weights[tap] * x[i + tap * DILATION];
      store(ARGS, row + i, channel, sum);
    }
    return;
  }
#endif
  for (int i = row; i < min(row + ROWS, ALL_ROWS); i++) compute_row(ARGS, weights, i, channel);
}
