// A work-group multiplies a run of tiles of 16 weight rows by up to TOKENS activations, which it keeps in local memory,
// a slice of K in each of its PHASES. SPLIT warps share a tile along K, and each keeps DEPTH steps of loads in flight.

#define TEAMS (LOCAL / 32 / SPLIT)
#define CHUNKS CEIL_DIV(K, CHUNK)
#define STEPS CEIL_DIV(SLICE_CHUNKS, SPLIT * LOADS)
#define PHASES CEIL_DIV(CHUNKS, SLICE_CHUNKS)
#define PHASE_STEPS (CEIL_DIV(CEIL_DIV(TILES, TEAMS) * STEPS, DEPTH) * DEPTH)
#define SLICE_VECTORS (SLICE_CHUNKS * CHUNK / 8)
#define ALL_TILES CEIL_DIV(N, 16)
#define TOKEN_TILES CEIL_DIV(TOKENS, 8)
#define LANES (LOCAL / ROUND)  // the work-items that bring in one of a ROUND of tokens
#define OWN_VECTORS CEIL_DIV(SLICE_VECTORS, LANES)

// A warp's ith step. CHUNK_OF counts from the start of its slice.
#define PHASE_OF(i) (PHASES == 1 ? 0 : (uint)(i) / PHASE_STEPS)
#define IN_PHASE(i) (PHASES == 1 ? (uint)(i) : (uint)(i) % PHASE_STEPS)
#define TILE_OF(i) (WARP / SPLIT + IN_PHASE(i) / STEPS * TEAMS)
#define CHUNK_OF(i) ((IN_PHASE(i) % STEPS * SPLIT + WARP % SPLIT) * LOADS)
#define WHOLE_STEPS (K == PHASES * STEPS * CHUNK * SPLIT * LOADS)
#define PAST_THE_END(i, load) (!WHOLE_STEPS && PHASE_OF(i) * SLICE_CHUNKS + CHUNK_OF(i) + (load) >= CHUNKS)

INLINE void fetch(WITH_ARGS, Step *step, int first_row, int first_tile, int tiles, int i) {
  if (TILE_OF(i) >= tiles || PHASE_OF(i) >= PHASES) return;
  EACH(load, LOADS) EACH(lower, 2) {
    uint n = (first_tile + TILE_OF(i)) * 16 + lower * 8 + LANE_ROW;
    if (N % 16 != 0) n = min(n, (uint)N - 1);
    if (!PAST_THE_END(i, load)) fetch_chunk(ARGS, step, load, lower, n + first_row, PHASE_OF(i) * SLICE_CHUNKS + CHUNK_OF(i) + load);
  }
}

#if BY_BLOCK
// One token leaves the other columns of a product free, so each lane's block of weights gets a column to itself, and is
// scaled once, after its sum. A nibble is then multiplied where it lies, as a subnormal half.
INLINE void multiply(WITH_ARGS, local Shared *shared, const Step *step, int i, int count, float sums[1][2][4]) {
  if (PAST_THE_END(i, 0)) return;
  local const uint4 *own = LANE_ROW == 2 * LANE_PAIR ? shared->x[0] + CHUNK_OF(i) * 16 + LANE_PAIR : shared->zeros;
  uint4 top = step->weights[0][0], bottom = step->weights[0][1];
  float low[4] = {0}, high[4] = {0}, block_sum = shared->block_sums[CHUNK_OF(i) * 4 + LANE_PAIR];
  EACH(word, 4) {
    uint4 nibbles = (uint4)(top.s0, bottom.s0, top.s0 >> 8, bottom.s0 >> 8), x = own[word * 4];
    mma(low, nibbles & 0x000f000f, x.even);
    mma(high, nibbles & 0x00f000f0, x.odd);
    top = top.s1230, bottom = bottom.s1230;
  }
  EACH(lower, 2) {
    const Span *span = &step->spans[lower];
    sums[0][0][2 * lower] += unpack(span->scales[0]).x * (low[2 * lower] * 0x1p24f + (high[2 * lower] * 0x1p20f - zero_of(span, 0) * block_sum));
    if (HAS_MINIMUMS) sums[0][0][2 * lower] -= unpack(span->minimums[0]).x * block_sum;
  }
}
#else
// Two sets of sums halve the chain of instructions that wait for each other.
INLINE void multiply(WITH_ARGS, local Shared *shared, const Step *step, int i, int count, float sums[TOKEN_TILES][2][4]) {
  EACH(load, LOADS) {
    if (PAST_THE_END(i, load)) continue;
    EACH(group, GROUPS_OF_8) {
      uint4 pairs[2];
      make_operands(step, load, group, pairs);
      EACH(j, TOKEN_TILES) if (!INDEXED || j == 0 || j * 8 < count) {
        uint4 x = shared->x[(j * 8 + LANE_ROW) % TOKENS][(CHUNK_OF(i) + load) * (CHUNK / 8) + group * 4 + LANE_PAIR];
        mma(sums[j][0], pairs[0], x.lo);
        mma(sums[j][1], pairs[1], x.hi);
      }
    }
  }
}
#endif

