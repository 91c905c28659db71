// What the math functions share. Their polynomials are minimax fits: see docs/numerics.md.
#pragma once

#include "arithmetic.h"

// Defines `name` lane by lane through libm.
#define MSCC_LIBM_FUNCTION(name)                                                                    \
  template <class V>                                                                                \
  MSCC_INLINE V name(V x) {                                                                         \
    if constexpr (detail::kWidth<V> == 4) {                                                         \
      return detail::by_lane([](float lane) { return __builtin_##name##f(lane); }, x);              \
    } else {                                                                                        \
      return detail::by_lane([](double lane) { return __builtin_##name(lane); }, x);                \
    }                                                                                               \
  }

// Defines `name` by detail::name_register for float and by `for_double` for double.
// A scalar runs through the vector code, which gives it the same bits and no branches.
#define MSCC_VECTOR_FUNCTION(name, for_double)                                                      \
  template <class V>                                                                                \
  MSCC_INLINE V name(V x) {                                                                         \
    if constexpr (detail::kWidth<V> == 4) {                                                         \
      return detail::by_register([](auto v) MSCC_LAMBDA { return detail::name##_register(v); }, x); \
    } else {                                                                                        \
      return detail::by_lane([](double lane) { return for_double(lane); }, x);                      \
    }                                                                                               \
  }

// The same where detail::name_double_register serves double.
#define MSCC_ALL_VECTOR_FUNCTION(name)                                                                     \
  template <class V>                                                                                       \
  MSCC_INLINE V name(V x) {                                                                                \
    if constexpr (detail::kWidth<V> == 4) {                                                                \
      return detail::by_register([](auto v) MSCC_LAMBDA { return detail::name##_register(v); }, x);        \
    } else {                                                                                               \
      return detail::by_register([](auto v) MSCC_LAMBDA { return detail::name##_double_register(v); }, x); \
    }                                                                                                      \
  }

namespace mscc {
namespace {
namespace detail {

// Adding this to a small float rounds it to an integer, and leaves that integer in the sum's low bits.
constexpr float kRounder = 0x1.8p23f;

// Coefficients from the constant term upwards.
template <class V, class... More>
MSCC_INLINE V polynomial(V x, Element<V> constant, More... more) {
  if constexpr (sizeof...(more) == 0) return filled<V>(constant);
  else return fma(polynomial(x, more...), x, filled<V>(constant));
}

template <class V>
MSCC_INLINE V add_scaled(V sum, V x, Element<V> factor) {
  return fma(x, filled<V>(factor), sum);
}

// Keeps NaN.
template <class V>
MSCC_INLINE V clamp(V x, Element<V> low, Element<V> high) {
  return minimum(maximum(x, filled<V>(low)), filled<V>(high));
}

// 2^n, given kRounder + 127 + n.
template <class V>
MSCC_INLINE V power_of_two(V biased) {
  return (V)((Unsigned<V>)biased << 23);
}

}  // namespace detail
}  // namespace
}  // namespace mscc
