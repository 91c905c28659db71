// Runs one function for each example of a batch, across threads.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {

// Examples differ in cost, so each thread comes back for more about this many times.
constexpr int64_t kClaimsPerTask = 8;

// Calls body(worker, i) for each `i` below `count`. Each thread has a model of its own for working memory.
// If several examples fail, the error is that of the first.
template <class Body>
int map_examples(Model& model, int64_t count, Body body) {
  const int tasks = static_cast<int>(min(count, model.threads.count));
  if (tasks <= 1) {
    for (int64_t i = 0; i < count; ++i) MSCC_TRY(body(model, i));
    return kOk;
  }
  if (!model.start_workers(tasks)) return model.out_of_memory();

  struct Failure {
    int64_t example;
    int status;
  } failures[kMaxThreads];
  const int64_t step = ceil_div(count, tasks * kClaimsPerTask);
  int64_t next = 0;
  model.threads.parallel(tasks, [&](int task, int) {
    Model& worker = *model.workers[task].model;
    failures[task] = {count, kOk};
    for (int64_t begin; (begin = __atomic_fetch_add(&next, step, __ATOMIC_RELAXED)) < count;) {
      for (int64_t i = begin; i < min(begin + step, count); ++i) {
        if (const int status = body(worker, i)) return void(failures[task] = {i, status});
      }
    }
  });

  int first = 0;
  for (int task = 1; task < tasks; ++task) {
    if (failures[task].example < failures[first].example) first = task;
  }
  if (failures[first].status) {
    memcpy(model.error, model.workers[first].model->error, sizeof model.error);
    model.error_type = model.workers[first].model->error_type;
  }
  return failures[first].status;
}

}  // namespace
}  // namespace mscc
