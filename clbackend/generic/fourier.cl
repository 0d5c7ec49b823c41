// A work-group transforms ROWS signals in place, in local memory, by decimation in frequency. A pass cuts each span of
// samples into radix shorter ones, and a work-item takes one sample of each.
//
// A PAIRED signal is real, and is transformed as PERIOD complex samples that are two real ones each.

// The gaps keep strides that are powers of two from meeting in one bank.
#define SAMPLE(i) shared->samples[(i) + (uint)(i) / 16 + (uint)(i) / 256]
// Conjugating before and after makes the transform its inverse.
#define ORIENTED(z) (INVERSE ? conjugate(z) : (z))
#define TURN(i) load_turn(ARGS, (i) * (PAIRED + 1), 0)
#define BIN(row, bin) SAMPLE((row) * PERIOD + place_of(ARGS, bin))

INLINE float2 conjugate(float2 z) { return (float2)(z.x, -z.y); }
INLINE float2 times(float2 p, float2 q) { return (float2)(p.x * q.x - p.y * q.y, p.x * q.y + p.y * q.x); }
INLINE float2 quarter_turn(float2 z) { return (float2)(z.y, -z.x); }

INLINE void butterfly2(float2 *p, float2 *q) {
  float2 difference = *p - *q;
  *p += *q, *q = difference;
}

// It leaves bin k at k with its bits reversed.
INLINE void even_butterfly(float2 *v, int radix) {
  if (radix == 8) {
    EACH(r, 4) butterfly2(v + r, v + r + 4);
    v[5] = (v[5] + quarter_turn(v[5])) * M_SQRT1_2_F, v[6] = quarter_turn(v[6]), v[7] = (quarter_turn(v[7]) - v[7]) * M_SQRT1_2_F;
  }
  EACH(r, 2) {
    if (4 * r + 4 > radix) continue;
    butterfly2(v + 4 * r, v + 4 * r + 2), butterfly2(v + 4 * r + 1, v + 4 * r + 3);
    v[4 * r + 3] = quarter_turn(v[4 * r + 3]);
  }
  EACH(r, 4) if (2 * r < radix) butterfly2(v + 2 * r, v + 2 * r + 1);
}

INLINE void put(WITH_ARGS, local Shared *shared, uint first, uint span, uint stride, uint bin, float2 z) {
  if (bin > 0 && stride > 1) z = times(z, TURN(first % stride * bin * (PERIOD / span)));
  SAMPLE(first + bin * stride) = z;
}

INLINE void pass(WITH_ARGS, local Shared *shared, uint radix, uint span) {
  uint stride = span / radix;
  SHARE(i, ROWS * PERIOD / (int)radix) {
    uint first = i / stride * span + i % stride;
    float2 v[LARGEST_RADIX];
    EACH(r, LARGEST_RADIX) if (r < radix) v[r] = SAMPLE(first + r * stride);
    if (radix % 2 == 0) {
      even_butterfly(v, radix);
      EACH(r, 8) if (r < radix) put(ARGS, shared, first, span, stride, (r % 2 * 4 + (r & 2) + r / 4) * radix / 8, v[r]);
      continue;
    }
    // Taking the first sample from the others changes only bin 0, and leaves a steady signal's other bins exactly 0.
    float2 total = v[0];
    EACH(r, LARGEST_RADIX) if (r > 0 && r < radix) total += v[r], v[r] -= v[0];
    SAMPLE(first) = total;
    for (uint bin = 1; bin < radix; bin++) {
      total = 0;
      EACH(r, LARGEST_RADIX) if (r > 0 && r < radix) total += times(v[r], TURN(r * bin % radix * (PERIOD / radix)));
      put(ARGS, shared, first, span, stride, bin, total);
    }
  }
  MEET(CLK_LOCAL_MEM_FENCE);
}

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  _Pragma("unroll 8") SHARE(i, ROWS * PERIOD) {
    int row = min(group * ROWS + i / PERIOD, COUNT - 1);
#if COMPLEX
    SAMPLE(i) = ORIENTED(load(ARGS, row, i % PERIOD, 0));
#elif PAIRED
    SAMPLE(i) = (float2)(load(ARGS, row, i % PERIOD * 2, 0), load(ARGS, row, i % PERIOD * 2 + 1, 0));
#else
    SAMPLE(i) = (float2)(load(ARGS, row, i % PERIOD, 0), 0);
#endif
  }
  MEET(CLK_LOCAL_MEM_FENCE);
#define PASS(radix, span) pass(ARGS, shared, radix, span);
  PASSES
  SHARE(i, min(ROWS, COUNT - group * ROWS) * BINS) {
    int row = ROWS > 1 ? i / BINS : 0, bin = i - row * BINS;
    float2 z = BIN(row, (uint)bin % PERIOD);
#if PAIRED
    // The spectra of the even and the odd samples are the symmetric part and the rest.
    float2 mirror = conjugate(BIN(row, (uint)(2 * PERIOD - bin) % PERIOD));
    z = (z + mirror) * 0.5f + times(quarter_turn(z - mirror) * 0.5f, load_turn(ARGS, bin, 0));
#endif
    store(ARGS, group * ROWS + row, bin, 0, ORIENTED(z));
  }
}
