// Collects launches, and sends each run of them as one CUDA graph.
//
// The host code of a program always runs, with its branches and run-time sizes, but a launch only appends a few
// words here. When the host needs a result, the run is looked up among the earlier ones by its kernels. Its graph
// is launched again, after an update of just those kernels whose arguments differ.
//
// Without the memory for that, kernels are launched one by one: earlier ones may already have updated some weights.
#pragma once

#include "status.h"

namespace mscc {
namespace {
namespace gpu {

struct Grid {
  int64_t blocks, threads;
  int64_t shared_bytes = 0;  // At most 64 KB, which every GPU has.
};

// Enough blocks for `threads`, within the limit. One block alone has no more warps than it needs.
constexpr Grid grid_of(int64_t threads, int64_t shared_bytes = 0) {
  return {min(ceil_div(threads, kBlock), kMaxBlocks), min(round_up(threads, kWarp), kBlock), shared_bytes};
}

class Queue {
 public:
  // A longer run is cut, so that the GPU starts while the host goes on.
  static constexpr int kMaxRun = 256;
  static constexpr int kMaxArguments = 512;
  static constexpr int kMaxGraphs = 128;

  cudaStream_t stream = nullptr;

  ~Queue() {
    for (int i = 0; i < graph_count_; ++i) graphs_[i].clear();
  }

  // Each argument takes one word.
  int add(Model& model, const void* kernel, Grid grid, const uint64_t* arguments, int count) {
    if (grid.blocks <= 0) return kOk;
    uint64_t launch[kHeader + kMaxArguments];
    launch[0] = reinterpret_cast<uintptr_t>(kernel);
    launch[1] = count;
    launch[2] = grid.blocks;
    launch[3] = grid.threads;
    launch[4] = grid.shared_bytes;
    memcpy(launch + kHeader, arguments, count * sizeof(uint64_t));
    if (!words_.grow((word_count_ + length(launch)) * sizeof(uint64_t))) {
      MSCC_TRY(flush(model));
      return launch_one(model, launch);
    }
    memcpy(words_.as<uint64_t>() + word_count_, launch, length(launch) * sizeof(uint64_t));
    word_count_ += length(launch);
    hash_ = (hash_ ^ launch[0]) * 0x100000001b3;
    return ++launch_count_ < kMaxRun ? kOk : send(model, cuts_++);
  }

  int flush(Model& model) {
    const int cuts = cuts_;
    cuts_ = 0;
    return send(model, cuts);
  }

  int wait(Model& model) { return checked(model, cudaStreamSynchronize(stream), "cudaStreamSynchronize"); }

  // Completes the launches so far, so that their memory can be replaced, but does not end the run. A call that
  // allocates thus has the same runs as its repeats, which find their graphs built.
  int drain(Model& model) {
    MSCC_TRY(launch_each(model));
    return wait(model);
  }

  void discard() {
    end_run();
    cuts_ = 0;
  }

 private:
  static constexpr int kHeader = 5;
  // The 48 KB that a kernel gets unasked include its static arrays, for which this leaves room.
  static constexpr unsigned kUnaskedSharedBytes = 32 << 10;

  struct Graph {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    Memory words, nodes;
    uint64_t hash = 0, last_use = 0;
    int64_t word_count = 0;

    // There is nobody to tell of a failure.
    void clear() {
      if (instance) (void)cudaGraphExecDestroy(instance);
      if (graph) (void)cudaGraphDestroy(graph);
      graph = nullptr;
      instance = nullptr;
      word_count = 0;
    }
  };

  struct Launch : cudaKernelNodeParams {
    void* places[kMaxArguments];

    explicit Launch(uint64_t* words) : cudaKernelNodeParams() {
      for (uint64_t i = 0; i < words[1]; ++i) places[i] = words + kHeader + i;
      func = reinterpret_cast<void*>(words[0]);
      gridDim = dim3(words[2]);
      blockDim = dim3(words[3]);
      sharedMemBytes = words[4];
      kernelParams = places;
    }

    int allow_shared_memory(Model& model) const {
      if (sharedMemBytes <= kUnaskedSharedBytes) return kOk;
      return checked(model, cudaFuncSetAttribute(func, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedMemBytes), "cudaFuncSetAttribute");
    }
  };

  static int64_t length(const uint64_t* launch) { return kHeader + launch[1]; }

  void end_run() { word_count_ = launched_words_ = launch_count_ = hash_ = 0; }

