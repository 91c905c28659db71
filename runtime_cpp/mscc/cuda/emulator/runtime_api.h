// The part of CUDA's runtime API that mscc uses, on the CPU.
//
// A device pointer is a host address with one high bit set, and its GPU's number above that. The host cannot read
// through it, and a launch or a copy can tell where it points, in any library. Each allocation ends at a page that
// cannot be touched. streams.h says when work is done.
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "dynamic_shared.h"
#include "streams.h"

#ifndef MSCC_EMULATED_DRIVER
#define MSCC_EMULATED_DRIVER 13000
#endif

namespace mscc {
namespace {

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorStubLibrary = 34,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorNotReady = 600,
  cudaErrorLaunchFailure = 719,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2, cudaMemcpyDeviceToDevice = 3 };
enum cudaMemoryType { cudaMemoryTypeUnregistered = 0, cudaMemoryTypeHost = 1, cudaMemoryTypeDevice = 2, cudaMemoryTypeManaged = 3 };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone };
enum { cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2 };

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};

struct cudaKernelNodeParams {
  void* func;
  dim3 gridDim, blockDim;
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
};

namespace emulator {

constexpr int kRuntimeVersion = 13000;
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 53;
// An empty tensor has a null pointer, to which a view adds its offset. No memory lies that low.
constexpr uintptr_t kLowestAddress = 1 << 16;
constexpr size_t kMaxAllocation = size_t{1} << 34;
constexpr int kMaxArguments = 512;

pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
thread_local char last_fault[sizeof fault];

// For tests: how often each kind of work has been asked for.
struct Counts {
  int64_t launches, graph_launches, graphs_made, nodes_changed, allocations, uploads, downloads, kernels, waits;
} counts;

inline bool is_device(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) & kDeviceBit; }

inline int device_at(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) / (2 * kDeviceBit); }

inline char* behind(const void* pointer) { return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(pointer) % kDeviceBit); }

inline cudaError_t refuse(const char* why, cudaError_t error = cudaErrorInvalidValue) {
  snprintf(last_fault, sizeof last_fault, "%s", why);
  return error;
}

// Returns the error of a kernel that has failed, as every later call does.
inline cudaError_t sticky_error() { return *streams.failure ? refuse(streams.failure, cudaErrorLaunchFailure) : cudaSuccess; }

inline int device_count() {
  const char* const text = getenv("MSCC_EMULATED_GPUS");
  const int count = text ? atoi(text) : 1;
  return count < 1 ? 1 : count < kMaxDevices ? count : kMaxDevices;
}

// Lies just ahead of pinned memory.
struct Pinned {
  Pinned* next;
  size_t bytes;
}* pinned;

inline bool is_pinned(const void* pointer) {
  pthread_mutex_lock(&device_lock);
  const Pinned* each = pinned;
  while (each && reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(each + 1) >= each->bytes) each = each->next;
  pthread_mutex_unlock(&device_lock);
  return each;
}

struct Event {
  int device;
  Mark mark;
};

// Lies just ahead of an allocation.
struct Mapping {
  char* start;
  size_t bytes;
};

struct Kernel {
  Function function;
  void (*call)(Function, void** arguments);
  const unsigned char* sizes;  // Of each parameter, and then 0. A pointer has kPointer.
  const Kernel* next;
  mutable unsigned most_shared_bytes = DynamicShared::kUnaskedBytes;
  static constexpr unsigned char kPointer = 255;
};

template <class T>
constexpr unsigned char kSizeOf = sizeof(T);
template <class T>
constexpr unsigned char kSizeOf<T*> = Kernel::kPointer;

template <class T>
T next_argument(void**& places) {
  T value;
  memcpy(&value, *places++, sizeof value);
  return value;
}

template <class... P>
struct Caller {
  Caller(void (*kernel)(P...), P... arguments) { kernel(arguments...); }
};

// Returns the one description of a function, or null if there are too many.
__attribute__((noinline)) inline const Kernel* described(Kernel kernel) {
  static const Kernel* known;
  static Kernel table[1 << 17];  // Not from the heap, since a launch on a GPU takes none of it.
  pthread_mutex_lock(&device_lock);
  const Kernel* found = known;
  while (found && found->function != kernel.function) found = found->next;
  if (const size_t count = known ? known - table + 1 : 0; !found && count < sizeof table / sizeof *table) {
    kernel.next = known;
    found = known = &(table[count] = kernel);
  }
  pthread_mutex_unlock(&device_lock);
  return found;
}

