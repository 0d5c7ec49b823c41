// A work-item turns 32 activations into signed bytes and their scale, in the order of scaled.cl's weights.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int block = group * LOCAL + ITEM;
  if (block >= BLOCKS) return;
  float8 x[4], largest = 0, invalid = 0;
  EACH(i, 4) {
    x[i] = load(ARGS, block / ROW_BLOCKS, block % ROW_BLOCKS * 32 + i * 8);
    largest = fmax(largest, fabs(x[i])), invalid += x[i] * 0;
  }
  // A NaN or an infinity makes the scale NaN.
  float top = lane_max8(largest);
  SCALES[block] = top / 127 + lane_sum8(invalid);
  EACH(i, 4) {
    char8 bytes = convert_char8_sat_rte(top > 0 ? x[i] / top * 127 : 0);
    CODES[block * 4 + i] = as_uint2(BITS == 4 ? (char8)(bytes.even, bytes.odd) : bytes);
  }
}
