// A team of LANES work-items normalises one row, or takes its softmax. Later passes find the row in the cache.

typedef FLOATS(WIDTH) Vector;

typedef struct {
  float scratch[LOCAL];
} Shared;

#define EACH_VECTOR(i) for (int i = ITEM % LANES * WIDTH; i < length; i += LANES * WIDTH)

INLINE void run(const Args *a, int group, local Shared *shared) {
  int row = group * (LOCAL / LANES) + ITEM / LANES, length = row < ROWS ? LENGTH : 0;
  Vector sum = 0;
#if SOFTMAX
  Vector highest = -INFINITY;
  EACH_VECTOR(i) highest = fmax(highest, load(a, row, i));
  float top = team_max(shared->scratch, LANE_MAX(WIDTH, highest));
  EACH_VECTOR(i) sum += exp(load(a, row, i) - top);
  float scale = 1 / team_sum(shared->scratch, LANE_SUM(WIDTH, sum));
  EACH_VECTOR(i) store(a, row, i, exp(load(a, row, i) - top) * scale);
#else
  float mean = 0;
#if CENTER
  EACH_VECTOR(i) sum += load(a, row, i);
  mean = team_sum(shared->scratch, LANE_SUM(WIDTH, sum)) / LENGTH;
  sum = 0;
#endif
  EACH_VECTOR(i) {
    Vector x = load(a, row, i) - mean;
    sum += x * x;
  }
  float scale = rsqrt(team_sum(shared->scratch, LANE_SUM(WIDTH, sum)) / LENGTH + EPSILON);
  EACH_VECTOR(i) store(a, row, i, (load(a, row, i) - mean) * scale);
#endif
}
