// Functions that run inside one kernel, with all their control flow: a team of one thread, or of one block, takes
// each example. Every member of a team has its own copy of the scalars, and so takes the same branches.
//
// A team takes memory from its own stretch of the scratch. If that runs out, as a long loop's tape may, the host
// makes the stretches longer and launches the kernel again. Such a function has no effects and writes no argument,
// so it can be repeated. Only for such a kernel does the host wait.
#pragma once

#include "routines.h"

namespace mscc {
namespace {
namespace gpu {

// A grid's scratch begins with two arrays of parts, which have a word for each block.
constexpr int kMaxGridBlocks = kGrid / kBlock;
constexpr int64_t kPartsBytes = 2 * kMaxGridBlocks * sizeof(uint64_t);

// Stands where the host has a Model.
struct Worker {
  char* memory;
  int64_t used, capacity;
  // A grid's blocks exchange the parts of their reductions here.
  uint64_t* parts = nullptr;
  unsigned reductions = 0;
  Failure failure = {};

  MSCC_MATH int reserve_scratch(int64_t bytes) {
    if (bytes <= capacity - used) return kOk;
    failure.size = used + min(bytes, INT64_MAX / 8);
    return kOutOfMemory;
  }

  template <class T>
  MSCC_MATH T* scratch_at(int64_t offset) const {
    return reinterpret_cast<T*>(memory + used + offset);
  }

  MSCC_MATH int bad_index(bool is_negative, uint64_t index, int64_t size, int site) {
    failure = {kBadIndex, site, is_negative, index, size, {}};
    return kBadIndex;
  }
};

// Orders a team's accesses to memory, which may next hold another type.
template <int Team>
MSCC_DEVICE void barrier() {
  if constexpr (Team > 1) __syncthreads();
  else asm volatile("" ::: "memory");
}

template <int Team, class T>
MSCC_DEVICE void team_copy(T* to, const T* from, int64_t count) {
  for (int64_t i = member_of<Team>(); i < count; i += members_of<Team>()) to[i] = from[i];
}

template <int Team>
MSCC_DEVICE int64_t least_of_team(Worker&, int64_t value) { return team_minimum<Team>(value); }

template <int Team, class T>
MSCC_DEVICE int team_wrap_index(Worker& worker, const T* index, int64_t* wrapped, int64_t count, int64_t size, int site) {
  const int64_t first = least_of_team<Team>(worker, wrap_some(index, wrapped, count, size, member_of<Team>(), members_of<Team>()));
  return first < count ? worker.bad_index(less(index[first], T{}), index[first], size, site) : kOk;
}

struct SharedArena {
  char* memory;

  template <class T>
  MSCC_DEVICE T* at(int64_t offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }
};

template <int Team, int Slots>
class WorkerFrame {
 public:
  MSCC_DEVICE explicit WorkerFrame(Worker& worker) : worker_(worker), start_(worker.used) {}
  MSCC_DEVICE ~WorkerFrame() {
    worker_.used = start_;
    barrier<Team>();
  }

  MSCC_DEVICE int open(int64_t arena_bytes) {
    MSCC_TRY(worker_.reserve_scratch(arena_bytes));
    worker_.used += arena_bytes;
    return kOk;
  }

  template <class T>
  MSCC_DEVICE T* at(int64_t offset) const {
    return reinterpret_cast<T*>(worker_.memory + start_ + offset);
  }

  template <class T, int Rank>
  MSCC_DEVICE int reserve(T*& pointer, int number, const int64_t (&shape)[Rank], bool keep_contents = false) {
    double estimate = sizeof(T);
    int64_t bytes = sizeof(T);
    MSCC_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      estimate *= shape[axis];
      bytes = multiply(bytes, shape[axis]);
    }
    if (estimate < 0 || estimate > 0x1p60) return worker_.reserve_scratch(INT64_MAX);
    Slot& slot = slots_[number];
    if (bytes > slot.bytes) {
      bytes = round_up(max(bytes, 2 * slot.bytes), kCacheLine);
      MSCC_TRY(worker_.reserve_scratch(bytes));
      char* const fresh = worker_.scratch_at<char>(0);
      if (keep_contents) team_copy<Team>(reinterpret_cast<T*>(fresh), reinterpret_cast<T*>(slot.data), slot.bytes / sizeof(T));
      worker_.used += bytes;
      slot = {fresh, bytes};
      barrier<Team>();
    }
    barrier<1>();
    pointer = reinterpret_cast<T*>(slot.data);
    return kOk;
  }

