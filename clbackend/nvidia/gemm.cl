// A work-group multiplies ROWS weight rows, 16 for each warp, by TOKENS activations. Both are copied into a ring of
// STAGES buffers, each of STRIDES steps of 64 terms. The weights then pass through registers, where they can be dequantised.
// SPLITS work-groups may share a tile's terms, and then the last to finish adds up their sums.

#define ROWS (LOCAL / 2)
#define WHOLE_STEPS (K == 64 * STRIDES * ROUNDS * SPLITS)
#define STEP_VECTORS (64 / VECTOR)
// While wgmma runs on, the buffer before this one is still being read.
#define AHEAD (STAGES - 2)

// Rows past the end are left as they are, since their sums are never stored. Repeating the last row instead would have
// many work-groups queue for one line of the cache.
INLINE void copy_step(WITH_ARGS, local Stage *stage, int batch, int first_row, int m, int n, int step) {
  EACH(i, CEIL_DIV(TOKENS * 8, LOCAL)) if (TOKENS * 8 % LOCAL == 0 || i * LOCAL + ITEM < TOKENS * 8) {
    int row = i * (LOCAL / 8) + ITEM / 8, k = step * 64 + ITEM % 8 * 8;
    int at = find_activations(ARGS, batch, min(m + row, M - 1), WHOLE_STEPS ? k : min(k, K - 8));
    bool present = (WHOLE_STEPS || k < K) && (!PADDED || at >= 0);
    global const uint4 *from = (global const uint4 *)(ACTIVATIONS + (uint)(PADDED ? max(at, 0) : at));
    if (m + row < M) copy_async(stage->x + SWIZZLED(row, ITEM % 8), from, present);
  }
  EACH(i, CEIL_DIV(STEP_VECTORS, 2)) if (STEP_VECTORS > 1 || ITEM < ROWS) {
    int row = i * (LOCAL / STEP_VECTORS) + ITEM / STEP_VECTORS, vector = step * STEP_VECTORS + ITEM % STEP_VECTORS;
    bool present = WHOLE_STEPS || vector < K / VECTOR;
    global const uint4 *from = WEIGHTS_AT(first_row + n + row, present ? vector : 0);
    if (N % ROWS == 0 || n + row < N) copy_async(stage->weights + (BITS ? i * LOCAL + ITEM : SWIZZLED(row, ITEM % 8)), from, present);
  }
}

INLINE void copy_round(WITH_ARGS, local Shared *shared, int batch, int first_row, int m, int n, int first, uint round) {
  if (round < ROUNDS) EACH(i, STRIDES) copy_step(ARGS, &shared->stages[round % STAGES][i], batch, first_row, m, n, first + round * STRIDES + i);
  commit_copies();
}

#if BITS
#define SCALES_AHEAD 6  // steps

// A row's four lanes share two rows and two spans, so each loads one of the four.
INLINE void load_own_span(WITH_ARGS, Span *span, int first_row, int n, int step) {
  int row = n + WARP * 16 + LANE_PAIR / 2 * 8 + LANE_ROW, k = step * 64 + LANE_PAIR % 2 * SPAN;
  if (step % 2 == 0) prefetch_line((global const ushort *)SCALES + BLOCK_AT(first_row + min(row, N - 1), min(k + 64 * SCALES_AHEAD, K - SPAN)));
  load_span(ARGS, span, first_row + (N % ROWS == 0 ? row : min(row, N - 1)), min(k, K - SPAN), false);
}

INLINE void load_weights(WITH_ARGS, local const Stage *stage, const Span *own, uint4 *weights) {
  uint none = (size_t)WEIGHTS % 16;
  EACH(i, 2) {
    uint4 pairs[2];
    EACH(lower, 2) {
      Span span;
      shuffle_span(&span, own, LANE_ROW * 4 + lower * 2 + i);
      local const uint4 *vectors = stage->weights + (WARP * 16 + lower * 8 + LANE_ROW) * STEP_VECTORS + i * SPAN / VECTOR;
      uint4 first = vectors[0], last = vectors[BITS / 8];
      uint codes[] = {first.s0, first.s1, first.s2, first.s3, last.s0, last.s1, last.s2, last.s3};
#define PAIR(group) own_pair(ARGS, codes + i * BITS % 4, &span, group, none)
      pairs[lower] = (uint4)(PAIR(0), PAIR(1), PAIR(2), PAIR(3));
    }
    weights[2 * i] = (uint4)(pairs[0].s0, pairs[1].s0, pairs[0].s1, pairs[1].s1);
    weights[2 * i + 1] = (uint4)(pairs[0].s2, pairs[1].s2, pairs[0].s3, pairs[1].s3);
  }
}
#endif

