// Collectives on the GPU's own memory, for an MPI that is CUDA-aware.
#pragma once

#include "../mpi/collectives.h"
#include "device.h"

namespace mscc {
namespace {
namespace gpu {

// MPI knows nothing of the model's stream, or of Python's uploads on the default one, so the operand must be finished first.
inline int start_collective(Model& model, const mpi::Exchange& exchange, int64_t ranks) {
  MSCC_TRY(finish_work(model));
  MSCC_CUDA_TRY(model, cudaStreamSynchronize(nullptr));
  return mpi::start(model, exchange, ranks);
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