 private:
  struct Slot {
    char* data;
    int64_t bytes;
  };

  Worker& worker_;
  const int64_t start_;
  Slot slots_[Slots + 1] = {};
};

// The scratch holds a Failure for each team, and then their stretches.
MSCC_MATH int64_t start_of_stretches(int64_t teams) { return round_up(teams * sizeof(Failure), kCacheLine); }

template <int Team, class Body>
MSCC_DEVICE void for_each_example(Guard guard, char* scratch, int64_t stretch, int64_t teams, int64_t count, Body body) {
  const int64_t team = thread_in_grid() / Team;
  if (team >= teams) return;
  Worker worker = {stretch ? scratch + start_of_stretches(teams) + team * stretch : nullptr, 0, stretch};
  for (int64_t example = team; example < count; example += teams) {
    if ((worker.failure.status = body(worker, example))) {
      barrier<Team>();
      if (threadIdx.x % Team) return;
      if (teams == 1) return guard->fail(worker.failure);
      reinterpret_cast<Failure*>(scratch)[team] = worker.failure;
      atomicMin(&guard->first_bad, example);
      return;
    }
  }
}

// In a launch of one block that it shares with other kernels.
template <class Body>
MSCC_DEVICE void in_first_thread(Guard guard, Body body) {
  __syncthreads();  // All have now read the guard.
  for_each_example<1>(guard, nullptr, 0, 1, 1, body);
}

template <class F>
__global__ void first_failure_kernel(Guard guard, const F* failures, int64_t teams) {
  if (has_failed(guard)) return;
  if (guard->first_bad != kNoFailure) guard->fail(failures[guard->first_bad % teams]);
}

// What the compiler knows of a function.
struct Needs {
  int64_t bytes;  // Each team takes this much memory, or more if it `may_grow`.
  bool may_grow, may_fail;
  Checks::Raise raise = nullptr;
};

inline int begin_checks(Model& model, Needs needs) {
  if (needs.raise) device_of(model).checks.raise = needs.raise;
  return needs.may_fail || needs.may_grow ? begin_check(model) : kOk;
}

// Teams are fewer when their stretches together would pass this.
constexpr int64_t kStretchBudget = int64_t{1} << 28;

constexpr int64_t most_teams(int team) { return team > 1 ? 1024 : 1 << 18; }

template <int Team, class Kernel, class... A>
int map_examples(Model& model, Kernel kernel, Needs needs, int64_t count, A... arguments) {
  if (count <= 0) return kOk;
  Device& device = device_of(model);
  // Small blocks distribute few examples over more multiprocessors.
  const int64_t threads = Team > 1 ? kBlock : min(count, 2 * kWarp);
  int64_t teams = min(count, most_teams(Team));
  for (int64_t needed = needs.bytes;;) {
    const int64_t longest = max(needs.bytes, needs.may_grow ? device.bytes_per_example : 0);
    teams = max(1, min(teams, kStretchBudget / max(longest, 1)));
    const bool has_failures = teams > 1 && (needs.may_fail || needs.may_grow);
    if (has_failures || longest) MSCC_TRY(reserve_scratch(model, start_of_stretches(teams) + teams * needed));
    // The scratch grows only for a kernel that has run out, so a repeated call takes no more of it.
    const int64_t room = max(device.scratch.capacity() - start_of_stretches(teams), 0) / teams;
    const int64_t stretch = min(longest, room / kCacheLine * kCacheLine);
    MSCC_TRY(begin_checks(model, needs));
    MSCC_TRY(launch(model, kernel, {ceil_div(teams * Team, threads), threads}, scratch_at<char>(model, 0), stretch, teams, count, arguments...));
    if (has_failures) MSCC_TRY(launch(model, first_failure_kernel<Failure>, {1, 1}, scratch_at<Failure>(model, 0), teams));
    if (!needs.may_grow) return kOk;
    MSCC_TRY(device.queue.flush(model));
    MSCC_TRY(device.queue.wait(model));
    const Failure* const failure = device.checks.take();
    if (!failure || failure->status != kOutOfMemory) return device.checks.report(model, failure);
    const int64_t longer = round_up(2 * max(failure->size, 512), kCacheLine);
    MSCC_TRY(reserve_scratch(model, longer));  // A size that cannot be had must not be remembered.
    needed = device.bytes_per_example = max(longest, longer);
  }
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
