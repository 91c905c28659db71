// Checks that the GPU makes while the host goes on queueing kernels.
//
// The first check to fail sets a flag, and each later kernel returns as soon as it sees that. So the GPU has done just
// what it would have if the host had stopped at the check: no bad index is used, and no weight is written. The host
// learns of the failure when it next waits, from a record in pinned memory, which therefore needs no copy.
//
// A kernel takes part by having a `Guard` as its first parameter, which `launch` supplies. Ahead of any other kernel,
// and of any work of its own that must not follow a failure, the host waits for the checks (`settle` in device.h).
#pragma once

#include "../core/routines.h"
#include "status.h"
#include "team.h"

namespace mscc {
namespace {
namespace gpu {

constexpr unsigned long long kNoFailure = ~0ull;

// One number in the message of a `raise`.
struct Shown {
  uint64_t bits;
  Format format;
  int rank;
};

struct Failure {
  static constexpr int kMaxShown = 4;

  int status, site;
  bool is_negative;
  uint64_t index;
  int64_t size;  // Of the axis, of the memory that was needed, or of `shown`.
  Shown shown[kMaxShown];
};

// Wraps every `step`th index from `begin` on, and returns the position of the first that is out of range.
template <class T>
MSCC_DEVICE int64_t wrap_some(const T* index, int64_t* wrapped, int64_t count, int64_t size, int64_t begin, int64_t step) {
  int64_t first_bad = count;
  for (int64_t i = begin; i < count; i += step) {
    if (!is_valid_index(index[i], size, wrapped[i])) first_bad = min(first_bad, i);
  }
  return first_bad;
}

// Lies in device memory.
struct Verdict {
  int has_failed;
  // A check by several blocks takes the minimum here, and a second kernel then calls `fail`. If the flag were set at
  // once, a block that starts late would skip its part, and the error would depend on their order.
  unsigned long long first_bad;
  // Unified addressing gives pinned memory the same address on both sides.
  Failure* report;

  // One thread calls these, once all threads of its kernel have read the flag.
  MSCC_DEVICE void fail(const Failure& failure) {
    *report = failure;
    has_failed = 1;
  }

  template <class T>
  MSCC_DEVICE void bad_index(T index, int64_t size, int site) {
    fail({kBadIndex, site, less(index, T{}), static_cast<uint64_t>(index), size, {}});
  }

  // All threads of a lone block call these.
  template <class T>
  MSCC_DEVICE void wrap_index(const T* index, int64_t* wrapped, int64_t count, int64_t size, int site) {
    const int64_t first = team_minimum<kBlock>(wrap_some(index, wrapped, count, size, thread_in_block(), kBlock));
    if (first < count && thread_in_block() == 0) bad_index(index[first], size, site);
  }

  MSCC_DEVICE bool has_passed() {
    __syncthreads();
    return !has_failed;
  }
};

// It is null while no check is pending, so those kernels read nothing more.
using Guard = Verdict*;

MSCC_DEVICE bool has_failed(Guard guard) { return guard && guard->has_failed; }

// The host's side, of which a model has one.
class Checks {
 public:
  using Raise = int (*)(Model&, const Failure&);

  // Only a program that can raise on the GPU sets this, so that no other compiles the formatting of messages.
  Raise raise = nullptr;

  Checks() = default;
  Checks(const Checks&) = delete;
  ~Checks() {
    if (verdict_) (void)cudaFree(verdict_);
    if (report_) (void)cudaFreeHost(report_);
  }

  // Tells whether queued work may still fail. If not, a call need not wait to know that it has succeeded.
  bool is_pending() const { return is_pending_; }
  // Does not wait, so it may miss a failure. The rest of the report is complete only once the stream is idle.
  bool is_known_to_fail() const { return is_pending_ && __atomic_load_n(&report_->status, __ATOMIC_RELAXED) != kOk; }
  Guard guard() const { return is_pending_ ? verdict_ : nullptr; }

  int allocate(Model& model) {
    if (!verdict_) MSCC_CUDA_TRY(model, cudaMalloc(reinterpret_cast<void**>(&verdict_), sizeof(Verdict)));
    if (!report_) MSCC_CUDA_TRY(model, cudaHostAlloc(reinterpret_cast<void**>(&report_), sizeof(Failure), cudaHostAllocMapped));
    return kOk;
  }

  // Comes before each launch that may fail. Only the first allocates.
  int begin(Model& model, cudaStream_t stream) {
    if (!is_clear_) MSCC_TRY(clear(model, stream));
    is_pending_ = true;
    return kOk;
  }

  // Once the stream is idle, returns what has failed, if anything. Later kernels run again.
  const Failure* take() {
    if (!is_pending_) return nullptr;
    is_pending_ = false;
    is_clear_ = report_->status == kOk;
    return is_clear_ ? nullptr : report_;
  }

  // Makes a failure the model's error.
  int report(Model& model, const Failure* failure) {
    if (!failure) return kOk;
    if (failure->status == kRaised) return reported_ = raise(model, *failure);
    return reported_ = model.bad_index(failure->is_negative, failure->index, failure->size, model.program->sites[failure->site].where);
  }

  // Ends a call that has failed with `status`. A check on the GPU came before whatever the host has met since.
  int first_error(int status) {
    if (reported_) status = reported_;
    reported_ = kOk;
    is_clear_ &= !is_pending_;  // A CUDA error has kept the host from reading the report.
    is_pending_ = false;
    return status;
  }

 private:
  __attribute__((cold, noinline)) int clear(Model& model, cudaStream_t stream) {
    MSCC_TRY(allocate(model));
    report_->status = kOk;
    cleared_ = {0, kNoFailure, report_};
    MSCC_CUDA_TRY(model, cudaMemcpyAsync(verdict_, &cleared_, sizeof cleared_, cudaMemcpyHostToDevice, stream));
    is_clear_ = true;
    return kOk;
  }

  Verdict* verdict_ = nullptr;
  Failure* report_ = nullptr;
  Verdict cleared_ = {};
  bool is_clear_ = false, is_pending_ = false;
  int reported_ = kOk;
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