template <class... P>
const void* handle_of(void (*function)(P...)) {
  static constexpr unsigned char sizes[] = {kSizeOf<P>..., 0};
  const auto call = [](Function erased, [[maybe_unused]] void** places) {
    Caller<P...>{reinterpret_cast<void (*)(P...)>(erased), next_argument<P>(places)...};  // Braces keep the order.
  };
  return described({reinterpret_cast<Function>(function), call, sizes, nullptr});
}

// A launch with its own copy of the arguments.
struct Node {
  Node* next;
  const Kernel* kernel;
  dim3 grid, block;
  unsigned shared_bytes;
  bool is_cooperative;
  int device, count;
  uint64_t arguments[kMaxArguments];

  cudaError_t set(const cudaKernelNodeParams& launch) {
    kernel = static_cast<const Kernel*>(launch.func);
    if (!kernel) return refuse("out of memory", cudaErrorMemoryAllocation);
    device = current_device;
    is_cooperative = false;
    grid = launch.gridDim;
    block = launch.blockDim;
    if (!grid.x || !block.x || block.x > kMaxThreads) return refuse("a launch has an impossible grid");
    shared_bytes = launch.sharedMemBytes;
    if (shared_bytes > kernel->most_shared_bytes) return refuse("a launch takes more shared memory than its kernel may");
    for (count = 0; kernel->sizes[count]; ++count) {
      if (count == kMaxArguments) return refuse("a kernel has too many parameters");
      const bool is_pointer = kernel->sizes[count] == Kernel::kPointer;
      uint64_t& word = arguments[count] = 0;
      memcpy(&word, launch.kernelParams[count], is_pointer ? sizeof(void*) : kernel->sizes[count]);
      if (!is_pointer || word < kLowestAddress) continue;
      if (!(word & kDeviceBit)) return refuse("a host pointer was passed to a kernel");
      if (device_at(reinterpret_cast<void*>(word)) != device) return refuse("a kernel was passed another GPU's memory");
      word %= kDeviceBit;
    }
    return cudaSuccess;
  }

  cudaError_t add_to(Stream stream) const {
    static_assert(sizeof(Node) <= Work::kMaxBytes);
    if (stream.device() != device || device != current_device) return refuse("a kernel was launched on another GPU's stream", cudaErrorInvalidResourceHandle);
    const size_t bytes = reinterpret_cast<const char*>(arguments + count) - reinterpret_cast<const char*>(this);
    streams.add(stream, [](void* node) { static_cast<Node*>(node)->run(); }, this, bytes);
    return sticky_error();
  }

  void run() {
    ++counts.kernels;
    void* places[kMaxArguments];
    for (int i = 0; i < count; ++i) places[i] = &arguments[i];
    pthread_mutex_lock(&device_lock);
    *fault = 0;
    dynamic_shared.bytes = shared_bytes;
    run_grid(kernel->call, kernel->function, places, grid, block, is_cooperative);
    if (*fault) memcpy(streams.failure, fault, sizeof fault);
    pthread_mutex_unlock(&device_lock);
  }
};

// Only a chain of kernels. Its instance is the same object, which lives until both are destroyed.
struct Graph {
  Node *first, *last;
  int owners;
};

}  // namespace emulator

using cudaStream_t = struct StreamHandle*;
using cudaEvent_t = emulator::Event*;
using cudaGraph_t = emulator::Graph*;
using cudaGraphExec_t = emulator::Graph*;
using cudaGraphNode_t = emulator::Node*;

inline const char* cudaGetErrorString(cudaError_t) { return emulator::last_fault; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) { return *version = MSCC_EMULATED_DRIVER, cudaSuccess; }
inline cudaError_t cudaRuntimeGetVersion(int* version) { return *version = emulator::kRuntimeVersion, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = emulator::device_count(), cudaSuccess; }

inline cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= emulator::device_count()) return emulator::refuse("there is no such GPU", cudaErrorInvalidDevice);
  return emulator::current_device = device, cudaSuccess;
}

