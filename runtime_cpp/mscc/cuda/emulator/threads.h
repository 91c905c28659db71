// Runs a grid on one CPU thread. Each CUDA thread has a stack, and runs until a barrier or a shuffle stops it.
//
// Blocks and threads run forwards in some launches and backwards in others, so code that depends on their order
// gives wrong numbers. Arrays declared with MSCC_SHARED go further, and report the race itself.
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "fiber.h"

#define __global__
#define __host__
#define __device__

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

namespace mscc {
namespace {

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int kMaxThreads = 1024, kLanes = 32, kStackBytes = 1 << 17;
// A cooperative launch may have so many blocks.
constexpr int kResidentBlocks = 3;

// The first fault of a launch. The rest of that launch is abandoned.
char fault[256];

__attribute__((cold, noinline, format(printf, 1, 2))) inline void report_fault(const char* format, ...) {
  if (*fault) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
}

enum class State { kNew, kReady, kAtShuffle, kAtBarrier, kAtGridBarrier, kDone };

struct Thread {
  State state;
  void* stack_pointer;
  char* stack;
  int line;  // Of the barrier that it waits at.
  unsigned mask;
  int source_lane;
  uint64_t sent, received;
  unsigned exchanges;
};

using Function = void (*)();

struct Scheduler {
  Thread threads[kMaxThreads];
  char* spare_stacks[kResidentBlocks * kMaxThreads];
  int spare_count;
  void* stack_pointer;
  void (*call)(Function, void** arguments);
  Function kernel;
  void** arguments;
  bool backwards, is_cooperative;
  // Counts barriers and blocks: two accesses in one phase have no barrier between them.
  uint64_t phase, first_phase_of_block;
} scheduler;

inline void pause_in(State state) {
  Thread& thread = scheduler.threads[threadIdx.x];
  thread.state = state;
  mscc_switch_stack(&thread.stack_pointer, scheduler.stack_pointer);
}

inline void thread_main() {
  scheduler.call(scheduler.kernel, scheduler.arguments);
  pause_in(State::kDone);
}

inline void resume(int number) {
  Thread& thread = scheduler.threads[number];
  if (thread.state == State::kNew) {
    void* const stack = scheduler.spare_count ? scheduler.spare_stacks[--scheduler.spare_count]
                                              : mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) return report_fault("the emulator has no memory for a thread's stack");
    thread.stack = static_cast<char*>(stack);
    thread.stack_pointer = fresh_stack(thread.stack + kStackBytes, thread_main);
  }
  threadIdx.x = number;
  mscc_switch_stack(&scheduler.stack_pointer, thread.stack_pointer);
  if (thread.state == State::kDone) scheduler.spare_stacks[scheduler.spare_count++] = thread.stack;
}

inline int in_turn(int turn, int count) { return scheduler.backwards ? count - 1 - turn : turn; }

// Completes each shuffle whose lanes have all arrived. Returns false if no lane is left to run.
inline bool exchange(Thread* lanes, int count) {
  unsigned waiting = 0, served = 0;
  for (int lane = 0; lane < count; ++lane) waiting |= unsigned{lanes[lane].state == State::kAtShuffle} << lane;
  for (int lane = 0; waiting && lane < count; ++lane) {
    const unsigned mask = lanes[lane].mask;
    if (!((waiting & ~served) >> lane & 1) || (mask & ~waiting)) continue;
    unsigned group = 0;  // Those that wait with this mask, and not in another team's shuffle.
    for (int other = 0; other < count; ++other) group |= unsigned{(waiting >> other & 1) && lanes[other].mask == mask} << other;
    if (mask & ~group) continue;
    for (int other = 0; other < count; ++other) {
      if (!(group >> other & 1)) continue;
      const int source = lanes[other].source_lane;
      if (!(mask >> other & mask >> source & 1)) return report_fault("lane %d shuffles outside its mask", other), false;
      lanes[other].received = lanes[source].sent;
      lanes[other].state = State::kReady;
    }
    served |= group;
  }
  if (waiting && !served) report_fault("a shuffle waits for a lane that never reaches it");
  return served;
}

inline void run_warp(int first, int count) {
  Thread* const lanes = scheduler.threads + first;
  do {
    for (int turn = 0; turn < count; ++turn) {
      if (const int lane = in_turn(turn, count); lanes[lane].state <= State::kReady) resume(first + lane);
    }
  } while (!*fault && exchange(lanes, count));
}

inline void abandon(Thread* threads) {
  for (unsigned i = 0; i < blockDim.x; ++i) {
    const State state = threads[i].state;
    if (state != State::kNew && state != State::kDone) scheduler.spare_stacks[scheduler.spare_count++] = threads[i].stack;
    threads[i].state = State::kDone;
  }
}

// Runs a block to its end, or to a grid barrier. Shared memory does not outlast that here, since the blocks have one.
inline void run_block(bool is_new = true) {
  Thread* const threads = scheduler.threads;
  const int count = blockDim.x, warps = (count + kLanes - 1) / kLanes;
  for (int i = 0; i < count; ++i) threads[i].state = is_new ? State::kNew : State::kReady, threads[i].exchanges = 0;
  scheduler.first_phase_of_block = ++scheduler.phase;
  while (!*fault) {
    for (int turn = 0; turn < warps && !*fault; ++turn) {
      const int first = in_turn(turn, warps) * kLanes;
      run_warp(first, count - first < kLanes ? count - first : kLanes);
    }
    for (int i = 1; i < count; ++i) {
      if (threads[i].state != threads[0].state || (threads[i].state == State::kAtBarrier && threads[i].line != threads[0].line)) {
        report_fault("threads 0 and %d of block %u do not reach the same barrier", i, blockIdx.x);
      }
    }
    if (*fault) break;
    if (threads[0].state != State::kAtBarrier) return;
    for (int i = 0; i < count; ++i) threads[i].state = State::kReady;
    ++scheduler.phase;
  }
  abandon(threads);
}

// The blocks take turns from one grid barrier to the next, in an order that changes.
inline void run_resident_blocks() {
  static Thread parked[kResidentBlocks][kMaxThreads];
  const size_t bytes = blockDim.x * sizeof(Thread);
  for (unsigned block = 0; block < gridDim.x; ++block) memset(parked[block], 0, bytes);
  for (unsigned round = 0; !*fault && parked[0][0].state != State::kDone; ++round) {
    for (unsigned turn = 0; turn < gridDim.x && !*fault; ++turn) {
      blockIdx.x = in_turn((turn + round / 2) % gridDim.x, gridDim.x);
      memcpy(scheduler.threads, parked[blockIdx.x], bytes);
      run_block(round == 0);
      memcpy(parked[blockIdx.x], scheduler.threads, bytes);
    }
    for (unsigned block = 1; block < gridDim.x; ++block) {
      if (parked[block][0].state != parked[0][0].state) report_fault("blocks 0 and %u do not reach the same grid barrier", block);
    }
  }
  for (unsigned block = 0; block < gridDim.x; ++block) abandon(parked[block]);
}

inline void synchronize_grid() {
  if (scheduler.is_cooperative) return pause_in(State::kAtGridBarrier);
  report_fault("a grid barrier needs a cooperative launch");
}

inline void run_grid(void (*call)(Function, void**), Function kernel, void** arguments, dim3 grid, dim3 block, bool is_cooperative) {
  scheduler.is_cooperative = is_cooperative;
  scheduler.call = call;
  scheduler.kernel = kernel;
  scheduler.arguments = arguments;
  gridDim = grid;
  blockDim = block;
  // In step with neither the launches of a call nor the calls, so that each kernel meets both orders.
  static uint32_t order = 1;
  order = order * 1664525 + 1013904223;
  scheduler.backwards = order >> 31;
  if (is_cooperative) return run_resident_blocks();
  for (unsigned turn = 0; turn < grid.x && !*fault; ++turn) {
    blockIdx.x = in_turn(turn, grid.x);
    run_block();
  }
}

__attribute__((noinline)) inline uint64_t shuffle(unsigned mask, uint64_t bits, int source_lane) {
  Thread& thread = scheduler.threads[threadIdx.x];
  thread.mask = mask;
  thread.sent = bits;
  thread.source_lane = source_lane;
  pause_in(State::kAtShuffle);
  return thread.received;
}

// Who touched an element of shared memory last, and when.
struct History {
  static constexpr int kSeveral = -1;
  uint64_t written, read;
  int writer, reader;

