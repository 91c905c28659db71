// The parts of a generated C API that are the same for every program.
#pragma once

#include "pool.h"
#include "weights_file.h"
#ifdef MSCC_CUDA
#include "cuda/boundary.h"
#endif

// For what must run even on a processor that the rest of the library was not built for.
#if defined(__x86_64__) && !defined(MSCC_CUDA)
#define MSCC_ANY_CPU __attribute__((target("no-avx,no-bmi,no-bmi2")))
#else
#define MSCC_ANY_CPU
#endif

namespace mscc {
namespace {

thread_local char last_error[sizeof(Model::error)];

__attribute__((cold)) inline int refuse(Status status, const char* first, const char* second = "") {
  snprintf(last_error, sizeof last_error, "%s%s", first, second);
  return status;
}

inline int finish(const Model& model, int status) {
  if (status) memcpy(last_error, model.error, sizeof last_error);
  return status;
}

// Only a shipped library can meet a processor that it was not built for.
MSCC_ANY_CPU inline int check_processor() {
  const char* message = nullptr;
#ifdef __AVX2__
  __builtin_cpu_init();
#ifdef __AVX512BW__
  if (!__builtin_cpu_supports("avx512bw")) message = "this processor lacks AVX-512; compile again with --cpu avx2";
#endif
  if (!__builtin_cpu_supports("avx2")) message = "this processor lacks AVX2; compile again with --cpu sse2";
#endif
  if (!message) return kOk;
  __builtin_strcpy(last_error, message);
  return kWrongCpu;
}

template <class Handle>
__attribute__((noinline)) int create_model(const Program& program, const char* path, Handle** handle) {
  if (!handle) return refuse(kBadArgument, "the place for the model is a null pointer");
  if (!path && program.weight_count) return refuse(kBadArgument, "this model needs the path of its weights");
  Model* model = Model::create(program, shared_threads());
  if (!model) return refuse(kOutOfMemory, "out of memory");
  int status = path ? load_weights(*model, path) : kOk;
#ifdef MSCC_CUDA
  if (!status) status = gpu::upload_weights(*model);
#endif
  if (finish(*model, status)) {
    Model::destroy(model);
    return status;
  }
  *handle = reinterpret_cast<Handle*>(model);
  return kOk;
}

inline int save_model(void* handle, const char* header, const char* path) {
  if (!handle || !path) return refuse(kBadArgument, handle ? "the path" : "the model", " is a null pointer");
  Model& model = *static_cast<Model*>(handle);
#ifdef MSCC_CUDA
  MSCC_TRY(finish(model, gpu::download_weights(model)));
#endif
  return finish(model, save_weights(model, header, path));
}

// Checks what can be checked, and runs the entry. `sizes` has room for the sizes of all its outputs.
inline int call_entry(void* handle, const Entry& entry, const int64_t* dims, void* const* tensors, int64_t* sizes,
                      bool on_device = false) {
  if (!handle) return refuse(kBadArgument, "the model is a null pointer");
  for (int i = 0; i < entry.dim_count; ++i) {
    if (dims[i] < 0) return refuse(kBadArgument, "a size is negative");
  }
  const int count = entry.input_count + entry.output_count;
  auto* const bytes = static_cast<int64_t*>(__builtin_alloca((count + 1) * sizeof(int64_t)));
  measure_arguments(entry, dims, sizes, bytes);
  for (int i = 0; i < count; ++i) {
    if (bytes[i] < 0) return refuse(kBadArgument, entry.tensors[i].name, " would be too large");
    if (bytes[i] && !tensors[i]) return refuse(kBadArgument, entry.tensors[i].name, " is a null pointer");
  }
  Model& model = *static_cast<Model*>(handle);
  model.wants_device_pointers = on_device;
  return finish(model, entry.run(model, dims, tensors));
}

}  // namespace
}  // namespace mscc