INLINE void keep_sums(WITH_ARGS, local Shared *shared, int phase, int tile, float sums[TOKEN_TILES][2][4]) {
  if (BY_BLOCK) EACH(lower, 2) sums[0][0][2 * lower] = row_sum(sums[0][0][2 * lower]);
  EACH(j, TOKEN_TILES) EACH(c, 4) {
    int token = j * 8 + LANE_PAIR * 2 + c % 2;
    if (token < TOKENS) {
      local float *kept = &shared->sums[tile][WARP % SPLIT][token][c / 2 * 8 + LANE_ROW];
      float sum = (sums[j][0][c] + sums[j][1][c]) * (NORM && PHASES > 1 ? shared->slice_sizes[token] : 1);
      *kept = phase > 0 ? *kept + sum : sum;
    }
    sums[j][0][c] = sums[j][1][c] = 0;
  }
}

// A work-item's ith vector in a slice, and where that is in a row.
#define OWN_VECTOR(i) ((i) * LANES + ITEM % LANES)
#define OWN_TERM(i) ((phase * SLICE_VECTORS + OWN_VECTOR(i)) * 8)
#define OWNS(i) (OWN_TERM(i) < K && (PHASES == 1 || OWN_VECTOR(i) < SLICE_VECTORS))

// Tokens beyond the last are left as they are. Their sums are never stored.
INLINE void keep_activations(WITH_ARGS, local Shared *shared, int token, int vector, uint4 pairs) {
  int place = vector / (CHUNK / 8) * (CHUNK / 8) + vector % GROUPS_OF_8 * 4 + vector / GROUPS_OF_8 % 4;
  if (vector < SLICE_VECTORS) shared->x[token][place] = pairs;
  if (!BY_BLOCK) return;
  float sum = row_sum(lane_sum2(unpack(pairs.s0) + unpack(pairs.s1) + (unpack(pairs.s2) + unpack(pairs.s3))));
  if (vector < SLICE_VECTORS && LANE_PAIR == 0) shared->block_sums[vector / 4] = sum;
}

// In the order of pair_apart.
INLINE uint4 pack_terms(float8 x) { return pack8(BITS ? x.s04152637 : x); }

// Waits for the activations, and brings a slice of them into local memory.
#if NORM
INLINE void stage(WITH_ARGS, local Shared *shared, int batch, int count, int phase) {
  _Pragma("unroll 1") for (int round = 0; round == 0 || (ROUND < TOKENS && round * ROUND < M); round++) {
    int token = round * ROUND + ITEM / LANES, source = min(token, M - 1);
    float8 x[OWN_VECTORS];
    EACH(i, OWN_VECTORS) x[i] = OWNS(i) ? load_gain(ARGS, batch, source, OWN_TERM(i)) : 0;
    if (!INDEXED && phase == 0 && round == 0) AWAIT_INPUTS(a);
    float squares = 0;
    EACH(i, OWN_VECTORS) {
      float8 given = OWNS(i) ? load_a(ARGS, batch, source, OWN_TERM(i)) : 0;
      squares += lane_sum8(given * given), x[i] *= given;
    }
    EACH(bit, 5) squares += shuffle_xor(squares, 1 << bit);
    if (LANES > 32) {
      shared->squares[round % 2][WARP] = squares;
      barrier(CLK_LOCAL_MEM_FENCE);
      squares = 0;
      EACH(warp, LANES / 32) squares += shared->squares[round % 2][ITEM / LANES * (LANES / 32) + warp];
    }
    float scale = rsqrt(squares * (1.0f / K) + (PHASES == 1 ? EPSILON : FLT_MIN));
    if (PHASES > 1 && ITEM % LANES == 0) {
      shared->slice_sizes[token] = 1 / scale;
      shared->all_squares[token] = phase > 0 ? shared->all_squares[token] + squares : squares;
    }
    EACH(i, OWN_VECTORS) keep_activations(ARGS, shared, token, OWN_VECTOR(i), pack_terms(x[i] * scale));
  }
}
#elif RAW
INLINE void stage(WITH_ARGS, local Shared *shared, int batch, int count, int phase) {
  if (!INDEXED && phase == 0) AWAIT_INPUTS(a);
  int token = ITEM / LANES;
  for (int first = 0; first < OWN_VECTORS && token < count; first += 8) {
    uint4 x[8];
    EACH(i, 8) x[i] = OWNS(first + i) ? *(global const uint4 *)(ACTIVATIONS + (uint)find_activations(ARGS, batch, token, OWN_TERM(first + i))) : 0;
    EACH(i, 8) keep_activations(ARGS, shared, token, OWN_VECTOR(first + i), match_weights(x[i], false));
  }
}
#else
INLINE void stage(WITH_ARGS, local Shared *shared, int batch, int count, int phase) {
  if (!INDEXED && phase == 0) AWAIT_INPUTS(a);
  int token = ITEM / LANES;
  for (int first = 0; first < OWN_VECTORS; first += 4) {
    float8 x[4];
    EACH(i, 4) x[i] = OWNS(first + i) ? load_a(ARGS, batch, min(token, M - 1), OWN_TERM(first + i)) : 0;
    EACH(i, 4) if (first + i < OWN_VECTORS) keep_activations(ARGS, shared, token, OWN_VECTOR(first + i), pack_terms(x[i]));
  }
}
#endif

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Each expert has GROUPS of its own, which can fetch nothing until it has been chosen.
  int batch = INDEXED ? group / GROUPS : 0;
  if (INDEXED) {
    group %= GROUPS;
    AWAIT_INPUTS(a);
  }
  const int count = count_rows(ARGS, batch);
  if (INDEXED && count == 0) return;
  int first_row = find_weights(ARGS, batch), first_tile = (uint)group * ALL_TILES / GROUPS, tiles = (uint)(group + 1) * ALL_TILES / GROUPS - first_tile;
  Step steps[DEPTH] = {0};  // Undefined, its registers would be live all round a persistent kernel's loop.
  EACH(d, DEPTH) fetch(ARGS, &steps[d], first_row, first_tile, tiles, d);
  if (BY_BLOCK && ITEM < ZERO_VECTORS) shared->zeros[ITEM] = 0;

  const int outputs = tiles * (16 / PARTS), first_output = first_tile * (16 / PARTS);
