
// The words of the state that count the steps' finished work-groups, and the persistent ones that have left.
#define PROGRESS 32
#define DEPARTED 33

// OpenCL doesn't promise that work-groups run together, so a wait gives up after some seconds. It fails the run, and
// lets every other wait through.
#define MOST_POLLS (1 << 24)

INLINE void await_inputs(global int *state, uint before) {
  take_turns();
  if (get_local_id(0) == 0) {
    int polls = 0;
    while (load_acquire(state + PROGRESS) < before) {
      if (++polls == MOST_POLLS) fail(state, INT_MAX), atomic_or(state + PROGRESS, 1 << 30);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
