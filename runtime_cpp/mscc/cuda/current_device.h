// Which GPU a model takes, and how it becomes the calling thread's current one for a while.
#pragma once

#include "status.h"

namespace mscc {
namespace {
namespace gpu {

// Returns this process's number among those that the launcher has put on this machine, or 0 without a launcher.
inline int64_t local_rank() {
  const char* const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "SLURM_LOCALID"};
  for (const char* name : names) {
    if (const char* text = getenv(name)) return max(0, strtoll(text, nullptr, 10));
  }
  return 0;
}

// Turns a model's `device_id` into the number of a GPU that exists.
__attribute__((cold)) inline int choose_device(Model& model, int& device_id) {
  int current, count;
  MSCC_CUDA_TRY(model, cudaGetDevice(&current));
  MSCC_CUDA_TRY(model, cudaGetDeviceCount(&count));
  if (device_id >= count) return model.fail(kBadArgument, "there is no GPU %d; CUDA sees %d, numbered from 0", device_id, count);
  if (device_id < 0) device_id = device_id == kGpuOfRank && !current ? static_cast<int>(local_rank() % count) : current;
  return kOk;
}

class CurrentDevice {
 public:
  CurrentDevice() = default;
  CurrentDevice(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ >= 0) (void)cudaSetDevice(previous_);
  }

  cudaError_t set(int ordinal) {
    int current;
    if (const cudaError_t error = cudaGetDevice(&current)) return error;
    if (current == ordinal) return cudaSuccess;
    previous_ = current;
    return cudaSetDevice(ordinal);
  }

 private:
  int previous_ = -1;
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
