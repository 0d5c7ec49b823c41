// A work-group multiplies ROWS weight rows, 16 for each warp, by TOKENS activations. Both are copied into a ring of
// STAGES buffers, 64 terms at a time. The weights then pass through registers, where they can be dequantised.
// SPLITS work-groups may share a tile's terms, and then the last to finish adds up their sums.

#define ROWS (LOCAL / 2)
#define WHOLE_STEPS (K == 64 * STEPS * SPLITS)
#define STEP_VECTORS (64 / VECTOR)
// While wgmma runs on, the buffer before this one is still being read.
#define AHEAD (STAGES - 1 - EDITED)

typedef struct {
  uint4 x[TOKENS * 8], weights[ROWS * STEP_VECTORS];
} Stage;

typedef union {
  Stage stages[BUFFERS];
  float sums[SLICE][ROWS + 4];
  int arrival;
} Shared;

INLINE void copy_step(const Args *a, local Stage *stage, int batch, int m, int n, int step) {
  EACH(i, TOKENS * 8 / LOCAL) {
    int row = i * (LOCAL / 8) + ITEM / 8, k = step * 64 + ITEM % 8 * 8;
    int at = find_activations(a, batch, min(m + row, M - 1), WHOLE_STEPS ? k : min(k, K - 8));
    bool present = (WHOLE_STEPS || k < K) && (!PADDED || at >= 0);
    copy_async(stage->x + SWIZZLED(row, ITEM % 8), (global const uint4 *)(ACTIVATIONS + (uint)(PADDED ? max(at, 0) : at)), present);
  }
  EACH(i, ROWS * STEP_VECTORS / LOCAL) {
    int row = i * (LOCAL / STEP_VECTORS) + ITEM / STEP_VECTORS, vector = step * STEP_VECTORS + ITEM % STEP_VECTORS;
    bool present = WHOLE_STEPS || vector < K / VECTOR;
    global const uint4 *from = WEIGHTS_AT(batch * N + min(n + row, N - 1), present ? vector : 0);
    copy_async(stage->weights + (BITS ? ITEM : SWIZZLED(row, ITEM % 8)), from, present);
  }
}

#if BITS
INLINE void load_blocks(const Args *a, Block blocks[2][2], int n, int step) {
  EACH(lower, 2) EACH(i, 2) {
    blocks[lower][i] = load_block(a, min(n + WARP * 16 + lower * 8 + LANE_ROW, N - 1), min(step * 64 + i * 32, K - 1));
  }
}

// A lane's pair of columns is one byte of each word.
INLINE void load_weights(local const Stage *stage, Block blocks[2][2], uint4 *weights) {
  uint own_byte = 0x4040 + LANE_PAIR * 0x0101;
  EACH(i, 2) {
    uint4 pairs[2];
    EACH(lower, 2) {
      uint4 words = stage->weights[(WARP * 16 + lower * 8 + LANE_ROW) * 2 + i];
#define PAIR(word) dequantise(pick_bytes(word, 0, own_byte), HIGH_SECOND, blocks[lower][i])
      pairs[lower] = (uint4)(PAIR(words.s0), PAIR(words.s1), PAIR(words.s2), PAIR(words.s3));
    }
    weights[2 * i] = (uint4)(pairs[0].s0, pairs[1].s0, pairs[0].s1, pairs[1].s1);
    weights[2 * i + 1] = (uint4)(pairs[0].s2, pairs[1].s2, pairs[0].s3, pairs[1].s3);
  }
}
#endif

// Lanes hold scattered sums, so they are turned round in local memory, SLICE tokens at a time, and stored as whole rows.
#define ACROSS (ROWS / PARTS / WIDTH)
#define STRIDE (LOCAL / ACROSS)

