// CUDA itself, or the emulator that stands in for it. Everything else is the same source for both.
#pragma once

#include <type_traits>

#include "../core/base.h"

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#define MSCC_DEVICE __device__ __forceinline__
// An array that the threads of a block share.
#define MSCC_SHARED(T, name, count) __shared__ __align__(16) T name[count]
// The same for memory that is reached through pointers.
#define MSCC_SHARED_BYTES(name, count) __shared__ __align__(64) char name[count]
#define MSCC_UNROLL _Pragma("unroll")
#define MSCC_KEEP_ROLLED _Pragma("unroll 1")
#elif defined(MSCC_CUDA_EMULATE)
#include "emulator/runtime_api.h"
#define MSCC_DEVICE inline
#define MSCC_SHARED(T, name, count) static ::mscc::emulator::SharedArray<T, count> name
#define MSCC_SHARED_BYTES(name, count) \
  alignas(64) static char name[count]; \
  ::mscc::emulator::poison_once_per_block(name, count)
#define MSCC_UNROLL
#define MSCC_KEEP_ROLLED
#else
#error "build this with nvcc, or define MSCC_CUDA_EMULATE to run it on the CPU"
#endif

namespace mscc {
namespace {
namespace gpu {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
// Every kernel strides over its work, so a grid need not be as large as its tensor.
constexpr int64_t kMaxBlocks = 8192;

// Returns what cudaLaunchKernel takes for a kernel.
template <class... P>
const void* handle_of(void (*kernel)(P...)) {
#ifdef __CUDACC__
  return reinterpret_cast<const void*>(kernel);
#else
  return emulator::handle_of(kernel);
#endif
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
