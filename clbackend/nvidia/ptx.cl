// The intrinsics, in PTX. A uint stands for a pair of halves, which are bfloat16 under BFLOAT. standin.cl says what each one does.

#define ADDRESS(pointer) ((uint)(size_t)(pointer))

#if BFLOAT
#define HALF_TYPE "bf16"
#else
#define HALF_TYPE "f16"
#endif

#if EDITED
#define DECLARE_SHARED                                                                                       \
  uint shared_address;                                                                                       \
  asm volatile("mov.u32 %0, 0;\nexit; //unedited\n//sm_90a { .shared .align 1024 .b8 large[%1]; mov.u32 %0, large; }\n" \
               : "=r"(shared_address)                                                                        \
               : "n"((int)sizeof(Shared)));                                                                  \
  local Shared *shared = (local Shared *)(size_t)shared_address
#endif

INLINE void mma(float *c, uint4 x, uint2 y) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF_TYPE "." HALF_TYPE ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3), "r"(y.s0), "r"(y.s1));
}

INLINE void mma_bytes(int *c, uint4 x, uint2 y) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3), "r"(y.s0), "r"(y.s1));
}

#define LOAD_MATRICES(form)                                                          \
  uint m0, m1, m2, m3;                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(m0), "=r"(m1), "=r"(m2), "=r"(m3)                              \
               : "r"(ADDRESS(row))                                                   \
               : "memory");                                                          \
  return (uint4)(m0, m1, m2, m3)
INLINE uint4 load_matrices(local const uint4 *row) { LOAD_MATRICES(""); }
INLINE uint4 load_transposed(local const uint4 *row) { LOAD_MATRICES(".trans"); }

INLINE uint transpose(uint pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

INLINE float shuffle_xor(float x, int mask) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(mask));
  return x;
}

INLINE uint shuffle_from(uint x, int lane) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(lane));
  return x;
}

INLINE void prefetch_line(global const void *from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

INLINE void copy_async(local uint4 *to, global const uint4 *from, bool present) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(ADDRESS(to)), "l"(from), "r"(present ? 16 : 0) : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// Weights that stream through the L2 cache would push out all else, even a large kernel's own code.
// Copies don't get this hint: CUDA 13's assembler can miscompile cp.async with it, into an illegal instruction.
INLINE ulong evict_first() {
  ulong policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

INLINE uint4 load_once(global const uint4 *from) {
  uint x, y, z, w;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "l"(from), "l"(evict_first()));
  return (uint4)(x, y, z, w);
}

INLINE uint load_bytes_once(global const void *from, int count) {
  uint x;
  if (count == 1) asm("ld.global.L2::cache_hint.u8 %0, [%1], %2;" : "=r"(x) : "l"(from), "l"(evict_first()));
  if (count == 2) asm("ld.global.L2::cache_hint.u16 %0, [%1], %2;" : "=r"(x) : "l"(from), "l"(evict_first()));
  if (count == 4) asm("ld.global.L2::cache_hint.u32 %0, [%1], %2;" : "=r"(x) : "l"(from), "l"(evict_first()));
  return x;
}

INLINE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

INLINE uint pack(float low, float high) {
  uint pair;
  asm("cvt.rn." HALF_TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INLINE float2 unpack_float16(uint pair) {
  float low, high;
  asm("{ .reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }" : "=f"(low), "=f"(high) : "r"(pair));
  return (float2)(low, high);
}

INLINE uint pair_fma(uint x, uint y, uint z) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}

INLINE uint pair_mul(uint x, uint y) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

INLINE uint pick_bytes(uint low, uint high, uint picks) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(picks));
  return low;
}

INLINE uint and_or(uint x, uint mask, uint bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
}

INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
