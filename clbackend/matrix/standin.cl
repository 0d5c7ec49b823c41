// What the stand-ins share. They let a runtime with Intel's subgroups act as each instruction is documented to.

#define STAND_IN 1
#define LOOP(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)

INLINE float2 unpack(uint pair) { return BFLOAT ? as_float2((uint2)(pair << 16, pair & 0xffff0000)) : from_half2(as_ushort2(pair)); }

INLINE Sum word_product(uint x, uint y) {
#if BYTES
  int4 products = convert_int4(as_char4(x)) * convert_int4(as_char4(y));
  return products.s0 + products.s1 + products.s2 + products.s3;
#else
  return dot(unpack(x), unpack(y));
#endif
}
