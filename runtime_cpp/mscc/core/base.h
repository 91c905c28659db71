// What every other runtime header builds on: ranges, growable memory and the handle to threads.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#define MSCC_INLINE inline __attribute__((always_inline))

// For what GPU code calls too.
#ifdef __CUDACC__
#define MSCC_ANYWHERE __host__ __device__
#else
#define MSCC_ANYWHERE
#endif

// The unnamed namespace keeps two generated libraries apart when they are linked into one program.
namespace mscc {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;
constexpr int kMaxThreads = 256;

MSCC_ANYWHERE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
MSCC_ANYWHERE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
MSCC_ANYWHERE constexpr int64_t round_down(int64_t a, int64_t b) { return a / b * b; }
MSCC_ANYWHERE constexpr int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
MSCC_ANYWHERE constexpr int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

template <class T>
MSCC_ANYWHERE MSCC_INLINE void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

struct Range {
  int64_t begin, end;
};

// Task `task`'s part of [0, size), cut at multiples of `grain`.
constexpr Range partition(int64_t size, int task, int tasks, int64_t grain = 1) {
  const int64_t units = ceil_div(size, grain);
  return {min(size, units * task / tasks * grain), min(size, units * (task + 1) / tasks * grain)};
}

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

using Task = void (*)(void* closure, int task, int tasks);

// A handle to the pool, which may live in another library.
struct Threads {
  int count;  // At least 1, at most kMaxThreads.

  // Calls `task` once for each index below `tasks`, and returns when all are done. Any number of them
  // may run one after another on one thread, so a task must never wait for another.
  void (*run)(Task task, void* closure, int tasks);

  int cache_bytes = 512 << 10;  // Each core's L2.

  // Calls body(task, tasks) for each task.
  template <class Body>
  MSCC_INLINE void parallel(int tasks, Body body) const {
    const Task call = [](void* closure, int task, int all) { (*static_cast<Body*>(closure))(task, all); };
    if (tasks <= 1) return call(&body, 0, 1);
    run(call, &body, tasks);
  }
};

}  // namespace
}  // namespace mscc
