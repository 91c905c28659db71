// What Python needs to hold arrays on the GPU, and to call with them. `mscc/runtime/device.py` mirrors this.
#pragma once

#include <pthread.h>

#include "boundary.h"

namespace mscc {
namespace {
namespace gpu {

// Only holds the message of this thread's latest failure.
inline Model& complaints() {
  alignas(Model) static thread_local char memory[sizeof(Model)];
  return *reinterpret_cast<Model*>(memory);
}

// Python's way to one GPU. It is never freed, since arrays may outlive everything else at exit.
struct Link {
  int ordinal;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  Staging staging;

  static int open(int ordinal, Link** link) {
    void* const memory = malloc(sizeof(Link));
    if (!memory) return complaints().out_of_memory();
    (*link = new (memory) Link())->ordinal = ordinal;
    return kOk;
  }

  // Returns the status of `call`, which runs with this GPU as the current one.
  template <class Call>
  int run(const char* name, Call call) const {
    CurrentDevice current;
    MSCC_TRY(checked(complaints(), current.set(ordinal), "cudaSetDevice"));
    return checked(complaints(), call(), name);
  }

  // Copies on the default stream, for which every model's stream waits.
  int copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, bool waits) {
    Model& errors = complaints();
    CurrentDevice current;
    MSCC_TRY(checked(errors, current.set(ordinal), "cudaSetDevice"));
    pthread_mutex_lock(&lock);
    int status = kind == cudaMemcpyDeviceToDevice ? checked(errors, cudaMemcpyAsync(to, from, bytes, kind, nullptr), "cudaMemcpyAsync")
                                                  : staging.copy(errors, to, from, bytes, kind, nullptr);
    if (!status && waits) status = staging.finish(errors, nullptr);
    pthread_mutex_unlock(&lock);
    return status;
  }
};

struct Bridge {
  int (*choose_device)(int* device_id);
  int (*open)(int ordinal, Link**);
  int (*allocate)(Link*, void**, int64_t);
  int (*release)(Link*, void*);
  int (*copy)(Link*, void* to, const void* from, int64_t bytes, int kind, bool waits);
  int (*wait_for)(Link*, void* stream);
  int (*wait_for_all)(Link*);
  int (*exchange_device)(int* ordinal);
  int (*locate)(Link*, const void* pointer, int* ordinal);
  const char* (*error)();
  void (*place)(Model*, int ordinal);
  void (*output_sizes)(Model*, int entry, const int64_t* dims, int64_t* sizes);
};

inline const Bridge* python_bridge() {
  static const Bridge bridge = {
      [](int* device_id) { return choose_device(complaints(), *device_id); },
      Link::open,
      [](Link* link, void** pointer, int64_t bytes) { return link->run("cudaMalloc", [=] { return cudaMalloc(pointer, bytes); }); },
      [](Link* link, void* pointer) { return link->run("cudaFree", [=] { return cudaFree(pointer); }); },
      [](Link* link, void* to, const void* from, int64_t bytes, int kind, bool waits) {
        return link->copy(to, from, bytes, static_cast<cudaMemcpyKind>(kind), waits);
      },
      [](Link* link, void* stream) {
        return link->run("cudaStreamSynchronize", [=] { return cudaStreamSynchronize(static_cast<cudaStream_t>(stream)); });
      },
      [](Link* link) { return link->run("cudaDeviceSynchronize", cudaDeviceSynchronize); },
      [](int* ordinal) {
        const int wanted = *ordinal;
        MSCC_CUDA_TRY(complaints(), cudaGetDevice(ordinal));
        return wanted == *ordinal ? int{kOk} : checked(complaints(), cudaSetDevice(wanted), "cudaSetDevice");
      },
      [](Link* link, const void* pointer, int* ordinal) {
        cudaPointerAttributes attributes = {};
        MSCC_TRY(link->run("cudaPointerGetAttributes", [&] { return cudaPointerGetAttributes(&attributes, pointer); }));
        *ordinal = attributes.type == cudaMemoryTypeDevice ? attributes.device : link->ordinal;
        return int{kOk};
      },
      []() -> const char* { return complaints().error; },
      [](Model* model, int ordinal) { model->device_id = ordinal; },
      [](Model* model, int entry, const int64_t* dims, int64_t* sizes) { model->program->entries[entry].output_sizes(dims, sizes); },
  };
  return &bridge;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
