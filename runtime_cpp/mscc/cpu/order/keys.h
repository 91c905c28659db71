// Maps numbers to unsigned keys in the same order, so that one sort, one selection and one hash serve every dtype.
#pragma once

#include "../../core/routines.h"

namespace mscc {
namespace {
namespace cpu {
namespace ordering {

constexpr int kLanes = kVectorBytes / 4;

constexpr int bit_width(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

template <class T>
using Key = detail::Integer<(sizeof(T) < 4 ? 4 : sizeof(T)), false>;

// Both zeros have one key, and every NaN has the largest. A descending order inverts them.
template <class V>
MSCC_INLINE auto key_of(V x, bool descending) {
  using T = detail::Element<V>;
  using Keys = detail::Like<Key<T>, V>;
  constexpr int top = 8 * sizeof(Key<T>) - 1;
  const Keys sign = detail::filled<Keys>(Key<T>{detail::kIsSigned<T>} << top);
  const Keys flip = detail::filled<Keys>(-Key<T>{descending});
  if constexpr (detail::kIsFloat<T>) {
    const Keys bits = detail::bit_cast<Keys>(x + T{0});
    return select(not_equal(x, x), ~Keys{}, bits ^ (-(bits >> top) | sign)) ^ flip;
  } else {
    return (Keys)detail::convert<detail::Signed<Key<T>>>(x) ^ sign ^ flip;
  }
}

// The least and the greatest of some keys. The bits above their difference need not be looked at.
struct Span {
  uint64_t low = ~uint64_t{0}, high = 0;

  MSCC_INLINE void include(uint64_t key) {
    low = key < low ? key : low;
    high = key > high ? key : high;
  }

  int bits() const { return bit_width(high - low); }
};

template <class T>
Span make_keys(const T* x, int64_t count, bool descending, uint64_t* keys) {
  Span span;
  int64_t i = 0;
  if (count >= kLanes) {
    Vec<Key<T>, kLanes> high = {}, low = ~high;
    for (; i + kLanes <= count; i += kLanes) {
      const auto own = key_of(load<kLanes>(x + i), descending);
      low = minimum(low, own);
      high = maximum(high, own);
      store(keys + i, detail::convert<uint64_t>(detail::low_half(own)));
      store(keys + i + kLanes / 2, detail::convert<uint64_t>(detail::high_half(own)));
    }
    span = {reduce_minimum(low), reduce_maximum(high)};
  }
  for (; i < count; ++i) span.include(keys[i] = key_of(x[i], descending));
  return span;
}

}  // namespace ordering
}  // namespace cpu
}  // namespace
}  // namespace mscc
