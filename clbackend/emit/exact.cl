// Correctly rounded quotients and square roots. OpenCL lets a driver's be 2.5 and 3 ulp off, which a Floor or a Round
// would turn into a whole step. Each takes the driver's estimate of the 24-bit significand, and corrects it by the
// remainder, which is small enough for wrapping integers to give exactly.
//
// They have no branches and make no calls of their own, since Intel's CPU compiler crashes when it vectorises some.

#ifdef INEXACT_DIVISION
INLINE int exponent_of(float x) { return as_uint(x) >> 23 & 255; }
INLINE uint significand_of(float x) { return (as_uint(x) & 0x7fffff) | 0x800000; }
INLINE int is_normal_exponent(int exponent) { return (uint)(exponent - 1) < 254; }

INLINE float exact_div1(float x, float y) {
  uint bottom = significand_of(y), smaller = significand_of(x) < bottom, top = significand_of(x) << smaller;
  int exponent = exponent_of(x) - exponent_of(y) + 127 - (int)smaller;
  float inverse = 1.0f / (float)bottom;
  uint digits = (int)((float)top * inverse * 0x1p23f);
  digits += (int)((float)as_int((top << 23) - digits * bottom) * inverse);
  int twice_rest = 2 * as_int((top << 23) - digits * bottom);
  digits += (twice_rest > (int)bottom) - (twice_rest < -(int)bottom);
  float exact = as_float(((as_uint(x) ^ as_uint(y)) & 0x80000000) | (((uint)(exponent - 1) << 23) + digits));
  float drivers = x / y;
  return is_normal_exponent(exponent_of(x)) & is_normal_exponent(exponent_of(y)) & is_normal_exponent(exponent) ? exact : drivers;
}

INLINE float exact_sqrt1(float x) {
  int normal = is_normal_exponent(as_uint(x) >> 23), exponent = (exponent_of(x) + 127) / 2;
  uint square = significand_of(x) << (~exponent_of(x) & 1);
  float drivers = sqrt(x);
  float estimate = normal ? as_float(as_uint(drivers) + ((uint)(150 - exponent) << 23)) : 0x1p23f;
  uint digits = (int)estimate;
  digits += (int)((float)as_int((square << 23) - digits * digits) / (2 * estimate));
  int rest = as_int((square << 23) - digits * digits);
  digits += (rest > (int)digits) - (rest <= -(int)digits);
  return normal ? as_float(((uint)(exponent - 1) << 23) + digits) : drivers;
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
