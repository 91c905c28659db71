// Exercises the thread pool. Usage: pool_checks CHECK [ARGUMENT...]. Also builds as a library, to be unloaded.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "mscc/cpu/pool.h"

using namespace mscc;

#define REQUIRE(condition) \
  if (!(condition)) printf("line %d: %s fails\n", __LINE__, #condition), exit(1)

namespace {

// The counters are plain, so ThreadSanitizer also checks that a run orders its tasks with the code around it.
void run_and_count(int tasks) {
  int calls[64] = {};
  shared_threads().parallel(tasks, [&](int task, int all) { calls[task] += all == tasks ? 1 : 100; });
  for (int task = 0; task < 64; ++task) REQUIRE(calls[task] == (task < tasks));
}

void* run_many(void*) {
  for (int round = 0; round < 3000; ++round) {
    run_and_count(1 + round % 13);
    if (round % 200 == 0) usleep(1000);  // Lets the workers fall asleep.
  }
  return nullptr;
}

// Task 0 holds the caller until task 1 has started, which real tasks must never do, to force it onto a worker.
template <class Body>
void on_a_worker(Body body) {
  bool started = false;
  shared_threads().parallel(2, [&](int task, int) {
    if (task == 1) {
      __atomic_store_n(&started, true, __ATOMIC_RELEASE);
      body();
    }
    while (!__atomic_load_n(&started, __ATOMIC_ACQUIRE)) usleep(100);
  });
}

void check_concurrent() {
  pthread_t callers[3];
  for (pthread_t& caller : callers) REQUIRE(pthread_create(&caller, nullptr, run_many, nullptr) == 0);
  for (pthread_t caller : callers) pthread_join(caller, nullptr);
}

void check_nested() {
  for (int round = 0; round < 200; ++round) shared_threads().parallel(4, [](int, int) { run_and_count(5); });
}

void check_waking() {
  for (int round = 0; round < 5; ++round) {
    bool finished = false;
    on_a_worker([&] {
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      REQUIRE(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGTERM));
      usleep(5000);
      finished = true;
    });
    REQUIRE(finished);
    usleep(5000);
  }
}

// Forks while another thread keeps the pool busy.
void check_fork() {
  on_a_worker([] {});
  pthread_t rival;
  REQUIRE(pthread_create(&rival, nullptr, run_many, nullptr) == 0);
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      if (round % 2) on_a_worker([] {});
      exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  }
  pthread_join(rival, nullptr);
}

// With no address space left for stacks, no thread can be created.
void check_no_threads() {
  shared_threads();
  const rlimit limit = {1 << 20, 1 << 20};
  setrlimit(RLIMIT_AS, &limit);
  run_many(nullptr);
}

}  // namespace

extern "C" void run_tasks(int tasks) { run_and_count(tasks); }

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && !strcmp(argv[1], name); };
  if (is("count")) printf("%d\n", shared_threads().count);
  else if (is("quota") && argc == 4) printf("%d\n", cgroup_quota(argv[2], argv[3]));
  else if (is("each_once")) run_many(nullptr);
  else if (is("concurrent")) check_concurrent();
  else if (is("nested")) check_nested();
  else if (is("waking")) check_waking();
  else if (is("fork")) check_fork();
  else if (is("no_threads")) check_no_threads();
  else if (is("exit_in_task")) on_a_worker([] { exit(0); });
  else return 2;
  return 0;
}
