// What a package does around its entries. It is the same for every program, so mscc builds it once and keeps it.
#pragma once

// WASI has neither threads nor Python.
#ifdef __wasi__
#undef MSCC_THREADS
#define MSCC_THREADS 1
#undef MSCC_NO_PYTHON
#define MSCC_NO_PYTHON
#endif

#include "../core/arguments.h"
#include "../cpu/caches.h"
#include "state.h"
#include "support_table.h"
#if !defined(MSCC_THREADS) || MSCC_THREADS > 1
#include "../cpu/pool.h"
#endif
#ifndef MSCC_NO_PYTHON
#include "python_bridge.h"
#endif

namespace mscc {
namespace {

inline void run_in_turn(Task task, void* closure, int tasks) {
  for (int each = 0; each < tasks; ++each) task(closure, each, tasks);
}

inline Threads package_threads() {
#if defined(MSCC_THREADS) && MSCC_THREADS == 1
  return with_own_caches({1, run_in_turn});
#else
  return shared_threads();
#endif
}

__attribute__((cold)) inline int fill_model(Model& model, const WeightFacts& facts, const char* path) {
  const int count = model.program->weight_count;
  if (!path && !facts.embedded && count > facts.transient_count) return model.fail(kBadArgument, "this model needs the path of its weights");
  for (int i = 0; i < facts.transient_count; ++i) {
    Model::Weight& weight = model.weights[facts.transients[i].number];
    weight.is_transient = true;
    weight.initial = Model::Weight::kFill;
    weight.fill = facts.transients[i].fill;
  }
  for (int i = 0; i < facts.quantized_count; ++i) {
    model.weights[facts.quantized[i].codes].layout = facts.quantized[i].layout;
    model.weights[facts.quantized[i].scales].is_scales = true;
  }
  MSCC_TRY(path ? load_weights(model, path) : state::unpack(model, facts.embedded));
  for (int number = 0; number < count; ++number) {
    if (facts.is_written[number]) MSCC_TRY(state::keep_initial(model, number));
  }
#ifdef MSCC_CUDA
  MSCC_TRY(gpu::upload_weights(model));
#endif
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
inline int call_entry(Model& model, int number, const int64_t* dims, const void* const* tensors,
                      const char* const* names, const Sink* sinks, bool on_device) {
  const Entry& entry = model.program->entries[number];
  const int count = entry.input_count + entry.output_count;
  auto* const bytes = static_cast<int64_t*>(__builtin_alloca((count + 1) * sizeof(int64_t)));
  MSCC_TRY(measure(model, entry, dims, bytes));
  for (int i = 0, sink = 0; i < count; ++i) {
    if (!entry.tensors[i].shape) MSCC_TRY(check_sink(model, entry.tensors[i], sinks[sink++], bytes[i]));
  }
  const auto [fault, at, other] = find_fault(tensors, bytes, entry.input_count, count, [&](int i) { return entry.tensors[i].format.alignment(); });
  if (fault == ArgumentFault::kNull) return model.fail(kBadArgument, "%s is a null pointer", names[at]);
  if (fault == ArgumentFault::kMisaligned) return model.fail(kBadArgument, "%s is not aligned for its type", names[at]);
  if (fault == ArgumentFault::kOverlap) return model.fail(kBadArgument, "the output %s overlaps %s", names[at], names[other]);
  model.wants_device_pointers = on_device;
  model.sinks = sinks;
  const int status = entry.run(model, dims, const_cast<void* const*>(tensors));
  model.sinks = nullptr;
  model.wants_device_pointers = false;
  return status;
}

inline const void* connect_python([[maybe_unused]] const void* api) {
#ifdef MSCC_NO_PYTHON
  return nullptr;
#else
  return python::connect(static_cast<const python::Api*>(api));
#endif
}

constexpr Support kSupport = {package_threads, fill_model,   measure,     count_elements, call_entry,    state::get,
                              state::set,      state::reset, state::load, state::save,    connect_python};

}  // namespace
}  // namespace mscc
