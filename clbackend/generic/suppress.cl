// A work-group takes one class of one image. It gathers the boxes that may be kept, sorts them, and then goes through
// them LOCAL at a time: each work-item compares its box with those already kept, and then with those before it.

#define BOTH (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define WORDS CEIL_DIV(LOCAL, 32)
#define DROPPED 0
#define CHOSEN 1
#define OPEN 2

// Nearly all pairs share far too little, which is quicker to see than the quotient.
INLINE bool too_close(WITH_ARGS, float4 p, float4 q, float limit) {
  if (LOCAL == 1 && !((p.s0 < q.s2) & (q.s0 < p.s2) & (p.s1 < q.s3) & (q.s1 < p.s3)) && limit >= 0) return false;
  float2 common = fmin(p.hi, q.hi) - fmax(p.lo, q.lo), first = p.hi - p.lo, second = q.hi - q.lo;
  float least = 0.99f * limit * fmax(first.x * first.y, second.x * second.y);
  if (((common.x <= 0) | (common.x * common.y < least)) & (limit >= 0)) return false;
  return overlaps(ARGS, p.s0, p.s1, p.s2, p.s3, q.s0, q.s1, q.s2, q.s3, limit);
}

// A candidate is a score and a number.
INLINE void order(global int *p, global int *q) {
  int first = p[0], second = q[0], m = p[1], n = q[1];
  if (as_float(second) > as_float(first) || (as_float(second) == as_float(first) && n < m)) p[0] = second, p[1] = n, q[0] = first, q[1] = m;
}

// This is a bitonic sort whose comparisons all go one way, so it needs no padding.
INLINE void sort(global int *candidates, uint count) {
  for (uint half_run = 1; half_run < count; half_run *= 2) {
    for (uint gap = half_run; gap > 0; gap /= 2) {
      for (uint pair = ITEM; pair < count; pair += LOCAL) {
        uint i = 2 * pair - (pair & (gap - 1)), j = i ^ (gap == half_run ? 2 * gap - 1 : gap);
        if (i >= count) break;
        if (j < count) order(candidates + 2 * i, candidates + 2 * j);
      }
      barrier(BOTH);
    }
  }
}

// Decides which of the work-items' open boxes are chosen. A box waits only for its rivals, which are the earlier ones that
// are too close, so most are settled in the first few rounds.
INLINE void settle(WITH_ARGS, local Shared *shared, float limit) {
#if LOCAL > 1
  uint rivals[WORDS];
  for (int word = 0; word < WORDS; word++) {
    uint bits = 0;
    for (int i = 32 * word; i < min(32 * word + 32, shared->fates[ITEM] == OPEN ? ITEM : 0); i++) {
      if (shared->fates[i] == OPEN && too_close(ARGS, shared->boxes[i], shared->boxes[ITEM], limit)) bits |= 1u << i % 32;
    }
    rivals[word] = bits;
  }
  for (int round = 0; round < LOCAL; round++) {
    int fate = CHOSEN;
    for (int word = 0; word < WORDS; word++) {
      for (uint bits = rivals[word]; bits != 0 && fate != DROPPED; bits &= bits - 1) {
        int theirs = shared->fates[32 * word + 31 - clz(bits & -bits)];
        fate = theirs == CHOSEN ? DROPPED : theirs == OPEN ? OPEN : fate;
      }
    }
    shared->coming[ITEM] = fate;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (shared->fates[ITEM] == OPEN && shared->coming[ITEM] != OPEN) shared->fates[ITEM] = shared->coming[ITEM], atomic_dec(&shared->open);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (shared->open == 0) break;
  }
#else
  if (shared->fates[0] == OPEN) shared->fates[0] = CHOSEN;
#endif
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int image = group / CLASSES, kind = group % CLASSES, found = 0;
  global int *candidates = CANDIDATES + (size_t)group * BOXES * 2;
  global float4 *kept = KEPT + (size_t)group * MOST;
  float limit = load_limit(ARGS);
  if (ITEM == 0) shared->count = shared->open = 0;
  barrier(BOTH);
  for (int i = ITEM; i < BOXES; i += LOCAL) {
    float score = load_score(ARGS, image, kind, i);
    if (isnan(score)) continue;
    int place = 2 * atomic_inc(&shared->count);
    candidates[place] = as_int(score), candidates[place + 1] = i;
  }
  barrier(BOTH);
  int count = shared->count;
  sort(candidates, count);

  // Intel's CPU compiler crashes if these loops' bounds depend on found.
  for (int first = 0; first < count; first += LOCAL) {
    if (found == MOST) break;
    int alive = first + ITEM < count && found < MOST;
    int number = alive ? candidates[2 * (first + ITEM) + 1] : 0;
    float4 box = load_box(ARGS, image, number, 0);
    _Pragma("unroll 4") for (int i = 0; i < found; i++) {
      if (too_close(ARGS, kept[i], box, limit)) alive = 0;
      if (LOCAL == 1 && !alive) break;
    }
    shared->boxes[ITEM] = box, shared->fates[ITEM] = alive ? OPEN : DROPPED;
    if (LOCAL > 1 && alive) atomic_inc(&shared->open);
    barrier(BOTH);
    settle(ARGS, shared, limit);
    int rank = found;
    for (int i = 0; i < LOCAL; i++) rank += i < ITEM ? shared->fates[i] : 0, found += shared->fates[i];
    if (shared->fates[ITEM] == CHOSEN && rank < MOST) kept[rank] = box, store(ARGS, image, kind, rank, number);
    found = min(found, MOST);
    barrier(BOTH);
  }
  for (int i = found + ITEM; i < MOST; i += LOCAL) store(ARGS, image, kind, i, -1);
}
