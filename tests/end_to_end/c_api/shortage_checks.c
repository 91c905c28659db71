// Lets memory run out at each allocation of a call in turn, by standing in for glibc's allocator.
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "expect.h"
#include "robot.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);

enum { kPlenty = 1 << 30 };
static int left = kPlenty, gpu_allocations;
static int granted(void) { return __atomic_fetch_sub(&left, 1, __ATOMIC_RELAXED) > 0 || (errno = ENOMEM, 0); }

void* malloc(size_t size) { return granted() ? __libc_malloc(size) : NULL; }
void* calloc(size_t count, size_t size) { return granted() ? __libc_calloc(count, size) : NULL; }
void* aligned_alloc(size_t alignment, size_t size) { return granted() ? __libc_memalign(alignment, size) : NULL; }

// The emulated GPU's memory. Its threads' stacks have more flags.
void* mmap(void* at, size_t size, int access, int flags, int file, off_t offset) {
  gpu_allocations += flags == (MAP_PRIVATE | MAP_ANONYMOUS);
  if (flags == (MAP_PRIVATE | MAP_ANONYMOUS) && !granted()) return MAP_FAILED;
  return (void*)syscall(SYS_mmap, at, size, access, flags, file, offset);
}

enum { kRows = 70, kWidth = 24 };
static float in[kRows * kWidth], out;

typedef struct {
  float seen[4], first[kWidth * 40], second[40 * 300], third[300 * 8];
} State;

static State state_of(robot_model* model) {
  State state;
  EXPECT(!robot_get_state(model, "seen", state.seen, sizeof state.seen));
  EXPECT(!robot_get_state(model, "first", state.first, sizeof state.first));
  EXPECT(!robot_get_state(model, "second", state.second, sizeof state.second));
  EXPECT(!robot_get_state(model, "third", state.third, sizeof state.third));
  return state;
}

static int has_state(robot_model* model, const State* wanted) {
  const State state = state_of(model);
  return !memcmp(&state, wanted, sizeof state);
}

typedef int (*Call)(robot_model*, int64_t, const float*, float*);

static void check(Call call) {
  robot_model* model;
  EXPECT(!robot_create(NULL, &model));
  const State before = state_of(model);
  EXPECT(!call(model, kRows, in, &out) && !has_state(model, &before));
  const State after = state_of(model);
  robot_destroy(model);

  int failures = 0;
  for (int allowed = 0, ran_out = 1; ran_out; ++allowed) {
    EXPECT(!robot_create(NULL, &model));
    left = allowed;
    const int status = call(model, kRows, in, &out);
    ran_out = left < 0;
    left = kPlenty;
    if (status) {
      ++failures;
      EXPECT(status == ROBOT_OUT_OF_MEMORY && has_state(model, &before));
      EXPECT(!call(model, kRows, in, &out));
    }
    EXPECT(has_state(model, &after));
    robot_destroy(model);
  }
  EXPECT(failures > 2);
}

static int allocations_of(Call call, robot_model* model) {
  left = kPlenty;
  EXPECT(!call(model, kRows, in, &out));
  return kPlenty - left;
}

static void check_repeats_allocate_nothing(Call call) {
  robot_model* model;
  EXPECT(!robot_create(NULL, &model));
  EXPECT(allocations_of(call, model) > 0);
  for (int repeat = 0; repeat < 3; ++repeat) EXPECT(!robot_reset_state(model) && !allocations_of(call, model));
  robot_destroy(model);
}

// The undo log takes no memory beyond what a CPU package reserves.
static void check_log_is_reserved(void) {
#if __has_include("robot.cpp")
  robot_model* model;
  EXPECT(!robot_create(NULL, &model));
  EXPECT(!robot_logged_reserve(model, kRows) && !allocations_of(robot_logged, model));
  robot_destroy(model);
#endif
}

// A CUDA package still takes host memory for its graphs.
static void check_gpu_is_reserved(int (*reserve)(robot_model*, int64_t), Call call) {
  robot_model* model;
  EXPECT(!robot_create(NULL, &model) && !reserve(model, kRows));
  gpu_allocations = 0;
  EXPECT(!call(model, 9, in, &out) && !call(model, kRows, in, &out) && !gpu_allocations);
  robot_destroy(model);
}

int main(void) {
  for (int i = 0; i < kRows * kWidth; ++i) in[i] = (float)(i % 11 - 4) / 8;
  check(robot_train);
  check(robot_select);
  check(robot_branch);
  check(robot_cached);
  const Call calls[] = {robot_train, robot_select, robot_branch, robot_cached, robot_logged, robot_taped};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i) check_repeats_allocate_nothing(calls[i]);
  check_log_is_reserved();
  check_gpu_is_reserved(robot_train_reserve, robot_train);
  check_gpu_is_reserved(robot_select_reserve, robot_select);
  check_gpu_is_reserved(robot_branch_reserve, robot_branch);
  check_gpu_is_reserved(robot_cached_reserve, robot_cached);
  check_gpu_is_reserved(robot_logged_reserve, robot_logged);
  robot_model* model;
  EXPECT(!robot_create(NULL, &model) && robot_taped_reserve(model, kRows) == ROBOT_UNBOUNDED);
  robot_destroy(model);
  return 0;
}
