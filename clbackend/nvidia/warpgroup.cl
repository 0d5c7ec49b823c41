// Multiplies each warp's 16 weight rows by a tile of TOKENS rows of 64 halves in local memory. With wgmma four warps do
// so together, and the products run on while they prepare the next. In the stand-in, each warp loads the tile itself.

// Where a row's ith vector is. wgmma calls this the 128-byte swizzle.
#define SWIZZLED(row, i) ((row) * 8 + ((i) ^ (row) % 8))

#ifndef STAND_IN
// A work-item calls this between writing its part of a tile and the barrier.
INLINE void publish_tile() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Keeps the compiler from touching the sums while the instruction owns them.
INLINE void pin(float *sums) { EACH(i, TOKENS / 2) asm volatile("" : "+f"(sums[i])::"memory"); }

// Has the weights made ready before the wait for the last products, not after it.
INLINE void pin_weights(uint4 *weights) {
  EACH(i, 4) asm volatile("" ::"r"(weights[i].s0), "r"(weights[i].s1), "r"(weights[i].s2), "r"(weights[i].s3));
}

INLINE void start_products(float *sums, const uint4 *weights, local const uint4 *tile) {
  const ulong swizzle = 1UL << 62, eight_rows_apart = (1024UL / 16) << 32, unused = 1 << 16;
  ulong descriptor = swizzle | eight_rows_apart | unused | (ADDRESS(tile) & 0x3ffff) / 16;
  pin(sums);
  asm volatile("//sm_90a wgmma.fence.sync.aligned;\n" ::: "memory");
  EACH(i, 4) WGMMA(sums, weights[i], descriptor + 2 * i);
  asm volatile("//sm_90a wgmma.commit_group.sync.aligned;\n" ::: "memory");
}

INLINE void await_products(float *sums) {
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;\n" ::: "memory");
  pin(sums);
}
#else
INLINE void publish_tile() {}
INLINE void pin_weights(uint4 *weights) {}

INLINE void start_products(float *sums, const uint4 *weights, local const uint4 *tile) {
  EACH(i, 4) EACH(j, TOKENS / 16) {
    uint4 x = load_matrices(tile + SWIZZLED(j * 16 + LANE / 16 * 8 + LANE % 8, i * 2 + LANE / 8 % 2));
    mma(sums + j * 8, weights[i], x.lo);
    mma(sums + j * 8 + 4, weights[i], x.hi);
  }
}

INLINE void await_products(float *sums) {}
#endif
