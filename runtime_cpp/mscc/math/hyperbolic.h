// The hyperbolic functions, their inverses and the sigmoid.
#pragma once

#include "exp.h"
#include "log.h"

namespace mscc {
namespace {
namespace detail {

// In float, tanh(r) = r + kTanh3 r^3 + kTanh5 r^5, where |r| <= ln(2) / 4.
constexpr float kTanh3 = -0.33331272f, kTanh5 = 0.13110562f;

template <class V>
MSCC_INLINE V tanh_register(V x) {
  if constexpr (kIsSingle<V>) {
    // The addition formula for x = r + n ln(2) / 2, whose second term has the tanh (1 - 2^-n) / (1 + 2^-n).
    // It needs no separate case for small or negative x, is exactly odd and saturates at exactly 1.
    constexpr float offset = kRounder<V> + kBias<V>;
    x = clamp(x, -10, 10);
    const V biased = polynomial(x, offset, float(-2 * kLog2E.high));
    const V r = add_scaled(x, offset - biased, -kLn2.high / 2), small = r * polynomial(r * r, 1.0f, kTanh3, kTanh5);
    const V scale = power_of_two(biased), above = scale + 1, below = scale - 1;
    return fma(small, above, -below) / fma(-small, below, above);
  } else {
    const V grown = expm1_register(2 * clamp(abs(x), 0, 20));
    return with_sign_of(grown / (grown + 2), x);
  }
}

template <class V>
MSCC_INLINE V sigmoid_register(V x) {
  if constexpr (kIsSingle<V>) {
    // With x = r + n ln 2 and t = tanh(r / 2), sigmoid(x) = (1 + t) / (1 + t + 2^-n (1 - t)).
    // Both sides of the fraction are scaled by 2^-32, so that 2^-n still fits when the result is subnormal.
    constexpr float offset = kRounder<V> + kBias<V> - 32;
    x = clamp(x, -105, 20);
    const V biased = polynomial(x, offset, float(-kLog2E.high)), r = subtract_ln2s(x, offset - biased);
    const V t = r * polynomial(r * r, 0.5f, kTanh3 / 8, kTanh5 / 32), numerator = polynomial(t, 0x1p-32f, 0x1p-32f);
    return numerator / fma(power_of_two(biased), 1 - t, numerator);
  } else {
    const V decay = exp_register(-abs(x));
    return (x < 0 ? decay : filled<V>(1)) / (1 + decay);
  }
}

// The addition formula for |x| = n ln 2 + r, which needs no division. It works at a quarter of the size, as 2^n can
// overflow.
template <bool Cosine, class V>
MSCC_INLINE V sinh_or_cosh(V x) {
  constexpr Element<V> offset = kRounder<V> + kBias<V> - 3;
  const V size = minimum(abs(x), filled<V>(for_width<V>(90, 711)));
  const V biased = count_ln2s(size, offset), n = biased - offset;
  const auto [high, low] = subtract_ln2s(DoubleWord<V>{size, V{}}, n);
  const V r = high + low, square = r * r;
  const V odd = fma(r * square, sinh_tail(square), low), even = square * cosh_tail(square);
  const V up = power_of_two(biased), down = power_of_two(offset - minimum(n, filled<V>(60)));
  const V value = Cosine ? up + down : up - down, slope = Cosine ? up - down : up + down;
  const V small = fma(slope, odd, value * even);
  if constexpr (Cosine) return 4 * (value + fma(slope, high, small));
  else return size < 0x1p-30f ? x : with_sign_of(4 * (fma(slope, high, value) + small), x);
}

template <class V>
MSCC_INLINE V sinh_register(V x) { return sinh_or_cosh<false>(x); }
template <class V>
MSCC_INLINE V cosh_register(V x) { return sinh_or_cosh<true>(x); }

// log(x + sqrt(x^2 + one)), where `one` is 1 or -1, in double-word arithmetic. For a huge x that is log(2 x).
template <class V>
MSCC_INLINE V log_of_root_sum(V x, Element<V> one) {
  const auto square = two_product(x, x), rough = two_sum(square.high, filled<V>(one));
  const auto radicand = fast_two_sum(rough.high, rough.low + square.low);
  const V root = sqrt(radicand.high);
  const V root_low = (residual(radicand.high, root, root) + radicand.low) / maximum(root + root, filled<V>(0x1p-60f));
  const auto sum = two_sum(x, root);
  const auto is_huge = x > 0x1p30f;
  const DoubleWord<V> argument{is_huge ? x * 0.25f : sum.high, is_huge ? V{} : sum.low + root_low};
  return x < kInfinity<V> ? log_of(argument, is_huge ? filled<V>(3) : V{}) : x;
}

template <class V>
MSCC_LONG_MATH V asinh_register(V x) {
  return abs(x) < 0x1p-30f ? x : with_sign_of(log_of_root_sum(abs(x), 1), x);
}

template <class V>
MSCC_LONG_MATH V acosh_register(V x) {
  return x < 1 ? filled<V>(not_a_number<Element<V>>) : log_of_root_sum(x, -1);
}

template <class V>
MSCC_LONG_MATH V atanh_register(V x) {
  const V size = abs(x), one = filled<V>(1);
  const V inside = log_of(quotient(fast_two_sum(one, size), fast_two_sum(one, -size)), V{}) * 0.5f;
  const V outside = size == 1 ? filled<V>(kInfinity<V>) : filled<V>(not_a_number<Element<V>>);
  return size < for_width<V>(0x1p-13, 0x1p-27) ? x : with_sign_of(size < 1 ? inside : outside, x);
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(tanh)
MSCC_VECTOR_FUNCTION(sigmoid)
MSCC_VECTOR_FUNCTION(sinh)
MSCC_VECTOR_FUNCTION(cosh)
MSCC_VECTOR_FUNCTION(asinh)
MSCC_VECTOR_FUNCTION(acosh)
MSCC_VECTOR_FUNCTION(atanh)

}  // namespace
}  // namespace mscc
