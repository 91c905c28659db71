// Where a call enters a CUDA program: each argument is used in place, or else copied to where the program wants it.
#pragma once

#include "device.h"

namespace mscc {
namespace {
namespace gpu {

// Wide loads need this of every tensor.
constexpr uintptr_t kAlignment = 16;

// Makes the model's GPU the current one for a while. The model's own stream then has nothing to wait for.
class OnDevice {
 public:
  int enter(Model& model) {
    if (!model.device) MSCC_TRY(attach(model));
    Device& device = device_of(model);
    MSCC_TRY(checked(model, current_.set(device.ordinal), "cudaSetDevice"));
    if (!device.is_pending || device.is_on_callers_stream) return kOk;
    MSCC_CUDA_TRY(model, cudaEventSynchronize(device.last_call));
    device.is_pending = false;
    return kOk;
  }

 private:
  CurrentDevice current_;
};

// One argument of a call.
struct Crossing {
  void* given;
  int64_t bytes;
  bool is_on_device, belongs_on_device, is_pinned = false;

  int locate(Model& model, const char* name) {
    cudaPointerAttributes attributes;
    MSCC_CUDA_TRY(model, cudaPointerGetAttributes(&attributes, given));
    is_on_device = attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
    is_pinned = attributes.type == cudaMemoryTypeHost;
    if (attributes.type != cudaMemoryTypeDevice || attributes.device == device_of(model).ordinal) return kOk;
    return model.fail(kBadArgument, "%s is on GPU %d, but the model is on GPU %d", name, attributes.device, device_of(model).ordinal);
  }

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
  bool host_reads_copy = false;
  for (int i = 0; i < count; ++i) {
    const TensorSpec& spec = entry.tensors[i];
    Crossing& crossing = crossings[i] = {bytes[i] ? given[i] : nullptr, bytes[i], false, spec.on_device};
    tensors[i] = crossing.given;
    if (!crossing.bytes) continue;
    MSCC_TRY(crossing.locate(model, spec.name));
    if (model.wants_device_pointers && !crossing.is_on_device) {
      return model.fail(kBadArgument, "%s is a host pointer, but this function takes device pointers", spec.name);
    }
    const bool is_aligned = !spec.on_device || reinterpret_cast<uintptr_t>(crossing.given) % kAlignment == 0;
    if (crossing.is_on_device == spec.on_device && is_aligned) continue;
    char* place;
    MSCC_TRY(spec.on_device ? device.reserve(place, i, {crossing.bytes}) : host.reserve(place, i, {crossing.bytes}));
    tensors[i] = place;
    if (i >= entry.input_count) continue;
    MSCC_TRY(transfer(model, place, crossing.given, crossing.bytes, crossing.kind(true), crossing.is_pinned));
    host_reads_copy |= !spec.on_device;
  }
  if (host_reads_copy) MSCC_TRY(finish_work(model));
  MSCC_TRY(driver(model, dims, tensors));
  for (int i = entry.input_count; i < count; ++i) {
    const Crossing& crossing = crossings[i];
    if (tensors[i] != crossing.given) MSCC_TRY(transfer(model, crossing.given, tensors[i], crossing.bytes, crossing.kind(false), crossing.is_pinned));
  }
  const bool must_wait = !device_of(model).is_on_callers_stream || device_of(model).checks.is_pending();
  return must_wait ? finish_work(model) : device_of(model).queue.flush(model);
}

// On the model's own stream, it returns when the results are there, so that every error belongs to the call that caused it.
__attribute__((noinline)) inline int call(Model& model, const Entry& entry, const int64_t* dims, void* const* tensors, Driver driver) {
  OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  const int status = cross_and_run(model, entry, dims, tensors, driver);
  if (status) {
    // The caller may now free its arrays. The first error is the one to tell.
    device_of(model).staging.discard();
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

// Makes a call on the caller's stream. That waits for the model's call before, whichever stream it was on.
template <class Call>
int on_stream(Model& model, void* handle, Call call) {
  Device& device = device_of(model);
  cudaStream_t stream = static_cast<cudaStream_t>(handle);
  CurrentDevice current;
  MSCC_TRY(checked(model, current.set(device.ordinal), "cudaSetDevice"));
  cudaStreamCaptureStatus capture;
  MSCC_CUDA_TRY(model, cudaStreamIsCapturing(stream, &capture));
  if (capture != cudaStreamCaptureStatusNone) return model.fail(kBadArgument, "the stream is being captured, and a call cannot be: part of it runs on the host");
  if (device.is_pending) MSCC_CUDA_TRY(model, cudaStreamWaitEvent(stream, device.last_call, 0));
  // CUDA records an event only on a stream of its own GPU.
  const cudaError_t error = cudaEventRecord(device.last_call, stream);
  if (const int status = checked(model, error, "cudaEventRecord")) {
    return error == cudaErrorInvalidResourceHandle ? model.fail(kBadArgument, "the stream is not one of GPU %d, where the model is", device.ordinal) : status;
  }
  exchange(device.queue.stream, stream);
  device.is_pending = device.is_on_callers_stream = true;
  const int status = call();
  device.is_on_callers_stream = false;
  exchange(device.queue.stream, stream);
  return status ? status : checked(model, cudaEventRecord(device.last_call, stream), "cudaEventRecord");
}

// Waits for the calls on callers' streams.
inline int synchronize(Model& model) { return OnDevice().enter(model); }

// Moves the weights that the GPU uses there, once a new model has read them.
__attribute__((cold)) inline int upload_weights(Model& model) {
  OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  Table<DeviceMemory>& copies = device_of(model).weights;
  if (!copies.extend(model.program->weight_count)) return model.out_of_memory();
  for (int number = 0; number < model.program->weight_count; ++number) {
    const TensorSpec& spec = model.program->weights[number];
    if (!spec.on_device) continue;
    MSCC_TRY(copies[number].reserve(model, bytes_of(spec)));
    MSCC_TRY(upload(model, copies[number].as<char>(), model.weights[number].owned, bytes_of(spec)));
    model.weights[number].data = copies[number].as<char>();
  }
  return finish_work(model);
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
