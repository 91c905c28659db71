// The process's fork-join pool.
//
// The caller posts a job in each worker's mailbox, does its own part, and then takes back every job that is
// still unclaimed. It therefore waits only for work in progress, never for a thread to start or wake.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "../host/memory.h"
#include "../host/threads.h"
#include "caches.h"
#include "cpu_count.h"

namespace mscc {
namespace {
namespace pool {

constexpr int64_t kIdleSpinNs = 200'000;    // Bridges the gap between back-to-back calls from Python.
constexpr int64_t kYieldAfterNs = 30'000;   // Longer than the gap between the kernels of one program.
constexpr int64_t kJoinSpinNs = 2'000'000;  // After this, the delay of a nap is small beside the wait so far.
constexpr long kJoinNapNs = 50'000;
constexpr int kPollsPerClockRead = 64;
constexpr size_t kStackBytes = 8 << 20;  // What a main thread gets; some C libraries give others only 128 KB.
constexpr int kApart = 2 * kCacheLine;   // Prefetchers fetch lines in pairs.

enum State : int { kIdle, kPosted, kRunning, kStopping };

struct Job {
  Task task;
  void* closure;
  int tasks, threads;
};

struct Worker {
  // The mailbox is one cache line, so a job reaches its worker in one transfer.
  alignas(kApart) int state;
  Job job;

  alignas(kApart) int taken;  // Of this thread's tasks, in a job that has more tasks than threads.

  alignas(kApart) bool asleep;  // Written under `lock`.
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t alarm;
#ifdef __linux__
  bool steered;  // Whether the affinity has been narrowed from `allowed`.
  cpu_set_t allowed;
#endif
};

// All zeros is the initial state, so nothing runs when the library loads.
struct Pool {
  alignas(kApart) bool busy;  // Whoever sets it owns the rest of this line, and may post.
  bool watches_fork;
  int started;  // Workers 1 to `started` exist; the caller is thread 0.
  bool cannot_start;
  unsigned runs;

