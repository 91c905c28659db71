// One warp multiplies small matrices through each instruction, and the host checks them. Prints the outcome.
#define MSCC_CUDA
#include "mscc/cuda/boundary.h"
#include "mscc/cuda/tensor_cores.h"

namespace mscc {
namespace {

enum Fault { kNone, kNoWait, kWaitsForTooFew, kNoBarrier, kNoCommit };

// Each matrix has 16 rows of 32 bytes. The second's rows are the result's columns, unless it is `Transposed`.
template <class A, class B, class Sum, bool Transposed>
__global__ void multiply(const char* both, Sum* out, int fault) {
  const int lane = threadIdx.x;
  const gpu::SharedAddress a = gpu::shared_memory(), b = a + 512;
  for (int part = 0; part < 2; ++part) {
    gpu::copy_async<16>(a + part * 512 + lane * 16, both + part * 512 + lane * 16);
    if (fault != kNoCommit) gpu::commit_copies();
  }
  if (fault == kWaitsForTooFew) gpu::wait_for_copies<1>();
  else if (fault != kNoWait) gpu::wait_for_copies<0>();
  if (fault != kNoBarrier) __syncthreads();
  uint32_t left[4], right[4];
  gpu::load_matrices(left, a + lane % 16 * 32 + lane / 16 * 16);
  if (Transposed) gpu::load_matrices<true>(right, b + lane % 16 * 32 + lane / 16 * 16);
  else gpu::load_matrices(right, b + (lane % 8 + lane / 16 * 8) * 32 + lane / 8 % 2 * 16);
  for (int half = 0; half < 2; ++half) {
    Sum sums[4] = {};
    gpu::multiply_fragments<A, B>(sums, left, right[2 * half], right[2 * half + 1]);
    for (int i = 0; i < 4; ++i) out[(lane / 4 + i / 2 * 8) * 16 + half * 8 + lane % 4 * 2 + i % 2] = sums[i];
  }
}

template <class T>
T made(int number) {
  if constexpr (std::is_same_v<T, half>) return to_half(float(number));
  else if constexpr (std::is_same_v<T, bfloat>) return to_bfloat(float(number));
  else if constexpr (std::is_same_v<T, gpu::Tf32>) return {detail::bit_cast<uint32_t>(float(number))};
  else return static_cast<T>(number);
}

template <class A, class B, class Sum, bool Transposed = false>
int check(Model& model, int fault) {
  constexpr int kDepth = 32 / sizeof(A);
  const auto left = [](int row, int k) { return (row * 7 + k * 3) % 11 + (std::is_same_v<A, uint8_t> ? 200 : -5); };
  const auto right = [](int col, int k) { return (col * 5 + k * k) % 13 - 6; };
  struct {
    A a[16][kDepth];
    B b[16][kDepth];
  } host;
  for (int i = 0; i < 16 * kDepth; ++i) {
    const int line = i / kDepth, k = i % kDepth;
    host.a[line][k] = made<A>(left(line, k));
    host.b[line][k] = made<B>(Transposed ? right(k, line) : right(line, k));
  }
  gpu::DeviceMemory memory;
  MSCC_TRY(memory.reserve(model, 2048));
  MSCC_TRY(gpu::upload(model, memory.as<char>(), reinterpret_cast<char*>(&host), 1024));
  MSCC_TRY(gpu::launch(model, multiply<A, B, Sum, Transposed>, {1, gpu::kWarp, 64 << 10}, memory.as<char>(), memory.as<Sum>(1024), fault));
  Sum got[256];
  MSCC_TRY(gpu::download(model, got, memory.as<Sum>(1024), 256));
  for (int i = 0; i < 256; ++i) {
    int sum = 0;
    for (int k = 0; k < kDepth; ++k) sum += left(i / 16, k) * right(i % 16, k);
    if (got[i] != Sum(sum)) return model.fail(kRaised, "wrong numbers for %d-byte elements", int{sizeof(A)});
  }
  return kOk;
}

int run(Model& model, int fault) {
  MSCC_TRY(gpu::attach(model));
  MSCC_TRY(check<half, half, float>(model, fault));
  MSCC_TRY(check<bfloat, bfloat, float, true>(model, fault));
  MSCC_TRY(check<gpu::Tf32, gpu::Tf32, float>(model, fault));
  MSCC_TRY(check<int8_t, int8_t, int32_t>(model, fault));
  return check<uint8_t, int8_t, int32_t>(model, fault);
}

}  // namespace
}  // namespace mscc

int main(int, char** arguments) {
  const mscc::Program program = {};
  mscc::Model* const model = mscc::Model::create(program, {1, nullptr});
  puts(mscc::run(*model, atoi(arguments[1])) ? model->error : "right");
  mscc::Model::destroy(model);
}
