// The counter behind a package's default generator. As in `mscc/ops/random/generators.py`, the system seeds it unless the
// program has, and a forked child goes on with a sequence of its own.
#pragma once

#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/random.h>
#endif
#ifndef __wasi__
#include <pthread.h>
#endif

#include "../core/seeds.h"
#include "c_api.h"

namespace mscc {
namespace {
namespace random_state {

// What a weights file holds in place of a counter that the program never seeded.
constexpr uint64_t kUnseeded = uint64_t{1} << 63;

inline uint64_t entropy(const Model& model) {
  uint64_t bits;
  if (getentropy(&bits, sizeof bits) == 0) return bits;
  timespec now = {};  // An old kernel, or a sandbox that forbids the call.
  clock_gettime(CLOCK_REALTIME, &now);
  return mixed(mixed(now.tv_sec * uint64_t{1000000000} + now.tv_nsec) + reinterpret_cast<uintptr_t>(&model));
}

// Follows whatever may have filled weight `number` from outside.
__attribute__((cold, noinline)) inline int seed_if_unseeded(Model& model, int number) {
  const char* const name = model.program->weights[number].name;
  uint64_t counter;
  MSCC_TRY(MSCC_SUPPORT.get(model, name, &counter, sizeof counter));
  if (counter != kUnseeded) return kOk;
  counter = entropy(model);
  return MSCC_SUPPORT.set(model, name, &counter, sizeof counter);
}

#ifdef __wasi__
inline bool watch_forks(Model&, int) { return true; }
inline void forget(const void*) {}
#else
struct Counter {
  Model* model;
  int number;
  uint64_t forks;
  Counter* next;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Counter* counters;

inline void before_fork() {
  pthread_mutex_lock(&lock);
  for (Counter* each = counters; each; each = each->next) ++each->forks;
}

inline void in_parent() { pthread_mutex_unlock(&lock); }

// The new place depends only on the old one and on which child this is, so a seeded program repeats itself.
inline void in_child() {
  for (Counter* each = counters; each; each = each->next) {
    uint64_t& counter = *reinterpret_cast<uint64_t*>(each->model->weights[each->number].owned);
    counter = mixed(mixed(counter) + each->forks);
  }
  pthread_mutex_unlock(&lock);
}

inline bool watch_forks(Model& model, int number) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static bool has_handlers;
  pthread_once(&once, [] { has_handlers = pthread_atfork(before_fork, in_parent, in_child) == 0; });
  auto* const counter = static_cast<Counter*>(has_handlers ? malloc(sizeof(Counter)) : nullptr);
  if (!counter) return false;
  pthread_mutex_lock(&lock);
  *counter = {&model, number, 0, counters};
  counters = counter;
  pthread_mutex_unlock(&lock);
  return true;
}

// Comes before a model is destroyed.
__attribute__((cold, noinline)) inline void forget(const void* model) {
  pthread_mutex_lock(&lock);
  Counter** link = &counters;
  while (*link && (*link)->model != model) link = &(*link)->next;
  if (Counter* const found = *link) {
    *link = found->next;
    free(found);
  }
  pthread_mutex_unlock(&lock);
}
#endif

// Completes a new model whose weight `number` is the counter, or else destroys it.
template <class Handle>
__attribute__((cold, noinline)) int start(Handle** handle, int number) {
  const int status = with_model(*handle, [&](Model& model) {
    MSCC_TRY(seed_if_unseeded(model, number));
    // So `reset_state` goes back to the seed that was drawn.
    memcpy(&model.weights[number].fill, model.weights[number].owned, sizeof(uint64_t));
    return watch_forks(model, number) ? int{kOk} : model.out_of_memory();
  });
  if (status) destroy_model(*handle), *handle = nullptr;
  return status;
}

}  // namespace random_state
}  // namespace
}  // namespace mscc
