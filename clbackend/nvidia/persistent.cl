// The driver of a persistent kernel. Each persistent work-group takes its share of every step's work-groups, and counts those that
// it has finished. One that has none goes straight on, and fetches the weights of its next.

INLINE ulong resolve(local const ulong *bases, ulong word, int before) {
  return ITEM == WORD_BEFORE ? before : bases[word >> BASE_SHIFT] + (word & ((1UL << BASE_SHIFT) - 1));
}

INLINE void run_steps(global const ulong *table, int first, int end, global const long *params, int param_list, int param_count,
                      global int *state, global ulong *times, local ulong *bases, local ulong words[2][STEP_WORDS], local Shared *shared) {
  bool reads_table = ITEM < STEP_WORDS, reports = ITEM == LOCAL - 1;
  ulong word = reads_table ? table[first * STEP_WORDS + ITEM] : 0;
  ulong next = reads_table ? table[(first + 1) * STEP_WORDS + ITEM] : 0;
  if (ITEM == 0) bases[0] = 0, bases[BASE_STATE] = (ulong)state;
  if (ITEM < param_count) bases[BASE_PARAMS + ITEM] = params[table[param_list + ITEM]];
  if (reports && times && first == 0 && get_group_id(0) == 0) note_time(times);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (reads_table) words[first % 2][ITEM] = resolve(bases, word, 0);
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int step = first; step < end; step++) {
    local ulong *own = words[step & 1];
    int groups = own[WORD_GROUPS], finished = 0;
    if (reads_table) {
      words[~step & 1][ITEM] = resolve(bases, next, own[WORD_BEFORE] + groups);
      next = table[(step + 2) * STEP_WORDS + ITEM];
    }
    for (int group = get_group_id(0); group < groups; group += get_num_groups(0)) {
      if (finished++) barrier(CLK_LOCAL_MEM_FENCE);
      run_step(own[WORD_MEMBER], own, group, shared);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (reports && finished) {
      add_release(state + PROGRESS, finished);
      if (times) note_time(times + step + 1);
    }
  }
  if (reports) {
    fence_device();
    if (atomic_inc(state + DEPARTED) == get_num_groups(0) - 1) state[PROGRESS] = state[DEPARTED] = 0;
  }
}
