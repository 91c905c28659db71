// The inverse trigonometric functions.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// quarter_turns pi / 2 + factor asin(s), where s is x up to |x| = 1/2, and beyond that the sine of half of acos(|x|).
// Both multipliers are powers of two or zero.
template <class V>
MSCC_INLINE V arcsine_from(V x, V quarter_turns, V factor) {
  constexpr auto half_pi = split<V>(kHalfPi);
  const auto is_near_one = abs(x) > 0.5f;
  const V square = is_near_one ? polynomial(abs(x), 0.5f, -0.5f) : x * x;
  const V lead = factor * (is_near_one ? sqrt(square) : x);
  return add_scaled(lead, quarter_turns, half_pi.high) +
         fma(lead * square, asin_tail(square), quarter_turns * half_pi.low);
}

template <class V>
MSCC_INLINE V asin_register(V x) {
  const V size = abs(x), one = filled<V>(1);
  return with_sign_of(arcsine_from(size, size > 0.5f ? one : V{}, size > 0.5f ? -2 * one : one), x);
}

template <class V>
MSCC_INLINE V acos_register(V x) {
  const V one = filled<V>(1), twice = with_sign_of(2 * one, x);
  return arcsine_from(x, abs(x) > 0.5f ? one - with_sign_of(one, x) : one, abs(x) > 0.5f ? twice : -one);
}

// The angle is a multiple of pi / 4, plus or minus the inverse tangent of a ratio of at most 1/2.
template <class V>
MSCC_INLINE V atan2_register(V y, V x) {
  constexpr auto eighth_turn = split<V>({kHalfPi.high / 2, kHalfPi.low / 2}, 2);
  const auto is_steep = abs(y) > abs(x);
  const V small = is_steep ? abs(x) : abs(y), large = is_steep ? abs(y) : abs(x), one = filled<V>(1);
  // Near the diagonal the difference is exact. Halving keeps the sum finite.
  const auto is_diagonal = (small + small > large) | (small == kInfinity<V>);
  const V scale = large > 1 ? filled<V>(0.5) : one;
  const V difference = (small - large) * scale, sum = fma(small, scale, large * scale);
  const V ratio = (is_diagonal ? difference : small) / (is_diagonal ? sum : large);
  V r = small == large ? V{} : ratio, eighths = is_diagonal ? one : V{};
  r = is_steep ? -r : r, eighths = is_steep ? 2 - eighths : eighths;
  r = times_sign_of(r, x), eighths = with_sign_of(one, x) < 0 ? 4 - eighths : eighths;
  const V square = r * r, rest = r + fma(r * square, atan_tail(square), eighths * eighth_turn.low);
  return with_sign_of(add_scaled(rest, eighths, eighth_turn.high), y);
}

template <class V>
MSCC_INLINE V atan_register(V x) {
  return atan2_register(x, filled<V>(1));
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(asin)
MSCC_VECTOR_FUNCTION(acos)
MSCC_VECTOR_FUNCTION(atan)
MSCC_VECTOR_FUNCTION(atan2)

}  // namespace
}  // namespace mscc
