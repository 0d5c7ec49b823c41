// A work-group adds up one head's parts, each of which is relative to its own highest score.

INLINE void run(const Args *a, int group, local Shared *shared) {
  int batch = find_batch(a, group / (KV_HEADS * GROUP)), head = group % (KV_HEADS * GROUP);
  float top = -FLT_MAX;
  _Pragma("unroll 8") for (int split = 0; split < SPLITS; split++) top = fmax(top, load_number(a, batch, head, split, VALUE_SIZE));
  for (int d = ITEM * WIDTH; d < VALUE_SIZE; d += LOCAL * WIDTH) {
    FLOATS(WIDTH) sum = 0;
    float total = 0;
    _Pragma("unroll 8") for (int split = 0; split < SPLITS; split++) {
      float weight = exp(load_number(a, batch, head, split, VALUE_SIZE) - top);
      sum += weight * load_part(a, batch, head, split, d), total += weight * load_number(a, batch, head, split, VALUE_SIZE + WIDTH);
    }
    store(a, batch, 0, head, d, sum * normaliser(a, head, total, top));
  }
}
