// A task is one row's norm or softmax: each element is shifted, weighed, and scaled by a total of the weights.

INLINE Vector weigh(Vector x) { return SOFTMAX ? exp(x) : x; }

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  EACH_TASK(task, min(TASKS, ROWS - group * TASKS)) {
    int row = group * TASKS + task;
    Vector first = SOFTMAX ? -INFINITY : 0, second = 0;
    float shift = 0;
#if SOFTMAX
    EACH_VECTOR(i, LENGTH) first = fmax(first, load(ARGS, row, i));
    shift = TEAM_MAX(LANE_MAX(WIDTH, first));
#elif CENTER
    EACH_VECTOR(i, LENGTH) first += load(ARGS, row, i);
    shift = TEAM_SUM(LANE_SUM(WIDTH, first)) / LENGTH;
#endif
    EACH_VECTOR(i, LENGTH) {
      Vector x = weigh(load(ARGS, row, i) - shift);
      second += SOFTMAX ? x : x * x;
    }
    float total = TEAM_SUM(LANE_SUM(WIDTH, second)), scale = SOFTMAX ? 1 / total : rsqrt(total / LENGTH + EPSILON);
    EACH_VECTOR(i, LENGTH) store(ARGS, row, i, weigh(load(ARGS, row, i) - shift) * scale);
  }
}
