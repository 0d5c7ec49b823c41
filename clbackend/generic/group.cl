// A work-group fills one expert's groups. It counts every expert's rows, to know where its own begin, and then each
// work-item places those of a run of the pairs, so that they keep their order.

#define COUNTS GROUPS
#define SOURCES (2 * GROUPS)
#define PLACES ((2 + ROWS) * GROUPS)

INLINE void run(WITH_ARGS, int expert, local Shared *shared) {
  SHARE(e, EXPERTS) shared->loads[e] = 0;
  MEET(CLK_LOCAL_MEM_FENCE);
  int length = CEIL_DIV(PAIRS, LOCAL), begin = ITEM * length, end = min(begin + length, PAIRS), found = 0;
  for (int pair = begin; pair < end; pair++) {
    int chosen = load(ARGS, pair);
    found += chosen == expert;
#if LOCAL > 1
    atomic_inc(&shared->loads[chosen]);
#else
    shared->loads[chosen]++;
#endif
  }
  shared->found[ITEM] = found;
  MEET(CLK_LOCAL_MEM_FENCE);

  int first = 0, own = shared->loads[expert];
  for (int e = 0; e < expert; e++) first += CEIL_DIV(shared->loads[e], ROWS);
  if (shared->found[ITEM] > 0) {
    int place = first * ROWS;
    for (int item = 0; item < ITEM; item++) place += shared->found[item];
    for (int pair = begin; pair < end; pair++) {
      if (load(ARGS, pair) != expert) continue;
      store(ARGS, PLACES + pair, place);
      store(ARGS, SOURCES + place++, pair / CHOICES);
    }
  }
  // The last expert clears the groups that none needs.
  int groups = expert == EXPERTS - 1 ? GROUPS - first : CEIL_DIV(own, ROWS);
  SHARE(i, groups) {
    int count = clamp(own - i * ROWS, 0, ROWS);
    store(ARGS, first + i, count > 0 ? expert : 0);
    store(ARGS, COUNTS + first + i, count);
  }
  SHARE(i, groups * ROWS - own) store(ARGS, SOURCES + first * ROWS + own + i, 0);
}
