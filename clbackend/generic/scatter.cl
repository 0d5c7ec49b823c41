// Each work-item combines WIDTH columns of one row with its updates. An earlier launch, which has CHUNKS, notes where each
// row's updates start and end. So that a row with very many doesn't hold up the rest, it also totals each CHUNK of them
// that all go to one row.

INLINE T with_updates(WITH_ARGS, T total, int start, int end, int column) {
  _Pragma("unroll 4") for (int i = start; i < end; i++) total = combine(ARGS, total, load_update(ARGS, i, column));
  return total;
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  uint item = (uint)group * LOCAL + ITEM;
  int row = item / VECTORS, column = item % VECTORS * WIDTH;
#ifdef CHUNKS
  int i = item - CHUNKS * VECTORS;
  if (i < 0) {
    int start = row * CHUNK, end = start + CHUNK;
    if (end > UPDATES || load_place(ARGS, start) != load_place(ARGS, end - 1)) return;
    store(ARGS, row, column, with_updates(ARGS, load_update(ARGS, start, column), start + 1, end, column));
  } else if (i < UPDATES) {
    uint place = load_place(ARGS, i), previous = load_place(ARGS, max(i - 1, 0)), next = load_place(ARGS, min(i + 1, UPDATES - 1));
    if (place >= (uint)ROWS) return;
    if (i == 0 || previous != place) BOUNDS[2 * place] = i;
    if (i == UPDATES - 1 || next != place) BOUNDS[2 * place + 1] = i + 1;
  }
#else
  if (row >= ROWS) return;
  int start = BOUNDS[2 * (uint)row], end = BOUNDS[2 * (uint)row + 1];
  T total = load_data(ARGS, row, column);
  // The bounds of a row with no updates were never written, but whatever they hold can't point to an update of that row.
  if ((uint)start >= (uint)UPDATES || load_place(ARGS, start) != row) start = end = 0;
  int first = CEIL_DIV(start, CHUNK), last = end / CHUNK;
  if (first < last) {
    total = with_updates(ARGS, total, start, first * CHUNK, column);
    for (int i = first; i < last; i++) total = combine(ARGS, total, load_total(ARGS, i, column));
    start = last * CHUNK;
  }
  store(ARGS, row, column, with_updates(ARGS, total, start, end, column));
#endif
}
