// Groups of INTERLEAVED rows take turns in memory, a run of elements each, so that a warp's loads are contiguous.
#define PLACE(n, i, length, run) \
  ((uint)(n) / INTERLEAVED * (INTERLEAVED * (length)) + (uint)(i) / (run) * (INTERLEAVED * (run)) + (uint)(n) % INTERLEAVED * (run) + (uint)(i) % (run))
#define WEIGHTS_AT(n, vector) (WEIGHTS + (INTERLEAVED == 1 ? (uint)(n) * ROW_VECTORS + (vector) : PLACE(n, vector, ROW_VECTORS, RUN)))

// The rest turns 4-bit weights into pairs of halves. Under the exponent of 1024 a half's lowest bit counts as 1,
// so a nibble converts where it lies: as 1024 + q, or four bits up as 1024 + 16q.

#if BITS
// A block's scale and zero point as they are stored, so that nothing waits for them until they are used.
typedef struct {
  SCALE_TYPE scale;
  uint zero;
} Block;

INLINE Block load_block(const Args *a, int n, int k) {
  uint at = PLACE(n, (uint)k / BLOCK, BLOCKS, 1);
  Block block = {SCALES[at], 8};
#if HAS_ZEROS
  block.zero = ZEROS[at];
#endif
  return block;
}

INLINE float scale_of(Block block) {
#if HALF_SCALES
  return unpack(block.scale).x;
#else
  return block.scale;
#endif
}

// nibbles has one in each half of a word. HIGH marks the halves in which it is four bits up.
#define HIGH_NONE 0x00000000u
#define HIGH_SECOND 0xffff0000u
#define HIGH_BOTH 0xffffffffu

INLINE uint dequantise(uint nibbles, uint high, Block block) {
  uint biased = and_or(nibbles, (0x000f000f & ~high) | (0x00f000f0 & high), 0x64006400);
  uint factors = (0x3c003c00 & ~high) | (0x2c002c00 & high);  // 1 or 1/16
  uint offsets = ((0xe400e400 & ~high) | (0xd400d400 & high)) + block.zero * ((0x00010001 & ~high) | (0x00100010 & high));
#if HALF_SCALES
  uint scales = pick_bytes(block.scale, 0, 0x1010);
#else
  uint scales = pack(block.scale, block.scale);
#endif
  return pair_mul(pair_fma(biased, factors, offsets), scales);
}
#endif
