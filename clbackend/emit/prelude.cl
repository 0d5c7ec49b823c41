// What every program begins with.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// The compiler's options define these conditions, for the drivers in the quirk table.
#ifdef NO_REQUIRED_SIZE
#define REQUIRED_SIZE
#else
#define REQUIRED_SIZE __attribute__((reqd_work_group_size(LOCAL, 1, 1)))
#endif
#ifdef TRY_LAUNCHES
#define ONLY_TRIED (get_work_dim() > 1)
#else
#define ONLY_TRIED false
#endif
#ifdef LAUNCH_IN_PIECES
#define GROUP_ID (get_global_offset(0) / LOCAL + get_group_id(0))
#else
#define GROUP_ID get_group_id(0)
#endif
#ifdef NO_UNIFORM_LOADS // This adds 0, which the compiler can't know.
#define OFFSET(bytes) ((bytes) + ((ulong)get_global_id(0) >> 48))
#else
#define OFFSET(bytes) (bytes)
#endif

// Reports a failed check. The highest number wins, so the same run always gives the same error.
INLINE int fail(global int *state, int check) {
  atomic_max(state, check);
  return 0;
}

// Halves are kept as ushort and converted by vload_half and vstore_half, which need no extension.
#ifdef NATIVE_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define HALF_CONVERSIONS(n)                                                                   \
  INLINE float##n from_half##n(ushort##n bits) { return convert_float##n(as_half##n(bits)); } \
  INLINE ushort##n to_half##n(float##n x) { return as_ushort##n(convert_half##n(x)); }
#else
#define HALF_CONVERSIONS(n)                                \
  INLINE float##n from_half##n(ushort##n bits) {           \
    return vloada_half##n(0, (private const half *)&bits); \
  }                                                        \
  INLINE ushort##n to_half##n(float##n x) {                \
    ushort##n bits;                                        \
    vstorea_half##n(x, 0, (private half *)&bits);          \
    return bits;                                           \
  }
#endif
HALF_CONVERSIONS(2)
HALF_CONVERSIONS(4)
HALF_CONVERSIONS(8)
HALF_CONVERSIONS(16)

INLINE float round_to_half(float x) {
  ushort bits;
  vstore_half(x, 0, (private half *)&bits);
#ifdef SKIPS_ROUNDING // With the sign taken out between them, the two conversions aren't seen as a pair.
  bits &= 0x7fff;
  return copysign(vload_half(0, (private const half *)&bits), x);
#else
  return vload_half(0, (private const half *)&bits);
#endif
}

// Elements narrower than a byte are packed from the low bits up.
INLINE int load_bits(global const uchar *bytes, uint index, int bits) {
  return (bytes[index / (8 / bits)] >> (index % (8 / bits) * bits)) & ((1 << bits) - 1);
}

INLINE int sign_extend(int x, int bits) { return x - ((x << 1) & (1 << bits)); }

// Where a pixel is in an image whose rows have 1 << shift, and which of its components an element is.
INLINE int2 fold_pixel(int pixel, int shift) { return (int2)(pixel & ((1 << shift) - 1), pixel >> shift); }
#define COMPONENT(pixel, index) ((index) & 2 ? ((index) & 1 ? pixel.w : pixel.z) : ((index) & 1 ? pixel.y : pixel.x))

// Lets a template treat a scalar as a vector of width 1.
#define FLOATS(width) PASTE(FLOATS_, width)
#define FLOATS_1 float
#define FLOATS_2 float2
#define FLOATS_4 float4
#define FLOATS_8 float8
#define FLOATS_16 float16

#define LANE_SUM(width, x) PASTE(lane_sum, width)(x)
INLINE float lane_sum1(float x) { return x; }
INLINE float lane_sum2(float2 x) { return x.lo + x.hi; }
INLINE float lane_sum4(float4 x) { return lane_sum2(x.lo + x.hi); }
INLINE float lane_sum8(float8 x) { return lane_sum4(x.lo + x.hi); }
INLINE float lane_sum16(float16 x) { return lane_sum8(x.lo + x.hi); }

#define LANE_MAX(width, x) PASTE(lane_max, width)(x)
INLINE float lane_max1(float x) { return x; }
INLINE float lane_max2(float2 x) { return fmax(x.lo, x.hi); }
INLINE float lane_max4(float4 x) { return lane_max2(fmax(x.lo, x.hi)); }
INLINE float lane_max8(float8 x) { return lane_max4(fmax(x.lo, x.hi)); }
INLINE float lane_max16(float16 x) { return lane_max8(fmax(x.lo, x.hi)); }

// sum + x . y, as one chain of multiply-adds.
#define LANE_DOT(width, sum, x, y) PASTE(lane_dot, width)(sum, x, y)
INLINE float lane_dot1(float sum, float x, float y) { return x * y + sum; }
INLINE float lane_dot2(float sum, float2 x, float2 y) { return lane_dot1(lane_dot1(sum, x.lo, y.lo), x.hi, y.hi); }
INLINE float lane_dot4(float sum, float4 x, float4 y) { return lane_dot2(lane_dot2(sum, x.lo, y.lo), x.hi, y.hi); }
INLINE float lane_dot8(float sum, float8 x, float8 y) { return lane_dot4(lane_dot4(sum, x.lo, y.lo), x.hi, y.hi); }
INLINE float lane_dot16(float sum, float16 x, float16 y) { return lane_dot8(lane_dot8(sum, x.lo, y.lo), x.hi, y.hi); }
