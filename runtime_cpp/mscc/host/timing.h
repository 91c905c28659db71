// The timers of `mscc bench`. No other build includes this.
//
// The readings are a weight of float64[1 + kMaxThreads, timers, 4]. Each thread adds to a row of its own, so that no
// two wait for one cache line. Row 0 starts with the number of threads.
#pragma once

#include <time.h>

#include "../core/model.h"

namespace mscc {
namespace {
namespace timing {

struct Reading {
  double runs, nanoseconds, operations, bytes;
};

Reading* readings;
int64_t timer_count;
int rows_taken;
// What a timer around nothing reads.
int64_t clock_cost = -1;
// While several threads share a batch of examples, a second on one of them is only part of a second of the call.
double fraction_of_call = 1;

struct OwnState {
  int64_t row, started;
};
thread_local OwnState own;

inline int64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * int64_t{1000000000} + time.tv_nsec;
}

inline int open(Model& model, int weight, int64_t timers) {
  readings = model.weight<Reading>(weight);
  timer_count = timers;
  fraction_of_call = 1;
  readings->runs = model.threads.count;
  if (clock_cost >= 0) return kOk;
  // The least of several means, since a clock may tick more slowly than it can be read.
  constexpr int kRounds = 20, kReads = 100;
  clock_cost = INT64_MAX;
  for (int round = 0; round < kRounds; ++round) {
    const int64_t first = now();
    for (int read = 1; read < kReads; ++read) now();
    clock_cost = min(clock_cost, (now() - first) / kReads);
  }
  return kOk;
}

// Within a shared batch each model has one thread, so only the outermost fork counts.
inline int fork(Model& model, int64_t examples) {
  if (const int64_t tasks = min(examples, model.threads.count); tasks > 1) fraction_of_call = 1.0 / tasks;
  return kOk;
}

inline int join(Model& model, int64_t examples) {
  if (min(examples, model.threads.count) > 1) fraction_of_call = 1;
  return kOk;
}

__attribute__((noinline)) inline int start(Model&) {
  OwnState& state = own;
  if (!state.row) state.row = min(__atomic_add_fetch(&rows_taken, 1, __ATOMIC_RELAXED), kMaxThreads);
  state.started = now();
  return kOk;
}

__attribute__((noinline)) inline void record(int64_t timer, double operations, double bytes) {
  const int64_t ended = now();
  Reading* const row = readings + own.row * timer_count;
  row[timer].runs += 1;
  row[timer].nanoseconds += max(0, ended - own.started - clock_cost) * fraction_of_call;
  row[timer].operations += operations;
  row[timer].bytes += bytes;
}

template <class... Sizes>
MSCC_INLINE int stop(Model&, int64_t timer, int64_t operations, Sizes... bytes) {
  record(timer, operations, (static_cast<double>(bytes) + ...));
  return kOk;
}

}  // namespace timing
}  // namespace
}  // namespace mscc
