// A work-item computes RUN neighbouring pixels of a row, for WIDTH channels or on a CPU for each such vector in turn.
// It loads each input of a row once, for all the pixels and taps that use it.

typedef FLOATS(WIDTH) Vector;

INLINE void convolve(WITH_ARGS, int image, int row, int first, int channel) {
  Vector sums[RUN];
  EACH(i, RUN) sums[i] = 0;
  for (int r = 0; r < ROWS; r++) {
    Vector weights[TAPS];
    EACH(tap, TAPS) weights[tap] = load_w(ARGS, r, tap, channel);
    EACH(column, (RUN - 1) * STRIDE + TAPS) {
      Vector x = load_x(ARGS, image, row * ROW_STRIDE + r * ROW_DILATION, first * STRIDE + column * DILATION, channel);
      EACH(i, RUN) if (column >= i * STRIDE && column < i * STRIDE + TAPS) sums[i] += x * weights[column - i * STRIDE];
    }
  }
  EACH(i, RUN) if (first + i < LENGTH) store(ARGS, image, row, first + i, channel, sums[i]);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  uint item = (uint)group * LOCAL + ITEM, vectors = EVERY_CHANNEL ? 1 : CHANNELS / WIDTH, runs = CEIL_DIV(LENGTH, RUN);
  if (item >= (uint)ITEMS) return;
  uint row = item / vectors / runs;
  for (int channel = item % vectors * WIDTH; channel < CHANNELS; channel += EVERY_CHANNEL ? WIDTH : CHANNELS) {
    convolve(ARGS, row / HEIGHT, row % HEIGHT, item / vectors % runs * RUN, channel);
  }
}
