// float16 as a storage format: it is loaded as float, and rounded to nearest even when stored.
#pragma once

#include "composite.h"

namespace mscc {
namespace {

struct half {
  uint16_t bits;
};

namespace detail {

// Truncates and sets the last bit if anything was lost, so that a second rounding still sees which side it was on.
template <class V>
MSCC_MATH Like<float, V> round_to_odd_float(V x) {
  const auto nearest = convert<float>(x);
  const V back = convert<double>(nearest);
  const auto truncated = bit_cast<Like<uint32_t, V>>(nearest) - from_bool<uint32_t>(less(abs(x), abs(back)));
  return bit_cast<Like<float, V>>(truncated | from_bool<uint32_t>(not_equal(x, back)));
}

template <class H>
MSCC_MATH Like<float, H> widen_half_in_software(H bits) {
  using V = Like<float, H>;
  const auto size = convert<int32_t>(bits) & 0x7fff;
  const V normal = bit_cast<V>((size << 13) + ((127 - 15) << 23)), special = bit_cast<V>((size << 13) | 0x7f800000);
  const V magnitude = size < 0x400 ? convert<float>(size) * 0x1p-24f : size < 0x7c00 ? normal : special;
  return with_sign_of(magnitude, bit_cast<V>(convert<uint32_t>(bits) << 16));
}

template <class V>
MSCC_MATH Like<uint16_t, V> narrow_to_half_in_software(V x) {
  using Bits = Like<uint32_t, V>;
  const V size = minimum(abs(x), filled<V>(65536));
  const Bits word = bit_cast<Bits>(size), normal = (word - ((127 - 15) << 23) + 0xfff + (word >> 13 & 1)) >> 13;
  const Bits subnormal = bit_cast<Bits>(size + 0.5f) & 0x7ff;  // Floats just above 0.5 are spaced like subnormal halves.
  const Bits magnitude = x != x ? filled<Bits>(0x7e00) : size < 0x1p-14f ? subnormal : normal;
  return convert<uint16_t>(magnitude | (bit_cast<Bits>(x) >> 16 & 0x8000));
}

}  // namespace detail

#ifdef MSCC_SCALAR_MATH

MSCC_MATH float to_float(half x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  return detail::widen_half_in_software(x.bits);
#endif
}

MSCC_MATH half to_half(float x) {
#ifdef __CUDA_ARCH__
  half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
#else
  return {detail::narrow_to_half_in_software(x)};
#endif
}

MSCC_MATH half to_half(double x) { return to_half(detail::round_to_odd_float(x)); }
template <class T> MSCC_MATH float round_to_half(T x) { return to_float(to_half(x)); }

#else

namespace detail {

template <class H>
MSCC_INLINE Like<float, H> widen_half(H bits) {
  using V = Like<float, H>;
  constexpr int L = kLanes<H>;
  if constexpr (L < 4) {
    return low_half(widen_half(join(bits, bits)));
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(widen_half(low_half(bits)), widen_half(high_half(bits)));
  } else {
#if defined(__F16C__) && MSCC_GCC_X86
    if constexpr (L == 4) return __builtin_ia32_vcvtph2ps(padded<Vec<short, 8>>(bits));
    if constexpr (L == 8) return __builtin_ia32_vcvtph2ps256((Vec<short, 8>)bits);
#if MSCC_AVX512
    if constexpr (L == 16) return __builtin_ia32_vcvtph2ps512_mask((Vec<short, 16>)bits, V{}, -1, 4);
#endif
#elif MSCC_GCC_NEON && __has_builtin(__builtin_aarch64_float_extend_lo_v4sf)
    return __builtin_aarch64_float_extend_lo_v4sf((Vec<__fp16, L>)bits);
#elif defined(__F16C__) || defined(__aarch64__)
    return __builtin_convertvector((Vec<__fp16, L>)bits, V);
#else
    return widen_half_in_software(bits);
#endif
  }
}

template <class V>
MSCC_INLINE Like<uint16_t, V> narrow_to_half(V x) {
  constexpr int L = kLanes<V>;
  if constexpr (kWidth<V> == 8) {
    return narrow_to_half(round_to_odd_float(x));
  } else if constexpr (L < 4) {
    return low_half(narrow_to_half(join(x, x)));
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(narrow_to_half(low_half(x)), narrow_to_half(high_half(x)));
  } else {
#ifdef __F16C__
    if constexpr (L == 4) return (Vec<uint16_t, L>)low_half(__builtin_ia32_vcvtps2ph(x, 0));
    if constexpr (L == 8) return (Vec<uint16_t, L>)__builtin_ia32_vcvtps2ph256(x, 0);
#if MSCC_AVX512
    if constexpr (L == 16) return (Vec<uint16_t, L>)__builtin_ia32_vcvtps2ph512_mask(x, 0, Vec<short, 16>{}, -1);
#endif
#elif MSCC_GCC_NEON && __has_builtin(__builtin_aarch64_float_truncate_lo_v4hf)
    return (Vec<uint16_t, L>)__builtin_aarch64_float_truncate_lo_v4hf(x);
#elif defined(__aarch64__)
    return (Vec<uint16_t, L>)__builtin_convertvector(x, Vec<__fp16, L>);
#else
    return narrow_to_half_in_software(x);
#endif
  }
}

template <>
struct Storage<half> {
  using Stored = uint16_t;
  using Value = float;
  template <class H>
  static MSCC_INLINE Like<float, H> decode(H bits) { return widen_half(bits); }
  template <class V>
  static MSCC_INLINE Like<uint16_t, V> encode(V x) { return narrow_to_half(x); }
};

}  // namespace detail

// A template only so that programs without float16 do not pay for compiling it.
template <int L = 4>
MSCC_INLINE float to_float(half x) {
  return detail::widen_half(splat<L>(x.bits))[0];
}

template <class T>
MSCC_INLINE half to_half(T x) {
  static_assert(detail::kIsFloat<T>);
  return {detail::narrow_to_half(splat<16 / sizeof(T)>(x))[0]};
}

// Returns the nearest float16 to a float or a double, as a float.
template <class V>
MSCC_INLINE detail::Like<float, V> round_to_half(V x) {
  if constexpr (detail::kIsScalar<V>) return round_to_half(splat<16 / sizeof(V)>(x))[0];
  else return detail::widen_half(detail::narrow_to_half(x));
}

#endif

}  // namespace
}  // namespace mscc
