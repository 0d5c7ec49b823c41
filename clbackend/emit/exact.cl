// Correctly rounded quotients and square roots. OpenCL lets a driver's be 2.5 and 3 ulp off, which a Floor or a Round
// would turn into a whole step. Each takes the driver's estimate of the 24-bit significand, and corrects it by the
// remainder, which is small enough for wrapping integers to give exactly.

#ifdef INEXACT_DIVISION
INLINE int exponent_of(float x) { return as_uint(x) >> 23 & 255; }
INLINE uint significand_of(float x) { return (as_uint(x) & 0x7fffff) | 0x800000; }
INLINE bool is_normal_exponent(int exponent) { return exponent > 0 && exponent < 255; }

INLINE float exact_div1(float x, float y) {
  uint top = significand_of(x), bottom = significand_of(y), smaller = top < bottom;
  int exponent = exponent_of(x) - exponent_of(y) + 127 - (int)smaller;
  if (!is_normal_exponent(exponent_of(x)) || !is_normal_exponent(exponent_of(y)) || !is_normal_exponent(exponent)) return x / y;
  top <<= smaller;
  float inverse = 1.0f / (float)bottom;
  uint digits = (uint)((float)top * inverse * 0x1p23f);
  digits += (int)rint((float)as_int((top << 23) - digits * bottom) * inverse);
  int twice_rest = 2 * as_int((top << 23) - digits * bottom);
  digits += (twice_rest > (int)bottom) - (twice_rest < -(int)bottom);
  return as_float(((as_uint(x) ^ as_uint(y)) & 0x80000000) | (((uint)(exponent - 1) << 23) + digits));
}

INLINE float exact_sqrt1(float x) {
  if (!is_normal_exponent(exponent_of(x)) || x < 0) return sqrt(x);
  uint square = significand_of(x) << (~exponent_of(x) & 1);
  float estimate = sqrt((float)square * 0x1p23f);
  uint digits = (uint)estimate;
  digits += (int)rint((float)as_int((square << 23) - digits * digits) / (2 * estimate));
  int rest = as_int((square << 23) - digits * digits);
  digits += (rest > (int)digits) - (rest <= -(int)digits);
  return as_float(((uint)((exponent_of(x) + 127) / 2 - 1) << 23) + digits);
}

#define EXACT_VECTORS(n, narrower)                                                          \
  INLINE float##n exact_div##n(float##n x, float##n y) {                                    \
    return (float##n)(exact_div##narrower(x.lo, y.lo), exact_div##narrower(x.hi, y.hi));    \
  }                                                                                         \
  INLINE float##n exact_sqrt##n(float##n x) { return (float##n)(exact_sqrt##narrower(x.lo), exact_sqrt##narrower(x.hi)); }
EXACT_VECTORS(2, 1)
EXACT_VECTORS(4, 2)
EXACT_VECTORS(8, 4)
EXACT_VECTORS(16, 8)
#define DIV(width, x, y) exact_div##width(x, y)
#define SQRT(width, x) exact_sqrt##width(x)
#else
#define DIV(width, x, y) (x / y)
#define SQRT(width, x) sqrt(x)
#endif
