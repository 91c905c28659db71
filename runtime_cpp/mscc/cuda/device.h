// A model's side on the GPU: its stream and its memory, and what a driver does with them.
#pragma once

#include "checks.h"
#include "current_device.h"
#include "queue.h"
#include "staging.h"
#include "team.h"

namespace mscc {
namespace {
namespace gpu {

// Like `Memory`, it only grows.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory() {
    if (data_) (void)cudaFree(data_);
  }

  template <class T>
  T* as(int64_t offset = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(data_) + offset);
  }

  int64_t capacity() const { return capacity_; }

  int reserve(Model& model, int64_t bytes, bool keep_contents = false) {
    return bytes >= 0 && bytes <= capacity_ ? kOk : replace(model, bytes, keep_contents);
  }

 private:
  int replace(Model& model, int64_t bytes, bool keep_contents);

  void* data_ = nullptr;
  int64_t capacity_ = 0;
};

struct Device {
  struct Level {
    DeviceMemory arena;
    Table<DeviceMemory> slots;
  };

  int ordinal = 0;
  Queue queue;
  Checks checks;
  Staging staging;
  // Follows the latest call on a caller's stream. While that may still be running, it `is_pending`.
  cudaEvent_t last_call = nullptr;
  bool is_pending = false;
  // The queue has a caller's stream in place of the model's, for one call.
  bool is_on_callers_stream = false;
  Table<Level> levels;
  Table<DeviceMemory> weights, derived;
  DeviceMemory scratch;
  // The most memory that one example of a resident function has needed.
  int64_t bytes_per_example = 0;

  ~Device() {
    if (is_pending) (void)cudaEventSynchronize(last_call);
    if (last_call) (void)cudaEventDestroy(last_call);
    if (queue.stream) (void)cudaStreamDestroy(queue.stream);
  }
};

inline Device& device_of(Model& model) { return *static_cast<Device*>(model.device); }

// Gives a model its GPU, and its stream there.
__attribute__((cold)) inline int attach(Model& model) {
  MSCC_TRY(choose_device(model, model.device_id));
  CurrentDevice current;
  MSCC_TRY(checked(model, current.set(model.device_id), "cudaSetDevice"));
  void* const memory = malloc(sizeof(Device));
  if (!memory) return model.out_of_memory();
  Device& device = *new (memory) Device();
  device.ordinal = model.device_id;
  model.release_device = [](void* memory) {
    CurrentDevice current;
    (void)current.set(static_cast<Device*>(memory)->ordinal);
    static_cast<Device*>(memory)->~Device();
    free(memory);
  };
  // The stream waits for the default stream, on which other libraries leave the arrays that they hand over.
  int status = checked(model, cudaStreamCreate(&device.queue.stream), "cudaStreamCreate");
  if (!status) status = checked(model, cudaEventCreateWithFlags(&device.last_call, cudaEventDisableTiming), "cudaEventCreate");
  if (status) return model.release_device(&device), status;
  model.device = &device;
  return kOk;
}

// Waits for everything that was launched, and fails if one of its checks has.
inline int finish_work(Model& model) {
  Device& device = device_of(model);
  MSCC_TRY(device.queue.flush(model));
  MSCC_TRY(device.staging.finish(model, device.queue.stream));
  return device.checks.report(model, device.checks.take());
}

inline int begin_check(Model& model) { return device_of(model).checks.begin(model, device_of(model).queue.stream); }

// Comes before work that must not follow a failed check, and that no `Guard` holds back.
inline int settle(Model& model) { return device_of(model).checks.is_pending() ? finish_work(model) : kOk; }

// Comes before a launch. A loop of the host's may have no wait, and no end but a check that fails.
inline int stop_if_failed(Model& model) { return device_of(model).checks.is_known_to_fail() ? finish_work(model) : kOk; }

// Does not wait, so a download has arrived only after `finish_work`. Until then, pinned memory must also stay as it is.
__attribute__((noinline)) inline int transfer(Model& model, void* to, const void* from, int64_t bytes, cudaMemcpyKind kind, bool is_pinned = false) {
  if (bytes <= 0) return kOk;
  Queue& queue = device_of(model).queue;
  MSCC_TRY(queue.flush(model));
  if (kind != cudaMemcpyDeviceToDevice && !is_pinned) return device_of(model).staging.copy(model, to, from, bytes, kind, queue.stream);
  return checked(model, cudaMemcpyAsync(to, from, bytes, kind, queue.stream), "cudaMemcpyAsync");
}

__attribute__((noinline)) int DeviceMemory::replace(Model& model, int64_t bytes, bool keep_contents) {
  if (bytes < 0 || bytes > INT64_MAX / 4) return explain(model, cudaErrorMemoryAllocation, "");
  Queue& queue = device_of(model).queue;
  MSCC_TRY(queue.drain(model));
  DeviceMemory old;
  const int64_t kept = keep_contents ? capacity_ : 0;
  if (kept) {
    old.data_ = data_;
  } else if (data_) {
    MSCC_CUDA_TRY(model, cudaFree(data_));
  }
  data_ = nullptr;
  capacity_ = 0;
  bytes = max(bytes, 2 * kept);
  void* fresh = nullptr;
  MSCC_CUDA_TRY(model, cudaMalloc(&fresh, bytes));
  data_ = fresh;
  capacity_ = bytes;
  if (kept) MSCC_CUDA_TRY(model, cudaMemcpyAsync(data_, old.data_, kept, cudaMemcpyDeviceToDevice, queue.stream));
  return queue.wait(model);
}

