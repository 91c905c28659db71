// The whole GPU as one team, for a loop that is too large for a block. A cooperative launch keeps all its blocks
// resident together, so that they can wait for each other.
#pragma once

#ifdef __CUDACC__
#include <cooperative_groups.h>
#endif

#include "resident.h"

namespace mscc {
namespace {
namespace gpu {

template <>
MSCC_DEVICE void barrier<kGrid>() {
#ifdef __CUDACC__
  cooperative_groups::this_grid().sync();
#else
  emulator::synchronize_grid();
#endif
}

// More blocks on a multiprocessor would only make each barrier slower.
constexpr int kBlocksPerMultiprocessor = 2;

// Each block combines the parts of all blocks, in the same order, so every thread gets the same bits. It is a barrier
// too. Reductions alternate between two arrays of parts, since a slow block may still be reading the last one's.
template <class T, class Combine>
MSCC_DEVICE T grid_reduce(Worker& worker, T value, T identity, Combine combine) {
  uint64_t* const parts = worker.parts + (worker.reductions++ & 1) * kMaxGridBlocks;
  value = team_reduce<kBlock>(value, combine);
  if (threadIdx.x == 0) parts[blockIdx.x] = word_of(value);
  barrier<kGrid>();
  value = identity;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += kBlock) {
    const uint64_t word = parts[block];
    T part;
    memcpy(&part, &word, sizeof part);
    value = combine(value, part);
  }
  return team_reduce<kBlock>(value, combine);
}

#define MSCC_GRID_REDUCTION(combine)                                                           \
  template <class T>                                                                           \
  MSCC_DEVICE int grid_##combine(Worker& worker, T* total, typename Exactly<T>::Type identity) { \
    *total = grid_reduce(worker, *total, identity, [](T a, T b) { return mscc::combine(a, b); }); \
    return kOk;                                                                                \
  }

MSCC_GRID_REDUCTION(add) MSCC_GRID_REDUCTION(multiply) MSCC_GRID_REDUCTION(maximum) MSCC_GRID_REDUCTION(minimum)
MSCC_GRID_REDUCTION(logical_and) MSCC_GRID_REDUCTION(logical_or)

template <>
MSCC_DEVICE int64_t least_of_team<kGrid>(Worker& worker, int64_t value) {
  grid_minimum(worker, &value, INT64_MAX);
  return value;
}

// The scratch holds the parts of reductions, and then the team's memory.
template <class Body>
MSCC_DEVICE void as_one_team(Guard guard, char* scratch, int64_t stretch, Body body) {
  Worker worker = {scratch + kPartsBytes, 0, stretch, reinterpret_cast<uint64_t*>(scratch)};
  if (!(worker.failure.status = body(worker, 0))) return;
  barrier<kGrid>();
  if (thread_in_grid() == 0) guard->fail(worker.failure);
}

// The launch follows the queued kernels on the stream, outside their graph, and the host does not wait for it.
template <class... P, class... A>
int run_on_grid(Model& model, void (*kernel)(P...), Needs needs, A... arguments) {
  Device& device = device_of(model);
  int multiprocessors, resident;
  MSCC_CUDA_TRY(model, cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device.ordinal));
  MSCC_CUDA_TRY(model, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, handle_of(kernel), kBlock, 0));
  const int64_t blocks = min(multiprocessors * min(resident, kBlocksPerMultiprocessor), kMaxGridBlocks);
  MSCC_TRY(reserve_scratch(model, kPartsBytes + needs.bytes));
  MSCC_TRY(stop_if_failed(model));
  MSCC_TRY(begin_checks(model, needs));
  MSCC_TRY(device.queue.flush(model));
  const auto start = [&](P... converted) {
    void* places[] = {&converted...};
    return checked(model, cudaLaunchCooperativeKernel(handle_of(kernel), dim3(blocks), dim3(kBlock), places, 0, device.queue.stream), "cudaLaunchCooperativeKernel");
  };
  if constexpr (kTakesGuard<P...>) return start(device.checks.guard(), scratch_at<char>(model, 0), needs.bytes, arguments...);
  else return start(scratch_at<char>(model, 0), needs.bytes, arguments...);
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
