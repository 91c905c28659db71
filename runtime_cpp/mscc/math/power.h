// Powers and roots of floats.
#pragma once

#include "exp.h"
#include "log.h"

namespace mscc {
namespace {
namespace detail {

// x^y for floats that were widened to double, whose spare bits absorb every rounding error.
template <class V>
MSCC_INLINE V widened_power(V x, V y) {
  const auto [n, f] = decompose_normal(x);
  const V exponent = clamp(y * fma(f, short_log2_slope(f), n), -200, 200);
  const V biased = exponent + (kRounder<V> + kBias<V>), r = exponent - (biased - (kRounder<V> + kBias<V>));
  return fma(r, short_exp2_slope(r), filled<V>(1)) * power_of_two(biased);
}

// log(x) to 64 bits, as n ln 2 + 2 s + s^3 (2/3 + ...), where s = f / (2 + f).
template <class V>
MSCC_INLINE DoubleWord<V> double_word_log(V x) {
  constexpr auto ln2 = split<V>(kLn2, kExponentBits<V>);
  const auto [n, f] = decompose(x);
  const auto [s, s_low] = quotient({f, V{}}, fast_two_sum(filled<V>(2), f));
  const auto square = two_product(s, s), cube = two_product(s, square.high);
  const V z = square.high;
  const auto factor = fast_two_sum(filled<V>(2.0 / 3), fma(z + z, atanh_second_tail(z), filled<V>(0x1p-53 / 3)));
  const auto tail = two_product(cube.high, factor.high);
  const V tail_low = fma(fma(s, square.low, cube.low), factor.high, fma(cube.high, factor.low, tail.low));
  const auto lead = fast_two_sum(n * ln2.high, s + s), sum = fast_two_sum(lead.high, tail.high);
  const V low = fma(s_low, polynomial(z, 2.0, 2.0, 2.0), tail_low) + (lead.low + sum.low);
  return {sum.high, add_scaled(low, n, ln2.low)};
}

// x^y for a positive x, where both are finite. The error before the last rounding is so small that a result which fits
// the type is exact.
template <class V>
MSCC_INLINE V positive_power(V x, V y) {
  if constexpr (kIsSingle<V>) {
    const auto widened = [](auto a, auto b) MSCC_LAMBDA { return widened_power(a, b); };
    return convert<float>(by_register(widened, convert<double>(x), convert<double>(y)));
  } else {
    const auto logarithm = double_word_log(x), product = two_product(y, logarithm.high);
    const V bounded = clamp(product.high, -kExpLimit<V>, kExpLimit<V>), biased = count_ln2s(bounded, kScaleOffset<V>);
    const V rest = bounded == product.high ? fma(y, logarithm.low, product.low) : V{};
    const auto reduced = subtract_ln2s(DoubleWord<V>{bounded, rest}, biased - kScaleOffset<V>);
    const auto [r, low] = fast_two_sum(reduced.high, reduced.low);
    const auto lead = fast_two_sum(filled<V>(1), r);
    return scaled(lead.high + expm1_excess(r, fma(low, lead.high, lead.low)), biased);
  }
}

template <class V>
MSCC_LONG_MATH V float_power_register(V x, V y) {
  const V size = abs(x), one = filled<V>(1), infinite = filled<V>(kInfinity<V>);
  V result = positive_power(size, y);
  const auto is_finite = (size < infinite) & (abs(y) < infinite);
  if (!any(~(is_finite & (x > 0)))) return result;

  const V limit = ((size > 1) ^ (y > 0)) ? V{} : infinite;
  result = size == 1 ? one : (is_finite & (size > 0)) ? result : limit;
  const auto is_whole = trunc(y) == y, is_odd = is_whole & (trunc(y * 0.5f) != y * 0.5f);
  result = is_odd ? with_sign_of(result, x) : result;
  const auto is_undefined = (x != x) | (y != y) | ((x < 0) & (size < infinite) & ~is_whole);
  return ((x == 1) | (y == 0)) ? one : is_undefined ? filled<V>(not_a_number<Element<V>>) : result;
}

MSCC_VECTOR_FUNCTION(float_power)

template <class V>
MSCC_INLINE DoubleWord<V> product(DoubleWord<V> a, DoubleWord<V> b) {
  const auto [high, low] = two_product(a.high, b.high);
  return {high, fma(a.high, b.low, fma(a.low, b.high, low))};
}

// Repeated squaring.
template <int N, class V>
MSCC_INLINE DoubleWord<V> whole_power(DoubleWord<V> x) {
  if constexpr (N == 1) {
    return x;
  } else if constexpr (N % 2) {
    return product(whole_power<N - 1>(x), x);
  } else {
    const auto root = whole_power<N / 2>(x), square = two_product(root.high, root.high);
    return {square.high, fma(root.high + root.high, root.low, square.low)};
  }
}

template <int Halves, class V>
MSCC_INLINE V constant_power_register(V x) {
  constexpr int count = (Halves < 0 ? -Halves : Halves) / 2;
  if constexpr (Halves % 2 == 0) {
    const DoubleWord<V> given{x, V{}};
    const auto [high, low] = whole_power<count>(Halves > 0 ? given : quotient({filled<V>(1), V{}}, given));
    return abs(low) < abs(high) ? high + low : high;  // The low part of an infinity or a zero means nothing.
  } else {
    static_assert(count <= 2);
    x = x == -kInfinity<V> ? -x : x + 0;
    // The scale keeps a power in range wherever its reciprocal is.
    const V scale = Halves > 0 ? filled<V>(1) : x > 1 ? filled<V>(0x1p-60f) : filled<V>(0x1p60f);
    const V raised = (count == 0 ? scale : count == 1 ? scale * x : scale * x * x) * sqrt(x);
    return Halves > 0 ? raised : scale / raised;
  }
}

// With |x| = 2^(3 n) m, one Newton step with an exact residual refines an estimate of m's root.
template <class V>
MSCC_LONG_MATH V cbrt_register(V x) {
  constexpr Element<V> offset = kRounder<V> + kBias<V>;
  const V size = abs(x);
  const auto [exponent, f] = decompose(size);
  const V biased = polynomial(exponent, offset, Element<V>(1.0 / 3)), rest = add_scaled(exponent, biased - offset, -3);
  const V m = (1 + f) * power_of_two(rest + offset);
  // The parabola passes through the cube roots of 1/2, 1 and 2.
  const V root = cbrt_estimate(f) * polynomial(rest, 1, 0.2331102619553867, 0.0268107879394865);
  const auto square = two_product(root, root);
  const V refined = root + fma(-square.low, root, residual(m, square.high, root)) / (3 * square.high);
  return ((size > 0) & (size < kInfinity<V>)) ? with_sign_of(refined * power_of_two(biased), x) : x;
}

// Scaling by a power of two keeps the squares in range.
template <class V>
MSCC_INLINE V hypot_register(V x, V y) {
  constexpr Element<V> limit = for_width<V>(0x1p50, 0x1p450), step = for_width<V>(0x1p90, 0x1p600);
  const auto is_first = abs(x) > abs(y);
  const V large = abs(is_first ? x : y), small = abs(is_first ? y : x), one = filled<V>(1);
  const V scale = large > limit ? one / step : large < 1 / limit ? one * step : one;
  const V a = large * scale, b = small * scale, inverse = (V)(2 * (Unsigned<V>)one - (Unsigned<V>)scale);
  const auto is_infinite = (large == kInfinity<V>) | (small == kInfinity<V>);
  return is_infinite ? filled<V>(kInfinity<V>) : sqrt(fma(a, a, b * b)) * inverse;
}

}  // namespace detail

// x^(Halves / 2), with the edge cases of `power`.
template <int Halves, class V>
MSCC_INLINE V constant_power(V x) {
  return detail::by_register([](auto v) MSCC_LAMBDA { return detail::constant_power_register<Halves>(v); }, x);
}

MSCC_VECTOR_FUNCTION(cbrt)
MSCC_VECTOR_FUNCTION(hypot)

}  // namespace
}  // namespace mscc
