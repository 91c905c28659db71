// What the math functions share: the float formats, and arithmetic that keeps its rounding errors.
// Each function is written for one register of floats or of doubles. docs/numerics.md has their accuracy.
#pragma once

#include "fits.h"

// Defines `name` by detail::name_register. A scalar runs through the vector code, which gives it the same bits.
#define MSCC_VECTOR_FUNCTION(name)                                                                                \
  template <class V, class... More>                                                                               \
  MSCC_INLINE V name(V x, More... more) {                                                                         \
    return detail::by_register([](auto... v) MSCC_LAMBDA { return detail::name##_register(v...); }, x, more...); \
  }

namespace mscc {
namespace {
namespace detail {

template <class V>
constexpr bool kIsSingle = kWidth<V> == 4;

// The constant that suits V's width.
template <class V>
constexpr Element<V> for_width(double single, double wide) {
  return Element<V>(kIsSingle<V> ? single : wide);
}

template <class V>
constexpr int kFractionBits = kIsSingle<V> ? 23 : 52;
template <class V>
constexpr int kExponentBits = kIsSingle<V> ? 8 : 11;
template <class V>
constexpr int kBias = kIsSingle<V> ? 127 : 1023;
template <class V>
constexpr Element<V> kInfinity = infinity<Element<V>>;
// From here upwards every float is an integer.
template <class V>
constexpr Element<V> kWhole = for_width<V>(0x1p23, 0x1p52);
// Adding this to a small float rounds it to an integer, and leaves that integer in the sum's low bits.
template <class V>
constexpr Element<V> kRounder = for_width<V>(0x1.8p23, 0x1.8p52);

// A double-word number: the sum of its parts, of which `low` is far the smaller.
template <class V>
struct DoubleWord {
  V high, low;
};

constexpr DoubleWord<double> kLn2{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
constexpr DoubleWord<double> kLog2E{0x1.71547652b82fep0, 0x1.777d0ffda0d24p-56};
constexpr DoubleWord<double> kHalfPi{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};

// A constant in V's width. Its high part ends in `zeros` zero bits, so that a small multiple of it is exact.
template <class V>
constexpr DoubleWord<Element<V>> split(DoubleWord<double> constant, int zeros = 0) {
  using T = Element<V>;
  const T whole = T(constant.high), grown = whole * T((1 << zeros) + 1), high = grown - (grown - whole);
  return {high, T(constant.high - high + constant.low)};
}

template <class V>
MSCC_INLINE V add_scaled(V sum, V x, Element<V> factor) {
  return fma(x, filled<V>(factor), sum);
}

// The exact sum, where `larger` is zero or has at least the exponent of `smaller`.
template <class V>
MSCC_INLINE DoubleWord<V> fast_two_sum(V larger, V smaller) {
  const V sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

template <class V>
MSCC_INLINE DoubleWord<V> two_sum(V a, V b) {
  const V sum = a + b, part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}

// The leading half of the bits, so that a product with another half is exact.
template <class V>
MSCC_INLINE V upper_bits(V x) {
  constexpr int dropped = kFractionBits<V> / 2 + 1;
  return (V)((Unsigned<V>)x >> dropped << dropped);
}

// target - a b without the product's rounding error, where the two are close. Without FMA this is Dekker's product.
template <class V>
MSCC_INLINE V residual(V target, V a, V b) {
  if constexpr (kHasFma) {
    return fma(-a, b, target);
  } else {
    const V a_high = upper_bits(a), a_low = a - a_high, b_high = upper_bits(b), b_low = b - b_high;
    return target - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
  }
}

template <class V>
MSCC_INLINE DoubleWord<V> two_product(V a, V b) {
  const V product = a * b;
  return {product, -residual(product, a, b)};
}

template <class V>
MSCC_INLINE DoubleWord<V> quotient(DoubleWord<V> a, DoubleWord<V> b) {
  const V inverse = 1 / b.high, high = a.high * inverse;
  return {high, fma(-high, b.low, residual(a.high, high, b.high) + a.low) * inverse};
}

// Keeps NaN.
template <class V>
MSCC_INLINE V clamp(V x, Element<V> low, Element<V> high) {
  return minimum(maximum(x, filled<V>(low)), filled<V>(high));
}

// `value`, negated where the sign bit of `x` is set.
template <class V>
MSCC_INLINE V times_sign_of(V value, V x) {
  return (V)((Unsigned<V>)value ^ ((Unsigned<V>)x & sign_bit<V>()));
}

// 2^n, given kRounder + kBias + n.
template <class V>
MSCC_INLINE V power_of_two(V biased) {
  return (V)((Unsigned<V>)biased << kFractionBits<V>);
}

template <class V>
constexpr Element<V> kScaleOffset = kRounder<V> + 2 * kBias<V>;

// x 2^n for an x near 1, given kScaleOffset + n.
template <class V>
MSCC_INLINE V scaled(V x, V biased) {
#if MSCC_AVX512
  [[maybe_unused]] const V n = biased - kScaleOffset<V>;
  if constexpr (sizeof(V) == 64 && kIsSingle<V>) return __builtin_ia32_scalefps512_mask(x, n, n, -1, 4);
  if constexpr (sizeof(V) == 64 && !kIsSingle<V>) return __builtin_ia32_scalefpd512_mask(x, n, n, -1, 4);
#endif
  // 2^n need not fit a float. As two factors, the last product overflows or goes subnormal just when it should.
  const Unsigned<V> bits = (Unsigned<V>)biased, first = bits >> 1 << kFractionBits<V>;
  return x * (V)first * (V)((bits << kFractionBits<V>) - first);
}

// Tells whether a comparison of registers holds in some lane.
template <class M>
MSCC_INLINE bool any(M holds) {
  return reduce_logical_or((Mask<sizeof(M) / 4>)holds);
}

}  // namespace detail

}  // namespace
}  // namespace mscc
