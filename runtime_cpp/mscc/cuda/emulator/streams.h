// Streams on the CPU. Work is put off until something waits for it, and then only what CUDA orders before it runs.
// So whatever reads too early sees old contents, and whatever writes too early spoils a read that is still to come.
//
// Each library has an emulator of its own, whose streams cannot wait for another's default stream as they do in CUDA.
// So a copy or a kernel on a default stream runs at once.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "threads.h"

namespace mscc {
namespace {
namespace emulator {

constexpr int kMaxDevices = 4;
thread_local int current_device;

// A handle holds all that there is to know. Those below 256 are CUDA's names for the default streams.
struct Stream {
  static constexpr uintptr_t kNonBlocking = 16, kFirstCreated = 256;
  uintptr_t handle;

  static Stream of(const void* given) {
    const auto handle = reinterpret_cast<uintptr_t>(given);
    return {handle < kFirstCreated ? current_device : handle};
  }

  int device() const { return handle % kMaxDevices; }
  bool is_default() const { return handle < kFirstCreated; }

  // The default stream and the blocking streams of a device wait for each other.
  bool follows(Stream other) const {
    if (handle == other.handle) return true;
    return device() == other.device() && (is_default() || other.is_default()) && !((handle | other.handle) & kNonBlocking);
  }
};

// A place in a stream, which is what an event records. All work is numbered in the order in which it was queued.
struct Mark {
  Stream stream;
  uint64_t number;
};

struct Work {
  static constexpr size_t kMaxBytes = 4200;
  Work* next;
  Mark place, awaited;
  void (*run)(void* closure);
  alignas(8) char closure[kMaxBytes];
};

class Streams {
 public:
  // The message of a kernel's fault. As on a GPU, nothing runs after one.
  char failure[sizeof fault];

  // Queues a call of `run` with a copy of `closure`. It also waits for `awaited`.
  void add(Stream stream, void (*run)(void*), const void* closure, size_t bytes, Mark awaited = {}) {
    const Locked locked(lock_);
    if (!spare_ && used_ == kCapacity) complete(first_->place);
    Work* const work = spare_ ? spare_ : &table_[used_++];
    spare_ = work->next;
    work->next = nullptr;
    work->place = {stream, ++clock_};
    work->awaited = awaited;
    work->run = run;
    if (bytes) memcpy(work->closure, closure, bytes);
    Work** end = &first_;
    while (*end) end = &(*end)->next;
    *end = work;
    if (run && stream.is_default()) complete(work->place);
  }

  Mark end_of(Stream stream) {
    const Locked locked(lock_);
    return {stream, clock_};
  }

  void wait_for(Mark mark) {
    const Locked locked(lock_);
    complete(mark);
  }

  // The latest work goes first, as far as it may.
  void wait_for_device(int device) {
    const Locked locked(lock_);
    for (;;) {
      const Work* last = nullptr;
      for (const Work* work = first_; work; work = work->next) last = work->place.stream.device() == device ? work : last;
      if (!last) return;
      complete(last->place);
    }
  }

  bool is_idle(Stream stream) {
    const Locked locked(lock_);
    return !*first_before({stream, clock_});
  }

 private:
  static constexpr int kCapacity = 512;

  struct Locked {
    pthread_mutex_t& lock;
    explicit Locked(pthread_mutex_t& lock) : lock(lock) { pthread_mutex_lock(&lock); }
    ~Locked() { pthread_mutex_unlock(&lock); }
  };

  Work** first_before(Mark mark) {
    Work** link = &first_;
    while (*link && !((*link)->place.number <= mark.number && mark.stream.follows((*link)->place.stream))) link = &(*link)->next;
    return link;
  }

  void complete(Mark mark) {
    for (Work** link; *(link = first_before(mark));) {
      Work* const work = *link;
      *link = work->next;
      complete(work->place);
      complete(work->awaited);
      if (work->run && !*failure) work->run(work->closure);
      work->next = spare_;
      spare_ = work;
    }
  }

  static inline pthread_mutex_t lock_ = PTHREAD_MUTEX_INITIALIZER;
  Work table_[kCapacity];  // Not from the heap, since a launch on a GPU takes none of it.
  Work *first_, *spare_;
  int used_;
  uint64_t clock_;
} streams;

}  // namespace emulator
}  // namespace
}  // namespace mscc