#define TOKEN_OF(i) (TOKENS == 1 ? 0 : (i) / (TILES * 16 / PARTS))
#define OUTPUT_OF(i) (TOKENS == 1 ? (i) : (i) % (TILES * 16 / PARTS))
#define EXISTS(i) (TOKEN_OF(i) < count && OUTPUT_OF(i) < outputs && first_output + OUTPUT_OF(i) < N / PARTS)
  float addend = 0;
  _Pragma("unroll 1") for (int phase = 0; phase < PHASES; phase++) {
    if (phase > 0) barrier(CLK_LOCAL_MEM_FENCE);
    stage(ARGS, shared, batch, count, phase);
    // What the epilogue adds to the first output is loaded now, so that it has arrived by the end.
    if (phase == 0 && EXISTS(ITEM)) addend = load_addend(ARGS, batch, TOKEN_OF(ITEM), first_output + OUTPUT_OF(ITEM));
    barrier(CLK_LOCAL_MEM_FENCE);

    float sums[TOKEN_TILES][2][4];
    EACH(j, TOKEN_TILES) EACH(c, 4) sums[j][0][c] = sums[j][1][c] = 0;
    _Pragma("unroll 1") for (int first = phase * PHASE_STEPS; PHASES == 1 ? TILE_OF(first) < tiles : first < (phase + 1) * PHASE_STEPS; first += DEPTH) {
      EACH(d, DEPTH) {
        int i = first + d;
        bool exists = TILE_OF(i) < tiles;
        if (PHASES == 1 && !exists) break;
        if (exists) multiply(ARGS, shared, &steps[d], i, count, sums);
        if (PHASES * PHASE_STEPS > DEPTH) fetch(ARGS, &steps[d], first_row, first_tile, tiles, i + DEPTH);
        if (exists && IN_PHASE(i) % STEPS == STEPS - 1) keep_sums(ARGS, shared, phase, TILE_OF(i), sums);
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int i = ITEM; i < TOKENS * TILES * 16 / PARTS; i += LOCAL) {
    if (!EXISTS(i)) continue;
    int row = OUTPUT_OF(i) * PARTS, n = first_output + OUTPUT_OF(i);
    float results[2] = {0, 0}, scale = NORM && PHASES > 1 ? rsqrt(shared->all_squares[TOKEN_OF(i)] * (1.0f / K) + EPSILON) : 1;
    EACH(part, PARTS) EACH(warp, SPLIT) results[part] += shared->sums[row / 16][warp][TOKEN_OF(i)][row % 16 + part];
    if (i >= LOCAL) addend = load_addend(ARGS, batch, TOKEN_OF(i), n);
    STORE(batch, TOKEN_OF(i), n, results[0] * scale + addend, results[1] * scale);
  }
}
