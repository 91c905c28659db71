// Memory from the heap.
#pragma once

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../core/base.h"

namespace mscc {
namespace {

constexpr int64_t kHugePage = 2 << 20;

// Cache-aligned memory that only grows, so that a steady state allocates nothing.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { free(data_); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

  // Makes room for `bytes`, and may discard the contents. Returns false if memory is exhausted.
  bool reserve(int64_t bytes) { return fits(bytes) || replace(bytes, 0); }

  // Likewise for memory that stays mostly untouched. One write would bring in a whole huge page.
  bool reserve_sparse(int64_t bytes) { return fits(bytes) || replace(bytes, 0, true); }

  // Makes room for `bytes` and keeps the contents, doubling so that appending takes linear time.
  bool grow(int64_t bytes) { return fits(bytes) || (bytes >= 0 && replace(max(bytes, 2 * capacity_), capacity_)); }

 private:
  bool fits(int64_t bytes) const { return data_ && bytes >= 0 && bytes <= capacity_; }

  __attribute__((noinline)) bool replace(int64_t bytes, int64_t keep, [[maybe_unused]] bool is_sparse = false) {
    if (bytes < 0 || static_cast<uint64_t>(bytes) > SIZE_MAX / 4) return false;
    const int64_t capacity = round_up(max(bytes, 1), kCacheLine), grain = capacity < 2 * kHugePage ? kCacheLine : kHugePage;
    void* fresh = aligned_alloc(grain, round_up(capacity, grain));
    if (!fresh) return false;
#ifdef MADV_HUGEPAGE
    // Huge pages spare a GEMM that streams its weights a miss of the TLB for every 4 KB.
    if (grain == kHugePage) madvise(fresh, round_down(capacity, grain), is_sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
#endif
    if (keep) memcpy(fresh, data_, keep);
    free(data_);
    data_ = fresh;
    capacity_ = capacity;
    return true;
  }

  void* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace
}  // namespace mscc
