// The sine, the cosine and the tangent.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// Past this, the parts of pi / 2 below are too short to reduce an angle.
template <class V>
constexpr Element<V> kLargestFastAngle = for_width<V>(0x1p17, kHasFma ? 0x1p32 : 0x1p20);

// pi / 2 in three parts, for FMA. Every part is positive, which keeps the sign of a zero.
template <class V>
constexpr Element<V> kQuarterTurn[] = {for_width<V>(0x1.921fb4p0, 0x1.921fb54442d18p0),
                                       for_width<V>(0x1.4442dp-24, 0x1.1a62633145c06p-54),
                                       for_width<V>(0x1.84698ap-48, 0x1.c1cd129024e08p-107)};

// kRounder + n, for the n that is nearest to x / (pi / 2).
template <class V>
MSCC_INLINE V count_quarter_turns(V x) {
  return polynomial(x, kRounder<V>, Element<V>(1 / kHalfPi.high));
}

// x - n pi / 2.
template <class V>
MSCC_INLINE DoubleWord<V> subtract_quarter_turns(V x, V n) {
  if constexpr (kHasFma) {
    const auto middle = two_product(n, filled<V>(kQuarterTurn<V>[1]));
    const auto [r, low] = fast_two_sum(add_scaled(x, n, -kQuarterTurn<V>[0]), -middle.high);
    return {r, add_scaled(low - middle.low, n, -kQuarterTurn<V>[2])};
  } else if constexpr (kIsSingle<V>) {
    const auto turns = convert<double>(n);
    const auto wide = convert<double>(x) - turns * 0x1.921fb544p0 - turns * 0x1.0b4611a626331p-34;
    const V r = convert<float>(wide);
    return {r, convert<float>(wide - convert<double>(r))};
  } else {
    // These parts have 33 bits, so that their products are exact.
    const auto first = fast_two_sum(x - n * 0x1.921fb544p0, n * -0x1.0b4611a6p-34);
    const auto second = fast_two_sum(first.high, n * -0x1.3198a2ep-69);
    return {second.high, first.low + second.low - n * 0x1.b839a252049c1p-104};
  }
}

// Leaves the other lanes alone, so that no result depends on its neighbours.
template <class V, class F>
__attribute__((noinline, cold, const)) V redo_huge_angles(V x, V result, F libm) {
  for (int lane = 0; lane < kLanes<V>; ++lane) {
    if (abs(x[lane]) > kLargestFastAngle<V>) result[lane] = libm(x[lane]);
  }
  return result;
}

template <class V, class F>
MSCC_INLINE V with_huge_angles(V x, V result, F libm) {
  return __builtin_expect(any(abs(x) > kLargestFastAngle<V>), 0) ? redo_huge_angles(x, result, libm) : result;
}

template <class V>
struct SineAndCosine {
  V sine, cosine;
};

// Both functions of x - n pi / 2.
template <class V>
MSCC_INLINE SineAndCosine<V> of_reduced_angle(V x, V n) {
  if constexpr (kIsSingle<V>) {
    constexpr auto& parts = kQuarterTurn<V>;
    const V r = kHasFma ? add_scaled(add_scaled(add_scaled(x, n, -parts[0]), n, -parts[1]), n, -parts[2])
                        : subtract_quarter_turns(x, n).high;
    return {r * polynomial(r * r, 1.0f, -0.16666654f, 0.008332095f, -0.0001950554f),
            polynomial(r * r, 1.0f, -0.49999872f, 0.041654967f, -0.001358095f)};
  } else {
    const auto [r, low] = subtract_quarter_turns(x, n);
    const V square = r * r, sine = r + fma(r * square, sin_tail(square), low);
    return {x == 0 ? x : sine, 1 + add_scaled(fma(square * square, cos_tail(square), -r * low), square, -0.5)};
  }
}

// All the arithmetic comes before the branch and ignores `Cosine`, so the sine and cosine of one angle share it.
// GCC 12 on NEON does not merge the two, and computes everything twice.
template <bool Cosine, class V>
MSCC_INLINE V sine_or_cosine(V x) {
  using Bits = Unsigned<V>;
  constexpr int top = 8 * kWidth<V> - 1;
  const V biased = count_quarter_turns(x);
  const auto [sine, cosine] = of_reduced_angle(x, biased - kRounder<V>);
  const Bits odd = (Bits)biased << top, opposite = (Bits)biased >> 1 << top;
  const V chosen = (Signed<V>)odd < 0 ? (Cosine ? sine : cosine) : (Cosine ? cosine : sine);
  const V result = (V)((Bits)chosen ^ (Cosine ? opposite ^ odd : opposite));
  return with_huge_angles(x, result, [](double angle) { return Cosine ? __builtin_cos(angle) : __builtin_sin(angle); });
}

template <class V>
MSCC_INLINE V sin_register(V x) { return sine_or_cosine<false>(x); }
template <class V>
MSCC_INLINE V cos_register(V x) { return sine_or_cosine<true>(x); }

// After an odd number of quarter turns it is -1 / tan(r), which one Newton step corrects for the low part.
template <class V>
MSCC_INLINE V tan_register(V x) {
  const V biased = count_quarter_turns(x);
  const auto [r, low] = subtract_quarter_turns(x, biased - kRounder<V>);
  const V square = r * r;
  const auto tangent = fast_two_sum(r, fma(r * square, tan_tail(square), fma(low, square, low)));
  const V inverse = 1 / tangent.high, error = fma(inverse, tangent.low, -residual(filled<V>(1), inverse, tangent.high));
  const auto is_odd = (Signed<V>)((Unsigned<V>)biased << (8 * kWidth<V> - 1)) < 0;
  const V result = is_odd ? fma(inverse, error, -inverse) : tangent.high;
  return with_huge_angles(x, x == 0 ? x : result, [](double angle) { return __builtin_tan(angle); });
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(sin)
MSCC_VECTOR_FUNCTION(cos)
MSCC_VECTOR_FUNCTION(tan)

}  // namespace
}  // namespace mscc
