// Finds each row's lowest eligible logit in four launches. In the first three a work-group takes one of the row's PARTS:
//   0. finds its highest logit;
//   1. makes a histogram of how far below the row's highest its logits are, by count for top-k and otherwise by mass;
//   2. lists the candidates: the logits in the bin where the limit is reached, and for top-k those above it too.
// In the last, one work-group selects among a row's candidates, a byte at a time from the top: by count, then by mass.
// Everything is summed as integers or in a fixed order, so the order of the atomic additions can't change the result.

#define CERTAINTY 0x1p31f
// The bins span 20 nats. The last also holds what is beyond, whose mass is next to nothing.
#define BINS_PER_NAT 12.8f
// A part's sum for a bin then fits in 31 bits.
#define UNIT (CERTAINTY / SHARE)

#define BY_COUNT (load_k(ARGS, row) < CHOICES)
#define BY_MASS (load_p(ARGS, row) < 1)
#define EACH_BIN(bin) for (int bin = ITEM; bin < 256; bin += LOCAL)
#define EACH_LOGIT(i) for (int i = part * SHARE + ITEM; i < min((part + 1) * SHARE, CHOICES); i += LOCAL)

// A CPU's work-group is one item, and PoCL's compiler aborts at barriers in a loop that is inside a branch.
INLINE void meet(void) {
#if LOCAL > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#if PHASE == 0
INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int row = group / PARTS, part = group % PARTS;
  float top = -INFINITY;
  EACH_LOGIT(i) top = fmax(top, load(ARGS, row, i));
  top = team_max(shared->scratch, top);
  if (ITEM == 0) TOPS[group] = top;
}
#else
INLINE float row_top(WITH_ARGS, int row) {
  float top = -INFINITY;
  EACH(part, PARTS) top = fmax(top, TOPS[row * PARTS + part]);
  return top;
}

INLINE int bin_of(float depth) { return (int)fmin(depth * BINS_PER_NAT, 255); }

// Goes through the bins in order, until their sum reaches wanted or they end. It leaves that bin in found, and how much
// was still wanted of it in wanted.
INLINE void find_bin(local Shared *shared, uint wanted) {
  meet();
  for (int i = ITEM; i < 16; i += LOCAL) {
    uint sum = 0;
    EACH(j, 16) sum += shared->bins[i * 16 + j];
    shared->sixteens[i] = sum;
  }
  meet();
  if (ITEM == 0) {
    int bin = 0;
    for (; bin < 240 && shared->sixteens[bin / 16] < wanted; bin += 16) wanted -= shared->sixteens[bin / 16];
    for (; bin < 255 && shared->bins[bin] < wanted; bin++) wanted -= shared->bins[bin];
    shared->found = bin, shared->wanted = wanted;
  }
  meet();
}
#endif

#if PHASE == 1
INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int row = group / PARTS, part = group % PARTS;
  float top = row_top(ARGS, row), scale = load_scale(ARGS, row);
  bool counts = BY_COUNT;
  EACH_BIN(bin) shared->bins[bin] = 0;
  meet();
  if (counts || BY_MASS) EACH_LOGIT(i) {
    float depth = (top - load(ARGS, row, i)) * scale;
    int bin = bin_of(depth);
    // A mass is relative to the top of its bin, so that the tail keeps its precision.
    uint weight = counts ? 1 : convert_uint_sat_rte(UNIT * exp(bin / BINS_PER_NAT - depth));
    if (weight > 0 && (bin < 255 || !counts)) atomic_add(&shared->bins[bin], weight);
  }
  meet();
  EACH_BIN(bin) HISTOGRAMS[group * 256 + bin] = shared->bins[bin];
}
#elif PHASE == 2
INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int row = group / PARTS, part = group % PARTS;
  float top = row_top(ARGS, row), scale = load_scale(ARGS, row), total = 0;
  bool counts = BY_COUNT;
  EACH_BIN(bin) {
    float sum = 0;
    EACH(other, PARTS) sum += HISTOGRAMS[(row * PARTS + other) * 256 + bin];
    total += shared->masses[bin] = counts ? sum : sum * exp(-bin / BINS_PER_NAT);
  }
  total = team_sum(shared->scratch, total);
  // Rounding up, p of the whole is always reached.
  EACH_BIN(bin) shared->bins[bin] = convert_uint_sat_rtp(counts ? shared->masses[bin] : shared->masses[bin] * (CERTAINTY / total));
  if (ITEM == 0) shared->length = 0;
  find_bin(shared, counts ? load_k(ARGS, row) : max(convert_uint(load_p(ARGS, row) * CERTAINTY), 1u));
  int last = shared->found;
  if (counts || BY_MASS) EACH_LOGIT(i) {
    float x = load(ARGS, row, i);
    int bin = bin_of((top - x) * scale);
    if (bin == last || (counts && bin < last)) CANDIDATES[group * SHARE + atomic_inc(&shared->length)] = x;
  }
  meet();
  if (ITEM == 0) LENGTHS[group] = shared->length;
  if (ITEM == 0 && part == 0) MASSES[row] = counts ? load_p(ARGS, row) : (float)shared->wanted / shared->bins[last];
}
#elif PHASE == 3
#define TEAM CEIL_DIV(LOCAL, PARTS)
#define EACH_CANDIDATE(i)                                    \
  for (int slot = ITEM; slot < PARTS * TEAM; slot += LOCAL)  \
    for (int list = row * PARTS + slot / TEAM, i = list * SHARE + slot % TEAM, end = list * SHARE + LENGTHS[list]; i < end; i += TEAM)

