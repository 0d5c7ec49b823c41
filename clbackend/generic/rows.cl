// A team of LANES work-items normalises one row, or takes its softmax. Later passes find the row in the cache.

typedef FLOATS(WIDTH) Vector;

#define EACH_VECTOR(i) for (int i = ITEM % LANES * WIDTH; i < length; i += LANES * WIDTH)

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int row = group * (LOCAL / LANES) + ITEM / LANES, length = row < ROWS ? LENGTH : 0;
  Vector sum = 0;
#if SOFTMAX
  Vector highest = -INFINITY;
  EACH_VECTOR(i) highest = fmax(highest, load(ARGS, row, i));
  float top = team_max(shared->scratch, LANE_MAX(WIDTH, highest));
  EACH_VECTOR(i) sum += exp(load(ARGS, row, i) - top);
  float scale = 1 / team_sum(shared->scratch, LANE_SUM(WIDTH, sum));
  EACH_VECTOR(i) store(ARGS, row, i, exp(load(ARGS, row, i) - top) * scale);
#else
  float mean = 0;
#if CENTER
  EACH_VECTOR(i) sum += load(ARGS, row, i);
  mean = team_sum(shared->scratch, LANE_SUM(WIDTH, sum)) / LENGTH;
  sum = 0;
#endif
  EACH_VECTOR(i) {
    Vector x = load(ARGS, row, i) - mean;
    sum += x * x;
  }
  float scale = rsqrt(team_sum(shared->scratch, LANE_SUM(WIDTH, sum)) / LENGTH + EPSILON);
  EACH_VECTOR(i) store(ARGS, row, i, (load(ARGS, row, i) - mean) * scale);
#endif
}
