// A work-group runs every step of one direction for ROWS rows of the batch. In each stage its work-items first sum
// WIDTH columns over one of the SPLITS of the terms, and then each takes a hidden unit.

typedef FLOATS(WIDTH) Vector;

#ifdef SCRATCH
#define SPACE global
#define FENCE CLK_GLOBAL_MEM_FENCE
#else
#define SPACE local
#define FENCE CLK_LOCAL_MEM_FENCE
#endif

#define SUM(split, row, column) memory[((split) * ROWS + (row)) * COLUMNS + (column)]
#define SLOT(slot, row, unit) memory[SPLITS * ROWS * COLUMNS + ((slot) * ROWS + (row)) * HIDDEN + (unit)]
#define EACH_UNIT(row, unit) for (int i = ITEM, row, unit; row = i / HIDDEN, unit = i % HIDDEN, i < ROWS * HIDDEN; i += LOCAL)

INLINE void multiply(WITH_ARGS, SPACE float *memory, int direction, int step, int source, int first, int gates) {
  int vectors = gates * HIDDEN / WIDTH, tasks = vectors * SPLITS;
  // Every other step goes backward, and so begins with the weights that are still in the cache.
  bool backward = step % 2;
  for (int i = ITEM; i < tasks; i += LOCAL) {
    int task = backward ? tasks - 1 - i : i, column = first * HIDDEN + task % vectors * WIDTH, split = task / vectors;
    Vector sums[ROWS];
    EACH(row, ROWS) sums[row] = 0;
    _Pragma("unroll 8") for (int j = 0; j < CEIL_DIV(HIDDEN, SPLITS); j++) {
      int k = (backward && LOCAL > 1 ? CEIL_DIV(HIDDEN, SPLITS) - 1 - j : j) * SPLITS + split;
      if (HIDDEN % SPLITS != 0 && k >= HIDDEN) continue;
      Vector weights = load_weights(ARGS, direction, k, column);
      EACH(row, ROWS) sums[row] += weights * SLOT(source, row, k);
    }
    EACH(row, ROWS) *(SPACE Vector *)&SUM(split, row, column) = sums[row];
  }
}

INLINE void run_stage(WITH_ARGS, SPACE float *memory, int direction, int top, int step, int stage, int source, int first, int gates) {
  multiply(ARGS, memory, direction, step, source, first, gates);
  MEET(FENCE);
  EACH_UNIT(row, unit) {
    if (top + row >= BATCH) break;
    float sum[4], x[4], c[3], s[3];
    EACH(gate, 4) {
      sum[gate] = x[gate] = 0;
      if (gate < first || gate >= first + gates) continue;
      x[gate] = load_x(ARGS, direction, step, top + row, gate * HIDDEN + unit);
      EACH(split, SPLITS) sum[gate] += SUM(split, row, gate * HIDDEN + unit);
    }
    EACH(j, 3) c[j] = load_constant(ARGS, direction, j, unit), s[j] = SLOT(j, row, unit);
    float output = 0;
    if (step < load_length(ARGS, top + row)) {
      SLOT(0, row, unit) = output = UPDATE(stage, 0);
      SLOT(1, row, unit) = UPDATE(stage, 1);
      SLOT(2, row, unit) = UPDATE(stage, 2);
    }
    if ((first + gates) * HIDDEN == COLUMNS) store(ARGS, direction, step, top + row, unit, output);
  }
  MEET(FENCE);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
#ifdef SCRATCH
  SPACE float *memory = SCRATCH + (size_t)group * MEMORY;
#else
  SPACE float *memory = (SPACE float *)shared->memory;
#endif
  int direction = group % DIRECTIONS, top = group / DIRECTIONS * ROWS;
  EACH_UNIT(row, unit) {
    EACH(j, 3) SLOT(j, row, unit) = j < STATES && top + row < BATCH ? load_initial(ARGS, direction, j, top + row, unit) : 0;
  }
  MEET(FENCE);
  for (int step = 0; step < STEPS; step++) {
    run_stage(ARGS, memory, direction, top, step, 0, STAGE0);
#if TWO_STAGES
    run_stage(ARGS, memory, direction, top, step, 1, STAGE1);
#endif
  }
  EACH_UNIT(row, unit) {
    EACH(j, STATES) if (top + row < BATCH) store(ARGS, direction, STEPS + j, top + row, unit, SLOT(j, row, unit));
  }
}
