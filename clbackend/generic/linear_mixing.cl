// A work-group works out how the rows of one CHUNK of a linear attention affect each other, which doesn't depend on the
// state. A row's error is its value less what its key recalls of the state before the chunk. A matrix mixes those errors
// into what each key adds to the state after the chunk, and into what each result gains. Its first CHUNK rows are for the
// keys and the rest for the queries. Each ends with the factor of its product with that state, and the state's decay so far.
// A chunk may have several stretches, which end with a run or where it keeps a state. Nothing passes between them.

#define ROW(t) min(chunk * CHUNK + (t), ALL_ROWS - 1)

// A work-item has four of the keys and queries, and two of the keys.
INLINE void multiply(local Shared *shared) {
  int key = ITEM % 2 + ITEM / 4 % (CHUNK / 4) * 2, row = ITEM / 2 % 2 + ITEM / CHUNK * 2;
  float sums[4][2];
  EACH(i, 4) EACH(j, 2) sums[i][j] = 0;
  _Pragma("unroll 4") for (int d = 0; d < QUADS; d++) {
    EACH(i, 4) EACH(j, 2) sums[i][j] = lane_dot4(sums[i][j], shared->vectors[row + i * CHUNK / 2][d], shared->vectors[key + j * CHUNK / 2][d]);
  }
  EACH(i, 4) EACH(j, 2) shared->products[row + i * CHUNK / 2][key + j * CHUNK / 2] = sums[i][j];
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int chunk = group / HEADS, head = group % HEADS;
  _Pragma("unroll 8") for (int step = 0; step < CEIL_DIV(CHUNK * QUADS, LOCAL); step++) {
    int i = step * LOCAL + ITEM, t = i / QUADS, d = i % QUADS;
    if (CHUNK * QUADS % LOCAL != 0 && t >= CHUNK) break;
    shared->vectors[t][d] = load_k(ARGS, ROW(t), head, 4 * d), shared->vectors[CHUNK + t][d] = load_q(ARGS, ROW(t), head, 4 * d);
  }
  SHARE(t, CHUNK) {
    int which = find_run(ARGS, ROW(t)), first = load_run(ARGS, which, RUN_FIRST), kept = first + load_run(ARGS, which, RUN_KEPT);
    shared->begins[t] = chunk * CHUNK + t < ALL_ROWS ? max((ROW(t) < kept ? first : kept) - chunk * CHUNK, 0) : t;
    shared->decays[t] = load_decay(ARGS, ROW(t), head, 0), shared->betas[t] = load_beta(ARGS, ROW(t), head);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  multiply(shared);
  SHARE(r, 2 * CHUNK) {
    float4 squares = 0;
    if (EPSILON != 0) _Pragma("unroll 4") for (int d = 0; d < QUADS; d++) squares += shared->vectors[r][d] * shared->vectors[r][d];
    shared->scales[r] = (EPSILON != 0 ? rsqrt(lane_sum4(squares) + EPSILON) : 1) * (r < CHUNK ? 1 : SCALE);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  SHARE(r, 2 * CHUNK) {
    int t = r % CHUNK;
    float fade = 1, scale = shared->scales[r];
    UNROLL for (int j = CHUNK - 1; j >= 0; j--) {
      bool reaches = j <= t && j >= shared->begins[t];
      shared->products[r][j] = reaches ? shared->products[r][j] * scale * shared->scales[j] * fade : 0;
      if (reaches) fade *= shared->decays[j];
    }
    store(ARGS, chunk, head, r, CHUNK, scale * fade), store(ARGS, chunk, head, r, CHUNK + 1, fade);
    store(ARGS, chunk, head, r, CHUNK + 2, 0), store(ARGS, chunk, head, r, CHUNK + 3, 0);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  // A work-item follows one row's error through the later rows' updates.
  SHARE(source, CHUNK) {
    float updates[CHUNK], fade = 1;
    EACH(t, CHUNK) {
      float update = t == source, gained = 0;
      if (DELTA) EACH(j, CHUNK) if (j < t) update -= shared->products[t][j] * updates[j];
      bool reaches = source <= t && source >= shared->begins[t];
      updates[t] = reaches ? update * shared->betas[t] : 0;
      EACH(j, CHUNK) if (j <= t) gained += shared->products[CHUNK + t][j] * updates[j];
      store(ARGS, chunk, head, CHUNK + t, source, reaches ? gained : 0);
    }
    UNROLL for (int t = CHUNK - 1; t >= 0; t--) {
      store(ARGS, chunk, head, t, source, updates[t] * shared->scales[t] * fade);
      fade = shared->begins[t] == t ? 1 : fade * shared->decays[t];
    }
  }
}