inline cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current_device;
  return MSCC_EMULATED_DRIVER < emulator::kRuntimeVersion ? cudaErrorInsufficientDriver : cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() { return emulator::streams.wait_for_device(emulator::current_device), emulator::sticky_error(); }

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  using emulator::Stream;
  static uintptr_t created;
  const uintptr_t number = __atomic_add_fetch(&created, Stream::kFirstCreated, __ATOMIC_RELAXED);
  *stream = reinterpret_cast<cudaStream_t>(number + (flags & cudaStreamNonBlocking ? Stream::kNonBlocking : 0) + emulator::current_device);
  return emulator::sticky_error();
}

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return *status = cudaStreamCaptureStatusNone, cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t stream) { return emulator::streams.is_idle(emulator::Stream::of(stream)) ? cudaSuccess : cudaErrorNotReady; }

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  using namespace emulator;
  ++counts.waits;
  streams.wait_for(streams.end_of(Stream::of(stream)));
  return sticky_error();
}

inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  emulator::streams.add(emulator::Stream::of(stream), nullptr, nullptr, 0, event->mark);
  return emulator::sticky_error();
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  if (!(*event = static_cast<cudaEvent_t>(malloc(sizeof **event)))) return emulator::refuse("out of memory", cudaErrorMemoryAllocation);
  **event = {emulator::current_device, {}};
  return cudaSuccess;
}

inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  using namespace emulator;
  if (Stream::of(stream).device() != event->device) return refuse("an event was recorded on another GPU's stream", cudaErrorInvalidResourceHandle);
  event->mark = streams.end_of(Stream::of(stream));
  return sticky_error();
}

inline cudaError_t cudaEventSynchronize(cudaEvent_t event) { return emulator::streams.wait_for(event->mark), emulator::sticky_error(); }
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return free(event), cudaSuccess; }

inline cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  using namespace emulator;
  auto* const fresh = static_cast<Pinned*>(malloc(sizeof(Pinned) + bytes));
  if (!fresh) return refuse("out of memory", cudaErrorMemoryAllocation);
  pthread_mutex_lock(&device_lock);
  *fresh = {pinned, bytes};
  pinned = fresh;
  pthread_mutex_unlock(&device_lock);
  ++counts.allocations;
  return *pointer = fresh + 1, cudaSuccess;
}

inline cudaError_t cudaFreeHost(void* pointer) {
  using namespace emulator;
  const cudaError_t error = cudaDeviceSynchronize();
  Pinned *const old = static_cast<Pinned*>(pointer) - 1, **link = &pinned;
  pthread_mutex_lock(&device_lock);
  while (*link != old) link = &(*link)->next;
  *link = old->next;
  pthread_mutex_unlock(&device_lock);
  free(old);
  return error;
}

inline cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  using namespace emulator;
  const size_t page = sysconf(_SC_PAGESIZE), padded = (bytes + 15) / 16 * 16;
  const size_t usable = (padded + sizeof(Mapping) + page - 1) / page * page;
  void* const start = bytes > kMaxAllocation ? MAP_FAILED : mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return refuse("out of memory", cudaErrorMemoryAllocation);
  char* const end = static_cast<char*>(start) + usable;
  mprotect(end, page, PROT_NONE);
  memset(end - padded, 0xff, padded);
  reinterpret_cast<Mapping*>(end - padded)[-1] = {static_cast<char*>(start), usable + page};
  *pointer = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(end - padded) + (2 * current_device + 1) * kDeviceBit);
  ++counts.allocations;
  return cudaSuccess;
}

inline cudaError_t cudaFree(void* pointer) {
  if (!pointer) return cudaSuccess;
  if (!emulator::is_device(pointer)) return emulator::refuse("a host pointer was passed to cudaFree");
  emulator::streams.wait_for_device(emulator::device_at(pointer));
  const emulator::Mapping mapping = reinterpret_cast<emulator::Mapping*>(emulator::behind(pointer))[-1];
  munmap(mapping.start, mapping.bytes);
  return cudaSuccess;
}

constexpr unsigned cudaHostAllocMapped = 2;

