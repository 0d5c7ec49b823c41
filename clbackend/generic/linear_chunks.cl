// A work-group takes 4 * ACROSS columns of one head's state through a run, a stretch of a CHUNK of rows at a time: see
// linear_mixing.cl. Each work-item keeps blocks of 4 by 4 of the state, and has one such block of each product.
// A stretch's keys are the first CHUNK of shared->vectors, and its queries the rest.

#define VECTORS (2 * CHUNK)
#define OWN CEIL_DIV(QUADS, VECTORS)
#define LOADS CEIL_DIV(CHUNK * QUADS, LOCAL)
#define MIXING_QUADS (CHUNK / 4 + 1)
#define MIXING_LOADS CEIL_DIV(VECTORS * MIXING_QUADS, LOCAL)
// Work-items stand in squares of four, which read local memory twice as fast as rows of four do.
#define COLUMN (ITEM % 2 + ITEM / 4 % (ACROSS / 2) * 2)
#define LINE (ITEM / 2 % 2 + ITEM / (2 * ACROSS) * 2)
#define EACH_OWN(i, quad) EACH(i, OWN) for (int quad = i * VECTORS + LINE; quad < QUADS; quad = QUADS)

// A work-item's share of a chunk, which it loads while the one before is worked on.
typedef struct {
  float4 keys[LOADS], queries[LOADS], mixing[MIXING_LOADS], value;
} Inputs;

INLINE void fetch(WITH_ARGS, Inputs *in, int chunk, int head, int column) {
#define ROW(t) min(chunk * CHUNK + (t), ALL_ROWS - 1)
  EACH(i, LOADS) {
    int row = ROW((i * LOCAL + ITEM) / QUADS), d = (i * LOCAL + ITEM) % QUADS * 4;
    in->keys[i] = load_k(ARGS, row, head, d), in->queries[i] = load_q(ARGS, row, head, d);
  }
  EACH(i, MIXING_LOADS) {
    int at = min(i * LOCAL + ITEM, VECTORS * MIXING_QUADS - 1);
    in->mixing[i] = load_mixing(ARGS, chunk, head, at / MIXING_QUADS, at % MIXING_QUADS * 4);
  }
  in->value = load_v(ARGS, ROW(LINE % CHUNK), head, column);
}

// Rows outside the stretch may be another sequence's, so they become zeros.
INLINE void bring(local Shared *shared, const Inputs *in, int begin, int end) {
  EACH(i, LOADS) {
    int t = (i * LOCAL + ITEM) / QUADS, d = (i * LOCAL + ITEM) % QUADS;
    if (CHUNK * QUADS % LOCAL == 0 || t < CHUNK) {
      shared->vectors[t][d] = t >= begin && t < end ? in->keys[i] : 0, shared->vectors[CHUNK + t][d] = in->queries[i];
    }
  }
  EACH(i, MIXING_LOADS) {
    int at = i * LOCAL + ITEM;
    if (at < VECTORS * MIXING_QUADS) shared->mixing[at / MIXING_QUADS][at % MIXING_QUADS] = in->mixing[i];
  }
}

// Returns the work-item's line of the vectors times the state. The parts of the sums take the state's place.
INLINE float4 recall(local Shared *shared) {
  int first = LINE % (VECTORS / 4), part = LINE / (VECTORS / 4);
  float4 sums[4] = {0, 0, 0, 0}, total = 0;
  EACH(step, CEIL_DIV(QUADS, PARTS)) {
    int d = step * PARTS + part;
    if (QUADS % PARTS != 0 && d >= QUADS) break;
    float4 s[4];
    EACH(j, 4) s[j] = shared->state[4 * d + j][COLUMN];
    EACH(i, 4) {
      float4 x = shared->vectors[first + i * VECTORS / 4][d];
      sums[i] = x.w * s[3] + (x.z * s[2] + (x.y * s[1] + (x.x * s[0] + sums[i])));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, 4) shared->state[part * VECTORS + first + i * VECTORS / 4][COLUMN] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, PARTS) total += shared->state[i * VECTORS + LINE][COLUMN];
  return total;
}

// Returns the work-item's line of the mixing times the errors. Later rows' errors stay out, even if they are NaN.
INLINE float4 mix_errors(local Shared *shared) {
  float4 sum = 0;
  EACH(i, CHUNK / 4) {
    float4 weights = shared->mixing[LINE][i];
    EACH(j, 4) {
      float4 error = shared->errors[4 * i + j][COLUMN];
      if (4 * i + j <= LINE % CHUNK) sum += COMPONENT(weights, j) * error;
    }
  }
  return sum;
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int across = CEIL_DIV(VALUE_SIZE, 4 * ACROSS), head = group / across % HEADS, which = group / across / HEADS;
  // Columns past the end repeat the last ones, and aren't stored.
  int wanted = (group % across * ACROSS + COLUMN) * 4, column = min(wanted, VALUE_SIZE - 4);
  int row = load_run(ARGS, which, RUN_FIRST), from = load_run(ARGS, which, RUN_FROM);
  int kept = row + load_run(ARGS, which, RUN_KEPT), last = row + load_run(ARGS, which, RUN_COUNT);
  float4 state[OWN][4];
  EACH_OWN(i, quad) EACH(j, 4) state[i][j] = load_state(ARGS, from, head, 4 * quad + j, column);

  Inputs next;
  fetch(ARGS, &next, min(row, ALL_ROWS - 1) / CHUNK, head, column);
  while (row < last) {
    int first = row / CHUNK * CHUNK, begin = row - first, end = min((row < kept ? kept : last) - first, CHUNK);
    bool inside = LINE % CHUNK >= begin && LINE % CHUNK < end;
    float4 value = next.value;
    row = first + end;
    bring(shared, &next, begin, end);
    EACH_OWN(i, quad) EACH(j, 4) shared->state[4 * quad + j][COLUMN] = state[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    fetch(ARGS, &next, min(row, last - 1) / CHUNK, head, column);
    float4 recalled = recall(shared) * shared->mixing[LINE][CHUNK / 4].x;
    float fade = shared->mixing[end - 1][CHUNK / 4].y;
    if (LINE < CHUNK) shared->errors[LINE][COLUMN] = !inside ? 0 : DELTA ? value - recalled : value;
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 mixed = mix_errors(shared);
    if (LINE < CHUNK) shared->updates[LINE][COLUMN] = inside ? mixed : 0;
#if RESULTS
    if (LINE >= CHUNK && inside && column == wanted) store(ARGS, first + LINE - CHUNK, head, column, recalled + mixed);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_OWN(i, quad) {
      EACH(j, 4) state[i][j] *= fade;
      EACH(t, CHUNK) {
        float4 key = shared->vectors[t][quad], update = shared->updates[t][COLUMN];
        EACH(j, 4) state[i][j] += COMPONENT(key, j) * update;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#if FINAL
    for (int stage = row != kept; stage < 1 + (row == last) && column == wanted; stage++) {
      int slot = load_run(ARGS, which, stage ? RUN_TO : RUN_KEPT_IN);
      EACH_OWN(i, quad) EACH(j, 4) store_state(ARGS, slot, head, 4 * quad + j, column, state[i][j]);
    }
#endif
  }
}