// Lanes hold scattered sums, so they are turned round in local memory, SLICE tokens at a time, and stored as whole rows.
#define ACROSS (ROWS / PARTS / WIDTH)
#define STRIDE (LOCAL / ACROSS)

INLINE void store_slice(WITH_ARGS, local Shared *shared, int batch, int m, int n) {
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

INLINE void store_sums(WITH_ARGS, local Shared *shared, const Sum *sums, int batch, int m, int n) {
  EACH(slice, TOKENS / SLICE) {
    if (slice > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH(j, SLICE / 8) EACH(c, 4) {
      shared->sums[j * 8 + LANE_PAIR * 2 + c % 2][WARP * 16 + c / 2 * 8 + LANE_ROW] = as_float(sums[(slice * SLICE / 8 + j) * 4 + c]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_slice(ARGS, shared, batch, m + slice * SLICE, n);
  }
}

#if MOST_SPLITS > 1
// Returns whether this work-group was its tile's last, and then has the total.
INLINE bool join_splits(WITH_ARGS, local Shared *shared, float *sums, int tile, int split) {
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

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Work-groups that run together share the larger operand.
  int across = CEIL_DIV(M, TOKENS), down = CEIL_DIV(N, ROWS), first = group % SPLITS * ROUNDS * STRIDES;
  int batch = group / SPLITS / (across * down), tile = group / SPLITS % (across * down);
  int m = (M < N ? tile % across : tile / down) * TOKENS, n = (M < N ? tile / across : tile % down) * ROWS;
  if (INDEXED && m >= count_rows(ARGS, batch)) return;
  int first_row = INDEXED ? find_weights(ARGS, batch) : BITS ? 0 : batch * N;
  _Pragma("unroll 1") for (uint round = 0; round < AHEAD; round++) copy_round(ARGS, shared, batch, first_row, m, n, first, round);
  Sum sums[TOKENS / 2];
  EACH(i, TOKENS / 2) sums[i] = 0;
#if BITS
  Span next[STRIDES];
  EACH(i, STRIDES) load_own_span(ARGS, &next[i], first_row, n, first + i);
#endif
#if STRIDES == 1
  _Pragma("unroll 2")
#else
  _Pragma("unroll 1")
#endif
  for (uint round = 0; round < ROUNDS; round++) {
    AWAIT_COPIES(AHEAD - 1);
    publish_tile();
    barrier(CLK_LOCAL_MEM_FENCE);
#if BITS
    Span spans[STRIDES];
    EACH(i, STRIDES) spans[i] = next[i], load_own_span(ARGS, &next[i], first_row, n, first + (round + 1) * STRIDES + i);
#endif
    if (COPY_FIRST) copy_round(ARGS, shared, batch, first_row, m, n, first, round + AHEAD);
    EACH(i, STRIDES) {
      local Stage *stage = &shared->stages[round % STAGES][i];
      uint4 weights[4];
#if BITS
      load_weights(ARGS, stage, &spans[i], weights);
#else
      EACH(j, 4) weights[j] = load_matrices(stage->weights + SWIZZLED(WARP * 16 + LANE % 16, j * 2 + LANE / 16));
#endif
      pin_weights(weights);
      if (!COPY_FIRST && i == 0) copy_round(ARGS, shared, batch, first_row, m, n, first, round + AHEAD);
      await_products(sums);
      start_products(sums, weights, stage->x);
    }
  }
  await_products(sums);
  barrier(CLK_LOCAL_MEM_FENCE);
#if MOST_SPLITS > 1
  if (SPLITS > 1 && !join_splits(ARGS, shared, sums, group / SPLITS, group % SPLITS)) return;
#endif
  store_sums(ARGS, shared, sums, batch, m, n);
}
