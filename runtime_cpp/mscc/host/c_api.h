// What the functions of a generated C API are made of.
#pragma once

#include "../cpu/processor.h"

#ifdef MSCC_PREBUILT
#include "support_table.h"
extern "C" __attribute__((visibility("hidden"))) void* const mscc_support;
#define MSCC_SUPPORT (*static_cast<const mscc::Support*>(mscc_support))
#else
#include "support.h"
#define MSCC_SUPPORT mscc::kSupport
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

template <class Handle>
__attribute__((cold, noinline)) int create_model(const Program& program, const WeightFacts& facts, const char* path,
                                                 Handle** handle, int device_id = kCurrentGpu) {
  if (!handle) return refuse(kBadArgument, "the place for the model is a null pointer");
  Model* model = Model::create(program, MSCC_SUPPORT.threads());
  if (!model) return refuse(kOutOfMemory, "out of memory");
  model->device_id = device_id;
  if (const int status = MSCC_SUPPORT.fill(*model, facts, path)) {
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

}  // namespace
}  // namespace mscc
