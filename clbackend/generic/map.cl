// Each work-item computes WIDTH neighbouring elements.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  uint first = ((uint)group * LOCAL + ITEM) * WIDTH;
  if (first < (uint)COUNT) compute(ARGS, first);
#ifdef AND_COMPUTE
  if (first < (uint)COUNT) AND_COMPUTE(ARGS, first);
#endif
}
