// Arithmetic with NumPy's answers and no undefined behaviour, for scalars and vectors alike.
#pragma once

#include "logic.h"

namespace mscc {
namespace {

template <class V>
MSCC_INLINE V add(V a, V b) { return (V)(detail::wrapping(a) + detail::wrapping(b)); }
template <class V>
MSCC_INLINE V subtract(V a, V b) { return (V)(detail::wrapping(a) - detail::wrapping(b)); }
template <class V>
MSCC_INLINE V multiply(V a, V b) { return (V)(detail::wrapping(a) * detail::wrapping(b)); }
template <class V>
MSCC_INLINE V negative(V a) { return (V)(-detail::wrapping(a)); }
template <class V>
MSCC_INLINE V divide(V a, V b) { return a / b; }

namespace detail {

template <class V>
MSCC_INLINE Unsigned<V> sign_bit() {
  return filled<Unsigned<V>>(Element<Unsigned<V>>{1} << (8 * kWidth<V> - 1));
}

// `magnitude` must not be negative.
template <class V>
MSCC_INLINE V with_sign_of(V magnitude, V x) {
  return bit_cast<V>(bit_cast<Unsigned<V>>(magnitude) | (bit_cast<Unsigned<V>>(x) & sign_bit<V>()));
}

// The larger or smaller of two float registers. Gives `a` if either is NaN.
template <bool Larger, class V>
MSCC_INLINE V pick(V a, V b) {
#ifdef __SSE2__
#define MSCC_PICK(kind, ...) Larger ? __builtin_ia32_max##kind(__VA_ARGS__) : __builtin_ia32_min##kind(__VA_ARGS__)
  constexpr bool single = kWidth<V> == 4;
  if constexpr (sizeof(V) == 16 && single) return MSCC_PICK(ps, b, a);
  if constexpr (sizeof(V) == 16 && !single) return MSCC_PICK(pd, b, a);
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && single) return MSCC_PICK(ps256, b, a);
  if constexpr (sizeof(V) == 32 && !single) return MSCC_PICK(pd256, b, a);
#endif
#if MSCC_AVX512 && MSCC_GCC_X86
  if constexpr (sizeof(V) == 64 && single) return MSCC_PICK(ps512_mask, b, a, a, -1, 4);
  if constexpr (sizeof(V) == 64 && !single) return MSCC_PICK(pd512_mask, b, a, a, -1, 4);
#endif
#undef MSCC_PICK
#endif
  return (Larger ? b > a : b < a) ? b : a;
}

template <bool Larger, class V>
MSCC_INLINE V extreme(V a, V b) {
  if constexpr (kIsScalar<V> && !kIsFloat<V>) {
    return (Larger ? b > a : b < a) ? b : a;
  } else if constexpr (sizeof(V) > kVectorBytes || (kIsFloat<V> && sizeof(V) < 16)) {
    return by_register([](auto x, auto y) MSCC_LAMBDA { return extreme<Larger>(x, y); }, a, b);
  } else if constexpr (!kIsFloat<V>) {
    return (Larger ? b > a : b < a) ? b : a;
#if MSCC_GCC_NEON && __has_builtin(__builtin_aarch64_fmax_nanv4sf)
  } else if constexpr (kWidth<V> == 4) {
    return Larger ? __builtin_aarch64_fmax_nanv4sf(a, b) : __builtin_aarch64_fmin_nanv4sf(a, b);
#endif
  } else {
    // All ones is a NaN. For a constant `b` the test folds away and leaves one instruction.
    return (V)((Signed<V>)pick<Larger>(a, b) | (Signed<V>)(b != b));
  }
}

}  // namespace detail

// Cheapest with a constant as the second operand, or an accumulator as the first.
template <class V>
MSCC_INLINE V maximum(V a, V b) { return detail::extreme<true>(a, b); }
template <class V>
MSCC_INLINE V minimum(V a, V b) { return detail::extreme<false>(a, b); }

template <class V>
MSCC_INLINE detail::Element<V> reduce_maximum(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return maximum(a, b); }, v);
}

template <class V>
MSCC_INLINE detail::Element<V> reduce_minimum(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return minimum(a, b); }, v);
}

template <class V>
MSCC_INLINE V abs(V x) {
  using namespace detail;
  if constexpr (!kIsSigned<V>) return x;
  else if constexpr (!kIsFloat<V>) return maximum(x, negative(x));
  else if constexpr (!kIsScalar<V>) return (V)((Unsigned<V>)x & ~sign_bit<V>());
  else if constexpr (kWidth<V> == 4) return __builtin_fabsf(x);
  else return __builtin_fabs(x);
}

