// Functions that run inside one kernel, with all their control flow: a team of one thread, or of one block, takes
// each example. Every member of a team has its own copy of the scalars, and so takes the same branches.
//
// A team takes memory from its own stretch of the scratch. If that runs out, as a long loop's tape may, the host
// makes the stretches longer and launches the kernel again. Such a function has no effects and writes no argument,
// so it can be repeated.
#pragma once

#include "routines.h"

namespace mscc {
namespace {
namespace gpu {

struct Failure {
  int status, site;
  bool is_negative;
  uint64_t index;
  int64_t size;  // Of the axis, or of the memory that was needed.
};

// Stands where the host has a Model.
struct Worker {
  char* memory;
  int64_t used, capacity;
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
    failure = {kBadIndex, site, is_negative, index, size};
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
  for (int64_t i = Team > 1 ? threadIdx.x : 0; i < count; i += Team) to[i] = from[i];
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

// The scratch holds the number of the first example that failed, a Failure for each team, and then their stretches.
MSCC_MATH int64_t start_of_stretches(int64_t teams) { return round_up(kCacheLine + teams * sizeof(Failure), kCacheLine); }

template <int Team, class Body>
MSCC_DEVICE void for_each_example(char* scratch, int64_t stretch, int64_t teams, int64_t count, Body body) {
  const int64_t team = thread_in_grid() / Team;
  if (team >= teams) return;
  Worker worker = {scratch + start_of_stretches(teams) + team * stretch, 0, stretch};
  for (int64_t example = team; example < count; example += teams) {
    if ((worker.failure.status = body(worker, example))) {
      if (threadIdx.x % Team) return;
      reinterpret_cast<Failure*>(scratch + kCacheLine)[team] = worker.failure;
      atomicMin(reinterpret_cast<unsigned long long*>(scratch), example);
      return;
    }
  }
}

// Teams are fewer when their stretches together would pass this.
constexpr int64_t kStretchBudget = int64_t{1} << 28;

constexpr int64_t most_teams(int team) { return team > 1 ? 1024 : 1 << 18; }

// Unless the function `CanFail`, or takes memory, there is nothing to wait for.
template <int Team, bool CanFail, class Kernel, class... A>
int map_examples(Model& model, Kernel kernel, int64_t count, A... arguments) {
  if (count <= 0) return kOk;
  // Small blocks distribute few examples over more multiprocessors.
  const int64_t threads = Team > 1 ? kBlock : min(count, 2 * kWarp);
  const auto grid = [&](int64_t teams) { return Grid{ceil_div(teams * Team, threads), threads}; };
  int64_t teams = min(count, most_teams(Team));
  if constexpr (!CanFail) {
    return launch(model, kernel, grid(teams), nullptr, 0, teams, count, arguments...);
  } else {
    int64_t& longest = device_of(model).bytes_per_example;
    for (int64_t needed = 0;; needed = longest) {
      teams = max(1, min(teams, kStretchBudget / max(longest, 1)));
      MSCC_TRY(reserve_scratch(model, start_of_stretches(teams) + teams * needed));
      // The scratch grows only for a kernel that has run out, so a repeated call takes no more of it.
      const int64_t room = (device_of(model).scratch.capacity() - start_of_stretches(teams)) / teams;
      const int64_t stretch = min(longest, room / kCacheLine * kCacheLine);
      auto* const answer = scratch_at<unsigned long long>(model, 0);
      MSCC_TRY(launch(model, set_kernel<unsigned long long>, {1, 1}, answer, kNoFailure));
      MSCC_TRY(launch(model, kernel, grid(teams), scratch_at<char>(model, 0), stretch, teams, count, arguments...));
      unsigned long long first;
      MSCC_TRY(download(model, &first, answer, 1));
      if (first == kNoFailure) return kOk;
      Failure failure;
      MSCC_TRY(download(model, &failure, scratch_at<Failure>(model, kCacheLine) + first % teams, 1));
      if (failure.status == kBadIndex) {
        return model.bad_index(failure.is_negative, failure.index, failure.size, model.program->sites[failure.site].where);
      }
      const int64_t longer = round_up(2 * max(failure.size, 512), kCacheLine);
      MSCC_TRY(reserve_scratch(model, longer));  // A size that cannot be had must not be remembered.
      longest = max(longest, longer);
    }
  }
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
