// A work-group takes a row. Each score counts those that beat it, and that is its place.

INLINE void run(WITH_ARGS, int row, local Shared *shared) {
  SHARE(i, SCORES) {
    float score = load(ARGS, row, i);
    shared->scores[i] = score == score ? score : -INFINITY;
  }
  MEET(CLK_LOCAL_MEM_FENCE);
  SHARE(i, SCORES) {
    float own = shared->scores[i];
    int place = 0;
    for (int j = 0; j < SCORES; j++) place += (shared->scores[j] > own) | ((shared->scores[j] == own) & (j < i));
    if (place < CHOICES) store(ARGS, row, place, i);
  }
}
