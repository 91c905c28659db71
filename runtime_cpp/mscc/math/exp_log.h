// Exponentials, logarithms and the activations made of them.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

constexpr float kLog2E = 1.44269504f;
constexpr float kLn2 = 0.693147181f;

// x - n ln 2. The first part of ln 2 is short enough that its product is exact without FMA.
template <class V>
MSCC_INLINE V subtract_ln2s(V x, V n) {
  return add_scaled(add_scaled(x, n, -0x1.62e4p-1f), n, -1.42860682e-6f);
}

// exp(x) = 2^n exp(r), where |r| <= ln(2) / 2.
template <class V>
MSCC_INLINE V exp_register(V x) {
  constexpr float offset = kRounder + 2 * 127;
  x = clamp(x, -170, 170);
  const V biased = polynomial(x, offset, kLog2E), n = biased - offset, r = subtract_ln2s(x, n);
  const V near_one = polynomial(r, 1.0f, 0.9999997f, 0.4999915f, 0.16667648f, 0.041897874f, 0.008289737f);
#if MSCC_AVX512
  if constexpr (sizeof(V) == 64) return __builtin_ia32_scalefps512_mask(near_one, n, n, -1, 4);
#endif
  // 2^n need not fit a float. As two factors, the last product overflows or goes subnormal just when it should.
  const Unsigned<V> bits = (Unsigned<V>)biased, first = bits >> 1 << 23;
  return near_one * (V)first * (V)((bits << 23) - first);
}

// expm1(x) = 2^n expm1(r) + (2^n - 1), computed at half size because n can be 128.
template <class V>
MSCC_INLINE V expm1_register(V x) {
  constexpr float offset = kRounder + 126;
  const V bounded = clamp(x, -20, 89), biased = polynomial(bounded, offset, kLog2E);
  const V r = subtract_ln2s(bounded, biased - offset), scale = power_of_two(biased);
  const V small = fma(r * r, polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366261f, 0.001387066f), r);
  const V halved = fma(scale, small, scale - 0.5f);
  return abs(x) < 0x1p-25f ? x : halved + halved;
}

// tanh(r) = r + kTanh3 r^3 + kTanh5 r^5, where |r| <= ln(2) / 4.
constexpr float kTanh3 = -0.33331272f, kTanh5 = 0.13110562f;

// The addition formula for x = r + n ln(2) / 2, whose second term has the tanh (1 - 2^-n) / (1 + 2^-n).
// It needs no separate case for small or negative x, is exactly odd and saturates at exactly 1.
template <class V>
MSCC_INLINE V tanh_register(V x) {
  constexpr float offset = kRounder + 127;
  x = clamp(x, -10, 10);
  const V biased = polynomial(x, offset, -2 * kLog2E), r = add_scaled(x, offset - biased, -kLn2 / 2);
  const V small = r * polynomial(r * r, 1.0f, kTanh3, kTanh5);
  const V scale = power_of_two(biased), above = scale + 1, below = scale - 1;
  return fma(small, above, -below) / fma(-small, below, above);
}

// With x = r + n ln 2 and t = tanh(r / 2), sigmoid(x) = (1 + t) / (1 + t + 2^-n (1 - t)).
// Both sides of the fraction are scaled by 2^-32, so that 2^-n still fits when the result is subnormal.
template <class V>
MSCC_INLINE V sigmoid_register(V x) {
  constexpr float offset = kRounder + 127 - 32;
  x = clamp(x, -105, 20);
  const V biased = polynomial(x, offset, -kLog2E), r = subtract_ln2s(x, offset - biased);
  const V t = r * polynomial(r * r, 0.5f, kTanh3 / 8, kTanh5 / 32), numerator = polynomial(t, 0x1p-32f, 0x1p-32f);
  return numerator / fma(power_of_two(biased), 1 - t, numerator);
}

// n << 23, for the n that puts x / 2^n between sqrt(1/2) and sqrt(2).
template <class V>
MSCC_INLINE Unsigned<V> centred_exponent(V x) {
  return ((Unsigned<V>)x - 0x3f3504f3) & 0xff800000;
}