// Keys fall as the floats that they come from rise.
INLINE uint key_of(float x) { return as_uint(x + 0.0f) ^ (x < 0 ? 0 : 0x7fffffffu); }
INLINE float float_of(uint key) { return as_float(key >> 31 ? key : key ^ 0x7fffffffu); }

// Returns the highest candidate, from lowest up, such that those from it up weigh as much as wanted. One weighs 1, or
// with a unit, that times its probability relative to the highest's.
INLINE float select_logit(WITH_ARGS, local Shared *shared, int row, bool applies, float lowest, uint wanted, float top, float unit) {
  uint prefix = 0;
  float scale = load_scale(ARGS, row);
  for (int shift = applies ? 24 : -1; shift >= 0; shift -= 8) {
    EACH_BIN(bin) shared->bins[bin] = 0;
    meet();
    EACH_CANDIDATE(i) {
      float x = CANDIDATES[i];
      uint key = key_of(x);
      if (x < lowest || (key ^ prefix) >> shift > 255) continue;
      uint weight = unit == 0 ? 1 : convert_uint_sat_rte(unit * exp((x - top) * scale));
      if (weight > 0) atomic_add(&shared->bins[key >> shift & 255], weight);
    }
    find_bin(shared, wanted);
    prefix |= shared->found << shift, wanted = shared->wanted;
  }
  return applies ? fmax(float_of(prefix), lowest) : lowest;
}

INLINE void run(WITH_ARGS, int row, local Shared *shared) {
  float top = -INFINITY, lowest = INFINITY, scale = load_scale(ARGS, row);
  EACH_CANDIDATE(i) top = fmax(top, CANDIDATES[i]), lowest = fmin(lowest, CANDIDATES[i]);
  if (ITEM == 0) shared->high = shared->low = 0;
  top = team_max(shared->scratch, top), lowest = -team_max(shared->scratch, -lowest);
  lowest = select_logit(ARGS, shared, row, BY_COUNT, lowest, load_k(ARGS, row), 0, 0);

  ulong sum = 0;
  EACH_CANDIDATE(i) sum += CANDIDATES[i] < lowest ? 0 : convert_uint_sat_rte(0x1p28f * exp((CANDIDATES[i] - top) * scale));
  atomic_add(&shared->high, (uint)(sum >> 20)), atomic_add(&shared->low, (uint)sum & 0xfffff);
  meet();
  float total = (((ulong)shared->high << 20) + shared->low) * 0x1p-28f;
  uint wanted = max(convert_uint_sat(MASSES[row] * CERTAINTY), 1u);
  lowest = select_logit(ARGS, shared, row, BY_MASS && MASSES[row] < 1, lowest, wanted, top, CERTAINTY / total);
  // With no candidates, nothing was cut off.
  if (ITEM == 0) store(ARGS, row, fmax(lowest < INFINITY ? lowest : -INFINITY, row_top(ARGS, row) - load_gap(ARGS, row)));
}
#endif
