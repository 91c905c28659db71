// The basic operations of ../math/elementwise.h on single numbers, for the GPU and for the host code beside it.
// nvcc cannot read the CPU's vector types. The edge cases are the same, and the math functions are CUDA's own.
#pragma once

#include <type_traits>

#include "platform.h"

#ifdef __CUDACC__
#define MSCC_MATH __host__ __device__ __forceinline__
#define MSCC_LIBM(name) ::name
#else
#define MSCC_MATH inline
#define MSCC_LIBM(name) __builtin_##name
#endif
#define MSCC_LONG_MATH MSCC_ANYWHERE inline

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

// Converts to the type in which arithmetic on T cannot overflow into undefined behaviour.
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
#define MSCC_BINARY(name)                                                        \
  MSCC_MATH float name(float a, float b) { return MSCC_LIBM(name##f)(a, b); } \
  MSCC_MATH double name(double a, double b) { return MSCC_LIBM(name)(a, b); }
#define MSCC_ROUNDING(name, libm)                               \
  template <class T>                                            \
  MSCC_MATH T name(T x) { return x; }                           \
  MSCC_MATH float name(float x) { return MSCC_LIBM(libm##f)(x); } \
  MSCC_MATH double name(double x) { return MSCC_LIBM(libm)(x); }

MSCC_UNARY(sqrt) MSCC_UNARY(exp) MSCC_UNARY(expm1) MSCC_UNARY(log) MSCC_UNARY(log1p) MSCC_UNARY(erf) MSCC_UNARY(erfc)
MSCC_UNARY(sin) MSCC_UNARY(cos) MSCC_UNARY(tan) MSCC_UNARY(asin) MSCC_UNARY(acos) MSCC_UNARY(atan)
MSCC_UNARY(sinh) MSCC_UNARY(cosh) MSCC_UNARY(tanh) MSCC_UNARY(fabs)
MSCC_UNARY(asinh) MSCC_UNARY(acosh) MSCC_UNARY(atanh) MSCC_UNARY(exp2) MSCC_UNARY(log2) MSCC_UNARY(log10)
MSCC_UNARY(cbrt) MSCC_BINARY(atan2) MSCC_BINARY(hypot) MSCC_BINARY(copysign)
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

// With these, composite.h, special.h, half.h and bfloat.h in ../math/ treat a number as a vector of one lane.
namespace detail {

template <class T> using Element = T;
template <class To, class T> using Like = To;
template <class T> using Unsigned = std::make_unsigned_t<T>;
template <class T> constexpr int kWidth = sizeof(T);
template <class T> MSCC_MATH T filled(T x) { return x; }
template <class To, class T> MSCC_MATH To convert(T x) { return static_cast<To>(x); }
template <class T> MSCC_MATH T with_sign_of(T magnitude, T x) { return copysign(magnitude, x); }
template <class F, class T> MSCC_MATH T by_lane(F f, T a, T b) { return f(a, b); }
template <class F, class T> MSCC_MATH T by_register(F f, T x) { return f(x); }
MSCC_MATH bool any(bool holds) { return holds; }
MSCC_MATH float float_fmod(float a, float b) { return MSCC_LIBM(fmodf)(a, b); }
MSCC_MATH double float_fmod(double a, double b) { return MSCC_LIBM(fmod)(a, b); }
MSCC_MATH float float_power(float a, float b) { return MSCC_LIBM(powf)(a, b); }
MSCC_MATH double float_power(double a, double b) { return MSCC_LIBM(pow)(a, b); }

}  // namespace detail

template <int Halves, class T>
MSCC_MATH T constant_power(T x) {
  return detail::float_power(x, T(Halves) / 2);
}

}  // namespace
}  // namespace mscc
