// Shares the model's threads and scratch memory among a batch of matrices.
#pragma once

#include "../../core/model.h"

namespace mscc {
namespace {
namespace linalg {

// `mscc/primitives/matrix_routines.py` bounds the scratch memory from these figures.
constexpr int64_t kPackBytes = 128 << 10;  // Each thread's room for a packed operand.
constexpr int64_t kRowGrain = 16;          // Working rows are whole vectors on any processor.

constexpr double kTaskWork = 100'000;  // Multiply-adds that repay another thread.

// The threads that work on one matrix.
struct Team {
  Threads threads;
  char* rooms;

  template <class T>
  T* room(int task) const {
    return reinterpret_cast<T*>(rooms + task * kPackBytes);
  }

  Team alone(int task) const { return {{1, threads.run}, room<char>(task)}; }

  int tasks_for(double work, int64_t parts) const {
    const int64_t most = min(threads.count, parts);
    return work >= most * kTaskWork ? most : max(1, int64_t(work / kTaskWork));
  }
};

// The stride of working rows. An odd number of grains keeps a column from falling into one set of the cache.
constexpr int64_t padded(int64_t length) { return round_up(length, kRowGrain) | kRowGrain; }

template <class T>
MSCC_INLINE void fill(T* to, int64_t count, T value = 0) {
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

// Calls body(team, index, workspace) for each matrix, which takes about `work` multiply-adds.
// The threads divide the batch, unless it has only a few large matrices.
template <class T, class Body>
MSCC_INLINE int for_each_matrix(Model& model, int64_t batch, double work, int64_t elements, Body body) {
  constexpr double kOverhead = 2000;
  if (batch == 0) return kOk;
  const int threads = model.threads.count;
  const bool is_divided = batch >= threads || work < 100 * kTaskWork;
  const int tasks = is_divided ? Team{model.threads, nullptr}.tasks_for(batch * (work + kOverhead), batch) : 1;
  const int64_t rooms = threads * kPackBytes, each = round_up(elements * sizeof(T), kCacheLine);
  MSCC_TRY(model.reserve_scratch(rooms + tasks * each));
  const Team all = {model.threads, model.scratch_at<char>(0)};
  model.threads.parallel(tasks, [&](int task, int) {
    const Range own = partition(batch, task, tasks);
    const Team team = tasks > 1 ? all.alone(task) : all;
    for (int64_t at = own.begin; at < own.end; ++at) body(team, at, model.scratch_at<T>(rooms + task * each));
  });
  return kOk;
}

}  // namespace linalg
}  // namespace
}  // namespace mscc
