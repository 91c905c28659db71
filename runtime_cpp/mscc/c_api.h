// The parts of a generated C API that are the same for every program.
#pragma once

// WASI has neither threads nor Python.
#ifdef __wasi__
#undef MSCC_THREADS
#define MSCC_THREADS 1
#undef MSCC_NO_PYTHON
#define MSCC_NO_PYTHON
#endif

#include "processor.h"
#include "state.h"
#if !defined(MSCC_THREADS) || MSCC_THREADS > 1
#include "pool.h"
#endif

// How each function that takes a model starts. Without a model, the processor may be the wrong one.
#define MSCC_WITH_MODEL(handle, ...) \
  (handle ? mscc::with_model(handle, [&](mscc::Model& mscc_model) { return __VA_ARGS__; }) : mscc::refuse_null_model())

namespace mscc {
namespace {

thread_local char last_error[sizeof(Model::error)];

MSCC_ANY_CPU __attribute__((cold, noinline)) inline int refuse(Status status, const char* message) {
  snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

MSCC_ANY_CPU inline int refuse_null_model() { return refuse(kBadArgument, "the model is a null pointer"); }

template <class Action>
__attribute__((noinline)) int with_model(void* handle, Action action) {
  Model& model = *static_cast<Model*>(handle);
  const int status = action(model);
  return status ? refuse(Status(status), model.error) : kOk;
}

inline Threads package_threads() {
#if defined(MSCC_THREADS) && MSCC_THREADS == 1
  return {1, [](Task task, void* closure, int tasks) {
            for (int each = 0; each < tasks; ++each) task(closure, each, tasks);
          }};
#else
  return shared_threads();
#endif
}

// What a library knows about its weights, beyond their types.
struct WeightFacts {
  const bool* is_written;  // By any entry.
  const char* embedded;    // Their values end to end, or null.
};

inline int fill_model(Model& model, const WeightFacts& facts, const char* path) {
  const int count = model.program->weight_count;
  if (!path && !facts.embedded && count) return model.fail(kBadArgument, "this model needs the path of its weights");
  MSCC_TRY(path ? load_weights(model, path) : state::unpack(model, facts.embedded));
  for (int number = 0; number < count; ++number) {
    if (facts.is_written[number]) MSCC_TRY(state::keep_initial(model, number));
  }
#ifdef MSCC_CUDA
  MSCC_TRY(gpu::upload_weights(model));
#endif
  return kOk;
}

template <class Handle>
__attribute__((cold, noinline)) int create_model(const Program& program, const WeightFacts& facts, const char* path,
                                                 Handle** handle) {
  if (!handle) return refuse(kBadArgument, "the place for the model is a null pointer");
  Model* model = Model::create(program, package_threads());
  if (!model) return refuse(kOutOfMemory, "out of memory");
  if (const int status = fill_model(*model, facts, path)) {
    refuse(Status(status), model->error);
    Model::destroy(model);
    return status;
  }
  *handle = reinterpret_cast<Handle*>(model);
  return kOk;
}

__attribute__((cold, noinline)) inline void destroy_model(void* handle) { Model::destroy(static_cast<Model*>(handle)); }

template <class Info>
int describe_state(Model& model, const char* const* dtypes, int number, Info* info) {
  if (!info) return model.fail(kBadArgument, "the place for the description is a null pointer");
  if (number < 0 || number >= model.program->weight_count) {
    return model.fail(kBadIndex, "there is no weight %d; the model has %d", number, model.program->weight_count);
  }
  const TensorSpec& spec = model.program->weights[number];
  *info = {spec.name, dtypes[number], spec.rank, spec.shape, bytes_of(spec)};
  return kOk;
}

// Writes the number of bytes in each input and output, if these sizes are possible.
inline int measure(Model& model, const Entry& entry, const int64_t* dims, int64_t* bytes) {
  for (int i = 0; i < entry.dim_count; ++i) {
    if (dims[i] < 0) return model.fail(kBadArgument, "a size is negative");
  }
  int size_count = 1;
  for (int i = 0; i < entry.output_count; ++i) size_count += entry.tensors[entry.input_count + i].rank;
  measure_arguments(entry, dims, static_cast<int64_t*>(__builtin_alloca(size_count * sizeof(int64_t))), bytes);
  for (int i = 0; i < entry.input_count + entry.output_count; ++i) {
    if (static_cast<uint64_t>(bytes[i]) > PTRDIFF_MAX) return model.fail(kBadArgument, "%s would be too large", entry.tensors[i].name);
  }
  return kOk;
}

inline int count_elements(Model& model, int number, const int64_t* dims, int64_t* counts) {
  const Entry& entry = model.program->entries[number];
  if (!counts) return model.fail(kBadArgument, "the place for the counts is a null pointer");
  MSCC_TRY(measure(model, entry, dims, counts));
  for (int i = 0; i < entry.input_count + entry.output_count; ++i) counts[i] /= entry.tensors[i].format.bytes;
  return kOk;
}

inline int check_sink(Model& model, const TensorSpec& spec, const Sink& sink, int64_t& bytes) {
  bytes = checked_bytes(spec.format.bytes, &sink.capacity, 1);
  if (static_cast<uint64_t>(bytes) > PTRDIFF_MAX) return model.fail(kBadArgument, "the capacity of %s is impossible", sink.name);
  return sink.shape ? kOk : model.fail(kBadArgument, "the place for the shape of %s is a null pointer", sink.name);
}

// Checks what can be checked, and runs the entry. There is a sink for each output whose size depends on data.
__attribute__((noinline)) inline int call_entry(Model& model, int number, const int64_t* dims, const void* const* tensors,
                                                const char* const* names, const Sink* sinks, bool on_device = false) {
  const Entry& entry = model.program->entries[number];
  const int count = entry.input_count + entry.output_count;
  auto* const bytes = static_cast<int64_t*>(__builtin_alloca((count + 1) * sizeof(int64_t)));
  MSCC_TRY(measure(model, entry, dims, bytes));
  for (int i = 0, sink = 0; i < count; ++i) {
    const TensorSpec& spec = entry.tensors[i];
    if (!spec.shape) MSCC_TRY(check_sink(model, spec, sinks[sink++], bytes[i]));
    if (!bytes[i]) continue;
    const auto begin = reinterpret_cast<uintptr_t>(tensors[i]);
    if (!begin) return model.fail(kBadArgument, "%s is a null pointer", names[i]);
    if (begin & (spec.format.bytes - 1)) return model.fail(kBadArgument, "%s is not aligned for its type", names[i]);
    for (int other = 0; i >= entry.input_count && other < i; ++other) {
      const auto other_begin = reinterpret_cast<uintptr_t>(tensors[other]);
      if (bytes[other] && begin < other_begin + uint64_t(bytes[other]) && other_begin < begin + uint64_t(bytes[i])) {
        return model.fail(kBadArgument, "the output %s overlaps %s", names[i], names[other]);
      }
    }
  }
  model.wants_device_pointers = on_device;
  model.sinks = sinks;
  const int status = entry.run(model, dims, const_cast<void* const*>(tensors));
  model.sinks = nullptr;
  model.wants_device_pointers = false;
  return status;
}

}  // namespace
}  // namespace mscc