INLINE void store_slice(const Args *a, local Shared *shared, int batch, int m, int n) {
  int row = ITEM % ACROSS * WIDTH * PARTS, count = min(M - m, SLICE);
  if (n + row >= N) return;
  // Tokens past the end repeat the last one. With no branch between them, the epilogues' loads overlap.
  _Pragma("unroll 1") for (int first = ITEM / ACROSS; first < count; first += STORES * STRIDE) EACH(i, STORES) {
    int token = min(first + i * STRIDE, count - 1);
    FLOATS(RESULT_WIDTH) results = *(local const FLOATS(RESULT_WIDTH) *)&shared->sums[token][row];
#if PARTS == 2
    STORE(batch, m + token, (n + row) / 2, results.even, results.odd);
#else
    STORE(batch, m + token, n + row, results, 0);
#endif
  }
}

INLINE void store_sums(const Args *a, local Shared *shared, const float *sums, int batch, int m, int n) {
  EACH(slice, TOKENS / SLICE) {
    if (slice > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH(j, SLICE / 8) EACH(c, 4) {
      shared->sums[j * 8 + LANE_PAIR * 2 + c % 2][WARP * 16 + c / 2 * 8 + LANE_ROW] = sums[(slice * SLICE / 8 + j) * 4 + c];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_slice(a, shared, batch, m + slice * SLICE, n);
  }
}

#if MOST_SPLITS > 1
// Returns whether this work-group was its tile's last, and then has the total.
INLINE bool join_splits(const Args *a, local Shared *shared, float *sums, int tile, int split) {
  global float4 *partial = PARTIAL + tile * (SPLITS * TOKENS / 8 * LOCAL) + ITEM;
  EACH(i, TOKENS / 8) partial[(split * TOKENS / 8 + i) * LOCAL] = vload4(i, sums);
  if (!arrives_last(COUNTERS + tile, SPLITS, &shared->arrival, ITEM)) return false;
  EACH(i, TOKENS / 2) sums[i] = 0;
  _Pragma("unroll 4") for (int s = 0; s < SPLITS; s++) {
    EACH(i, TOKENS / 8) vstore4(vload4(i, sums) + partial[(s * TOKENS / 8 + i) * LOCAL], i, sums);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return true;
}
#endif

INLINE void run(const Args *a, int group, local Shared *shared) {
  // Work-groups that run together share the larger operand.
  int across = CEIL_DIV(M, TOKENS), down = CEIL_DIV(N, ROWS), first = group % SPLITS * STEPS;
  int batch = group / SPLITS / (across * down), tile = group / SPLITS % (across * down);
  int m = (M < N ? tile % across : tile / down) * TOKENS, n = (M < N ? tile / across : tile % down) * ROWS;
  _Pragma("unroll 1") for (int step = 0; step < AHEAD; step++) {
    if (step < STEPS) copy_step(a, &shared->stages[step], batch, m, n, first + step);
    commit_copies();
  }
  float sums[TOKENS / 2];
  EACH(i, TOKENS / 2) sums[i] = 0;
#if BITS
  Block blocks[2][2];
  load_blocks(a, blocks, n, first);
#endif
  _Pragma("unroll 2") for (uint step = 0; step < STEPS; step++) {
    local Stage *stage = &shared->stages[step % STAGES];
    AWAIT_COPIES(AHEAD - 1);
    publish_tile();
    barrier(CLK_LOCAL_MEM_FENCE);
    uint4 weights[4];
#if BITS
    load_weights(stage, blocks, weights);
    load_blocks(a, blocks, n, first + step + 1);
#else
    EACH(i, 4) weights[i] = load_matrices(stage->weights + SWIZZLED(WARP * 16 + LANE % 16, i * 2 + LANE / 16));
#endif
    pin_weights(weights);
    if (step + AHEAD < STEPS) copy_step(a, &shared->stages[(step + AHEAD) % STAGES], batch, m, n, first + step + AHEAD);
    commit_copies();
    await_products(sums);
    start_products(sums, weights, stage->x);
  }
  await_products(sums);
  barrier(CLK_LOCAL_MEM_FENCE);
#if MOST_SPLITS > 1
  if (SPLITS > 1 && !join_splits(a, shared, sums, group / SPLITS, group % SPLITS)) return;
#endif
  store_sums(a, shared, sums, batch, m, n);
}