  alignas(kApart) int count;
  int caller_cpu;
  Worker workers[kMaxThreads];
};

inline Pool state;

inline int64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

MSCC_INLINE void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");  // `yield` takes no time on most cores.
#endif
}

// Schedulers like to wake a thread on its waker's CPU, where the two then take turns for milliseconds while other
// CPUs idle. So a worker is barred from the caller's CPU until it is up, and sleeps if it finds itself there later.
#ifdef __linux__
inline void note_caller_cpu() {
  const int cpu = sched_getcpu();
  if (cpu != state.caller_cpu) __atomic_store_n(&state.caller_cpu, cpu, __ATOMIC_RELAXED);
}

inline bool on_caller_cpu() {
  const int cpu = sched_getcpu();
  return cpu >= 0 && cpu == __atomic_load_n(&state.caller_cpu, __ATOMIC_RELAXED);
}

inline void steer_away(Worker& worker) {
  if (state.caller_cpu < 0 || pthread_getaffinity_np(worker.thread, sizeof(cpu_set_t), &worker.allowed) != 0) return;
  cpu_set_t elsewhere = worker.allowed;
  CPU_CLR(state.caller_cpu, &elsewhere);
  worker.steered = CPU_COUNT(&elsewhere) && pthread_setaffinity_np(worker.thread, sizeof elsewhere, &elsewhere) == 0;
}

inline void stop_steering(Worker& worker) {
  if (worker.steered) sched_setaffinity(0, sizeof worker.allowed, &worker.allowed);
  worker.steered = false;
}
#else
inline void note_caller_cpu() {}
inline bool on_caller_cpu() { return false; }
inline void steer_away(Worker&) {}
inline void stop_steering(Worker&) {}
#endif

inline void run_partition(Job job, int thread) {
  if (job.tasks == job.threads) return job.task(job.closure, thread, job.tasks);
  // A thread starts on its own stretch, which may still be in its cache, and then helps the next ones with theirs.
  for (int turn = 0; turn < job.threads; ++turn) {
    const int owner = (thread + turn) % job.threads;
    const Range own = partition(job.tasks, owner, job.threads);
    int* const taken = &state.workers[owner].taken;
    if (__atomic_load_n(taken, __ATOMIC_RELAXED) >= own.end - own.begin) {
      if (turn > 0) return;
      continue;
    }
    for (int64_t task; (task = own.begin + __atomic_fetch_add(taken, 1, __ATOMIC_RELAXED)) < own.end;) job.task(job.closure, task, job.tasks);
  }
}

// Takes a posted job, unless the other side got there first.
MSCC_INLINE bool claim(Worker& worker, State next) {
  int expected = kPosted;
  return __atomic_compare_exchange_n(&worker.state, &expected, next, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

// Polls for a few microseconds at most. True if whether the mailbox is idle came to equal `idle`.
MSCC_INLINE bool poll(Worker& worker, bool idle) {
  for (int polls = 0; polls < kPollsPerClockRead; ++polls) {
    if ((__atomic_load_n(&worker.state, __ATOMIC_ACQUIRE) == kIdle) == idle) return true;
    relax();
  }
  return false;
}

inline void sleep_until_woken(Worker& worker) {
  pthread_mutex_lock(&worker.lock);
  __atomic_store_n(&worker.asleep, true, __ATOMIC_SEQ_CST);
  while (worker.asleep && __atomic_load_n(&worker.state, __ATOMIC_SEQ_CST) == kIdle) {
    pthread_cond_wait(&worker.alarm, &worker.lock);
  }
  __atomic_store_n(&worker.asleep, false, __ATOMIC_RELAXED);
  stop_steering(worker);
  pthread_mutex_unlock(&worker.lock);
}

inline void wake(Worker& worker) {
  pthread_mutex_lock(&worker.lock);
  if (worker.asleep) steer_away(worker);
  __atomic_store_n(&worker.asleep, false, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&worker.lock);
  pthread_cond_signal(&worker.alarm);
}

inline void await_mail(Worker& worker) {
  if (poll(worker, false)) return;
  const int64_t start = now_ns();
  while (!poll(worker, false)) {
    const int64_t waited = now_ns() - start;
    if (waited > kIdleSpinNs || on_caller_cpu()) return sleep_until_woken(worker);
    if (waited > kYieldAfterNs) sched_yield();
  }
}

inline void await_result(Worker& worker) {
  if (poll(worker, true)) return;
  const int64_t start = now_ns();
  while (!poll(worker, true)) {
    const int64_t waited = now_ns() - start;
    const timespec nap = {0, kJoinNapNs};
    if (waited > kJoinSpinNs) {
      nanosleep(&nap, nullptr);  // Frees this CPU for the worker, in case it has lost its own.
    } else if (waited > kYieldAfterNs) {
      sched_yield();
    }
  }
}

inline void* serve(void* argument) {
  Worker& worker = *static_cast<Worker*>(argument);
  pthread_mutex_lock(&worker.lock);  // Held by the creator until it has steered this thread.
  stop_steering(worker);
  pthread_mutex_unlock(&worker.lock);
  for (;;) {
    await_mail(worker);
    if (claim(worker, kRunning)) {
      run_partition(worker.job, &worker - state.workers);
      __atomic_store_n(&worker.state, kIdle, __ATOMIC_RELEASE);
    } else if (__atomic_load_n(&worker.state, __ATOMIC_RELAXED) == kStopping) {
      return nullptr;
    }
  }
}

// A forked child has none of the threads, so it starts again from nothing.
inline void forget_workers() {
  state.started = 0;
  state.cannot_start = false;
  state.busy = false;
}

inline bool start(Worker& worker) {
  memset(&worker, 0, sizeof worker);
  pthread_mutex_init(&worker.lock, nullptr);
  pthread_cond_init(&worker.alarm, nullptr);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_mutex_lock(&worker.lock);
  const bool started = pthread_create(&worker.thread, &attributes, serve, &worker) == 0;
  if (started) steer_away(worker);
  pthread_mutex_unlock(&worker.lock);
  pthread_attr_destroy(&attributes);
  return started;
}

inline void start_workers(int wanted) {
  if (!state.watches_fork) state.watches_fork = pthread_atfork(nullptr, nullptr, forget_workers) == 0;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // Workers inherit this, so signals go to the host's threads.
  while (state.watches_fork && state.started < wanted && start(state.workers[state.started + 1])) ++state.started;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  state.cannot_start = state.started < wanted;
}

MSCC_INLINE bool acquire() { return !__atomic_exchange_n(&state.busy, true, __ATOMIC_ACQUIRE); }

// Workers must be gone before dlclose unmaps their code. The pool stays busy, so later calls run serially.
// If it is in use, the process is exiting under a running call, and takes the threads with it.
__attribute__((destructor)) void stop_workers() {
  if (!acquire()) return;
  for (int index = 1; index <= state.started; ++index) {
    __atomic_store_n(&state.workers[index].state, kStopping, __ATOMIC_SEQ_CST);
    wake(state.workers[index]);
  }
  for (int index = 1; index <= state.started; ++index) pthread_join(state.workers[index].thread, nullptr);
}

inline void run(Task task, void* closure, int tasks) {
  const int wanted = min(tasks, __atomic_load_n(&state.count, __ATOMIC_RELAXED));
  if (wanted <= 1 || !acquire()) {
    for (int index = 0; index < tasks; ++index) task(closure, index, tasks);
    return;
  }
  note_caller_cpu();
  if (state.started < wanted - 1 && !state.cannot_start) start_workers(wanted - 1);

  const Job job = {task, closure, tasks, static_cast<int>(min(wanted, state.started + 1))};
  Worker* const workers = state.workers;
  for (int index = 0; index < job.threads && tasks > job.threads; ++index) workers[index].taken = 0;
  for (int index = 1; index < job.threads; ++index) {
    workers[index].job = job;
    __atomic_store_n(&workers[index].state, kPosted, __ATOMIC_RELEASE);
  }
  // One barrier for all posts, before looking for sleepers. Missing one would cost time, but nothing else.
  __atomic_fetch_add(&state.runs, 1, __ATOMIC_SEQ_CST);
  for (int index = 1; index < job.threads; ++index) {
    if (__atomic_load_n(&workers[index].asleep, __ATOMIC_SEQ_CST)) wake(workers[index]);
  }

  run_partition(job, 0);
  for (int index = job.threads - 1; index > 0; --index) {  // The last to be woken is the least likely to be up.
    const bool posted = __atomic_load_n(&workers[index].state, __ATOMIC_RELAXED) == kPosted;
    if (posted && claim(workers[index], kIdle)) run_partition(job, index);
  }
  for (int index = 1; index < job.threads; ++index) await_result(workers[index]);
  __atomic_store_n(&state.busy, false, __ATOMIC_RELEASE);
}

}  // namespace pool

// Returns the process's pool. Its size is fixed at the first call; its threads start when a run first needs them.
inline Threads shared_threads() {
  int count = __atomic_load_n(&pool::state.count, __ATOMIC_RELAXED);
  if (count == 0) {
    count = configured_thread_count();
    __atomic_store_n(&pool::state.count, count, __ATOMIC_RELAXED);
  }
  return with_own_caches({count, pool::run});
}

}  // namespace
}  // namespace mscc
