// The CPU's square roots, rounding and extremes across lanes, for scalars and vectors alike.
#pragma once

#include "basic.h"

namespace mscc {
namespace {

template <class V>
MSCC_INLINE detail::Element<V> reduce_maximum(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return maximum(a, b); }, v);
}

template <class V>
MSCC_INLINE detail::Element<V> reduce_minimum(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return minimum(a, b); }, v);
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
