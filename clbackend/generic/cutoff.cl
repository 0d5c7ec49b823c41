// A work-group finds one row's cutoff by radix selection, a byte at a time from the top: first by count, then by
// probability. Both are summed as integers, so the order of the atomic additions can't change the result.

typedef struct {
  float scratch[LOCAL];
  uint bins[256], prefix, wanted;
} Shared;

#define EACH_LOGIT(i) for (int i = ITEM; i < CHOICES; i += LOCAL)
#define CERTAINTY 0x1p31f

// A CPU's work-group is one item, and PoCL's compiler aborts at barriers in a loop that is inside a branch.
INLINE void meet(void) {
#if LOCAL > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// Keys are in the same order as the floats that they come from.
INLINE uint key_of(float x) { return as_uint(x + 0.0f) ^ (x < 0 ? 0xffffffffu : 0x80000000u); }

// Returns the highest key such that those from it up weigh as much as wanted. A logit weighs 1, or with a scale,
// scale * exp(logit - top).
INLINE uint select_key(const Args *a, local Shared *shared, int row, uint lowest, uint wanted, float top, float scale) {
  uint prefix = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    for (int bin = ITEM; bin < 256; bin += LOCAL) shared->bins[bin] = 0;
    meet();
    EACH_LOGIT(i) {
      float x = load(a, row, i);
      uint key = key_of(x);
      if (key < lowest || (key ^ prefix) >> shift > 255) continue;
      uint weight = scale == 0 ? 1 : convert_uint_rte(scale * exp(x - top));
      if (weight > 0) atomic_add(&shared->bins[key >> shift & 255], weight);
    }
    meet();
    if (ITEM == 0) {
      int bin = 255;
      for (; bin > 0 && shared->bins[bin] < wanted; bin--) wanted -= shared->bins[bin];
      shared->prefix = prefix | (uint)bin << shift, shared->wanted = wanted;
    }
    meet();
    prefix = shared->prefix, wanted = shared->wanted;
  }
  return max(prefix, lowest);
}

INLINE void run(const Args *a, int row, local Shared *shared) {
  uint lowest = key_of(-INFINITY);
  if (load_k(a) < CHOICES) lowest = select_key(a, shared, row, lowest, load_k(a), 0, 0);
  if (load_p(a) < 1) {
    float top = -INFINITY, total = 0;
    EACH_LOGIT(i) top = fmax(top, load(a, row, i));
    top = team_max(shared->scratch, top);
    EACH_LOGIT(i) total += key_of(load(a, row, i)) < lowest ? 0 : exp(load(a, row, i) - top);
    total = team_sum(shared->scratch, total);
    lowest = select_key(a, shared, row, lowest, max(convert_uint(load_p(a) * CERTAINTY), 1u), top, CERTAINTY / total);
  }
  // The answer is a logit even when nothing was cut off.
  float cutoff = INFINITY;
  EACH_LOGIT(i) cutoff = key_of(load(a, row, i)) < lowest ? cutoff : fmin(cutoff, load(a, row, i));
  cutoff = -team_max(shared->scratch, -cutoff);
  if (ITEM == 0) store(a, row, cutoff);
}
