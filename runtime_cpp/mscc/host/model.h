// What a program keeps between calls: its weights, what it derives from them, and working memory that only grows.
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include <new>

#include "../core/program.h"
#include "memory.h"
#include "threads.h"

namespace mscc {
namespace {

// Python's default limit is 1000. A level takes little stack, since its tensors are elsewhere.
constexpr int kMaxCallDepth = 4000;
// A long function has many pointers to them, though. Threads have 8 MB, and examples recurse apart from their caller.
constexpr intptr_t kMaxStackBytes = 3 << 20;
constexpr int kShallowDepth = 4;
constexpr int kNeverSet = 0;
// In place of a GPU's number: the current one, or that unless it is the first, in which case MPI's ranks take turns.
constexpr int kCurrentGpu = -1, kGpuOfRank = -2;

constexpr int64_t kMaxTasksPerThread = 8, kPartsPerSpareTask = 16;

// An array of objects that start as all zero bytes, and that keeps them when it grows.
template <class T>
class Table {
 public:
  ~Table() {
    for (int i = 0; i < size_; ++i) (*this)[i].~T();
  }

  T& operator[](int i) const { return items_.as<T>()[i]; }

  bool extend(int size) {
    if (size <= size_) return true;
    if (!items_.grow(size * sizeof(T))) return false;
    for (; size_ < size; ++size_) new (&(*this)[size_]) T();
    return true;
  }

 private:
  Memory items_;
  int size_ = 0;
};

struct Model {
  struct Weight {
    void* data = nullptr;  // On the GPU, if its spec says so.
    uint64_t version = 1;
    char* owned = nullptr;  // Its place in `weight_memory`. Null where Python owns the data.

    // In a package, where to find what it first held: nowhere else while it cannot have changed, or in a member below.
    enum Initial : char { kUnchanged, kFill, kEmbedded, kCopy } initial = kUnchanged;
    bool is_transient = false;  // No file holds it.
    bool is_scales = false;     // Of a quantized weight, so all are finite.
    const char* layout = nullptr;  // Of a quantized weight's codes, as a file's metadata spells it.
    uint64_t fill = 0;          // The bytes of an element, which all the others equal.
    const char* embedded = nullptr;
    Memory copy;  // In the form in which the weight is held.
  };
  // A tensor that is computed from weights, such as a packed matrix, and kept until one of them changes.
  struct Derived {
    void* data = nullptr;
    uint64_t version = 0;
  };
  // The temporaries of one level of calls.
  struct Level {
    Memory arena, logs;
    Table<Memory> slots;
  };

  // Lends its working memory to one of the threads that share a batch of examples.
  struct Worker {
    Model* model = nullptr;
    ~Worker() { destroy(model); }
  };

  const Program* program = nullptr;
  Threads threads = {1, nullptr};
  Table<Weight> weights;
  Table<Derived> derived;
  // Each of these is one block, so that small tensors share huge pages.
  Memory weight_memory, derived_memory;
  Table<Level> levels;
  Table<Worker> workers;
  int depth = 0;
  intptr_t stack_start = 0;
  Memory scratch;

  // Set by Python, which then prints, raises and calls back itself. Operands come first, then results.
  int (*host)(Model& model, int site, const View* views, int count) = nullptr;
  void* host_function = nullptr;
  // A word that Ctrl-C sets.
  const volatile int* stop = &kNeverSet;
  // The shared library's float GEMM, which saves each `@jit` function from compiling its own.
  void (*shared_gemm)() = nullptr;

  // In a package, the outputs whose size depends on data go to a C caller's sinks. For Python they stay where they
  // are until the next call, and `published` has the address and then the shape of each, as int64_t.
  const Sink* sinks = nullptr;
  Memory published;

  // A CUDA program's GPU, and its stream and memory there.
  int device_id = kCurrentGpu;
  void* device = nullptr;
  void (*release_device)(void*) = nullptr;
  bool wants_device_pointers = false;

  const char* error_type = nullptr;
  char error[1024] = {};

  static Model* create(const Program& program, Threads threads) {
    void* memory = malloc(sizeof(Model));
    if (!memory) return nullptr;
    Model* model = new (memory) Model();
    model->program = &program;
    model->threads = threads;
    if (model->weights.extend(program.weight_count) && model->derived.extend(program.derived_count)) return model;
    destroy(model);
    return nullptr;
  }

  static void destroy(Model* model) {
    if (model && model->device) model->release_device(model->device);
    if (model) model->~Model();
    free(model);
  }

