// bfloat16 as a storage format: the upper half of a float, rounded to nearest even when stored.
#pragma once

#include "half.h"

namespace mscc {
namespace {

struct bfloat {
  uint16_t bits;
};

namespace detail {

// Returns the bits of the nearest bfloat16 in the upper half of each lane, and zeros in the lower.
template <class V>
MSCC_MATH Like<uint32_t, V> nearest_bfloat(V x) {
  if constexpr (kWidth<V> == 8) {
    return nearest_bfloat(round_to_odd_float(x));
  } else {
    const auto word = bit_cast<Like<uint32_t, V>>(x);
    // Rounding could carry a NaN over to infinity or to zero.
    return select(not_equal(x, x), word | 0x400000, word + 0x7fff + (word >> 16 & 1)) & 0xffff0000;
  }
}

#ifndef MSCC_SCALAR_MATH
template <>
struct Storage<bfloat> {
  using Stored = uint16_t;
  using Value = float;
  template <class H>
  static MSCC_INLINE Like<float, H> decode(H bits) { return (Like<float, H>)(convert<uint32_t>(bits) << 16); }
  template <class V>
  static MSCC_INLINE Like<uint16_t, V> encode(V x) { return convert<uint16_t>(nearest_bfloat(x) >> 16); }
};
#endif

}  // namespace detail

MSCC_MATH float to_float(bfloat x) { return detail::bit_cast<float>(uint32_t{x.bits} << 16); }

template <class T>
MSCC_MATH bfloat to_bfloat(T x) {
  static_assert(detail::kIsFloat<T>);
  return {static_cast<uint16_t>(detail::nearest_bfloat(x) >> 16)};
}

// Returns the nearest bfloat16 to a float or a double, as a float.
template <class V>
MSCC_MATH detail::Like<float, V> round_to_bfloat(V x) {
  return detail::bit_cast<detail::Like<float, V>>(detail::nearest_bfloat(x));
}

}  // namespace
}  // namespace mscc
