// Sums and maxima over a team of LANES neighbouring work-items. The whole work-group must call them together.

#define TEAM_FANOUT (LANES < 16 ? LANES : 16)

INLINE float team_combine(local float *scratch, float x, bool largest) {
#if LANES > 1
  local float *team = scratch + ITEM / LANES * LANES;
  int lane = ITEM % LANES;
  team[lane] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
#if LANES > TEAM_FANOUT
  if (lane < TEAM_FANOUT) {
    x = team[lane]; // Intel's CPU compiler can lose a private value across the barrier.
    UNROLL for (int i = TEAM_FANOUT; i < LANES; i += TEAM_FANOUT) x = largest ? fmax(x, team[lane + i]) : x + team[lane + i];
    team[lane] = x;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  x = team[0];
  UNROLL for (int i = 1; i < TEAM_FANOUT; i++) x = largest ? fmax(x, team[i]) : x + team[i];
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return x;
}

INLINE float team_sum(local float *scratch, float x) { return team_combine(scratch, x, false); }
INLINE float team_max(local float *scratch, float x) { return team_combine(scratch, x, true); }
