// The part of CUDA's runtime API that mscc uses, on the CPU.
//
// A device pointer is a host address with one high bit set. The host cannot read through it, and a launch or a
// copy can tell the two kinds apart, in any library. Each allocation ends at a page that cannot be touched.
// Work is done at once, so this cannot show a fault in the order of a stream.
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "dynamic_shared.h"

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
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorLaunchFailure = 719,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2, cudaMemcpyDeviceToDevice = 3 };
enum cudaMemoryType { cudaMemoryTypeUnregistered = 0, cudaMemoryTypeDevice = 2, cudaMemoryTypeManaged = 3 };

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

inline char* behind(const void* pointer) { return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(pointer) & ~kDeviceBit); }

inline cudaError_t refuse(const char* why, cudaError_t error = cudaErrorInvalidValue) {
  snprintf(last_fault, sizeof last_fault, "%s", why);
  return error;
}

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
  int count;
  uint64_t arguments[kMaxArguments];

  cudaError_t set(const cudaKernelNodeParams& launch) {
    kernel = static_cast<const Kernel*>(launch.func);
    if (!kernel) return refuse("out of memory", cudaErrorMemoryAllocation);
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
      if (is_pointer && word >= kLowestAddress && !(word & kDeviceBit)) return refuse("a host pointer was passed to a kernel");
      if (is_pointer) word &= ~kDeviceBit;
    }
    return cudaSuccess;
  }

  cudaError_t run(bool is_cooperative = false) {
    ++counts.kernels;
    void* places[kMaxArguments];
    for (int i = 0; i < count; ++i) places[i] = &arguments[i];
    pthread_mutex_lock(&device_lock);
    *fault = 0;
    dynamic_shared.bytes = shared_bytes;
    run_grid(kernel->call, kernel->function, places, grid, block, is_cooperative);
    const cudaError_t error = *fault ? refuse(fault, cudaErrorLaunchFailure) : cudaSuccess;
    pthread_mutex_unlock(&device_lock);
    return error;
  }
};

// Only a chain of kernels. Its instance is the same object, which lives until both are destroyed.
struct Graph {
  Node *first, *last;
  int owners;
};

}  // namespace emulator

using cudaStream_t = struct Stream*;
using cudaGraph_t = emulator::Graph*;
using cudaGraphExec_t = emulator::Graph*;
using cudaGraphNode_t = emulator::Node*;

inline const char* cudaGetErrorString(cudaError_t) { return emulator::last_fault; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) { return *version = MSCC_EMULATED_DRIVER, cudaSuccess; }
inline cudaError_t cudaRuntimeGetVersion(int* version) { return *version = emulator::kRuntimeVersion, cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return MSCC_EMULATED_DRIVER < emulator::kRuntimeVersion ? cudaErrorInsufficientDriver : cudaSuccess;
}

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return ++emulator::counts.waits, cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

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
  *pointer = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(end - padded) | kDeviceBit);
  ++counts.allocations;
  return cudaSuccess;
}

inline cudaError_t cudaFree(void* pointer) {
  if (!pointer) return cudaSuccess;
  if (!emulator::is_device(pointer)) return emulator::refuse("a host pointer was passed to cudaFree");
  const emulator::Mapping mapping = reinterpret_cast<emulator::Mapping*>(emulator::behind(pointer))[-1];
  munmap(mapping.start, mapping.bytes);
  return cudaSuccess;
}

constexpr unsigned cudaHostAllocMapped = 2;

inline cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return (*pointer = malloc(bytes)) ? cudaSuccess : emulator::refuse("out of memory", cudaErrorMemoryAllocation);
}

inline cudaError_t cudaFreeHost(void* pointer) { return free(pointer), cudaSuccess; }

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {emulator::is_device(pointer) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, 0};
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  using namespace emulator;
  if (is_device(to) != (kind != cudaMemcpyDeviceToHost) || is_device(from) != (kind != cudaMemcpyHostToDevice)) {
    return refuse("a copy mixes up host and device pointers");
  }
  counts.uploads += kind == cudaMemcpyHostToDevice;
  counts.downloads += kind == cudaMemcpyDeviceToHost;
  memcpy(behind(to), behind(from), bytes);
  return cudaSuccess;
}

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

inline cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute, int bytes) {
  if (!kernel || bytes > int{emulator::DynamicShared::kMaxBytes}) return emulator::refuse("not every GPU has so much shared memory");
  static_cast<const emulator::Kernel*>(kernel)->most_shared_bytes = bytes;
  return cudaSuccess;
}

inline cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t) {
  emulator::Node node;
  ++emulator::counts.launches;
  const cudaError_t error = node.set({const_cast<void*>(kernel), grid, block, static_cast<unsigned>(shared_bytes), arguments, nullptr});
  return error ? error : node.run();
}

enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount = 16 };

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return *value = emulator::kResidentBlocks, cudaSuccess; }
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) { return *blocks = 1, cudaSuccess; }

inline cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t) {
  if (grid.x > emulator::kResidentBlocks) return emulator::refuse("a cooperative launch has more blocks than can be resident");
  emulator::Node node;
  ++emulator::counts.launches;
  const cudaError_t error = node.set({const_cast<void*>(kernel), grid, block, static_cast<unsigned>(shared_bytes), arguments, nullptr});
  return error ? error : node.run(true);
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

inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) {
  ++emulator::counts.graph_launches;
  for (emulator::Node* node = graph->first; node; node = node->next) {
    if (const cudaError_t error = node->run()) return error;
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
