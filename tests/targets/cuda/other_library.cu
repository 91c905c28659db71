// The runtime library of `@jit`, and beside it what another library would do with the emulator's streams.
#include "cuda_runtime.cu"

#define EXPORT extern "C" __attribute__((visibility("default")))
using namespace mscc;

EXPORT void* new_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

EXPORT int queue_copy(void* stream, void* to, void* from, size_t bytes) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(stream));
}

EXPORT int order(void* first, void* second) {
  cudaEvent_t event;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  const bool failed = cudaEventRecord(event, static_cast<cudaStream_t>(first)) || cudaStreamWaitEvent(static_cast<cudaStream_t>(second), event, 0);
  cudaEventDestroy(event);
  return failed;
}

EXPORT int finish(void* stream) { return cudaStreamSynchronize(static_cast<cudaStream_t>(stream)); }
EXPORT int set_device(int device) { return cudaSetDevice(device); }
EXPORT int get_device() { return emulator::current_device; }
EXPORT int allocations() { return emulator::counts.allocations; }