  // The pieces of one long run often have the same kernels, so `cut` keeps their graphs apart.
  int send(Model& model, int cut) {
    const bool is_worth_a_graph = launch_count_ > 1 && cut < kMaxGraphs / 2;
    int status = is_worth_a_graph ? replay(model, hash_ + cut) : kOk;
    if (status == kOk || status == kOutOfMemory) status = launch_each(model);
    end_run();
    return status;
  }

  int launch_one(Model& model, uint64_t* words) {
    Launch launch(words);
    MSCC_TRY(launch.allow_shared_memory(model));
    return checked(model, cudaLaunchKernel(launch.func, launch.gridDim, launch.blockDim, launch.places, launch.sharedMemBytes, stream), "cudaLaunchKernel");
  }

  // Launches what is left of the run.
  int launch_each(Model& model) {
    while (launched_words_ < word_count_) {
      uint64_t* const launch = words_.as<uint64_t>() + launched_words_;
      launched_words_ += length(launch);
      MSCC_TRY(launch_one(model, launch));
    }
    return kOk;
  }

  bool has_same_kernels(const Graph& graph, uint64_t hash) const {
    if (graph.hash != hash || graph.word_count != word_count_) return false;
    const uint64_t *now = words_.as<uint64_t>(), *then = graph.words.as<uint64_t>();
    int64_t at = 0;
    while (at < word_count_ && now[at] == then[at]) at += length(now + at);
    return at == word_count_;
  }

  // Finds or builds the run's graph, and launches it unless a part of the run has been drained.
  int replay(Model& model, uint64_t hash) {
    int found = 0, oldest = 0;
    for (; found < graph_count_ && !has_same_kernels(graphs_[found], hash); ++found) {
      if (graphs_[found].last_use < graphs_[oldest].last_use) oldest = found;
    }
    const bool is_known = found < graph_count_;
    if (!is_known && graph_count_ < kMaxGraphs) {
      if (!graphs_.extend(graph_count_ + 1)) return model.out_of_memory();
      oldest = graph_count_++;
    }
    Graph& graph = graphs_[is_known ? found : oldest];
    if (const int status = is_known ? update(model, graph) : build(model, graph)) return graph.clear(), status;
    graph.hash = hash;
    graph.last_use = ++clock_;
    if (launched_words_) return kOk;
    MSCC_CUDA_TRY(model, cudaGraphLaunch(graph.instance, stream));
    launched_words_ = word_count_;
    return kOk;
  }

  int build(Model& model, Graph& graph) {
    graph.clear();
    const int64_t bytes = word_count_ * sizeof(uint64_t);
    if (!graph.words.reserve(bytes) || !graph.nodes.reserve(launch_count_ * sizeof(cudaGraphNode_t))) {
      return model.out_of_memory();
    }
    memcpy(graph.words.as<char>(), words_.as<char>(), bytes);
    MSCC_CUDA_TRY(model, cudaGraphCreate(&graph.graph, 0));
    cudaGraphNode_t* const nodes = graph.nodes.as<cudaGraphNode_t>();
    uint64_t* at = words_.as<uint64_t>();
    for (int i = 0; i < launch_count_; ++i, at += length(at)) {
      const Launch launch(at);
      MSCC_TRY(launch.allow_shared_memory(model));
      MSCC_CUDA_TRY(model, cudaGraphAddKernelNode(nodes + i, graph.graph, i ? nodes + i - 1 : nullptr, i > 0, &launch));
    }
    MSCC_CUDA_TRY(model, cudaGraphInstantiateWithFlags(&graph.instance, graph.graph, 0));
    graph.word_count = word_count_;
    return kOk;
  }

  int update(Model& model, Graph& graph) {
    uint64_t *now = words_.as<uint64_t>(), *then = graph.words.as<uint64_t>();
    for (int i = 0; i < launch_count_; ++i, then += length(now), now += length(now)) {
      if (!memcmp(now, then, length(now) * sizeof(uint64_t))) continue;
      memcpy(then, now, length(now) * sizeof(uint64_t));
      const Launch launch(now);
      MSCC_CUDA_TRY(model, cudaGraphExecKernelNodeSetParams(graph.instance, graph.nodes.as<cudaGraphNode_t>()[i], &launch));
    }
    return kOk;
  }

  Memory words_;
  int64_t word_count_ = 0, launched_words_ = 0;
  int launch_count_ = 0, cuts_ = 0, graph_count_ = 0;
  uint64_t hash_ = 0, clock_ = 0;
  Table<Graph> graphs_;
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
