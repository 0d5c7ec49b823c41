// A work-group takes one class of one image. It gathers the boxes that may be kept, sorts them, and then goes through
// them LOCAL at a time: each work-item compares its box with those already kept, and then with those before it.

#define BOTH (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
// Most pairs don't touch, which is quicker to see.
#define TOUCH(p, q) ((p.s0 < q.s2) & (q.s0 < p.s2) & (p.s1 < q.s3) & (q.s1 < p.s3))
#define OVERLAPS(p, q) ((TOUCH(p, q) | (limit < 0)) && overlaps(ARGS, p.s0, p.s1, p.s2, p.s3, q.s0, q.s1, q.s2, q.s3, limit))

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

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int image = group / CLASSES, kind = group % CLASSES, found = 0;
  global int *candidates = CANDIDATES + (size_t)group * BOXES * 2;
  global float4 *kept = KEPT + (size_t)group * MOST;
  float limit = load_limit(ARGS);
  if (ITEM == 0) shared->count = 0;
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
    for (int i = 0; i < found; i++) {
      if (alive && OVERLAPS(kept[i], box)) alive = 0;
      if (LOCAL == 1 && !alive) break;
    }
    shared->boxes[ITEM] = box, shared->alive[ITEM] = alive;
    barrier(BOTH);
    for (int i = 0; i < min(count - first, LOCAL); i++) {
      int keeps = shared->alive[i] & (found < MOST);
      if (keeps && ITEM == i) kept[found] = box, store(ARGS, image, kind, found, number);
      if (keeps && ITEM > i && shared->alive[ITEM] && OVERLAPS(shared->boxes[i], box)) shared->alive[ITEM] = 0;
      found += keeps;
      barrier(BOTH);
    }
  }
  for (int i = found + ITEM; i < MOST; i += LOCAL) store(ARGS, image, kind, i, -1);
}
