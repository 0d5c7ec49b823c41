// LANES neighbouring work-items combine one of the PARTS of one output's terms. With POSITION, the winner's index is
// kept as well. Each combines WIDTH neighbouring outputs at once, and OUTPUTS counts those vectors.

typedef struct {
  T value;
  int position;
} Best;

typedef struct {
  Best best[LOCAL];
} Shared;

// Short runs are added up apart, so that a long sum loses little precision.
#define RUN 64

// This works in place because Oclgrind can't run a function that returns a struct.
INLINE void merge(const Args *a, Best *x, Best y) {
#if POSITION
  bool preferred = LAST ? y.position > x->position : y.position < x->position;
  if (beats(a, y.value, x->value) || (preferred && !beats(a, x->value, y.value))) *x = y;
#else
  x->value = combine(a, x->value, y.value);
#endif
}

INLINE void run(const Args *a, int group, local Shared *shared) {
  const Best nothing = {(T)(IDENTITY), LAST ? -1 : INT_MAX};
  int lane = ITEM % LANES;
  uint slot = (uint)group * (LOCAL / LANES) + ITEM / LANES;
  int output = PARTS > 1 ? slot % OUTPUTS : slot, part = PARTS > 1 ? slot / OUTPUTS : 0;
  bool active = slot < (uint)OUTPUTS * PARTS;
  uint share = CEIL_DIV((uint)TERMS, PARTS), end = active ? min((part + 1) * share, (uint)TERMS) : 0;

  Best best = nothing;
  for (uint first = part * share + lane; first < end; first += RUN * LANES) {
    Best recent = nothing;
    for (uint i = first; i < min(first + RUN * LANES, end); i += LANES) {
      Best next = {term(a, i, output * WIDTH), position(a, output, i)};
      merge(a, &recent, next);
    }
    merge(a, &best, recent);
  }
#if LANES > 1
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) shared->best[ITEM] = best;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < distance) merge(a, &best, shared->best[ITEM + distance]);
  }
#endif
  if (!active || lane != 0) return;
#if PARTS > 1
  keep(a, output, part, best.value);
#if POSITION
  keep_position(a, output, part, best.position);
#endif
#elif POSITION
  store(a, output, best.position);
#else
  store(a, output * WIDTH, best.value);
#endif
}
