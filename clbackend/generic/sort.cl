// A merge sort, in which each key finds its own rank by searching the other WAYS - 1 runs. With TILE, a work-group sorts
// that many keys of a row, or as many short rows as fit, in local memory. Otherwise each work-item moves one key.

#ifdef TILE
#define SPACE local
#else
#define SPACE global
#endif

#ifdef TILE
// Keys are unsigned numbers that rise in the order that is wanted.
INLINE KEY key_of(T x) {
  const KEY sign = (KEY)1 << (8 * sizeof(KEY) - 1);
#if FLOATING
  KEY bits = PASTE(as_, KEY)(x), key = isnan(x) ? ~(KEY)0 : x == 0 ? sign : bits & sign ? ~bits : bits | sign;
#else
  KEY key = (KEY)x ^ ((T)-1 < 0 ? sign : 0);
#endif
  return DESCENDING ? ~key : key;
}
#endif

// Returns where key i goes when runs of so many keys are merged. Of equal keys, the earlier run's come first.
INLINE uint merged_rank(SPACE const KEY *keys, uint length, uint run, uint i) {
  uint first = i & -(run * WAYS), own = i & -run, rank = first + i - own, passed[WAYS - 1], ends[WAYS - 1];
  KEY key = keys[i], bounds[WAYS - 1];
  EACH(w, WAYS - 1) {
    bool later = first + w * run >= own;
    passed[w] = min(first + (w + later) * run, length), rank -= passed[w];
    ends[w] = later && key == 0 ? passed[w] : min(passed[w] + run, length), bounds[w] = key - later;
  }
  _Pragma("unroll 1") for (uint left = run; left > 0; left /= 2) {
    EACH(w, WAYS - 1) {
      uint next = min(passed[w] + max(left / 2, 1u), ends[w]);
      passed[w] = keys[next - 1] <= bounds[w] ? next : passed[w];
    }
  }
  EACH(w, WAYS - 1) rank += passed[w];
  return rank;
}

#if LOCAL == 1 && defined(TILE)
// A lone work-item needn't search.
INLINE void merge(local Shared *shared, int side, int start, int middle, int end) {
  for (int to = start, left = start, right = middle; to < end; to++) {
    int from_right = (left == middle) | ((right < end) & (shared->keys[side][min(right, end - 1)] < shared->keys[side][left]));
    int from = from_right ? right : left;
    shared->keys[side ^ 1][to] = shared->keys[side][from], shared->places[side ^ 1][to] = shared->places[side][from];
    right += from_right, left += 1 - from_right;
  }
}
#endif

INLINE void put(WITH_ARGS, int row, int rank, KEY key, int place) {
#ifdef NEXT_KEYS
  NEXT_KEYS[(size_t)row * LENGTH + rank] = key, NEXT_PLACES[(size_t)row * LENGTH + rank] = place;
#else
  store(ARGS, row, rank, place);
#endif
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
#ifdef TILE
  int tiles = CEIL_DIV(LENGTH, TILE), rows = max(TILE / LENGTH, 1), top = group / tiles * rows, start = group % tiles * TILE;
  int length = min(LENGTH - start, TILE), count = min(rows, ROWS - top) * length, side = 0;
  SHARE(i, count) {
    int place = start + i % length;
    shared->keys[0][i] = key_of(load(ARGS, top + i / length, place)), shared->places[0][i] = place;
  }
  MEET(CLK_LOCAL_MEM_FENCE);
  for (int run = 1; run < min(LENGTH, TILE); run *= WAYS, side ^= 1) {
#if LOCAL == 1
    for (int first = 0; first < count; first += length) {
      for (int i = 0; i < length; i += 2 * run) merge(shared, side, first + i, first + min(i + run, length), first + min(i + 2 * run, length));
    }
#else
    SHARE(i, count) {
      int first = rows > 1 ? i / LENGTH * LENGTH : 0, to = first + merged_rank(shared->keys[side] + first, length, run, i - first);
      shared->keys[side ^ 1][to] = shared->keys[side][i], shared->places[side ^ 1][to] = shared->places[side][i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
  }
  SHARE(i, count) put(ARGS, top + i / length, start + i % length, shared->keys[side][i], shared->places[side][i]);
#else
  uint i = (uint)group * LOCAL + ITEM, row = i / LENGTH;
  if (row < ROWS) put(ARGS, row, merged_rank(KEYS + row * LENGTH, LENGTH, RUN, i % LENGTH), KEYS[i], PLACES[i]);
#endif
}