  __attribute__((noinline)) void note(bool is_write) {
    const int self = threadIdx.x;
    const uint64_t now = scheduler.phase;
    if (written == now && writer != self) {
      report_fault("a barrier is missing: thread %d %s shared memory that thread %d has just written", self,
                   is_write ? "writes" : "reads", writer);
    } else if (is_write && read == now && reader != self) {
      report_fault("a barrier is missing: thread %d writes shared memory that another has just read", self);
    } else if (!is_write && written < scheduler.first_phase_of_block) {
      report_fault("a barrier is missing, or a store: thread %d reads shared memory that its block has not written", self);
    }
    if (is_write) {
      written = now;
      writer = self;
    } else {
      reader = read == now && reader != self ? kSeveral : self;
      read = now;
    }
  }
};

template <class T, int Count>
class SharedArray {
 public:
  class Element {
   public:
    operator T() { return history_.note(false), value_; }
    void operator=(T value) { history_.note(true), value_ = value; }
    void operator=(Element& other) { *this = T(other); }

   private:
    T value_;
    History history_;
  };

  Element& operator[](int64_t index) {
    if (index >= 0 && index < Count) return elements_[index];
    report_fault("thread %u reaches element %lld of a shared array of %d", threadIdx.x, static_cast<long long>(index), Count);
    return elements_[0];
  }

 private:
  Element elements_[Count];
};

// All ones is a NaN, which the stale values of the block before would not be.
inline void poison_once_per_block(char* memory, size_t bytes) {
  static uint64_t poisoned_block;
  if (poisoned_block != scheduler.first_phase_of_block) memset(memory, 0xff, bytes);
  poisoned_block = scheduler.first_phase_of_block;
}

}  // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) {
  emulator::scheduler.threads[threadIdx.x].line = line;
  emulator::pause_in(emulator::State::kAtBarrier);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = emulator::kLanes) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle(mask, bits, threadIdx.x % emulator::kLanes / width * width + source % width);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = emulator::kLanes) {
  const int lane = threadIdx.x % width;
  return __shfl_sync(mask, value, lane + distance < width ? lane + distance : lane, width);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = emulator::kLanes) {
  const int lane = threadIdx.x % width;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane, width);
}

inline unsigned long long atomicAdd(unsigned long long* place, unsigned long long value) {
  unsigned long long old;
  memcpy(&old, place, sizeof old);
  value += old;
  memcpy(place, &value, sizeof value);
  return old;
}

inline unsigned long long atomicMin(unsigned long long* place, unsigned long long value) {
  const unsigned long long old = *place;
  if (value < old) *place = value;
  return old;
}

}  // namespace
}  // namespace mscc
