// A float's bits as an unsigned integer of its width, and back, for the CPU's vectors and the GPU's single numbers.
#pragma once

#include "elementwise.h"

namespace mscc {
namespace {

template <class V>
MSCC_MATH auto to_bits(V x) {
  if constexpr (detail::kWidth<V> == 4) return detail::bit_cast<detail::Like<uint32_t, V>>(x);
  else return detail::bit_cast<detail::Like<uint64_t, V>>(x);
}

template <class V>
MSCC_MATH auto from_bits(V bits) {
  if constexpr (detail::kWidth<V> == 4) return detail::bit_cast<detail::Like<float, V>>(bits);
  else return detail::bit_cast<detail::Like<double, V>>(bits);
}

}  // namespace
}  // namespace mscc
