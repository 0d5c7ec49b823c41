// Hopper's wgmma. The four warps of a warpgroup each multiply 16 rows by one tile in local memory, and the products run
// on while they do other work. In the stand-in, each warp loads the tile itself.
//
// A tile is made of panels, each with 64 halves of all its rows. A step is 16 terms.
//
//   ADD_PRODUCTS(wgmma, sums, rows, tile, length, step)      rows are in registers, and the tile's length rows are the columns
//   MULTIPLY_TILES(wgmma, sums, own, tile, length, step)     the rows are a tile of 64 too, and step 0 replaces the sums
//   ADD_TURNED(wgmma, sums, rows, tile, length, width, step) the tile's rows are the terms, and there are width columns
//
// wgmma is the instruction of that form and size. They come between begin_products and commit_products, which makes
// them a group. AWAIT_PRODUCTS waits until at most the newest pending groups are unfinished.

// Where a row's ith vector is in a panel. wgmma calls this the 128-byte swizzle.
#define SWIZZLED(row, i) ((row) * 8 + ((i) ^ (row) % 8))
#define IN_PANELS(length, row, i) ((i) / 8 * (length) * 8 + SWIZZLED(row, (i) % 8))

// Under ROW_BYTES and COLUMN_BYTES, which are char4 or uchar4, two bytes stand in the place of each half.
#ifdef ROW_BYTES
#define SUM_OPERAND "+r"
#define WARP_MMA mma_bytes
#define Sum int
#else
#define SUM_OPERAND "+f"
#define WARP_MMA mma
#define Sum float
#endif

#ifndef STAND_IN
// A work-item calls this between writing its part of a tile and the barrier.
INLINE void publish_tile() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Keeps the compiler from touching sums while the instruction owns them.
#define PIN(sums, count) EACH(pinned, count) asm volatile("" : SUM_OPERAND((sums)[pinned])::"memory")
// Has rows made ready before this point.
#define PIN_ROWS(rows, count) EACH(pinned, count) asm volatile("" ::"r"(rows[pinned].s0), "r"(rows[pinned].s1), "r"(rows[pinned].s2), "r"(rows[pinned].s3))

INLINE void begin_products() { asm volatile("//sm_90a wgmma.fence.sync.aligned;\n" ::: "memory"); }
INLINE void commit_products() { asm volatile("//sm_90a wgmma.commit_group.sync.aligned;\n" ::: "memory"); }
#define AWAIT_PRODUCTS(pending) asm volatile("//sm_90a wgmma.wait_group.sync.aligned " #pending ";\n" ::: "memory")

// Distances are in vectors. Only a turned tile's instruction reads several panels.
INLINE ulong describe(local const uint4 *tile, uint offset, uint panels_apart) {
  const uint swizzle = 1 << 30, eight_rows_apart = 64;
  return upsample(swizzle | eight_rows_apart, (ADDRESS(tile) & 0x3ffff) / 16 + (offset + (panels_apart << 16)));
}

#define AT_STEP(tile, length, step) describe(tile, IN_PANELS(length, 0, 2 * (step)), 1)
#define ADD_PRODUCTS(wgmma, sums, rows, tile, length, step) wgmma(sums, rows, AT_STEP(tile, length, step), true)
#define ADD_TURNED(wgmma, sums, rows, tile, length, width, step) wgmma(sums, rows, describe(tile, 16 * 8 * (step), 8 * (length)), true)
#define MULTIPLY_TILES(wgmma, sums, own, tile, length, step) wgmma(sums, AT_STEP(own, 64, step), AT_STEP(tile, length, step), step > 0)
#else
INLINE void publish_tile() {}
#define PIN(sums, count)
#define PIN_ROWS(rows, count)
INLINE void begin_products() {}
INLINE void commit_products() {}
#define AWAIT_PRODUCTS(pending)

INLINE void multiply_rows(Sum *sums, uint4 rows, local const uint4 *tile, int length, int width, int step, bool add, bool turned) {
  int lane = get_local_id(0) % 32;  // In a persistent kernel, LANE needs the arguments.
  if (!add) for (int i = 0; i < width / 2; i++) sums[i] = 0;
  for (int j = 0; j < width / 16; j++) {
    uint4 y = turned ? load_transposed(tile + IN_PANELS(length, step * 16 + lane % 16, j * 2 + lane / 16))
                     : load_matrices(tile + IN_PANELS(length, j * 16 + lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2));
    WARP_MMA(sums + j * 8, rows, y.lo);
    WARP_MMA(sums + j * 8 + 4, rows, y.hi);
  }
}

#define ADD_PRODUCTS(wgmma, sums, rows, tile, length, step) multiply_rows(sums, rows, tile, length, length, step, true, false)
#define MULTIPLY_TILES(wgmma, sums, own, tile, length, step) \
  multiply_rows(sums, load_matrices(own + IN_PANELS(64, WARP % 4 * 16 + LANE % 16, step * 2 + LANE / 16)), tile, length, length, step, step > 0, false)
#define ADD_TURNED(wgmma, sums, rows, tile, length, width, step) multiply_rows(sums, rows, tile, length, width, step, true, true)
#endif

#ifdef TOKENS  // Each warp's 16 weight rows, times a panel of TOKENS rows.
// Has the weights made ready before the wait for the last products, not after it.
INLINE void pin_weights(uint4 *weights) { PIN_ROWS(weights, 4); }

INLINE void start_products(Sum *sums, const uint4 *weights, local const uint4 *tile) {
  PIN(sums, TOKENS / 2);
  begin_products();
  EACH(i, 4) ADD_PRODUCTS(WGMMA, sums, weights[i], tile, TOKENS, i);
  commit_products();
}

INLINE void await_products(Sum *sums) {
  AWAIT_PRODUCTS(0);
  PIN(sums, TOKENS / 2);
}
#endif
