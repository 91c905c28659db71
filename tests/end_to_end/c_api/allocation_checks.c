// Counts every allocation of the process, by standing in for glibc's allocator.
#include <string.h>

#include "expect.h"
#include "robot.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t), *__libc_memalign(size_t, size_t);

static int allocations;
static void* counted(void* memory) { return __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED), memory; }
static int taken(void) { return __atomic_exchange_n(&allocations, 0, __ATOMIC_RELAXED); }

void* malloc(size_t size) { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void* realloc(void* old, size_t size) { return counted(__libc_realloc(old, size)); }
void* memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size)); }
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
int posix_memalign(void** memory, size_t alignment, size_t size) { return !(*memory = memalign(alignment, size)); }

enum { kMost = 1500, kWidest = 300 };
static float in[kMost * kWidest], out[kMost * kWidest];
static int64_t places[kMost], shape[1], places_shape[2], size;
static robot_model* model;

static int predict(int64_t n) { return robot_predict(model, n, in, out); }
static int slopes(int64_t n) { return robot_slopes(model, n, in, out); }
static int collect(int64_t n) { return robot_collect(model, n, in, out, n, shape, &size, places, n, places_shape); }
static int gram(int64_t n) { return robot_gram(model, n, n % 3 ? n * 37 % kWidest : 1, in, out); }

static void start_afresh(void) {
  robot_destroy(model);
  EXPECT(!robot_create(NULL, &model));
  taken();
}

// A fresh model has made no call, so only what was reserved can serve.
static void check_no_size_allocates(int (*call)(int64_t)) {
  EXPECT(taken() > 0);
  for (int64_t n = 0; n < kMost; n += 1 + n / 16) EXPECT(!call(n) && !taken());
  EXPECT(!call(kMost) && !taken());
  start_afresh();
}

int main(void) {
  for (int i = 0; i < kMost * kWidest; ++i) in[i] = i % 9 ? (float)(1LL << i % 40) : -1;
  start_afresh();
  EXPECT(!robot_predict_reserve(model, kMost));
  check_no_size_allocates(predict);
  EXPECT(!robot_slopes_reserve(model, kMost));
  check_no_size_allocates(slopes);
  EXPECT(!robot_collect_reserve(model, kMost));
  check_no_size_allocates(collect);
  EXPECT(!robot_gram_reserve(model, kMost, kWidest));
  check_no_size_allocates(gram);

  // Without reserving, the first call allocates and its repeats do not.
  EXPECT(!predict(100) && !collect(100) && taken() > 0);
  const float endless = 1e30f;
  for (int i = 0; i < 3; ++i) {
    EXPECT(!predict(100) && !collect(100) && !robot_get_state(model, "total", out, 8));
    EXPECT(!robot_set_state(model, "total", in, 8) && !robot_reset_state(model));
    EXPECT(robot_settle(model, &endless, out) == ROBOT_TOO_MANY_TRIPS && predict(-1) && !taken());
  }

  EXPECT(robot_sum_below_reserve(model) == ROBOT_UNBOUNDED && strstr(robot_last_error(), "robot.py:53"));
  EXPECT(robot_collect_reserve(model, INT64_MAX / 16) == ROBOT_OUT_OF_MEMORY && !collect(100));
  robot_destroy(model);
  return 0;
}
