// The operations of elementwise.h on single numbers, for the GPU and for the host code beside it.
// nvcc cannot read the CPU's vector types. The edge cases are the same, and the math functions are CUDA's own.
#pragma once

#include "platform.h"

#ifdef __CUDACC__
#define MSCC_MATH __host__ __device__ __forceinline__
#define MSCC_LIBM(name) ::name
#else
#define MSCC_MATH inline
#define MSCC_LIBM(name) __builtin_##name
#endif

namespace mscc {
namespace {

template <class T>
constexpr T infinity = static_cast<T>(__builtin_huge_valf());
template <class T>
constexpr T not_a_number = static_cast<T>(__builtin_nanf(""));

namespace detail {

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0) && T(0.5) != T(1);
template <class T>
constexpr bool kIsSigned = T(-1) < T(1);

// The type in which arithmetic on T cannot overflow into undefined behaviour.
template <class T>
MSCC_MATH auto wrapping(T x) {
  if constexpr (kIsFloat<T>) return x;
  else if constexpr (sizeof(T) == 8) return static_cast<uint64_t>(x);
  else return static_cast<uint32_t>(x);
}

template <class To, class From>
MSCC_MATH To bit_cast(From x) {
  To result;
  memcpy(&result, &x, sizeof result);
  return result;
}

}  // namespace detail

#define MSCC_UNARY(name)                                       \
  MSCC_MATH float name(float x) { return MSCC_LIBM(name##f)(x); } \
  MSCC_MATH double name(double x) { return MSCC_LIBM(name)(x); }
#define MSCC_BINARY(name, libm)                                                  \
  MSCC_MATH float name(float a, float b) { return MSCC_LIBM(libm##f)(a, b); } \
  MSCC_MATH double name(double a, double b) { return MSCC_LIBM(libm)(a, b); }
#define MSCC_ROUNDING(name, libm)                               \
  template <class T>                                            \
  MSCC_MATH T name(T x) { return x; }                           \
  MSCC_MATH float name(float x) { return MSCC_LIBM(libm##f)(x); } \
  MSCC_MATH double name(double x) { return MSCC_LIBM(libm)(x); }

MSCC_UNARY(sqrt) MSCC_UNARY(exp) MSCC_UNARY(expm1) MSCC_UNARY(log) MSCC_UNARY(log1p) MSCC_UNARY(erf) MSCC_UNARY(erfc)
MSCC_UNARY(sin) MSCC_UNARY(cos) MSCC_UNARY(tan) MSCC_UNARY(asin) MSCC_UNARY(acos) MSCC_UNARY(atan)
MSCC_UNARY(sinh) MSCC_UNARY(cosh) MSCC_UNARY(tanh) MSCC_UNARY(fabs)
MSCC_BINARY(atan2, atan2) MSCC_BINARY(power, pow) MSCC_BINARY(fmod, fmod) MSCC_BINARY(copysign, copysign)
MSCC_ROUNDING(floor, floor) MSCC_ROUNDING(ceil, ceil) MSCC_ROUNDING(trunc, trunc) MSCC_ROUNDING(round, rint)

template <class T> MSCC_MATH T add(T a, T b) { return T(detail::wrapping(a) + detail::wrapping(b)); }
template <class T> MSCC_MATH T subtract(T a, T b) { return T(detail::wrapping(a) - detail::wrapping(b)); }
template <class T> MSCC_MATH T multiply(T a, T b) { return T(detail::wrapping(a) * detail::wrapping(b)); }
template <class T> MSCC_MATH T negative(T a) { return T(-detail::wrapping(a)); }
template <class T> MSCC_MATH T divide(T a, T b) { return a / b; }
template <class T> MSCC_MATH T maximum(T a, T b) { return b > a || b != b ? b : a; }
template <class T> MSCC_MATH T minimum(T a, T b) { return b < a || b != b ? b : a; }
template <class T> MSCC_MATH bool equal(T a, T b) { return a == b; }
template <class T> MSCC_MATH bool not_equal(T a, T b) { return a != b; }
template <class T> MSCC_MATH bool less(T a, T b) { return a < b; }
template <class T> MSCC_MATH bool less_equal(T a, T b) { return a <= b; }
template <class T> MSCC_MATH T select(bool condition, T a, T b) { return condition ? a : b; }
template <class T> MSCC_MATH T bitwise_and(T a, T b) { return a & b; }
template <class T> MSCC_MATH T bitwise_or(T a, T b) { return a | b; }
template <class T> MSCC_MATH T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> MSCC_MATH T bitwise_not(T a) { return ~a; }
template <class T> MSCC_MATH bool to_bool(T x) { return x != T{}; }
template <class T> MSCC_MATH T from_bool(bool condition) { return condition; }
MSCC_MATH bool bitwise_not(bool a) { return !a; }
MSCC_MATH bool logical_and(bool a, bool b) { return a & b; }
MSCC_MATH bool logical_or(bool a, bool b) { return a | b; }
MSCC_MATH bool logical_xor(bool a, bool b) { return a ^ b; }
MSCC_MATH bool logical_not(bool a) { return !a; }

// a * b + sum, with one rounding for floats.
template <class T> MSCC_MATH T multiply_add(T a, T b, T sum) { return add(multiply(a, b), sum); }
MSCC_MATH float multiply_add(float a, float b, float sum) { return MSCC_LIBM(fmaf)(a, b, sum); }
MSCC_MATH double multiply_add(double a, double b, double sum) { return MSCC_LIBM(fma)(a, b, sum); }

template <class T>
MSCC_MATH T abs(T x) {
  if constexpr (detail::kIsFloat<T>) return fabs(x);
  else return less(x, T{}) ? negative(x) : x;
}

template <class T>
MSCC_MATH T sign(T x) {
  return x > 0 ? T(1) : less(x, T{}) ? T(-1) : abs(x);
}

template <class T>
MSCC_MATH T sigmoid(T x) {
  const T decay = exp(-fabs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

// A negative count is a huge unsigned one, and shifts every bit out.
template <class T>
MSCC_MATH T shift_left(T a, T count) {
  return static_cast<uint64_t>(count) < 8 * sizeof(T) ? T(detail::wrapping(a) << count) : T{};
}

template <class T>
MSCC_MATH T shift_right(T a, T count) {
  return static_cast<uint64_t>(count) < 8 * sizeof(T) ? T(a >> count) : less(a, T{}) ? T(-1) : T{};
}

namespace detail {

template <class T>
MSCC_MATH bool traps(T divisor) { return divisor == 0 || (kIsSigned<T> && divisor == T(-1)); }

// Whether C's remainder `rest` has the wrong sign for Python's.
template <class T>
MSCC_MATH bool opposes(T rest, T b) { return rest != 0 && less(rest, T{}) != less(b, T{}); }

}  // namespace detail

template <class T> MSCC_MATH T trunc_divide(T a, T b) { return detail::traps(b) ? multiply(a, b) : T(a / b); }
template <class T> MSCC_MATH T fmod(T a, T b) { return detail::traps(b) ? T{} : T(a % b); }

template <class T>
MSCC_MATH T remainder(T a, T b) {
  const T rest = fmod(a, b), result = detail::opposes(rest, b) ? add(rest, b) : rest;
  if constexpr (detail::kIsFloat<T>) return copysign(result, b);
  else return result;
}

template <class T>
MSCC_MATH T floor_divide(T a, T b) {
  const T rest = fmod(a, b), borrow = detail::opposes(rest, b);
  if constexpr (detail::kIsFloat<T>) {
    const T quotient = (a - rest) / b - borrow, below = floor(quotient);
    return b == 0 ? a / b : copysign(quotient - below > T(0.5) ? below + 1 : below, a / b);
  } else {
    return subtract(trunc_divide(a, b), borrow);
  }
}

template <class T>
MSCC_MATH T power(T base, T exponent) {
  if (less(exponent, T{}) && abs(base) != 1) return 0;
  T result = 1;
  for (auto bits = detail::wrapping(exponent); bits; bits >>= 1, base = multiply(base, base)) {
    if (bits & 1) result = multiply(result, base);
  }
  return result;
}

// From float to integer: truncates and saturates, and NaN gives 0. Between integers: wraps.
template <class To, class T>
MSCC_MATH To cast(T x) {
  if constexpr (detail::kIsFloat<T> && !detail::kIsFloat<To>) {
    constexpr To largest = ~uint64_t{0} >> (64 - 8 * sizeof(To) + detail::kIsSigned<To>);
    constexpr T limit = T(largest / 2 + 1) * 2;  // Exact, unlike `largest` as a float.
    return x >= limit ? largest : x != x ? To{} : static_cast<To>(maximum(x, detail::kIsSigned<To> ? -limit : T{}));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace
}  // namespace mscc

#include "half.h"