// The place of derived weights, for `derive`.
struct OnGpu {
  static int reserve(Model& model, int number, Range place) {
    Table<DeviceMemory>& derived = device_of(model).derived;
    if (!derived.extend(number + 1)) return model.out_of_memory();
    MSCC_TRY(derived[number].reserve(model, place.end - place.begin));
    model.derived[number].data = derived[number].as<char>();
    return kOk;
  }
  // A call that fails later drops the launches that are still queued.
  static int finish(Model& model) { return finish_work(model); }
};

// The scratch serves one kernel, or a few that follow one another.
inline int reserve_scratch(Model& model, int64_t bytes) { return device_of(model).scratch.reserve(model, bytes); }

template <class T>
T* scratch_at(Model& model, int64_t offset) {
  return device_of(model).scratch.as<T>(offset);
}

// One call's hold on a level of the model's device memory. It follows the host's `Frame`.
class Frame {
 public:
  explicit Frame(Model& model) : model_(model), depth_(model.depth - 1) {}

  int open(int64_t arena_bytes, int slot_count) {
    if (!device_of(model_).levels.extend(depth_ + 1) || !level().slots.extend(slot_count)) return model_.out_of_memory();
    return level().arena.reserve(model_, arena_bytes);
  }

  template <class T>
  T* at(int64_t offset) const {
    return level().arena.template as<T>(offset);
  }

  template <class T, int Rank>
  int reserve(T*& pointer, int slot, const int64_t (&shape)[Rank], bool keep_contents = false) {
    DeviceMemory& memory = level().slots[slot];
    MSCC_TRY(memory.reserve(model_, checked_bytes(sizeof(T), shape, Rank), keep_contents));
    pointer = memory.as<T>();
    return kOk;
  }

  int reserve_scratch(int64_t bytes) { return gpu::reserve_scratch(model_, bytes); }

  template <class T>
  T* scratch_at(int64_t offset) const {
    return gpu::scratch_at<T>(model_, offset);
  }

 private:
  Device::Level& level() const { return device_of(model_).levels[depth_]; }

  Model& model_;
  const int depth_;
};

template <class T>
MSCC_ANYWHERE uint64_t word_of(T value) {
  static_assert(sizeof value <= sizeof(uint64_t));
  uint64_t word = 0;
  memcpy(&word, &value, sizeof value);
  return word;
}

template <class T>
struct Exactly {
  using Type = T;
};

// Queues a kernel that runs even after a check has failed.
template <class... P>
int launch_always(Model& model, void (*kernel)(P...), Grid grid, typename Exactly<P>::Type... arguments) {
  static_assert(sizeof...(P) <= Queue::kMaxArguments);
  const uint64_t words[] = {word_of(arguments)..., 0};
  return device_of(model).queue.add(model, handle_of(kernel), grid, words, sizeof...(P));
}

template <class... P>
constexpr bool kTakesGuard = false;
template <class... P>
constexpr bool kTakesGuard<Guard, P...> = true;

template <class... P, class... A>
int launch(Model& model, void (*kernel)(P...), Grid grid, A... arguments) {
  if constexpr (kTakesGuard<P...>) {
    MSCC_TRY(stop_if_failed(model));
    return launch_always(model, kernel, grid, device_of(model).checks.guard(), arguments...);
  } else {
    MSCC_TRY(settle(model));
    return launch_always(model, kernel, grid, arguments...);
  }
}

// Does not wait, but the host may write there next.
template <class T>
int upload(Model& model, T* to, const T* from, int64_t count) {
  return transfer(model, to, from, count * sizeof(T), cudaMemcpyHostToDevice);
}

// Waits for everything that was launched.
template <class T>
int download(Model& model, T* to, const T* from, int64_t count) {
  if (count <= 0) return kOk;
  MSCC_TRY(transfer(model, to, from, count * sizeof(T), cudaMemcpyDeviceToHost));
  return finish_work(model);
}

template <class T>
__global__ void copy_kernel(Guard guard, T* __restrict__ to, const T* __restrict__ from, int64_t count) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) to[i] = from[i];
}

// As a kernel, a copy stays inside the graph of its neighbours.
template <class T>
int copy_unless(Model& model, Guard guard, T* to, const T* from, int64_t count) {
  using Wide = Vec<T, 16 / sizeof(T)>;
  const int64_t bytes = count * sizeof(T);
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | bytes) % sizeof(Wide)) {
    return launch_always(model, copy_kernel<T>, grid_of(count), guard, to, from, count);
  }
  count = bytes / sizeof(Wide);
  return launch_always(model, copy_kernel<Wide>, grid_of(count), guard, reinterpret_cast<Wide*>(to), reinterpret_cast<const Wide*>(from), count);
}

template <class T>
int copy(Model& model, T* to, const T* from, int64_t count) {
  return copy_unless(model, device_of(model).checks.guard(), to, from, count);
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
