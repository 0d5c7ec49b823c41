// A work-group adds up one head's parts, each of which is relative to its own highest score.

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  int batch = find_batch(ARGS, group / (KV_HEADS * GROUP)), head = group % (KV_HEADS * GROUP);
  for (int split = ITEM; split < SPLITS; split += LOCAL) {
    shared->tops[split] = load_number(ARGS, batch, head, split, VALUE_SIZE);
    shared->totals[split] = load_number(ARGS, batch, head, split, VALUE_SIZE + WIDTH);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  float top = -FLT_MAX, total = 0;
  for (int split = 0; split < SPLITS; split++) top = fmax(top, shared->tops[split]);
  for (int split = ITEM; split < SPLITS; split += LOCAL) shared->weights[split] = exp(shared->tops[split] - top);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int split = 0; split < SPLITS; split++) total += shared->weights[split] * shared->totals[split];
  for (int d = ITEM * WIDTH; d < VALUE_SIZE; d += LOCAL * WIDTH) {
    FLOATS(WIDTH) sum = 0;
    _Pragma("unroll 8") for (int split = 0; split < SPLITS; split++) sum += shared->weights[split] * load_part(ARGS, batch, head, split, d);
    store(ARGS, batch, 0, head, d, sum * normaliser(ARGS, head, total, top));
  }
}
