// The logarithms.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// The number 2^n (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2).
template <class V>
struct Decomposed {
  V n, f;
};

// That n, in the place of a float's exponent.
template <class V>
MSCC_INLINE Unsigned<V> centred_exponent(V x) {
  constexpr auto fields = ~Element<Unsigned<V>>{} << kFractionBits<V>;
  return ((Unsigned<V>)x - (Unsigned<V>)filled<V>(0.7071067811865476)) & fields;
}

template <class V>
MSCC_INLINE V exponent_value(Unsigned<V> exponent) {
  if constexpr (kIsSingle<V>) {
    return convert<float>((Signed<V>)exponent >> 23);
  } else {
    // Only AVX-512 and NEON convert 64-bit integers, so it goes into the low bits of a double instead.
    return (V)(exponent >> 52 ^ (Unsigned<V>)filled<V>(0x1p52 + 2048)) - (0x1p52 + 2048);
  }
}

template <class V>
MSCC_INLINE Decomposed<V> decompose_normal(V x) {
  const Unsigned<V> exponent = centred_exponent(x);
  return {exponent_value<V>(exponent), (V)((Unsigned<V>)x - exponent) - 1};
}

// `x` is positive and finite.
template <class V>
MSCC_INLINE Decomposed<V> decompose(V x) {
  const auto is_subnormal = x < for_width<V>(0x1p-126, 0x1p-1022);
  const auto [n, f] = decompose_normal(is_subnormal ? x * kWhole<V> : x);
  return {is_subnormal ? n - kFractionBits<V> : n, f};
}

// log(1 + f) - f + addend.
template <class V>
MSCC_INLINE V log1p_excess(V f, V addend) {
  if constexpr (kIsSingle<V>) {
    const V tail = polynomial(f, -0.4999999f, 0.33333945f, -0.25001776f, 0.19962241f, -0.16570319f, 0.14916341f,
                              -0.14307648f, 0.08738731f);
    return fma(f * f, tail, addend);
  } else {
    // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    const V s = f / (2 + f), square = s * s;
    return fma(s, fma(square + square, atanh_tail(square), -f), addend);
  }
}

template <class V>
MSCC_INLINE V log_of(Decomposed<V> x) {
  constexpr auto ln2 = split<V>(kLn2, kIsSingle<V> ? 0 : kExponentBits<V>);
  if constexpr (kIsSingle<V>) return add_scaled(log1p_excess(x.f, x.f), x.n, ln2.high);
  else return add_scaled(x.f + log1p_excess(x.f, x.n * ln2.low), x.n, ln2.high);
}

// log(2^doublings x), for a finite x of at least 1.
template <class V>
MSCC_INLINE V log_of(DoubleWord<V> x, V doublings) {
  constexpr auto ln2 = split<V>(kLn2, kExponentBits<V>);
  const auto [n, rough] = decompose_normal(x.high);
  const auto [f, low] = fast_two_sum(rough, x.low * (V)((Unsigned<V>)filled<V>(1) - centred_exponent(x.high)));
  const V count = n + doublings;
  return add_scaled(f + log1p_excess(f, add_scaled(fma(-low, f, low), count, ln2.low)), count, ln2.high);
}

// `result` where x is positive and finite, and elsewhere what every logarithm gives. All ones is a NaN.
template <class V>
MSCC_INLINE V with_log_limits(V result, V x) {
  result = x == 0 ? filled<V>(-kInfinity<V>) : (V)((Signed<V>)result | (x < 0));
  return x < kInfinity<V> ? result : x;
}

template <class V>
MSCC_INLINE V log_register(V x) {
  return with_log_limits(log_of(decompose(x)), x);
}

// 1 + x only chooses n. Taking f as x / 2^n + (2^-n - 1) keeps the bits that the sum would drop.
template <class V>
MSCC_INLINE V log1p_register(V x) {
  const V sum = x + 1;
  const Unsigned<V> exponent = centred_exponent(sum);
  const V four_scales = (V)((Unsigned<V>)filled<V>(4) - exponent);  // 2^-n alone could be subnormal.
  const V f = (V)((Unsigned<V>)x - exponent) + polynomial(four_scales, -1.0f, 0.25f);
  return x == 0 ? x : with_log_limits(log_of(Decomposed<V>{exponent_value<V>(exponent), f}), sum);
}

// factor log(1 + f) + addend.
template <class V>
MSCC_INLINE V scaled_log1p(V f, DoubleWord<Element<V>> factor, V addend) {
  return add_scaled(add_scaled(add_scaled(addend, f, factor.low), log1p_excess(f, V{}), factor.high), f, factor.high);
}

template <class V>
MSCC_INLINE V log2_register(V x) {
  constexpr auto factor = split<V>(kLog2E);
  const auto [n, f] = decompose(x);
  return with_log_limits(n + scaled_log1p(f, factor, V{}), x);
}

// The large term is exact and is added last, so that a power of ten gives its exponent.
template <class V>
MSCC_INLINE V log10_register(V x) {
  constexpr auto factor = split<V>({0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57});
  constexpr auto of_two = split<V>({0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59}, kExponentBits<V>);
  const auto [n, f] = decompose(x);
  return with_log_limits(add_scaled(scaled_log1p(f, factor, n * of_two.low), n, of_two.high), x);
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(log)
MSCC_VECTOR_FUNCTION(log1p)
MSCC_VECTOR_FUNCTION(log2)
MSCC_VECTOR_FUNCTION(log10)

}  // namespace
}  // namespace mscc
