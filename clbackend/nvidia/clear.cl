// Each work-item clears one word.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  if (group * LOCAL + ITEM < COUNT) WORDS[group * LOCAL + ITEM] = 0;
}