  bool start_workers(int count) {
    if (!workers.extend(count)) return false;
    for (int i = 0; i < count; ++i) {
      Model*& worker = workers[i].model;
      if (!worker && !(worker = create(*program, {1, threads.run, threads.cache_bytes}))) return false;
      worker->shared_gemm = shared_gemm;
      worker->stop = stop;
    }
    return true;
  }

  template <class T>
  T* weight(int number) const {
    return static_cast<T*>(weights[number].data);
  }

  template <class T>
  T* derived_weight(int number) const {
    return static_cast<T*>(derived[number].data);
  }

  // Returns how many threads `work` is worth, if each must have `least` of it and there are `parts` to divide.
  int64_t threads_for(int64_t work, int64_t least, int64_t parts) const {
    return max(1, min(min(work / least, parts), threads.count));
  }

  // Counts likewise, but large work has several tasks for each thread, so that a fast core can relieve a slow one.
  int64_t tasks(int64_t work, int64_t least, int64_t parts) const {
    const int64_t most = min(work / (2 * least), parts / kPartsPerSpareTask);
    if (threads.count == 1 || most < 2 * threads.count) return threads_for(work, least, parts);
    return min(most / threads.count, kMaxTasksPerThread) * threads.count;
  }

  __attribute__((cold, noinline, format(printf, 3, 4))) int fail(Status status, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, sizeof error, format, arguments);
    va_end(arguments);
    return status;
  }

  __attribute__((cold)) int out_of_memory() { return fail(kOutOfMemory, "out of memory"); }

  __attribute__((cold)) int bad_index(bool is_negative, unsigned long long bits, long long size, const char* where) {
    return fail(kBadIndex, "index %s%llu is out of range for an axis of size %lld%s", is_negative ? "-" : "",
                is_negative ? -bits : bits, size, where);
  }

  MSCC_INLINE int check_interrupt() const { return __builtin_expect(*stop, 0) ? kInterrupted : kOk; }

  __attribute__((noinline)) int check_depth(int level) {
    const auto here = reinterpret_cast<intptr_t>(__builtin_frame_address(0));
    // A forked child may go on from another thread's level, on its own stack.
    if (level == kShallowDepth || stack_start - here > 2 * kMaxStackBytes) stack_start = here;
    const bool fits = level < kMaxCallDepth && stack_start - here <= kMaxStackBytes;
    return fits ? kOk : fail(kTooDeep, "maximum recursion depth exceeded");
  }

  int reserve_scratch(int64_t bytes) { return scratch.reserve(bytes) ? kOk : out_of_memory(); }

  template <class T>
  T* scratch_at(int64_t offset) const {
    return reinterpret_cast<T*>(scratch.as<char>() + offset);
  }
};

// One call's hold on a level of the model's memory.
class Frame {
 public:
  explicit Frame(Model& model) : model_(model), depth_(model.depth++) {}
  ~Frame() { --model_.depth; }

  int open(int64_t arena_bytes, int slot_count) {
    MSCC_TRY(model_.check_interrupt());
    if (depth_ >= kShallowDepth) MSCC_TRY(model_.check_depth(depth_));
    if (!model_.levels.extend(depth_ + 1)) return model_.out_of_memory();
    Model::Level& level = model_.levels[depth_];
    if (!level.arena.reserve(arena_bytes) || !level.slots.extend(slot_count)) return model_.out_of_memory();
    arena_ = level.arena.as<char>();
    return kOk;
  }

  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(arena_ + offset);
  }

  // Undo logs have room for the worst case, of which a call seldom touches much.
  int open_logs(int64_t bytes) { return model_.levels[depth_].logs.reserve_sparse(bytes) ? kOk : model_.out_of_memory(); }

  template <class T>
  T* log_at(int64_t offset) const {
    return reinterpret_cast<T*>(model_.levels[depth_].logs.as<char>() + offset);
  }

  // Points `pointer` at room for a tensor of this shape.
  template <class T, int Rank>
  int reserve(T*& pointer, int slot, const int64_t (&shape)[Rank], bool keep_contents = false) {
    Memory& memory = model_.levels[depth_].slots[slot];
    const int64_t bytes = checked_bytes(sizeof(T), shape, Rank);
    if (!(keep_contents ? memory.grow(bytes) : memory.reserve(bytes))) return model_.out_of_memory();
    pointer = memory.as<T>();
    return kOk;
  }

 private:
  Model& model_;
  const int depth_;
  char* arena_ = nullptr;
};

}  // namespace
}  // namespace mscc
