// Where a call enters a CUDA program: each argument is used in place, or else copied to where the program wants it.
#pragma once

#include "device.h"

namespace mscc {
namespace {
namespace gpu {

// Wide loads need this of every tensor.
constexpr uintptr_t kAlignment = 16;

// Makes the model's GPU the current one for a while.
class OnDevice {
 public:
  ~OnDevice() {
    if (previous_ >= 0) (void)cudaSetDevice(previous_);
  }

  int enter(Model& model) {
    if (!model.device) MSCC_TRY(attach(model));
    int current;
    MSCC_CUDA_TRY(model, cudaGetDevice(&current));
    if (current == device_of(model).ordinal) return kOk;
    previous_ = current;
    return checked(model, cudaSetDevice(device_of(model).ordinal), "cudaSetDevice");
  }

 private:
  int previous_ = -1;
};

inline int locate(Model& model, const void* pointer, const char* name, bool& is_on_device) {
  cudaPointerAttributes attributes;
  MSCC_CUDA_TRY(model, cudaPointerGetAttributes(&attributes, pointer));
  is_on_device = attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  if (attributes.type != cudaMemoryTypeDevice || attributes.device == device_of(model).ordinal) return kOk;
  return model.fail(kBadArgument, "%s is on GPU %d, but the model is on GPU %d", name, attributes.device, device_of(model).ordinal);
}

// One argument of a call.
struct Crossing {
  void* given;
  int64_t bytes;
  bool is_on_device, belongs_on_device;

  cudaMemcpyKind kind(bool inwards) const {
    if (is_on_device == belongs_on_device) return cudaMemcpyDeviceToDevice;
    return belongs_on_device == inwards ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
  }
};

using Driver = int (*)(Model&, const int64_t* dims, void* const* tensors);

inline int cross_and_run(Model& model, const Entry& entry, const int64_t* dims, void* const* given, Driver driver) {
  const int count = entry.input_count + entry.output_count;
  int size_count = 1;
  for (int i = entry.input_count; i < count; ++i) size_count += entry.tensors[i].rank;
  auto* const sizes = static_cast<int64_t*>(__builtin_alloca(size_count * sizeof(int64_t)));
  auto* const bytes = static_cast<int64_t*>(__builtin_alloca((count + 1) * sizeof(int64_t)));
  auto* const crossings = static_cast<Crossing*>(__builtin_alloca((count + 1) * sizeof(Crossing)));
  auto* const tensors = static_cast<void**>(__builtin_alloca((count + 1) * sizeof(void*)));
  measure_arguments(entry, dims, sizes, bytes);

  // The copies have a level of their own, so their addresses are the same at each call, and so are its graphs.
  mscc::Frame host(model);
  Frame device(model);
  MSCC_TRY(host.open(0, count));
  MSCC_TRY(device.open(0, count));
  for (int i = 0; i < count; ++i) {
    const TensorSpec& spec = entry.tensors[i];
    Crossing& crossing = crossings[i] = {bytes[i] ? given[i] : nullptr, bytes[i], false, spec.on_device};
    tensors[i] = crossing.given;
    if (!crossing.bytes) continue;
    MSCC_TRY(locate(model, crossing.given, spec.name, crossing.is_on_device));
    if (model.wants_device_pointers && !crossing.is_on_device) {
      return model.fail(kBadArgument, "%s is a host pointer, but this function takes device pointers", spec.name);
    }
    const bool is_aligned = !spec.on_device || reinterpret_cast<uintptr_t>(crossing.given) % kAlignment == 0;
    if (crossing.is_on_device == spec.on_device && is_aligned) continue;
    char* place;
    MSCC_TRY(spec.on_device ? device.reserve(place, i, {crossing.bytes}) : host.reserve(place, i, {crossing.bytes}));
    tensors[i] = place;
    if (i < entry.input_count) MSCC_TRY(transfer(model, place, crossing.given, crossing.bytes, crossing.kind(true)));
  }
  MSCC_TRY(driver(model, dims, tensors));
  for (int i = entry.input_count; i < count; ++i) {
    const Crossing& crossing = crossings[i];
    if (tensors[i] != crossing.given) MSCC_TRY(transfer(model, crossing.given, tensors[i], crossing.bytes, crossing.kind(false)));
  }
  return finish_work(model);
}

// Returns when the results are there, so that every error belongs to the call that caused it.
__attribute__((noinline)) inline int call(Model& model, const Entry& entry, const int64_t* dims, void* const* tensors, Driver driver) {
  OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  const int status = cross_and_run(model, entry, dims, tensors, driver);
  if (status) {
    // The caller may now free its arrays. The first error is the one to tell.
    (void)settle(model);
    device_of(model).queue.discard();
    (void)cudaStreamSynchronize(device_of(model).queue.stream);
    return device_of(model).checks.first_error(status);
  }
  return status;
}

template <int Number, Driver Run>
int enter(Model& model, const int64_t* dims, void* const* tensors) {
  return call(model, model.program->entries[Number], dims, tensors, Run);
}

// Moves the weights that the GPU uses there, once a new model has read them.
__attribute__((cold)) inline int upload_weights(Model& model) {
  MSCC_TRY(attach(model));
  Table<DeviceMemory>& copies = device_of(model).weights;
  if (!copies.extend(model.program->weight_count)) return model.out_of_memory();
  for (int number = 0; number < model.program->weight_count; ++number) {
    const TensorSpec& spec = model.program->weights[number];
    if (!spec.on_device) continue;
    MSCC_TRY(copies[number].reserve(model, bytes_of(spec)));
    MSCC_TRY(upload(model, copies[number].as<char>(), model.weights[number].owned, bytes_of(spec)));
    model.weights[number].data = copies[number].as<char>();
  }
  return kOk;
}

// Brings the host's copy of each weight that a file holds up to date.
__attribute__((cold)) inline int download_weights(Model& model) {
  OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  for (int number = 0; number < model.program->weight_count; ++number) {
    const TensorSpec& spec = model.program->weights[number];
    if (spec.on_device && !model.weights[number].is_transient) MSCC_TRY(download(model, model.weights[number].owned, model.weight<char>(number), bytes_of(spec)));
  }
  return kOk;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
