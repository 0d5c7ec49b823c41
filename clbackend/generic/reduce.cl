// A work-group combines one of the PARTS of the terms of ACROSS outputs, with LANES work-items for each. Neighbouring
// work-items take neighbouring terms if ALONG, and otherwise neighbouring outputs. So do the WIDTH elements of a T, and
// TERMS or OUTPUTS counts those vectors. With POSITION, the winner's index is kept as well.

// Short runs are added up apart, so that a long sum loses little precision.
#define RUN 64
#define ACROSS (LOCAL / LANES)
#define LANE (ALONG ? ITEM % LANES : ITEM / ACROSS)
#define WORDS ((int)sizeof(Best) / 4)
// These aren't variables, because Intel's CPU compiler can lose such a pointer across a barrier.
#define OWN ((local int *)&shared->best[ITEM])
#define ARRIVED (*(local int *)&shared->best[LOCAL - 1])
#if ALONG
#define TERM(output, i) term(ARGS, output, (i) * WIDTH)
#else
#define TERM(output, i) term(ARGS, i, (output) * WIDTH)
#endif
#if POSITION
#define BEST(value, position) {value, position}
#else
#define BEST(value, position) {value}
#endif

// This works in place because Oclgrind can't run a function that returns a struct.
INLINE void merge(WITH_ARGS, Best *x, Best y) {
#if POSITION
  bool preferred = LAST ? y.position > x->position : y.position < x->position;
  if (beats(ARGS, y.value, x->value) || (preferred && !beats(ARGS, x->value, y.value))) *x = y;
#else
  x->value = combine(ARGS, x->value, y.value);
#endif
}

INLINE void merge_lanes(WITH_ARGS, Best *best, local Shared *shared) {
#if LANES > 1
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    if (LANE >= distance && LANE < 2 * distance) shared->best[ITEM] = *best;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LANE < distance) merge(ARGS, best, shared->best[ITEM + distance * (ALONG ? 1 : ACROSS)]);
  }
#endif
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  const Best nothing = BEST((T)(IDENTITY), LAST ? -1 : INT_MAX);
  int tile = group / PARTS, part = group % PARTS;
  uint output = (uint)tile * ACROSS + (ALONG ? ITEM / LANES : ITEM % ACROSS);
  bool active = output < (uint)OUTPUTS;
  uint share = CEIL_DIV((uint)TERMS, PARTS), end = active ? min((part + 1) * share, (uint)TERMS) : 0;

  Best best = nothing;
  for (uint first = part * share + LANE; first < end; first += RUN * LANES) {
    Best recent = nothing;
    for (uint i = first; i < min(first + RUN * LANES, end); i += LANES) {
      Best next = BEST(TERM(output, i), i);
      merge(ARGS, &recent, next);
    }
    merge(ARGS, &best, recent);
  }
  merge_lanes(ARGS, &best, shared);

#if PARTS > 1
  // The last work-group to arrive merges the parts. Only atomics are sure to pass between work-groups, and using what
  // each returns makes it finish before the count rises.
  global int *parts = PARTIAL + output * PARTS * WORDS;
  if (active && LANE == 0) {
    shared->best[ITEM] = best;
    EACH(w, WORDS) OWN[w] = atomic_xchg(parts + part * WORDS + w, OWN[w]);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (ITEM == 0) ARRIVED = atomic_inc(COUNTERS + tile);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  active = active && ARRIVED == PARTS - 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (active && ITEM == 0) atomic_xchg(COUNTERS + tile, 0);
  best = nothing;
  for (int i = LANE; i < (active ? PARTS : 0); i += LANES) {
    EACH(w, WORDS) OWN[w] = atomic_or(parts + i * WORDS + w, 0);
    merge(ARGS, &best, shared->best[ITEM]);
  }
  merge_lanes(ARGS, &best, shared);
#endif

  if (!active || LANE != 0) return;
#if POSITION
  store(ARGS, output, best.position);
#elif ALONG && WIDTH > 1
  float elements[WIDTH];
  PASTE(vstore, WIDTH)(best.value, 0, elements);
  EACH(i, WIDTH - 1) elements[i + 1] = combine_elements(ARGS, elements[i], elements[i + 1]);
  store(ARGS, output, elements[WIDTH - 1]);
#else
  store(ARGS, output * WIDTH, best.value);
#endif
}
