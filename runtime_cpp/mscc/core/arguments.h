// Checks what a C caller passes to an entry, and hands it the outputs whose size depends on data.
#pragma once

#include "model.h"

namespace mscc {
namespace {

// The site of the outputs whose size depends on data.
constexpr int kPublish = -1;

struct ArgumentFault {
  enum Kind { kNone, kNull, kMisaligned, kOverlap } kind;
  int tensor, other;
};

// `tensors` has the inputs and then the outputs. An output must overlap nothing else.
template <class Bytes, class Alignment>
MSCC_INLINE ArgumentFault find_fault(const void* const* tensors, const Bytes* bytes, int input_count, int count, Alignment alignment) {
  for (int i = 0; i < count; ++i) {
    if (!bytes[i]) continue;
    const auto begin = reinterpret_cast<uintptr_t>(tensors[i]);
    if (!begin) return {ArgumentFault::kNull, i, i};
    if (begin & (alignment(i) - 1)) return {ArgumentFault::kMisaligned, i, i};
    for (int other = 0; i >= input_count && other < i; ++other) {
      const auto other_begin = reinterpret_cast<uintptr_t>(tensors[other]);
      if (bytes[other] && begin < other_begin + uintptr_t(bytes[other]) && other_begin < begin + uintptr_t(bytes[i])) {
        return {ArgumentFault::kOverlap, i, other};
      }
    }
  }
  return {ArgumentFault::kNone, 0, 0};
}

// Writes every shape, and copies only if everything fits. Returns the first output that does not, or -1.
inline int fill_sinks(const Sink* sinks, const View* views, int count) {
  int too_large = -1;
  for (int i = count - 1; i >= 0; --i) {
    copy(sinks[i].shape, views[i].shape, views[i].rank);
    if (checked_bytes(1, views[i].shape, views[i].rank) > sinks[i].capacity) too_large = i;
  }
  for (int i = 0; too_large < 0 && i < count; ++i) {
    const int64_t bytes = checked_bytes(views[i].format.bytes, views[i].shape, views[i].rank);
    copy(static_cast<char*>(sinks[i].data), static_cast<const char*>(views[i].data), bytes);
  }
  return too_large;
}

}  // namespace
}  // namespace mscc
