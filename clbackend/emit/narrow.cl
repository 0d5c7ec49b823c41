// Conversions between floats and the bits of the narrow formats. Every encoder rounds ties to even.

INLINE uint encode_half(float x) {
  ushort bits;
  vstore_half(x, 0, (private half *)&bits);
  return bits;
}

INLINE float decode_half(uint code) {
  ushort bits = code;
  return vload_half(0, (private const half *)&bits);
}

INLINE uint encode_bfloat(float x) {
  uint bits = as_uint(x);
  return isnan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A bare exponent, whose lowest power is subnormal as a float.
INLINE float decode_power(uint code) { return code == 255 ? NAN : as_float(max(code << 23, 1u << 22)); }

// The rest of the arguments are a tensor.Format's. A format whose overflow is the sign bit has no negative zero.
INLINE uint encode_small(float x, int mantissa, int bias, uint sign, uint largest, uint overflow, uint nan) {
  float magnitude = fmin(fabs(x), 0x1p64f);
  int exponent = max((int)(as_uint(magnitude) >> 23) - 127, 1 - bias);
  uint code = ((exponent + bias - 1) << mantissa) + (uint)rint(ldexp(magnitude, mantissa - exponent));
  code = code > largest ? overflow : code;
  return isnan(x) ? nan : signbit(x) && (code != 0 || overflow != sign) ? sign | code : code;
}

INLINE float decode_small(uint bits, int mantissa, int bias, uint sign, uint largest, uint overflow, uint nan) {
  uint code = bits & (sign - 1), exponent = code >> mantissa, fraction = code & ((1 << mantissa) - 1);
  float x = ldexp((float)(exponent ? fraction | 1 << mantissa : fraction), (int)max(exponent, 1u) - bias - mantissa);
  if (code > largest || (bits == sign && overflow == sign)) x = code == overflow && overflow < nan ? INFINITY : NAN;
  return bits & sign ? -x : x;
}

// Neighbouring work-items share a byte. Each changes only its own bits, so their order doesn't matter.
INLINE void store_bits(global uchar *bytes, uint index, int bits, uint code) {
  global uint *word = (global uint *)bytes + index / (32 / bits);
  uint shift = index % (32 / bits) * bits, mask = ((1u << bits) - 1) << shift;
  atomic_and(word, ~mask);
  atomic_or(word, code << shift & mask);
}
