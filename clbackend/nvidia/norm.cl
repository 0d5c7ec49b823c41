// A work-group takes the RMS norm of one row, which it keeps in registers. Its gains arrive while it waits for the row.

#define OWN_VECTORS CEIL_DIV(LENGTH, 8 * LOCAL)
#define OWN_TERM(i) (((i) * LOCAL + ITEM) * 8)

INLINE void run(WITH_ARGS, int row, local Shared *shared) {
  float8 x[OWN_VECTORS], gains[OWN_VECTORS];
  EACH(i, OWN_VECTORS) gains[i] = OWN_TERM(i) < LENGTH ? load_gain(ARGS, row, OWN_TERM(i)) : 0;
  AWAIT_INPUTS(a);
  float squares = 0;
  EACH(i, OWN_VECTORS) {
    x[i] = OWN_TERM(i) < LENGTH ? load(ARGS, row, OWN_TERM(i)) : 0;
    squares += lane_sum8(x[i] * x[i]);
  }
  EACH(bit, 5) squares += shuffle_xor(squares, 1 << bit);
  shared->squares[WARP] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  squares = 0;
  EACH(warp, LOCAL / 32) squares += shared->squares[warp];
  float scale = rsqrt(squares / LENGTH + EPSILON);
  EACH(i, OWN_VECTORS) if (OWN_TERM(i) < LENGTH) store(ARGS, row, OWN_TERM(i), x[i] * scale, gains[i]);
}
