// A work-group attends for TILE queries of one head, KEYS keys at a time, as two register-tiled products. TEAM
// work-items share 4 queries. They take turns at the keys for the scores, and then at the vectors of the values.

#define TEAMS (LOCAL / TEAM)
#define TILE (TEAMS * 4)
#define OWN_KEYS (KEYS / TEAM)
#define OWN CEIL_DIV(VALUE_SIZE, 4 * TEAM)

// Rows past the end repeat the last one, and are masked.
#define BRING(tile, count, size, load, owner, head, first, end)                             \
  EACH(i, CEIL_DIV(count * size / 4, LOCAL)) {                                               \
    int row = (i * LOCAL + ITEM) / (size / 4), d = (i * LOCAL + ITEM) % (size / 4);          \
    if (row < count) tile[row][d] = load(ARGS, owner, head, min(first + row, end - 1), d * 4); \
  }

INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  // Later queries see more keys, so they start first.
  int tiles = CEIL_DIV(QUERIES, TILE), first_query = (tiles - 1 - group % tiles) * TILE;
  int head = group / tiles % (KV_HEADS * GROUP), task = group / tiles / (KV_HEADS * GROUP);
  int batch = find_batch(ARGS, task), cache = find_cache(ARGS, batch), queries = count_queries(ARGS, task), start = load_start(ARGS, batch);
  int oldest = WINDOW ? max(start + first_query - WINDOW + 1, 0) : 0, live = CAUSAL ? start + min(first_query + TILE, queries) : CAPACITY;
  if (first_query >= queries) live = 0;
  int team = ITEM / TEAM, lane = ITEM % TEAM;
#define QUERY(q) (first_query + (q) * TEAMS + team)
  BRING(shared->queries, TILE, SIZE, load_q, batch, head, first_query, queries);

  float4 sums[4][OWN], top = -INFINITY, total = 0;
  EACH(q, 4) EACH(c, OWN) sums[q][c] = 0;
  for (int first = oldest; first < live; first += KEYS) {
    BRING(shared->rows, KEYS, SIZE, load_k, cache, head / GROUP, first, live);
    barrier(CLK_LOCAL_MEM_FENCE);
    float scores[OWN_KEYS][4] = {0};
    _Pragma("unroll 4") for (int d = 0; d < SIZE / 4; d++) {
      float4 keys[OWN_KEYS];
      EACH(j, OWN_KEYS) keys[j] = shared->rows[j * TEAM + lane][d];
      EACH(q, 4) {
        float4 query = shared->queries[q * TEAMS + team][d];
        EACH(j, OWN_KEYS) scores[j][q] = lane_dot4(scores[j][q], query, keys[j]);
      }
    }
    float4 highest = top;
    EACH(j, OWN_KEYS) {
      int key = first + j * TEAM + lane;
      EACH(q, 4) {
        int own = min(QUERY(q), queries - 1), newest = CAUSAL ? start + own : live - 1;
        float given = score(ARGS, batch, head, own, min(key, live - 1), scores[j][q]);
        scores[j][q] = key <= newest && (WINDOW == 0 || newest - key < WINDOW) ? given : -INFINITY;
      }
      highest = fmax(highest, vload4(0, scores[j]));
    }
    shared->tops[lane][team] = highest;
    barrier(CLK_LOCAL_MEM_FENCE);

    BRING(shared->rows, KEYS, VALUE_SIZE, load_v, cache, head / GROUP, first, live);
    EACH(other, TEAM) highest = fmax(highest, shared->tops[other][team]);
    float4 base = highest == -INFINITY ? 0 : highest, fade = exp(top - base);
    top = highest, total *= fade;
    EACH(c, OWN) sums[0][c] *= fade.x, sums[1][c] *= fade.y, sums[2][c] *= fade.z, sums[3][c] *= fade.w;
    EACH(j, OWN_KEYS) total += shared->weights[j * TEAM + lane][team] = exp(vload4(0, scores[j]) - base);
    barrier(CLK_LOCAL_MEM_FENCE);

    _Pragma("unroll 8") for (int key = 0; key < min(KEYS, live - first); key++) {
      float4 weight = shared->weights[key][team];
      EACH(c, OWN) {
        float4 value = shared->rows[key][min(c * TEAM + lane, VALUE_SIZE / 4 - 1)];
        sums[0][c] += weight.x * value, sums[1][c] += weight.y * value, sums[2][c] += weight.z * value, sums[3][c] += weight.w * value;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  shared->tops[lane][team] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = 0;
  EACH(other, TEAM) total += shared->tops[other][team];
  float scales[4] = {normaliser(ARGS, head, total.x, top.x), normaliser(ARGS, head, total.y, top.y),
                     normaliser(ARGS, head, total.z, top.z), normaliser(ARGS, head, total.w, top.w)};
  EACH(q, 4) EACH(c, OWN) {
    if (QUERY(q) < queries && c * TEAM + lane < VALUE_SIZE / 4) store(ARGS, batch, QUERY(q), head, (c * TEAM + lane) * 4, sums[q][c] * scales[q]);
  }
}
