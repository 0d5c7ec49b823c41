// A team of MEMBERS work-groups keeps one direction's weights in registers, and runs every step for ROWS rows of the
// batch. That is a job. LANES work-items share a hidden unit: each multiplies VECTORS of its terms, and the first ROWS
// of them then update the unit's slots for a row each.
//
// Before each product the units exchange its source. In a team that goes through MAIL, where each value comes in one
// word with the number of its turn, so no fence is needed. Turns alternate between two buffers, and nobody can be two
// turns ahead.

#define GATES (COLUMNS / HIDDEN)
#define UNIT (group % MEMBERS * (LOCAL / LANES) + ITEM / LANES)
#define OWNS_SLOTS (UNIT < HIDDEN && ITEM % LANES < ROWS)
#define ROW (ITEM % ROWS)
#define STATE(turn, row, unit) ((local float *)shared->states[(turn) % 2][row])[unit]
#define AWAITED CEIL_DIV(ROWS * HIDDEN, LOCAL)
// As in a persistent kernel, a wait gives up after some seconds and fails the run. Every other then gives up too.
#define MOST_POLLS (1 << 23)
#define POLLS_BETWEEN_LOOKS 64

typedef struct {
  float4 weights[GATES][VECTORS];
  float x[4], c[3], s[3];
  uint turn;
  bool stalled;
} Unit;

INLINE void exchange(WITH_ARGS, int group, local Shared *shared, Unit *own, float value) {
  uint turn = ++own->turn;
#ifdef MAIL
  global ulong *mail = MAIL + (group / MEMBERS * 2 + turn % 2) * ROWS * HIDDEN;
  if (OWNS_SLOTS) store_relaxed(mail + ROW * HIDDEN + UNIT, upsample(turn, as_uint(value)));
  take_turns();
  ulong words[AWAITED];
  for (int polls = 1;; polls++) {
    bool arrived = true;
    EACH(i, AWAITED) words[i] = load_relaxed(mail + min(i * LOCAL + ITEM, ROWS * HIDDEN - 1));
    EACH(i, AWAITED) arrived &= words[i] >> 32 == turn;
    if (arrived || own->stalled) break;
    if (polls == MOST_POLLS) fail(a->state, INT_MAX);
    if (polls % POLLS_BETWEEN_LOOKS == 0) own->stalled = load_acquire(a->state) == INT_MAX;
  }
  EACH(i, AWAITED) {
    int place = i * LOCAL + ITEM;
    if (place < ROWS * HIDDEN) STATE(turn, place / HIDDEN, place % HIDDEN) = as_float((uint)words[i]);
  }
#else
  if (OWNS_SLOTS) STATE(turn, ROW, UNIT) = value;
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void run_stage(WITH_ARGS, int group, local Shared *shared, Unit *own, int direction, bool running, int stage, int source, int first, int gates) {
  exchange(ARGS, group, shared, own, own->s[source]);
  float sum[4] = {0, 0, 0, 0}, *x = own->x, *c = own->c, *s = own->s;
  for (int row = 0; row < ROWS; row++) {
    float2 parts[GATES];
    EACH(gate, GATES) parts[gate] = 0;
    EACH(i, VECTORS) {
      float4 terms = shared->states[own->turn % 2][row][i * LANES + ITEM % LANES];
      EACH(gate, GATES) {
        parts[gate] = fma(own->weights[gate][i].lo, terms.lo, parts[gate]);
        parts[gate] = fma(own->weights[gate][i].hi, terms.hi, parts[gate]);
      }
    }
    EACH(gate, GATES) {
      if (gate < first || gate >= first + gates) continue;
      float total = parts[gate].x + parts[gate].y;
      UNROLL for (int mask = 1; mask < LANES; mask *= 2) total += shuffle_xor(total, mask);
      if (row == ROW) sum[gate] = total;
    }
  }
  float next[3] = {UPDATE(stage, 0), UPDATE(stage, 1), UPDATE(stage, 2)};
  EACH(j, 3) s[j] = running ? next[j] : s[j];
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Terms past the last unit stay 0.
  for (int i = ITEM; i < 2 * ROWS * VECTORS * LANES; i += LOCAL) ((local float4 *)shared->states)[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  Unit own;
  own.turn = 0, own.stalled = false;
  for (int job = group / MEMBERS; job < JOBS; job += TEAMS) {
    // Work-items past the last unit or row repeat it, and store nothing.
    int direction = job % DIRECTIONS, top = job / DIRECTIONS * ROWS, row = min(top + ROW, BATCH - 1), unit = min(UNIT, HIDDEN - 1);
    int length = load_length(ARGS, row);
    bool stores = OWNS_SLOTS && top + ROW < BATCH;
    float coming[4] = {0, 0, 0, 0};
    EACH(gate, GATES) {
      EACH(i, VECTORS) own.weights[gate][i] = load_weights(ARGS, direction, gate * HIDDEN + unit, 4 * (i * LANES + ITEM % LANES));
      if (STEPS > 0) coming[gate] = load_x(ARGS, direction, 0, row, gate * HIDDEN + unit);
    }
    EACH(j, 3) own.c[j] = load_constant(ARGS, direction, j, unit), own.s[j] = j < STATES ? load_initial(ARGS, direction, j, row, unit) : 0;
    _Pragma("unroll 1") for (int step = 0; step < STEPS; step++) {
      EACH(gate, 4) own.x[gate] = coming[gate];
      EACH(gate, GATES) coming[gate] = load_x(ARGS, direction, min(step + 1, STEPS - 1), row, gate * HIDDEN + unit);
      run_stage(ARGS, group, shared, &own, direction, step < length, 0, STAGE0);
#if TWO_STAGES
      run_stage(ARGS, group, shared, &own, direction, step < length, 1, STAGE1);
#endif
      if (stores) store(ARGS, direction, step, row, unit, step < length ? own.s[0] : 0);
    }
    EACH(j, STATES) if (stores) store(ARGS, direction, STEPS + j, row, unit, own.s[j]);
  }
}
