// Turns CUDA's error codes into the model's, with a message that says what to do.
#pragma once

#include "../core/model.h"
#include "platform.h"

#define MSCC_CUDA_TRY(model, call) MSCC_TRY(::mscc::gpu::checked(model, call, #call))

namespace mscc {
namespace {
namespace gpu {

// Returns whether CUDA answers every later call of this process with the same error.
inline bool is_sticky(int error) {
  // Uncorrectable errors of memory and of NVLink; a bad address; a timeout; an assertion; the other faults of a kernel.
  return error == 214 || error == 220 || error == 700 || error == 702 || error == 710 || (error >= 714 && error <= 719);
}

__attribute__((cold, noinline)) inline int explain(Model& model, cudaError_t error, const char* call) {
  const char* const emulate = "To run this code on the CPU, slowly, compile it with MSCC_CUDA_EMULATE=1";
  int driver = 0, runtime = 0;
  if (cudaDriverGetVersion(&driver) || error == cudaErrorStubLibrary) driver = 0;
  if (cudaRuntimeGetVersion(&runtime)) runtime = 0;
  (void)cudaGetLastError();  // It is this error, which would otherwise come up again in unrelated code.
  switch (error) {
    case cudaErrorMemoryAllocation:
      return model.fail(kOutOfMemory, "the GPU is out of memory; use a smaller batch, or end other programs on it");
    case cudaErrorNoDevice:
      return model.fail(kDeviceError, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES. %s", emulate);
    case cudaErrorNoKernelImageForDevice:
      return model.fail(kDeviceError, "this library has no CUDA code for this GPU; compile again with its --cuda-arch");
    case cudaErrorStubLibrary:
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
      // CUDA calls a missing driver an old one.
      if (!driver) return model.fail(kDeviceError, "there is no NVIDIA driver, so no GPU can be used. %s", emulate);
      return model.fail(kDeviceError,
                        "the NVIDIA driver is too old: it supports CUDA %d.%d, and this library was built with %d.%d; "
                        "update the driver, or compile with an older nvcc. %s",
                        driver / 1000, driver % 1000 / 10, runtime / 1000, runtime % 1000 / 10, emulate);
    default:
      return model.fail(kDeviceError, "CUDA error %d in %.*s: %s%s", static_cast<int>(error),
                        static_cast<int>(strcspn(call, "(")), call, cudaGetErrorString(error),
                        is_sticky(error) ? ". CUDA cannot recover from this, so the process must restart" : "");
  }
}

inline int checked(Model& model, cudaError_t error, const char* call) { return error ? explain(model, error, call) : kOk; }

}  // namespace gpu
}  // namespace
}  // namespace mscc
