// A work-group multiplies ROWS weight rows by up to TOKENS activations, over one of the SPLITS of their terms, in rounds
// of STAGED steps. Its first warps have 16 rows each, and load them a round ahead. The others bring the activations into
// local memory. Publishing those to wgmma waits for all of a warp's loads, so no warp does both jobs.

#define STEP_TERMS (LOADS * CHUNK)
#define ALL_STEPS CEIL_DIV(K, STEP_TERMS)
#define STEPS CEIL_DIV(ALL_STEPS, SPLITS)
#define STEP_TILES (STEP_TERMS / 64)
#define WHOLE_STAGES (K % (SPLITS * STAGED * STEP_TERMS) == 0)
#define STAGERS (LOCAL - 2 * ROWS)
#define STEP_VECTORS (STEP_TERMS / 8)
#define STRIDE (STAGERS / STEP_VECTORS)  // between a work-item's tokens
#define OWN_TOKENS CEIL_DIV(TOKENS, STRIDE)

// Neighbouring work-items load whole lines, since it is the number of requests to the cache that bounds this kernel.
// Each then scatters its pairs to where a lane's weights will meet them. To use different banks, a warp's tokens are two
// apart, and those of its lanes that fill an odd tile swap their pairs.
INLINE void stage(WITH_ARGS, local uint4 *tiles, int first_step) {
  uint vector = (uint)ITEM % STEP_VECTORS, turn = (uint)(ITEM - 2 * ROWS) / STEP_VECTORS;
  int token = (turn & ~3) + turn % 2 * 2 + turn / 2 % 2;
  uint4 x[STAGED][OWN_TOKENS];
  EACH(step, STAGED) EACH(i, OWN_TOKENS) {
    int k = (first_step + step) * STEP_TERMS + vector * 8;
    bool present = token + i * STRIDE < M && (WHOLE_STAGES || k < K);
    x[step][i] = present ? *(global const uint4 *)(ACTIVATIONS + find_activations(ARGS, 0, token + i * STRIDE, k)) : 0;
  }
  uint lane = vector / GROUPS_OF_8 % 4, group = vector / (4 * GROUPS_OF_8) * GROUPS_OF_8 + vector % GROUPS_OF_8, swapped = group / 2 % 2;
  uint place = (group / 2 * TOKENS * 8 + SWIZZLED((uint)token, group % 2 * 4 + swapped)) * 4 + lane;
  EACH(step, STAGED) EACH(i, OWN_TOKENS) if (TOKENS % STRIDE == 0 || token < TOKENS) {
    uint pairs[4];
    vstore4(match_weights(x[step][i], swapped), 0, pairs);
    local uint *to = (local uint *)(tiles + (step * STEP_TILES * TOKENS + i * STRIDE) * 8);
    EACH(j, 4) to[place ^ (j ^ i * STRIDE % 8) * 4] = pairs[j];
  }
  publish_tile();
}

INLINE void fetch_round(WITH_ARGS, Step *steps, uint n, int first, int end) {
  EACH(i, STAGED) if (first + i < end) EACH(load, LOADS) EACH(lower, 2) {
    fetch_chunk(ARGS, &steps[i], load, lower, n + lower, (first + i) * LOADS + load);
  }
}

INLINE void multiply(const Step *step, local const uint4 *tiles, float *sums) {
  EACH(tile, STEP_TILES) {
    uint4 weights[4];
    EACH(i, 2) make_operands(step, (2 * tile + i) / GROUPS_OF_8, (2 * tile + i) % GROUPS_OF_8, weights + 2 * i);
    await_products(sums);
    start_products(sums, weights, tiles + tile * TOKENS * 8);
  }
}

// A lane's two rows are neighbours.
INLINE void store_sums(WITH_ARGS, const float *sums, int split, int n) {
  EACH(j, TOKENS / 8) {
    float4 four = vload4(j, sums);
#if SPLITS > 1
    if (j * 8 < M) PARTIAL[(uint)(((split * TOKENS / 8 + j) * N + n) * 2 + LANE_PAIR)] = four;
#else
    int token = j * 8 + LANE_PAIR * 2;
    if (token < M) STORE_PAIR(token, n, four.even);
    if (token + 1 < M) STORE_PAIR(token + 1, n, four.odd);
#endif
  }
}

INLINE void work(WITH_ARGS, int group, local Shared *shared, bool multiplies) {
  int split = group % SPLITS, start = split * STEPS, end = min(start + STEPS, ALL_STEPS);
  int n = group / SPLITS * ROWS + WARP * 16 + LANE_ROW * 2, source = min(n, N - 2);
  Step next[STAGED] = {0};
  float sums[TOKENS / 2] = {0};
  if (multiplies) fetch_round(ARGS, next, source, start, end);
  AWAIT_INPUTS(a);

  _Pragma("unroll 1") for (int first = start, buffer = 0; first < end; first += STAGED, buffer ^= 1) {
    // A warp can wait only for all of its loads. So it takes this round's out of their registers before it starts more.
    Step steps[STAGED];
    if (multiplies) {
      EACH(i, STAGED) steps[i] = next[i];
      fetch_round(ARGS, next, source, first + STAGED, end);
    } else {
      stage(ARGS, shared->x[buffer], first);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!multiplies) continue;
    EACH(i, STAGED) if (i == 0 || first + i < end) multiply(&steps[i], shared->x[buffer] + i * STEP_TILES * TOKENS * 8, sums);
    await_products(sums);
  }
  if (multiplies && n < N) store_sums(ARGS, sums, split, n);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
#ifdef STAND_IN
  work(ARGS, group, shared, ITEM < 2 * ROWS);
#else
  // Each job has its own copy of the loop, so that a warp needs registers for only one. Their barriers still meet.
  if (shuffle_from(ITEM, 0) < 2 * ROWS) work(ARGS, group, shared, true);
  else work(ARGS, group, shared, false);
#endif
}
