// What a target without vectors puts under basic.h: one lane's operations, and its C library's math functions.
#pragma once

#include "traits.h"

#ifdef __CUDACC__
#define MSCC_LIBM(name) ::name
#else
#define MSCC_LIBM(name) __builtin_##name
#endif
#define MSCC_LONG_MATH MSCC_ANYWHERE inline

namespace mscc {
namespace {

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

MSCC_UNARY(sqrt) MSCC_UNARY(expm1) MSCC_UNARY(log) MSCC_UNARY(log1p) MSCC_UNARY(erf) MSCC_UNARY(erfc)
MSCC_UNARY(sin) MSCC_UNARY(cos) MSCC_UNARY(tan) MSCC_UNARY(asin) MSCC_UNARY(acos) MSCC_UNARY(atan)
MSCC_UNARY(sinh) MSCC_UNARY(cosh) MSCC_UNARY(fabs)
MSCC_UNARY(asinh) MSCC_UNARY(acosh) MSCC_UNARY(atanh) MSCC_UNARY(exp2) MSCC_UNARY(log2) MSCC_UNARY(log10)
MSCC_UNARY(cbrt) MSCC_BINARY(atan2) MSCC_BINARY(hypot) MSCC_BINARY(copysign)
MSCC_ROUNDING(floor, floor) MSCC_ROUNDING(ceil, ceil) MSCC_ROUNDING(trunc, trunc) MSCC_ROUNDING(round, rint)

template <class T> MSCC_MATH T select(bool condition, T a, T b) { return condition ? a : b; }

// a * b + sum, with one rounding for floats. A microcontroller without that instruction would take a long call for it.
template <class T>
MSCC_MATH T multiply_add(T a, T b, T sum) {
  return T(detail::wrapping(a) * detail::wrapping(b) + detail::wrapping(sum));
}
#if !defined(MSCC_FREESTANDING) || defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA) || defined(__riscv_flen)
MSCC_MATH float multiply_add(float a, float b, float sum) { return MSCC_LIBM(fmaf)(a, b, sum); }
#endif
#if !defined(MSCC_FREESTANDING) || defined(__FP_FAST_FMA)
MSCC_MATH double multiply_add(double a, double b, double sum) { return MSCC_LIBM(fma)(a, b, sum); }
#endif

namespace detail {

template <class To, class From>
MSCC_MATH To bit_cast(From x) {
  To result;
  MSCC_LIBM(memcpy)(&result, &x, sizeof result);  // With -ffreestanding, a plain one would be a call.
  return result;
}

}  // namespace detail

#ifdef MSCC_FREESTANDING
// Networks spend their time in these two, which a small C library makes three times as long. exp.h and hyperbolic.h
// explain the methods. Adding 1.5 * 2^23 rounds a float to an integer, and leaves that in the sum's low bits.
inline float exp(float x) {
  constexpr float kOffset = 0x1.8p23f + 254;
  x = x > 170 ? 170 : x < -170 ? -170 : x;
  const float biased = multiply_add(x, 1.442695f, kOffset), n = biased - kOffset;
  const float r = multiply_add(n, -1.4286068e-6f, multiply_add(n, -0x1.62e4p-1f, x));
  const float high = multiply_add(multiply_add(multiply_add(0.001387066f, r, 0.008366261f), r, 0.041667435f), r, 0.16666546f);
  const float reduced = 1 + multiply_add(r * r, multiply_add(high, r, 0.49999997f), r);
  const uint32_t bits = detail::bit_cast<uint32_t>(biased), first = bits >> 1 << 23;
  return reduced * detail::bit_cast<float>(first) * detail::bit_cast<float>((bits << 23) - first);
}

inline float tanh(float x) {
  constexpr float kOffset = 0x1.8p23f + 127;
  if (fabs(x) > 10) return copysign(1.0f, x);
  const float biased = multiply_add(x, -2.88539f, kOffset), r = multiply_add(kOffset - biased, -0.3465736f, x);
  const float small = r * multiply_add(multiply_add(0.13110562f, r * r, -0.33331272f), r * r, 1.0f);
  const float scale = detail::bit_cast<float>(detail::bit_cast<uint32_t>(biased) << 23), above = scale + 1, below = scale - 1;
  return multiply_add(small, above, -below) / multiply_add(-small, below, above);
}

inline double exp(double x) { return __builtin_exp(x); }
inline double tanh(double x) { return __builtin_tanh(x); }
#else
MSCC_UNARY(exp) MSCC_UNARY(tanh)
#endif

template <class T>
MSCC_MATH T sigmoid(T x) {
  const T decay = exp(-fabs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

namespace detail {

template <class F, class T> MSCC_MATH bool compare(F test, T a, T b) { return test(a, b); }
template <bool Larger, class T> MSCC_MATH T extreme(T a, T b) { return (Larger ? b > a : b < a) || b != b ? b : a; }
template <class T> MSCC_MATH T float_abs(T x) { return fabs(x); }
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
