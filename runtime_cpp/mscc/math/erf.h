// The error function and its complement.
#pragma once

#include "exp.h"

namespace mscc {
namespace {
namespace detail {

// An odd polynomial, for |x| <= 1.
template <class V>
MSCC_INLINE V erf_near_zero(V x) {
  if constexpr (kIsSingle<V>) {
    const V excess = polynomial(x * x, 0.12837912f, -0.3761232f, 0.112801135f, -0.026709218f, 0.0049149157f,
                                -0.00056199654f);
    return fma(x, excess, x);
  } else {
    return fma(x, erf_excess(x * x), x);
  }
}

#if MSCC_AVX512
// One shuffle finds a coefficient among 32 pieces, so a short polynomial serves, with half the latency.
template <class V>
MSCC_INLINE V erf_by_pieces(V x) {
  if constexpr (sizeof(V) < 64) {
    return low_half(erf_by_pieces(join(x, x)));
  } else {
    constexpr float rounder = kRounder<V> / 8;
    const V size = minimum(abs(x), filled<V>(3.875f)), biased = size + rounder, r = size - (biased - rounder);
    const auto term = [&](int power) MSCC_LAMBDA {
      const V low = load<16>(kErfPieces[power]), high = load<16>(kErfPieces[power] + 16);
#ifdef __clang__
      return (V)__builtin_ia32_vpermi2varps512(low, (Signed<V>)biased, high);
#else
      return __builtin_shuffle(low, high, (Signed<V>)biased);
#endif
    };
    const V slope = fma(fma(fma(term(4), r, term(3)), r, term(2)), r, term(1));
    return with_sign_of(fma(slope, r, pick<true>(term(0), r)), x);  // Only in the first piece is `r` the larger.
  }
}
#endif

// From 1 on it is 1 - 2^p, where p is fitted to log2(erfc). That rounds to 1 before the limit.
template <class V>
MSCC_INLINE V erf_register(V x) {
#if MSCC_AVX512
  if constexpr (kIsSingle<V>) return erf_by_pieces(x);
#endif
  constexpr Element<V> offset = kRounder<V> + kBias<V>;
  const V size = minimum(abs(x), filled<V>(for_width<V>(4, 6)));
  V p, near_one;
  if constexpr (kIsSingle<V>) {
    p = polynomial(size - 1, -2.6684167f, -3.807215f, -1.2165031f, -0.05922515f, 0.0130560445f, -0.0016703362f);
  } else {
    p = log2_erfc(size - 1);
  }
  const V biased = p + offset, r = p - (biased - offset);
  if constexpr (kIsSingle<V>) {
    near_one = polynomial(r, 1.0f, 0.693147f, 0.24022247f, 0.05550711f, 0.009671291f, 0.0013269522f);
  } else {
    near_one = fma(r, exp2_slope(r), filled<V>(1));
  }
  return with_sign_of(size < 1 ? erf_near_zero(size) : fma(-near_one, power_of_two(biased), filled<V>(1)), x);
}

// From 1/2 on it is exp(-x^2) (1 + excess) / (1 + 2 x). The exponential would magnify the square's rounding error.
template <class V>
MSCC_LONG_MATH V erfc_register(V x) {
  const V size = minimum(abs(x), filled<V>(for_width<V>(10.5, 27.5))), excess = erfc_excess((size - 3) / (size + 3));
  const auto exponent = two_product(-size, size);
  const V biased = count_ln2s(exponent.high, kScaleOffset<V>);
  const auto [high, low] = subtract_ln2s(exponent, biased - kScaleOffset<V>);
  const V r = high + low, growth = high + expm1_excess(r, low);
  const auto numerator = fast_two_sum(filled<V>(1), fma(growth, excess, excess) + growth);
  const auto ratio = quotient(numerator, fast_two_sum(size + size, filled<V>(1)));
  const V tail = scaled(ratio.high + ratio.low, biased);
  return size < 0.5f ? 1 - erf_near_zero(x) : x < 0 ? 2 - tail : tail;
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(erf)
MSCC_VECTOR_FUNCTION(erfc)

}  // namespace
}  // namespace mscc
