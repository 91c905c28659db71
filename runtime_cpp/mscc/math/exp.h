// The exponential functions.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// exp has overflowed or underflowed well before this.
template <class V>
constexpr Element<V> kExpLimit = for_width<V>(170, 760);

// offset + n, for the n that is nearest to x / ln 2. The offset includes kRounder.
template <class V>
MSCC_INLINE V count_ln2s(V x, Element<V> offset) {
  return polynomial(x, offset, Element<V>(kLog2E.high));
}

// x - n ln 2. The first part of ln 2 is short enough that its product is exact without FMA.
template <class V>
MSCC_INLINE V subtract_ln2s(V x, V n) {
  constexpr auto ln2 = split<V>(kLn2, kExponentBits<V>);
  return add_scaled(add_scaled(x, n, -ln2.high), n, -ln2.low);
}

template <class V>
MSCC_INLINE DoubleWord<V> subtract_ln2s(DoubleWord<V> x, V n) {
  constexpr auto ln2 = split<V>(kLn2, kExponentBits<V>);
  return {add_scaled(x.high, n, -ln2.high), add_scaled(x.low, n, -ln2.low)};
}

// expm1(r) - r + addend, where |r| <= ln(2) / 2.
template <class V>
MSCC_INLINE V expm1_excess(V r, V addend) {
  if constexpr (kIsSingle<V>) {
    return fma(r * r, polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366261f, 0.001387066f), addend);
  } else {
    return fma(r * r, expm1_tail(r), addend);
  }
}

// exp(x) = 2^n exp(r), where |r| <= ln(2) / 2.
template <class V>
MSCC_INLINE V exp_register(V x) {
  x = clamp(x, -kExpLimit<V>, kExpLimit<V>);
  const V biased = count_ln2s(x, kScaleOffset<V>), r = subtract_ln2s(x, biased - kScaleOffset<V>);
  if constexpr (kIsSingle<V>) {
    return scaled(polynomial(r, 1.0f, 0.9999997f, 0.4999915f, 0.16667648f, 0.041897874f, 0.008289737f), biased);
  } else {
    return scaled(1 + expm1_excess(r, r), biased);
  }
}

template <class V>
MSCC_INLINE V exp2_register(V x) {
  x = clamp(x, for_width<V>(-200, -1100), for_width<V>(200, 1100));
  const V biased = x + kScaleOffset<V>, r = x - (biased - kScaleOffset<V>);
  return scaled(fma(r, exp2_slope(r), filled<V>(1)), biased);
}

// expm1(x) = 2^n expm1(r) + (2^n - 1), computed at half size because 2^n can overflow.
template <class V>
MSCC_INLINE V expm1_register(V x) {
  constexpr Element<V> offset = kRounder<V> + kBias<V> - 1;
  const V bounded = clamp(x, for_width<V>(-20, -40), for_width<V>(89, 710)), biased = count_ln2s(bounded, offset);
  const V r = subtract_ln2s(bounded, biased - offset), scale = power_of_two(biased);
  const V halved = fma(scale, expm1_excess(r, r), scale - 0.5f);
  return abs(x) < for_width<V>(0x1p-25, 0x1p-54) ? x : halved + halved;
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(exp)
MSCC_VECTOR_FUNCTION(exp2)
MSCC_VECTOR_FUNCTION(expm1)

}  // namespace
}  // namespace mscc
