// Each work-item computes WIDTH neighbouring elements.

INLINE void run(const Args *a, int group, local Shared *shared) {
  uint first = ((uint)group * LOCAL + ITEM) * WIDTH;
  if (first < (uint)COUNT) compute(a, first);
#ifdef AND_COMPUTE
  if (first < (uint)COUNT) AND_COMPUTE(a, first);
#endif
}
