// A block's dynamic shared memory, with the history of each word, and what a warp's matrix instructions exchange.
//
// An asynchronous copy writes at once, but its words may not be touched until their thread has waited for them.
#pragma once

#include "threads.h"

namespace mscc {
namespace {
namespace emulator {

class DynamicShared {
 public:
  // Every GPU that CUDA 13 supports has this much for a block, and gives more than the second only on request.
  static constexpr unsigned kMaxBytes = 64 << 10, kUnaskedBytes = 48 << 10;
  unsigned bytes = 0;

  __attribute__((noinline)) char* access(uint32_t at, unsigned size, bool is_write) {
    if (at >= bytes || size > bytes - at || at % size) {
      report_fault("thread %u reaches %u bytes at %u of %u in shared memory, or misaligned", threadIdx.x, size, at, bytes);
      return data_;
    }
    if (block_ != scheduler.first_phase_of_block) start_block();
    for (uint32_t word = at / 4; word <= (at + size - 1) / 4; ++word) {
      if (words_[word].is_in_flight) report_fault("thread %u touches shared memory before its copy has been waited for", threadIdx.x);
      History& history = words_[word].history;
      // Several threads may write the parts of one word.
      if (is_write && size < 4 && history.written == scheduler.phase) history.written = scheduler.first_phase_of_block - 1;
      history.note(is_write);
    }
    return data_ + at;
  }

  void start_copy(uint32_t at, unsigned size) {
    Copies& own = copies_[threadIdx.x];
    if (*fault || own.count == Copies::kMost) return report_fault("thread %u has too many copies in flight", threadIdx.x);
    own.each[own.count++] = {static_cast<uint16_t>(at / 4), static_cast<uint8_t>(size / 4), 0};
    for (unsigned i = 0; i < size / 4; ++i) words_[at / 4 + i].is_in_flight = true;
  }

  void commit() {
    Copies& own = copies_[threadIdx.x];
    for (int i = 0; i < own.count; ++i) own.each[i].commits += own.each[i].commits < 255;
  }

  void wait(int pending) {
    if (block_ != scheduler.first_phase_of_block) start_block();
    Copies& own = copies_[threadIdx.x];
    int kept = 0;
    for (int i = 0; i < own.count; ++i) {
      const Copies::Copy copy = own.each[i];
      if (copy.commits <= pending) own.each[kept++] = copy;
      for (int j = 0; copy.commits > pending && j < copy.words; ++j) {
        words_[copy.first + j].is_in_flight = false;
        words_[copy.first + j].history.note(true);
      }
    }
    own.count = kept;
  }

 private:
  struct Word {
    History history;
    bool is_in_flight;
  };
  struct Copies {
    static constexpr int kMost = 512;
    struct Copy {
      uint16_t first;
      uint8_t words, commits;
    } each[kMost];
    int count;
  };

  void start_block() {
    block_ = scheduler.first_phase_of_block;
    memset(data_, 0xff, bytes);
    for (unsigned word = 0; word < bytes / 4; ++word) words_[word].is_in_flight = false;
    for (unsigned thread = 0; thread < blockDim.x; ++thread) copies_[thread].count = 0;
  }

  uint64_t block_;
  alignas(16) char data_[kMaxBytes];
  Word words_[kMaxBytes / 4];
  Copies copies_[kMaxThreads];
} dynamic_shared;

// Waits for the whole warp, and gives each lane's words. A lane is at most one exchange ahead of another.
template <int Count>
const uint32_t (&from_all_lanes(const uint32_t (&own)[Count]))[kLanes][Count] {
  static uint32_t words[2][kMaxThreads / kLanes][kLanes][Count];
  const int lane = threadIdx.x % kLanes;
  auto& warp = words[scheduler.threads[threadIdx.x].exchanges++ % 2][threadIdx.x / kLanes];
  memcpy(warp[lane], own, sizeof own);
  shuffle(~0u, 0, lane);
  return warp;
}

}  // namespace emulator
}  // namespace
}  // namespace mscc
