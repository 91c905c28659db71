// The 16-bit storage formats on single numbers: loaded as float, and rounded to nearest even when stored.
#pragma once

#include "math.h"

namespace mscc {
namespace {

struct half {
  uint16_t bits;
};

struct bfloat {
  uint16_t bits;
};

namespace detail {

// Truncates and sets the last bit if anything was lost, so that a second rounding still sees which side it was on.
MSCC_MATH float round_to_odd_float(double x) {
  const float nearest = static_cast<float>(x);
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - (fabs(x) < fabs(nearest))) | (x != nearest));
}

}  // namespace detail

MSCC_MATH float to_float(half x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t size = x.bits & 0x7fff, word = size < 0x7c00 ? (size << 13) + ((127 - 15) << 23) : size << 13 | 0x7f800000;
  const float magnitude = size < 0x400 ? size * 0x1p-24f : detail::bit_cast<float>(word);
  return x.bits >> 15 ? -magnitude : magnitude;
#endif
}

MSCC_MATH half to_half(float x) {
  half narrow;
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
#else
  const float size = minimum(fabs(x), 65536.0f);
  const uint32_t word = detail::bit_cast<uint32_t>(size), normal = (word - ((127 - 15) << 23) + 0xfff + (word >> 13 & 1)) >> 13;
  const uint32_t subnormal = detail::bit_cast<uint32_t>(size + 0.5f) & 0x7ff;  // Floats just above 0.5 are spaced alike.
  narrow.bits = (x != x ? 0x7e00 : size < 0x1p-14f ? subnormal : normal) | (detail::bit_cast<uint32_t>(x) >> 16 & 0x8000);
#endif
  return narrow;
}

MSCC_MATH half to_half(double x) { return to_half(detail::round_to_odd_float(x)); }

MSCC_MATH float to_float(bfloat x) { return detail::bit_cast<float>(uint32_t{x.bits} << 16); }

MSCC_MATH bfloat to_bfloat(float x) {
  const uint32_t word = detail::bit_cast<uint32_t>(x);
  return {static_cast<uint16_t>((x != x ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16)};
}

MSCC_MATH bfloat to_bfloat(double x) { return to_bfloat(detail::round_to_odd_float(x)); }

template <class T> MSCC_MATH float round_to_half(T x) { return to_float(to_half(x)); }
template <class T> MSCC_MATH float round_to_bfloat(T x) { return to_float(to_bfloat(x)); }

}  // namespace
}  // namespace mscc