template <class V>
MSCC_INLINE V sign(V x) {
  const V one = detail::filled<V>(1);
  if constexpr (!detail::kIsSigned<V>) return minimum(x, one);
  else if constexpr (!detail::kIsFloat<V>) return maximum(minimum(x, one), negative(one));
  else return select(less(V{}, abs(x)), detail::with_sign_of(one, x), abs(x));
}

template <class V>
MSCC_INLINE V sqrt(V x) {
  using namespace detail;
  [[maybe_unused]] constexpr bool single = kWidth<V> == 4;
  if constexpr (kIsScalar<V>) {
    if constexpr (single) return __builtin_sqrtf(x);
    else return __builtin_sqrt(x);
  } else if constexpr (sizeof(V) < 16 || sizeof(V) > kVectorBytes) {
    return by_register([](auto v) MSCC_LAMBDA { return sqrt(v); }, x);
  } else {
#if MSCC_GCC_X86
    if constexpr (sizeof(V) == 16 && single) return __builtin_ia32_sqrtps(x);
    if constexpr (sizeof(V) == 16 && !single) return __builtin_ia32_sqrtpd(x);
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32 && single) return __builtin_ia32_sqrtps256(x);
    if constexpr (sizeof(V) == 32 && !single) return __builtin_ia32_sqrtpd256(x);
#endif
#if MSCC_AVX512
    if constexpr (sizeof(V) == 64 && single) return __builtin_ia32_sqrtps512_mask(x, x, -1, 4);
    if constexpr (sizeof(V) == 64 && !single) return __builtin_ia32_sqrtpd512_mask(x, x, -1, 4);
#endif
#else
    return generate<V>([&](int lane) MSCC_LAMBDA { return sqrt(x[lane]); });
#endif
  }
}

namespace detail {

// The values are x86's encoding.
enum Rounding { kToEven = 8, kDown = 9, kUp = 10, kToZero = 11 };

template <Rounding Mode, class V>
MSCC_INLINE V round_register(V x) {
  [[maybe_unused]] constexpr bool single = kWidth<V> == 4;
#ifdef __SSE4_1__
  if constexpr (sizeof(V) == 16 && single) return __builtin_ia32_roundps(x, Mode);
  if constexpr (sizeof(V) == 16 && !single) return __builtin_ia32_roundpd(x, Mode);
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && single) return __builtin_ia32_roundps256(x, Mode);
  if constexpr (sizeof(V) == 32 && !single) return __builtin_ia32_roundpd256(x, Mode);
#endif
#if MSCC_AVX512
  if constexpr (sizeof(V) == 64 && single) return __builtin_ia32_rndscaleps_mask(x, Mode, x, -1, 4);
  if constexpr (sizeof(V) == 64 && !single) return __builtin_ia32_rndscalepd_mask(x, Mode, x, -1, 4);
#endif
#elif defined(__aarch64__)
  return generate<V>([&](int lane) MSCC_LAMBDA {
    const Element<V> v = x[lane];
    if constexpr (Mode == kToEven) return Element<V>(single ? __builtin_rintf(v) : __builtin_rint(v));
    if constexpr (Mode == kDown) return Element<V>(single ? __builtin_floorf(v) : __builtin_floor(v));
    if constexpr (Mode == kUp) return Element<V>(single ? __builtin_ceilf(v) : __builtin_ceil(v));
    if constexpr (Mode == kToZero) return Element<V>(single ? __builtin_truncf(v) : __builtin_trunc(v));
  });
#else
  // From `whole` upwards floats have no fraction, so adding it rounds to the nearest integer.
  const V whole = filled<V>(single ? 0x1p23 : 0x1p52), size = abs(x);
  V rounded = (size + whole) - whole;
  if constexpr (Mode != kToEven) {
    const V below = rounded > size ? rounded - 1 : rounded, above = rounded < size ? rounded + 1 : rounded;
    rounded = Mode == kToZero ? below : ((Mode == kUp ? x > 0 : x < 0) ? above : below);
  }
  return size < whole ? with_sign_of(rounded, x) : x;
#endif
}

template <Rounding Mode, class V>
MSCC_INLINE V round_with(V x) {
  if constexpr (kIsFloat<V>) return by_register([](auto v) MSCC_LAMBDA { return round_register<Mode>(v); }, x);
  else return x;
}

}  // namespace detail

template <class V>
MSCC_INLINE V floor(V x) { return detail::round_with<detail::kDown>(x); }
template <class V>
MSCC_INLINE V ceil(V x) { return detail::round_with<detail::kUp>(x); }
template <class V>
MSCC_INLINE V trunc(V x) { return detail::round_with<detail::kToZero>(x); }
template <class V>
MSCC_INLINE V round(V x) { return detail::round_with<detail::kToEven>(x); }

}  // namespace
}  // namespace mscc
