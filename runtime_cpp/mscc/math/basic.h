// Arithmetic, comparisons and bit operations, with NumPy's answers and no undefined behaviour.
// They are written once, for every target, and for scalars and vectors alike.
#pragma once

#include "traits.h"

#ifdef MSCC_SCALAR_MATH
#include "scalar.h"
#else
#include "lanes.h"
#endif

namespace mscc {
namespace {

template <class V>
MSCC_MATH V add(V a, V b) { return (V)(detail::wrapping(a) + detail::wrapping(b)); }
template <class V>
MSCC_MATH V subtract(V a, V b) { return (V)(detail::wrapping(a) - detail::wrapping(b)); }
template <class V>
MSCC_MATH V multiply(V a, V b) { return (V)(detail::wrapping(a) * detail::wrapping(b)); }
template <class V>
MSCC_MATH V negative(V a) { return (V)(-detail::wrapping(a)); }
template <class V>
MSCC_MATH V divide(V a, V b) { return a / b; }

template <class V>
MSCC_MATH auto equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x == y; }, a, b);
}

template <class V>
MSCC_MATH auto not_equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x != y; }, a, b);
}

template <class V>
MSCC_MATH auto less(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x < y; }, a, b);
}

template <class V>
MSCC_MATH auto less_equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x <= y; }, a, b);
}

template <class V>
MSCC_MATH V bitwise_and(V a, V b) { return a & b; }
template <class V>
MSCC_MATH V bitwise_or(V a, V b) { return a | b; }
template <class V>
MSCC_MATH V bitwise_xor(V a, V b) { return a ^ b; }
template <class V>
MSCC_MATH V bitwise_not(V a) { return ~a; }
MSCC_MATH bool bitwise_not(bool a) { return !a; }

template <class M>
MSCC_MATH M logical_and(M a, M b) { return a & b; }
template <class M>
MSCC_MATH M logical_or(M a, M b) { return a | b; }
template <class M>
MSCC_MATH M logical_xor(M a, M b) { return a ^ b; }
template <class M>
MSCC_MATH M logical_not(M a) { return bitwise_not(a); }

// A negative count is a huge unsigned one, and shifts every bit out.
template <class V>
MSCC_MATH V shift_left(V a, V count) {
  using U = detail::Unsigned<V>;
  const U last = detail::filled<U>(8 * detail::kWidth<V> - 1);
  return select(less_equal((U)count, last), (V)(detail::wrapping(a) << ((U)count & last)), V{});
}

template <class V>
MSCC_MATH V shift_right(V a, V count) {
  using U = detail::Unsigned<V>;
  const U last = detail::filled<U>(8 * detail::kWidth<V> - 1);
  const auto fits = less_equal((U)count, last);
  const V shifted = a >> (V)select(fits, (U)count, last);
  return detail::kIsSigned<V> ? shifted : select(fits, shifted, V{});
}

template <class V>
MSCC_MATH auto to_bool(V x) {
  return not_equal(x, V{});
}

template <class To, class M>
MSCC_MATH detail::Like<To, M> from_bool(M condition) {
  using Result = detail::Like<To, M>;
  if constexpr (detail::kIsScalar<M>) return static_cast<To>(condition);
  else if constexpr (__is_same(To, bool)) return condition;
  else return select(condition, detail::filled<Result>(1), Result{});
}

// Cheapest with a constant as the second operand, or an accumulator as the first.
template <class V>
MSCC_MATH V maximum(V a, V b) { return detail::extreme<true>(a, b); }
template <class V>
MSCC_MATH V minimum(V a, V b) { return detail::extreme<false>(a, b); }

template <class V>
MSCC_MATH V abs(V x) {
  using namespace detail;
  if constexpr (!kIsSigned<V>) return x;
  else if constexpr (!kIsFloat<V>) return maximum(x, negative(x));
  else return float_abs(x);
}

template <class V>
MSCC_MATH V sign(V x) {
  const V one = detail::filled<V>(1);
  if constexpr (!detail::kIsSigned<V>) return minimum(x, one);
  else if constexpr (!detail::kIsFloat<V>) return maximum(minimum(x, one), negative(one));
  else return select(less(V{}, abs(x)), detail::with_sign_of(one, x), abs(x));
}

}  // namespace
}  // namespace mscc
