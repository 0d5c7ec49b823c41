// A work-group multiplies ROWS weight rows by up to TOKENS activations, over one of the SPLITS of their terms, in rounds
// of STAGED steps. Its first warps have 16 rows each, and load them a round ahead. The others bring the activations into
// local memory. Publishing those to wgmma waits for all of a warp's loads, so no warp does both jobs.

#define STEP_TERMS (LOADS * CHUNK)
#define ALL_STEPS CEIL_DIV(K, STEP_TERMS)
#define STEPS CEIL_DIV(ALL_STEPS, SPLITS)
#define STEP_TILES (STEP_TERMS / 64)
#define TILES (STAGED * STEP_TILES)
#define WHOLE_STAGES (K % (SPLITS * STAGED * STEP_TERMS) == 0)
#define STAGERS (LOCAL - 2 * ROWS)

// A quad is a group of 8 terms for each of a row's four lanes, which makes half a row of a tile. Eight neighbouring
// work-items take the quads of four tokens, which fall in different banks.
#define QUADS (TOKENS * TILES * 2)
#define OWN_QUADS CEIL_DIV(QUADS, STAGERS)
#define QUAD(i) ((uint)((i) * STAGERS + ITEM - 2 * ROWS))
#define TOKEN_OF(quad) ((quad) / (8 * TILES) * 4 + (quad) / 2 % 4)
#define TILE_OF(quad) ((quad) / 8 % TILES)

// Tokens beyond the last repeat it. Their sums are never stored.
INLINE void stage(WITH_ARGS, local uint4 *tiles, int step) {
  uint4 x[OWN_QUADS][4];
  EACH(i, OWN_QUADS) EACH(lane, 4) {
    int token = min((int)TOKEN_OF(QUAD(i)), M - 1), group = TILE_OF(QUAD(i)) * 2 + QUAD(i) % 2;
    int k = step * STEP_TERMS + group / GROUPS_OF_8 * CHUNK + lane * VECTOR + group % GROUPS_OF_8 * 8;
    x[i][lane] = *(global const uint4 *)(ACTIVATIONS + (uint)find_activations(ARGS, 0, token, WHOLE_STAGES ? k : min(k, K - 8)));
    if (K % STEP_TERMS != 0 && k >= K) x[i][lane] = 0;
  }
  EACH(i, OWN_QUADS) if (QUADS % STAGERS == 0 || QUAD(i) < QUADS) {
    uint pairs[4][4];
    EACH(lane, 4) vstore4(match_weights(x[i][lane]), 0, pairs[lane]);
    EACH(j, 4) {
      tiles[TILE_OF(QUAD(i)) * TOKENS * 8 + SWIZZLED(TOKEN_OF(QUAD(i)), QUAD(i) % 2 * 4 + j)] = (uint4)(pairs[0][j], pairs[1][j], pairs[2][j], pairs[3][j]);
    }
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
  EACH(j, TOKENS / 8) EACH(c, 2) {
    int token = j * 8 + LANE_PAIR * 2 + c;
    float2 pair = (float2)(sums[j * 4 + c], sums[j * 4 + c + 2]);
    if (token >= M) continue;
#if SPLITS > 1
    PARTIAL[(uint)((split * TOKENS + token) * N + n) / 2] = pair;
#elif PARTS == 2
    STORE(0, token, n / 2, pair.x, pair.y);
#else
    STORE(0, token, n, pair, 0);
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
