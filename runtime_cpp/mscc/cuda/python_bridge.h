// What Python needs to hold arrays on the GPU, and to call with them. `mscc/runtime/device.py` mirrors this.
#pragma once

#include "boundary.h"

namespace mscc {
namespace {
namespace gpu {

// Only holds the message of this thread's latest failure.
inline Model& complaints() {
  alignas(Model) static thread_local char memory[sizeof(Model)];
  return *reinterpret_cast<Model*>(memory);
}

struct Bridge {
  int (*allocate)(void**, int64_t);
  int (*release)(void*);
  int (*copy)(void* to, const void* from, int64_t bytes, int kind);
  int (*wait_for)(void* stream);
  int (*current_device)(int*);
  const char* (*error)();
  void (*output_sizes)(Model*, int entry, const int64_t* dims, int64_t* sizes);
};

inline const Bridge* python_bridge() {
  static const Bridge bridge = {
      [](void** pointer, int64_t bytes) { return checked(complaints(), cudaMalloc(pointer, bytes), "cudaMalloc"); },
      [](void* pointer) { return checked(complaints(), cudaFree(pointer), "cudaFree"); },
      [](void* to, const void* from, int64_t bytes, int kind) {
        MSCC_CUDA_TRY(complaints(), cudaMemcpyAsync(to, from, bytes, static_cast<cudaMemcpyKind>(kind), nullptr));
        return checked(complaints(), cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
      },
      [](void* stream) {
        return checked(complaints(), cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "cudaStreamSynchronize");
      },
      [](int* ordinal) { return checked(complaints(), cudaGetDevice(ordinal), "cudaGetDevice"); },
      []() -> const char* { return complaints().error; },
      [](Model* model, int entry, const int64_t* dims, int64_t* sizes) { model->program->entries[entry].output_sizes(dims, sizes); },
  };
  return &bridge;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
