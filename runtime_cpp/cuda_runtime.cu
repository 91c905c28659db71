// The one library through which all `@jit` functions of a process hold arrays on the GPU.
#define MSCC_CUDA

#include "mscc/cuda/python_bridge.h"

extern "C" __attribute__((visibility("default"))) const void* mscc_cuda_bridge() { return mscc::gpu::python_bridge(); }
