// A team is a subgroup. The teams of a work-group share out its TASKS.

typedef FLOATS(WIDTH) Vector;

#if STAND_IN
// The whole work-group acts as one, so that a runtime without subgroups can check the kernels' indexing.
INLINE float combine(local Shared *shared, float x, bool largest) {
  shared->parts[ITEM] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  x = shared->parts[0];
  for (int i = 1; i < LOCAL; i++) x = largest ? fmax(x, shared->parts[i]) : x + shared->parts[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  return x;
}

#define LANE ITEM
#define LANES LOCAL
#define EACH_TASK(task, count) for (int task = 0; task < (count); task++)
#define TEAM_SUM(x) combine(shared, x, false)
#define TEAM_MAX(x) combine(shared, x, true)
#define TEAM_BROADCAST(x, lane) combine(shared, LANE == (lane) ? x : 0, false)
#else
#if __OPENCL_C_VERSION__ >= 200 && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define LANE ((int)get_sub_group_local_id())
#define LANES ((int)get_sub_group_size())
#define EACH_TASK(task, count) for (int task = get_sub_group_id(); task < (count); task += get_num_sub_groups())
#define TEAM_SUM(x) sub_group_reduce_add(x)
#define TEAM_MAX(x) sub_group_reduce_max(x)
#define TEAM_BROADCAST(x, lane) sub_group_broadcast(x, lane)
#endif

// Neighbouring lanes read adjacent vectors.
#define EACH_VECTOR(i, length) for (int i = LANE * WIDTH; i < (length); i += LANES * WIDTH)
