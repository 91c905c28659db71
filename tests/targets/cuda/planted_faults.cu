// Small CUDA programs, each right as it stands, with a fault that `fault` switches on. Prints the outcome.
#define MSCC_CUDA
#include "mscc/cuda/boundary.h"

namespace mscc {
namespace {

enum Fault { kNone, kNoBarrierAfterStore, kNoBarrierAfterLoad, kEarlyReturn, kLostLane, kPastShared, kNoBarrierInMemory, kPastTheEnd };

// Reverses each block's part, twice.
__global__ void reverse_twice(float* x, float* spare, int fault) {
  MSCC_SHARED(float, held, gpu::kBlock);
  const int own = threadIdx.x, other = gpu::kBlock - 1 - own;
  float *const part = x + blockIdx.x * gpu::kBlock, value = part[own];
  if (fault == kEarlyReturn && own == 77) return;
  for (int round = 0; round < 2; ++round) {
    held[own + (fault == kPastShared)] = value;
    if (fault != kNoBarrierAfterStore) __syncthreads();
    value = held[other];
    if (fault != kNoBarrierAfterLoad) __syncthreads();
  }
  if (fault != kLostLane || own != 5) value += 0 * gpu::team_add<gpu::kWarp>(value);
  // All read what one thread wrote, so that only one order of the threads shows a missing barrier.
  if (own == 0) spare[blockIdx.x] = part[0];
  if (fault != kNoBarrierInMemory) __syncthreads();
  part[own + (fault == kPastTheEnd)] = value + spare[blockIdx.x] - blockIdx.x * gpu::kBlock;
}

__global__ void increase(float* x, float amount) { x[threadIdx.x] += amount; }

constexpr int kBlocks = 3, kCount = kBlocks * gpu::kBlock;
float host[kCount];

int run(Model& model, const char* name, int fault) {
  const auto is = [name](const char* other) { return !strcmp(name, other); };
  MSCC_TRY(gpu::attach(model));
  gpu::DeviceMemory memory;
  MSCC_TRY(memory.reserve(model, sizeof host));
  float* const x = memory.as<float>();
  for (int launch = 0; launch < 4; ++launch) {
    gpu::DeviceMemory spare;
    MSCC_TRY(spare.reserve(model, sizeof host));
    for (int i = 0; i < kCount; ++i) host[i] = i;
    MSCC_TRY(is("copy_the_wrong_way") ? gpu::transfer(model, host, x, 4, cudaMemcpyHostToDevice, true) : gpu::upload(model, x, host, kCount));
    MSCC_TRY(gpu::launch(model, reverse_twice, {kBlocks, gpu::kBlock}, is("host_pointer") ? host : x, spare.as<float>(), fault));
    // A column of an empty tensor lies just above null, which is no fault.
    MSCC_TRY(gpu::launch(model, gpu::copy_kernel<float>, {1, gpu::kBlock}, x, reinterpret_cast<float*>(sizeof(float)), 0));
    MSCC_TRY(gpu::download(model, host, x, kCount));
    for (int i = 0; i < kCount; ++i) {
      if ((is("read_from_host") ? x : host)[i] != i) return model.fail(kRaised, "wrong numbers");
    }
  }
  if (!is("replay")) return kOk;

  // Three calls of 300 launches. In the last, one argument differs.
  emulator::counts = {};
  for (int call = 0; call < 3; ++call) {
    for (int i = 0; i < 300; ++i) MSCC_TRY(gpu::launch(model, increase, {1, 4}, x, call == 2 && i == 9 ? 101 : 1));
    MSCC_TRY(gpu::download(model, host, x, 1));
  }
  const emulator::Counts& counts = emulator::counts;
  printf("sum %g, %d graphs, %d replays, %d updates, %d plain launches: ", host[0], int(counts.graphs_made),
         int(counts.graph_launches), int(counts.nodes_changed), int(counts.launches));
  return kOk;
}

}  // namespace
}  // namespace mscc

int main(int, char** arguments) {
  const mscc::Program program = {};
  mscc::Model* const model = mscc::Model::create(program, {1, nullptr});
  puts(mscc::run(*model, arguments[1], atoi(arguments[1])) ? model->error : "right");
  mscc::Model::destroy(model);
}
