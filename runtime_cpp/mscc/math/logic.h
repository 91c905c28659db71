// Comparisons, selection and bit operations, for scalars and vectors alike.
#pragma once

#include "simd.h"

namespace mscc {
namespace {
namespace detail {

// GCC compares and selects lane by lane in a vector wider than a register, so those are split first.
template <class F, class V>
MSCC_INLINE Like<bool, V> compare(F test, V a, V b) {
  if constexpr (kIsScalar<V>) {
    return test(a, b);
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(compare(test, low_half(a), low_half(b)), compare(test, high_half(a), high_half(b)));
  } else {
    return convert<int32_t>((Signed<V>)test(a, b));
  }
}

}  // namespace detail

template <class V>
MSCC_INLINE auto equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x == y; }, a, b);
}

template <class V>
MSCC_INLINE auto not_equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x != y; }, a, b);
}

template <class V>
MSCC_INLINE auto less(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x < y; }, a, b);
}

template <class V>
MSCC_INLINE auto less_equal(V a, V b) {
  return detail::compare([](auto x, auto y) MSCC_LAMBDA { return x <= y; }, a, b);
}

template <class M, class V>
MSCC_INLINE V select(M condition, V a, V b) {
  using namespace detail;
  if constexpr (kIsScalar<M>) {
    return condition ? a : b;
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(select(low_half(condition), low_half(a), low_half(b)),
                select(high_half(condition), high_half(a), high_half(b)));
  } else {
    const Signed<V> mask = convert<Element<Signed<V>>>(condition);
#ifdef __SSE4_1__
    return mask < 0 ? a : b;  // A blend reads the sign bit, so this costs no comparison.
#else
    return (V)(((Signed<V>)a & mask) | ((Signed<V>)b & ~mask));
#endif
  }
}

template <class V>
MSCC_INLINE V bitwise_and(V a, V b) { return a & b; }
template <class V>
MSCC_INLINE V bitwise_or(V a, V b) { return a | b; }
template <class V>
MSCC_INLINE V bitwise_xor(V a, V b) { return a ^ b; }
template <class V>
MSCC_INLINE V bitwise_not(V a) { return ~a; }
MSCC_INLINE bool bitwise_not(bool a) { return !a; }

template <class M>
MSCC_INLINE M logical_and(M a, M b) { return a & b; }
template <class M>
MSCC_INLINE M logical_or(M a, M b) { return a | b; }
template <class M>
MSCC_INLINE M logical_xor(M a, M b) { return a ^ b; }
template <class M>
MSCC_INLINE M logical_not(M a) { return bitwise_not(a); }

// A negative count is a huge unsigned one, and shifts every bit out.
template <class V>
MSCC_INLINE V shift_left(V a, V count) {
  using U = detail::Unsigned<V>;
  const U last = detail::filled<U>(8 * detail::kWidth<V> - 1);
  return select(less_equal((U)count, last), (V)(detail::wrapping(a) << ((U)count & last)), V{});
}

template <class V>
MSCC_INLINE V shift_right(V a, V count) {
  using U = detail::Unsigned<V>;
  const U last = detail::filled<U>(8 * detail::kWidth<V> - 1);
  const auto fits = less_equal((U)count, last);
  const V shifted = a >> (V)select(fits, (U)count, last);
  return detail::kIsSigned<V> ? shifted : select(fits, shifted, V{});
}

template <class V>
MSCC_INLINE auto to_bool(V x) {
  return not_equal(x, V{});
}

template <class To, class M>
MSCC_INLINE detail::Like<To, M> from_bool(M condition) {
  using Result = detail::Like<To, M>;
  if constexpr (detail::kIsScalar<M>) return static_cast<To>(condition);
  else if constexpr (__is_same(To, bool)) return condition;
  else return select(condition, detail::filled<Result>(1), Result{});
}

}  // namespace
}  // namespace mscc
