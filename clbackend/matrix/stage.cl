// A product's step of DEPTH terms, in local memory. The file after this one says how operands get there:
//
//   Held                                     what a work-item keeps between fetching a step and putting it in place
//   fetch(ARGS, held, stage, corner, k)         starts to load the step whose first term is k
//   put(ARGS, held, stage)
//   conclude(ARGS, held, extra, corner, split)  runs after the last step
//   result_of(extra, row, column, total)     a total, as the product's result

#define VECTORS (BYTES ? DEPTH / 16 : DEPTH / 8)
#define WHOLE_STEPS (K % (DEPTH * SPLITS) == 0)
// Rows past the end repeat the last one, and terms past the end are zeros.
#define TOKEN(corner, row) min(corner.m + (row), M - 1)
#define WEIGHT_ROW(corner, row) (N % TILE_N == 0 ? corner.n + (row) : min(corner.n + (row), N - 1))
#define PRESENT(k) (WHOLE_STEPS || (k) < K)
#define TERM_AT(k) (PRESENT(k) ? (k) : 0)

typedef struct {
  int batch, m, n, first_weights;
} Corner;

#define X_TILE(stage) tile_of(stage->x, TILE_M, VECTORS)
#define W_TILE(stage) tile_of(stage->w, TILE_N, VECTORS)

// Loads 1 to 32 bytes that are aligned to their size.
INLINE void fetch_words(uint *words, global const uchar *from, int bytes) {
  if (bytes == 1) words[0] = *from;
  if (bytes == 2) words[0] = *(global const ushort *)from;
  if (bytes == 4) words[0] = *(global const uint *)from;
  if (bytes == 8) vstore2(*(global const uint2 *)from, 0, words);
  if (bytes >= 16) vstore4(*(global const uint4 *)from, 0, words);
  if (bytes == 32) vstore4(*(global const uint4 *)(from + 16), 1, words);
}
