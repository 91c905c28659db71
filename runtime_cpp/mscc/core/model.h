// What generated code stands on. `Model` and `Frame` hold its memory: on the heap, or in a block of the caller's.
#pragma once

#ifdef MSCC_FREESTANDING
#include "../freestanding/model.h"
#else
#include "../host/model.h"
#endif

// Out of line, a kernel costs the C++ compiler the same however many others there are.
#define MSCC_KERNEL __attribute__((noinline))
// Equal layers call one subroutine. Inlining it would bring their copies back.
#define MSCC_SUBROUTINE __attribute__((noinline))

namespace mscc {
namespace {

template <class T>
MSCC_INLINE void copy(T* to, const T* from, int64_t count) {
  if (count > 0) memcpy(to, from, count * sizeof(T));
}

// The element need not exist.
template <class T>
MSCC_INLINE void prefetch(const T* data, int64_t index) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + index * sizeof(T)), 0, 2);
}

// Returns how many of L lanes are in use when `left` elements remain.
template <int L>
MSCC_INLINE int lanes_before(int64_t left) {
  return static_cast<int>(min(L, left));
}

}  // namespace
}  // namespace mscc
