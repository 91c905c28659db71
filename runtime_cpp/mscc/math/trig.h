// Trigonometric functions and their inverses.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// Past this, the parts of pi / 2 below are too short to reduce an angle.
constexpr float kLargestFastAngle = 0x1p17f;

// x - n pi / 2. Every part is positive, which keeps the sign of a zero.
template <class V>
MSCC_INLINE V subtract_quarter_turns(V x, V n) {
  if constexpr (kHasFma) {
    return add_scaled(add_scaled(add_scaled(x, n, -0x1.921fb4p0f), n, -0x1.4442dp-24f), n, -0x1.84698ap-48f);
  } else {
    const auto turns = convert<double>(n);
    return convert<float>(convert<double>(x) - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a626331p-34);
  }
}

// Leaves the other lanes alone, so that no result depends on its neighbours.
template <bool Cosine, class V>
__attribute__((noinline, cold, const)) V redo_huge_angles(V x, V result) {
  for (int lane = 0; lane < kLanes<V>; ++lane) {
    const double angle = x[lane];
    if (__builtin_fabs(angle) > kLargestFastAngle) result[lane] = Cosine ? __builtin_cos(angle) : __builtin_sin(angle);
  }
  return result;
}

// All the arithmetic comes before the branch and ignores `Cosine`, so the sine and cosine of one angle share it.
// GCC 12 on NEON does not merge the two, and computes everything twice.
template <bool Cosine, class V>
MSCC_INLINE V sine_or_cosine(V x) {
  using Bits = Unsigned<V>;
  const V biased = polynomial(x, kRounder, 0.636619772f), r = subtract_quarter_turns(x, biased - kRounder);
  const V square = r * r;
  const V sine = r * polynomial(square, 1.0f, -0.16666654f, 0.008332095f, -0.0001950554f);
  const V cosine = polynomial(square, 1.0f, -0.49999872f, 0.041654967f, -0.001358095f);
  const Bits odd = (Bits)biased << 31, opposite = (Bits)biased >> 1 << 31;
  const V chosen = (Signed<V>)odd < 0 ? (Cosine ? sine : cosine) : (Cosine ? cosine : sine);
  const V result = (V)((Bits)chosen ^ (Cosine ? opposite ^ odd : opposite));
  if (__builtin_expect(reduce_logical_or(abs(x) > kLargestFastAngle), 0)) return redo_huge_angles<Cosine>(x, result);
  return result;
}

template <class V>
MSCC_INLINE V sin_register(V x) { return sine_or_cosine<false>(x); }
template <class V>
MSCC_INLINE V cos_register(V x) { return sine_or_cosine<true>(x); }

}  // namespace detail

MSCC_VECTOR_FUNCTION(sin, __builtin_sin)
MSCC_VECTOR_FUNCTION(cos, __builtin_cos)
MSCC_LIBM_FUNCTION(tan)
MSCC_LIBM_FUNCTION(asin)
MSCC_LIBM_FUNCTION(acos)
MSCC_LIBM_FUNCTION(atan)

template <class V>
MSCC_INLINE V atan2(V y, V x) {
  using namespace detail;
  if constexpr (kWidth<V> == 4) return by_lane([](float a, float b) { return __builtin_atan2f(a, b); }, y, x);
  else return by_lane([](double a, double b) { return __builtin_atan2(a, b); }, y, x);
}

}  // namespace
}  // namespace mscc