// log(2^n (1 + f)), given n 2^23. Also answers for an `argument` of the logarithm that is zero or negative.
template <class V>
MSCC_INLINE V assemble_log(V shifted_n, V f, V argument) {
  const V tail = polynomial(f, -0.4999999f, 0.33333945f, -0.25001776f, 0.19962241f, -0.16570319f, 0.14916341f,
                            -0.14307648f, 0.08738731f);
  const V result = add_scaled(fma(f * f, tail, f), shifted_n, kLn2 * 0x1p-23f);
  return argument == 0 ? filled<V>(-infinity<float>) : (V)((Signed<V>)result | (argument < 0));
}

template <class V>
MSCC_INLINE V log_register(V x) {
  const auto subnormal = x < 0x1p-126f;
  const V normal = subnormal ? x * 0x1p23f : x;
  const Unsigned<V> exponent = centred_exponent(normal), excess = (Unsigned<V>)subnormal & (23 << 23);
  const V result = assemble_log(convert<float>((Signed<V>)(exponent - excess)),
                                (V)((Unsigned<V>)normal - exponent) - 1, x);
  return x < infinity<float> ? result : x;
}

// 1 + x only chooses n. Taking f as x / 2^n + (2^-n - 1) keeps the bits that the sum would drop.
template <class V>
MSCC_INLINE V log1p_register(V x) {
  const V sum = x + 1;
  const Unsigned<V> exponent = centred_exponent(sum);
  const V four_scales = (V)((Unsigned<V>)filled<V>(4) - exponent);  // 2^-n alone could be subnormal.
  const V f = (V)((Unsigned<V>)x - exponent) + polynomial(four_scales, -1.0f, 0.25f);
  const V result = assemble_log(convert<float>((Signed<V>)exponent), f, sum);
  return ((x < infinity<float>) & (x != 0)) ? result : x;
}

// In double: exp(x) = 2^n (1 + small), with n in the low bits of `biased`, above `bias`. The series is Taylor's.
template <class V>
MSCC_INLINE V split_exp(V x, double bias, Unsigned<V>& biased) {
  const double offset = 0x1.8p52 + bias;
  const V sum = polynomial(x, offset, 0x1.71547652b82fep0), n = sum - offset;
  const V r = add_scaled(add_scaled(x, n, -0x1.62e42feep-1), n, -0x1.a39ef35793c76p-33);
  biased = (Unsigned<V>)sum;
  const V tail = polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800,
                            1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return fma(r * r, tail, r);
}

template <class V>
MSCC_INLINE V exp_double_register(V x) {
  Unsigned<V> bits;
  const V near_one = 1 + split_exp(clamp(x, -760, 760), 2 * 1023, bits);
  const Unsigned<V> first = bits >> 1 << 52;
  return near_one * (V)first * (V)((bits << 52) - first);
}

template <class V>
MSCC_INLINE V expm1_double_register(V x) {
  Unsigned<V> bits;
  const V small = split_exp(clamp(x, -40, 710), 1022, bits), scale = (V)(bits << 52);
  const V halved = fma(scale, small, scale - 0.5);
  return abs(x) < 0x1p-54 ? x : halved + halved;
}

template <class V>
MSCC_INLINE V tanh_double_register(V x) {
  const V grown = expm1_double_register(2 * clamp(abs(x), 0, 20));
  return with_sign_of(grown / (grown + 2), x);
}

template <class V>
MSCC_INLINE V sigmoid_double_register(V x) {
  const V decay = exp_double_register(-abs(x));
  return (x < 0 ? decay : filled<V>(1)) / (1 + decay);
}

}  // namespace detail

MSCC_ALL_VECTOR_FUNCTION(exp)
MSCC_ALL_VECTOR_FUNCTION(expm1)
MSCC_VECTOR_FUNCTION(log, __builtin_log)
MSCC_VECTOR_FUNCTION(log1p, __builtin_log1p)
MSCC_ALL_VECTOR_FUNCTION(tanh)
MSCC_ALL_VECTOR_FUNCTION(sigmoid)
MSCC_LIBM_FUNCTION(sinh)
MSCC_LIBM_FUNCTION(cosh)

}  // namespace
}  // namespace mscc
