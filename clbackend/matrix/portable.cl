// The intrinsics that need no instruction of their own.

// Rounds to nearest, and keeps NaN.
INLINE uint bfloat_bits(float x) { return isnan(x) ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16; }

INLINE uint pack(float low, float high) { return BFLOAT ? bfloat_bits(low) | bfloat_bits(high) << 16 : as_uint(to_half2((float2)(low, high))); }
INLINE uint4 pack8(float8 x) { return (uint4)(pack(x.s0, x.s1), pack(x.s2, x.s3), pack(x.s4, x.s5), pack(x.s6, x.s7)); }
INLINE uint and_or(uint x, uint mask, uint bits) { return (x & mask) | bits; }
INLINE float fast_exp2(float x) { return native_exp2(x); }
INLINE void prefetch_line(global const void *from) {}

// A vector travels to local memory in two halves, with work between them. It has arrived after await_copies.
INLINE uint4 start_copy(local uint4 *to, global const uint4 *from, bool present) {
  uint4 held = *from;
  return present ? held : 0;
}
INLINE void finish_copy(local uint4 *to, uint4 held) { *to = held; }
INLINE void await_copies() {}
