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
static int left = kPlenty;
static int granted(void) { return __atomic_fetch_sub(&left, 1, __ATOMIC_RELAXED) > 0 || (errno = ENOMEM, 0); }

void* malloc(size_t size) { return granted() ? __libc_malloc(size) : NULL; }
void* calloc(size_t count, size_t size) { return granted() ? __libc_calloc(count, size) : NULL; }
void* aligned_alloc(size_t alignment, size_t size) { return granted() ? __libc_memalign(alignment, size) : NULL; }

// The emulated GPU's memory. Its threads' stacks have more flags.
void* mmap(void* at, size_t size, int access, int flags, int file, off_t offset) {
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

static void check(int (*call)(robot_model*, int64_t, const float*, float*)) {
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

// The undo log takes no memory beyond what a CPU package reserves, or what a CUDA package has once it is warm.
static void check_log_is_held(void) {
  robot_model* model;
  EXPECT(!robot_create(NULL, &model));
#if __has_include("robot.cpp")
  EXPECT(!robot_logged_reserve(model, kRows));
#else
  // The first call waits for its allocations, so it is the second that builds the final CUDA graphs.
  for (int call = 0; call < 2; ++call) EXPECT(!robot_logged(model, kRows, in, &out));
#endif
  left = 0;
  const int status = robot_logged(model, kRows, in, &out), allocations = -left;
  left = kPlenty;
  EXPECT(!status && !allocations);
  robot_destroy(model);
}

int main(void) {
  for (int i = 0; i < kRows * kWidth; ++i) in[i] = (float)(i % 11 - 4) / 8;
  check(robot_train);
  check(robot_select);
  check(robot_branch);
  check(robot_cached);
  check_log_is_held();
  return 0;
}
