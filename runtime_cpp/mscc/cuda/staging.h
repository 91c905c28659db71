// Pinned memory through which copies to and from the host's ordinary memory pass, so that the host need not wait.
//
// It has two halves. The host fills or empties one while the GPU works on the other, so a copy of any size fits.
// Its copies must be in order: on one stream, or on streams of which each waits for the one before.
#pragma once

#include "status.h"

namespace mscc {
namespace {
namespace gpu {

class Staging {
 public:
  Staging() = default;
  Staging(const Staging&) = delete;
  ~Staging() {
    if (memory_) (void)cudaFreeHost(memory_);
    for (const cudaEvent_t event : events_) {
      if (event) (void)cudaEventDestroy(event);
    }
  }

  // Grows for copies of so many bytes, within the limit.
  int reserve(Model& model, int64_t bytes, cudaStream_t stream) {
    int64_t wanted = kLeastHalfBytes;
    while (wanted < min(bytes, kMostHalfBytes)) wanted *= 2;
    if (wanted <= half_bytes_) return kOk;
    for (cudaEvent_t& event : events_) {
      if (!event) MSCC_CUDA_TRY(model, cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    }
    if (memory_) MSCC_TRY(finish(model, stream));
    void* fresh = nullptr;
    MSCC_CUDA_TRY(model, cudaMallocHost(&fresh, 2 * wanted));
    if (memory_) (void)cudaFreeHost(memory_);
    memory_ = static_cast<char*>(fresh);
    half_bytes_ = wanted;
    used_ = 0;
    return kOk;
  }

  // The source of an upload may change as soon as this returns. A download has arrived only after `finish`.
  int copy(Model& model, void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    // A call may have updated weights by now, so it must not fail for lack of memory.
    int status = reserve(model, bytes, stream);
    if (status && status != kOutOfMemory) return status;
    if (!memory_) {
      MSCC_CUDA_TRY(model, cudaMemcpyAsync(to, from, bytes, kind, stream));
      return finish(model, stream);
    }
    for (int64_t done = 0; done < bytes; done += half_bytes_) {
      status = copy_piece(model, static_cast<char*>(to) + done, static_cast<const char*>(from) + done, min(half_bytes_, bytes - done), kind, stream);
      if (status) return discard(), status;
    }
    return kOk;
  }

  // Waits for the stream, and completes the downloads.
  int finish(Model& model, cudaStream_t stream) {
    if (const int status = checked(model, cudaStreamSynchronize(stream), "cudaStreamSynchronize")) return discard(), status;
    deliver(!half_);
    deliver(half_);
    return kOk;
  }

  // Forgets the downloads, whose targets may not outlive a failure.
  void discard() { download_counts_[0] = download_counts_[1] = 0; }

 private:
  static constexpr int64_t kLeastHalfBytes = 64 << 10, kMostHalfBytes = 4 << 20;
  static constexpr int kMaxDownloads = 32;

  struct Download {
    char* to;
    const char* from;
    int64_t bytes;
  };

  int copy_piece(Model& model, char* to, const char* from, int64_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    if (bytes > half_bytes_ - used_ || download_counts_[half_] == kMaxDownloads) {
      MSCC_CUDA_TRY(model, cudaEventRecord(events_[half_], stream));
      MSCC_CUDA_TRY(model, cudaEventSynchronize(events_[!half_]));
      half_ = !half_;
      deliver(half_);
      used_ = 0;
    }
    char* const place = memory_ + half_ * half_bytes_ + used_;
    used_ += round_up(bytes, kCacheLine);
    const bool is_upload = kind == cudaMemcpyHostToDevice;
    if (is_upload) memcpy(place, from, bytes);
    else downloads_[half_][download_counts_[half_]++] = {to, place, bytes};
    return checked(model, cudaMemcpyAsync(is_upload ? to : place, is_upload ? place : from, bytes, kind, stream), "cudaMemcpyAsync");
  }

  void deliver(int half) {
    for (int i = 0; i < download_counts_[half]; ++i) {
      const Download& download = downloads_[half][i];
      memcpy(download.to, download.from, download.bytes);
    }
    download_counts_[half] = 0;
  }

  char* memory_ = nullptr;
  int64_t half_bytes_ = 0, used_ = 0;
  int half_ = 0;
  // Each follows the last copy through its half.
  cudaEvent_t events_[2] = {};
  Download downloads_[2][kMaxDownloads];
  int download_counts_[2] = {};
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
