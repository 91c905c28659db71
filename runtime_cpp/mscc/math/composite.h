// Division, powers and casts, whose edge cases follow NumPy. They are written once, over each target's basic operations.
#pragma once

#include "basic.h"

#ifndef MSCC_SCALAR_MATH
#include "fmod.h"
#include "power.h"
#endif

namespace mscc {
namespace {
namespace detail {

// Puts 1 in place of the divisors that can trap, 0 and -1.
template <class V>
MSCC_MATH V safe_divisor(V b) {
  const V one = filled<V>(1);
  if constexpr (kIsSigned<V>) return select(less_equal((Unsigned<V>)add(b, one), (Unsigned<V>)one), one, b);
  else return maximum(b, one);
}

// Says whether C's remainder `rest` has the wrong sign for Python's.
template <class V>
MSCC_MATH auto opposes(V rest, V b) {
  return logical_and(to_bool(rest), logical_xor(less(rest, V{}), less(b, V{})));
}

}  // namespace detail

template <class V>
MSCC_MATH V trunc_divide(V a, V b) {
  const V divisor = detail::safe_divisor(b);
  return select(equal(divisor, b), (V)(a / divisor), multiply(a, b));  // The product suits both 0 and -1.
}

template <class V>
MSCC_MATH V fmod(V a, V b) {
  if constexpr (detail::kIsFloat<V>) return detail::float_fmod(a, b);
  else return a % detail::safe_divisor(b);
}

template <class V>
MSCC_MATH V remainder(V a, V b) {
  const V rest = fmod(a, b), result = select(detail::opposes(rest, b), add(rest, b), rest);
  if constexpr (detail::kIsFloat<V>) return detail::with_sign_of(abs(result), b);
  else return result;
}

template <class V>
MSCC_MATH V floor_divide(V a, V b) {
  const V rest = fmod(a, b), borrow = from_bool<detail::Element<V>>(detail::opposes(rest, b));
  if constexpr (detail::kIsFloat<V>) {
    // floor(a / b) is one too many when the quotient rounds up to an integer, as in 1 // 0.1.
    const V quotient = (a - rest) / b - borrow, below = floor(quotient), plain = a / b;
    const V nearest = select(less(detail::filled<V>(0.5), quotient - below), below + 1, below);
    return select(to_bool(b), detail::with_sign_of(abs(nearest), plain), plain);
  } else {
    return subtract(trunc_divide(a, b), borrow);
  }
}

namespace detail {

template <class T>
MSCC_ANYWHERE inline T integer_power(T base, T exponent) {
  if (less(exponent, T{}) && abs(base) != 1) return 0;
  T result = 1;
  for (Unsigned<T> bits = exponent; bits; bits >>= 1, base = multiply(base, base)) {
    if (bits & 1) result = multiply(result, base);
  }
  return result;
}

}  // namespace detail

template <class V>
MSCC_MATH V power(V base, V exponent) {
  if constexpr (detail::kIsFloat<V>) return detail::float_power(base, exponent);
  else return detail::by_lane([](auto x, auto y) { return detail::integer_power(x, y); }, base, exponent);
}

// A cast from float to integer truncates and saturates, and NaN gives 0. One between integers wraps.
template <class To, class V>
MSCC_MATH detail::Like<To, V> cast(V x) {
  using namespace detail;
  if constexpr (__is_same(To, bool)) {
    return to_bool(x);
  } else if constexpr (kIsFloat<V> && !kIsFloat<To>) {
    constexpr To largest = ~uint64_t{0} >> (64 - 8 * sizeof(To) + kIsSigned<To>);
    constexpr Element<V> limit = Element<V>(largest / 2 + 1) * 2;  // Exact, unlike `largest` as a float.
    const V safe = select(less(x, filled<V>(limit)), maximum(x, filled<V>(kIsSigned<To> ? -limit : 0)), V{});
    return select(less_equal(filled<V>(limit), x), filled<Like<To, V>>(largest), convert<To>(safe));
  } else {
    return convert<To>(x);
  }
}

}  // namespace
}  // namespace mscc