inline cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  using namespace emulator;
  *attributes = {is_device(pointer) ? cudaMemoryTypeDevice : is_pinned(pointer) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered, device_at(pointer)};
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  using namespace emulator;
  if (is_device(to) != (kind != cudaMemcpyDeviceToHost) || is_device(from) != (kind != cudaMemcpyHostToDevice)) {
    return refuse("a copy mixes up host and device pointers");
  }
  const Stream own = Stream::of(stream);
  const auto is_elsewhere = [&](const void* pointer) { return is_device(pointer) && device_at(pointer) != own.device(); };
  if (is_elsewhere(to) || is_elsewhere(from)) return refuse("a copy was given another GPU's memory");
  counts.uploads += kind == cudaMemcpyHostToDevice;
  counts.downloads += kind == cudaMemcpyDeviceToHost;
  struct Copy {
    char *to, *from;
    size_t bytes;
  } const copy = {behind(to), behind(from), bytes};
  const auto run = [](void* closure) {
    const Copy& copy = *static_cast<Copy*>(closure);
    memcpy(copy.to, copy.from, copy.bytes);
  };
  streams.add(own, run, &copy, sizeof copy);
  // CUDA may wait for the stream unless the host's memory is pinned.
  const bool is_pageable = kind != cudaMemcpyDeviceToDevice && !is_pinned(is_device(to) ? from : to);
  return is_pageable ? cudaStreamSynchronize(stream) : sticky_error();
}

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

inline cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute, int bytes) {
  if (!kernel || bytes > int{emulator::DynamicShared::kMaxBytes}) return emulator::refuse("not every GPU has so much shared memory");
  static_cast<const emulator::Kernel*>(kernel)->most_shared_bytes = bytes;
  return cudaSuccess;
}

inline cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream) {
  emulator::Node node;
  ++emulator::counts.launches;
  const cudaError_t error = node.set({const_cast<void*>(kernel), grid, block, static_cast<unsigned>(shared_bytes), arguments, nullptr});
  return error ? error : node.add_to(emulator::Stream::of(stream));
}

enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount = 16 };

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return *value = emulator::kResidentBlocks, cudaSuccess; }
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) { return *blocks = 1, cudaSuccess; }

inline cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream) {
  if (grid.x > emulator::kResidentBlocks) return emulator::refuse("a cooperative launch has more blocks than can be resident");
  emulator::Node node;
  ++emulator::counts.launches;
  const cudaError_t error = node.set({const_cast<void*>(kernel), grid, block, static_cast<unsigned>(shared_bytes), arguments, nullptr});
  node.is_cooperative = true;
  return error ? error : node.add_to(emulator::Stream::of(stream));
}

inline cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  *graph = static_cast<emulator::Graph*>(calloc(1, sizeof(emulator::Graph)));
  if (!*graph) return emulator::refuse("out of memory", cudaErrorMemoryAllocation);
  (*graph)->owners = 1;
  return cudaSuccess;
}

inline cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* added, cudaGraph_t graph, const cudaGraphNode_t* after,
                                          size_t count, const cudaKernelNodeParams* launch) {
  if (count != (graph->last != nullptr) || (count && *after != graph->last)) {
    return emulator::refuse("the kernels of a graph do not form a chain");
  }
  emulator::Node* const node = static_cast<emulator::Node*>(malloc(sizeof(emulator::Node)));
  if (!node) return emulator::refuse("out of memory", cudaErrorMemoryAllocation);
  node->next = nullptr;
  *added = graph->last = (graph->last ? graph->last->next : graph->first) = node;
  return node->set(*launch);
}

inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
  ++emulator::counts.graphs_made;
  ++(*instance = graph)->owners;
  return cudaSuccess;
}

inline cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t, cudaGraphNode_t node, const cudaKernelNodeParams* launch) {
  ++emulator::counts.nodes_changed;
  return node->set(*launch);
}

inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  ++emulator::counts.graph_launches;
  for (emulator::Node* node = graph->first; node; node = node->next) {
    if (const cudaError_t error = node->add_to(emulator::Stream::of(stream))) return error;
  }
  return cudaSuccess;
}

inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  if (--graph->owners) return cudaSuccess;
  while (emulator::Node* const node = graph->first) {
    graph->first = node->next;
    free(node);
  }
  free(graph);
  return cudaSuccess;
}

inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return cudaGraphDestroy(instance); }

}  // namespace
}  // namespace mscc
