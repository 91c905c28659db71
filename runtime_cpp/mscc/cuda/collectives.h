// Collectives on the GPU's own memory, for an MPI that is CUDA-aware.
#pragma once

#include "../mpi/collectives.h"
#include "device.h"

namespace mscc {
namespace {
namespace gpu {

// MPI knows nothing of the model's stream, so the operand must be finished first.
inline int start_collective(Model& model, const mpi::Exchange& exchange, int64_t ranks) {
  MSCC_TRY(finish_work(model));
  return mpi::start(model, exchange, ranks);
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
