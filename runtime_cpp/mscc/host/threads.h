// The handle through which work is shared among threads.
#pragma once

#include "../core/base.h"

namespace mscc {
namespace {

constexpr int kMaxThreads = 256;

// Task `task`'s part of [0, size), cut at multiples of `grain`.
constexpr Range partition(int64_t size, int task, int tasks, int64_t grain = 1) {
  const int64_t units = ceil_div(size, grain);
  return {min(size, units * task / tasks * grain), min(size, units * (task + 1) / tasks * grain)};
}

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
