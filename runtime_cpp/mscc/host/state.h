// A packaged model's weights as its user sees them: read, set, loaded and put back as they first were.
#pragma once

#include "weights_file.h"
#ifdef MSCC_CUDA
#include "../cuda/boundary.h"
#endif

namespace mscc {
namespace {
namespace state {

inline const TensorSpec& spec_of(const Model& model, int number) { return model.program->weights[number]; }

inline int64_t held_bytes(const Model& model, int number) { return weight_memory::held_bytes(spec_of(model, number)); }

inline int read(Model& model, int number, char* to) {
#ifdef MSCC_CUDA
  const TensorSpec& spec = spec_of(model, number);
  gpu::OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  if (spec.on_device) return gpu::download(model, to, model.weight<char>(number), bytes_of(spec));
#endif
  weight_memory::drain(model, number, [=](const char* from, int64_t bytes, int64_t offset) { return copy(to + offset, from, bytes), true; });
  return kOk;
}

inline void fill(Model& model, int number, const char* from) {
  weight_memory::fill(model, number, [=](char* to, int64_t bytes, int64_t offset) { return copy(to, from + offset, bytes), true; });
}

// Follows a write to the host's copy of a weight.
inline int changed(Model& model, int number) {
  ++model.weights[number].version;
#ifdef MSCC_CUDA
  const TensorSpec& spec = spec_of(model, number);
  gpu::OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  if (spec.on_device) return gpu::upload(model, model.weight<char>(number), model.weights[number].owned, bytes_of(spec));
#endif
  return kOk;
}

// `from` is in the form in which the weight is held.
inline int restore(Model& model, int number, const char* from) {
  copy(model.weights[number].owned, from, held_bytes(model, number));
  return changed(model, number);
}

// Comes before a weight's first change, so one that never changes is held only once.
inline int keep_initial(Model& model, int number) {
  Model::Weight& weight = model.weights[number];
  if (weight.initial.as<char>()) return kOk;
  if (!weight.initial.reserve(held_bytes(model, number))) return model.out_of_memory();
  copy(weight.initial.as<char>(), weight.owned, held_bytes(model, number));
  return kOk;
}

// Fills a new model from weights that lie end to end.
inline int unpack(Model& model, const char* data) {
  MSCC_TRY(weight_memory::allocate(model));
  for (int number = 0; number < model.program->weight_count; data += bytes_of(spec_of(model, number++))) {
    fill(model, number, data);
    model.weights[number].data = model.weights[number].owned;
  }
  return kOk;
}

// Finds the weight that a caller means, if `data` can hold it exactly.
inline int find(Model& model, const char* name, const void* data, int64_t bytes, int& number) {
  if (!name) return model.fail(kBadArgument, "the name is a null pointer");
  for (number = 0; number < model.program->weight_count; ++number) {
    if (strcmp(name, spec_of(model, number).name)) continue;
    if (const long long wanted = bytes_of(spec_of(model, number)); bytes != wanted) {
      return model.fail(kBadArgument, "`%s` has %lld bytes, not %lld", name, wanted, static_cast<long long>(bytes));
    }
    return bytes && !data ? model.fail(kBadArgument, "the data is a null pointer") : kOk;
  }
  return model.fail(kBadArgument, "the model has no weight `%s`", name);
}

inline int get(Model& model, const char* name, void* data, int64_t bytes) {
  int number = 0;
  MSCC_TRY(find(model, name, data, bytes, number));
  return read(model, number, static_cast<char*>(data));
}

inline int set(Model& model, const char* name, const void* data, int64_t bytes) {
  int number = 0;
  MSCC_TRY(find(model, name, data, bytes, number));
  MSCC_TRY(keep_initial(model, number));
  fill(model, number, static_cast<const char*>(data));
  return changed(model, number);
}

inline int reset(Model& model) {
  for (int number = 0; number < model.program->weight_count; ++number) {
    if (const char* initial = model.weights[number].initial.as<char>()) MSCC_TRY(restore(model, number, initial));
  }
  return kOk;
}

// Reads the whole file into another model first, so that a bad file changes nothing.
inline int load(Model& model, const char* path) {
  if (!path) return model.fail(kBadArgument, "the path is a null pointer");
  const Model::Worker staged = {Model::create(*model.program, model.threads)};
  if (!staged.model) return model.out_of_memory();
  if (const int status = load_weights(*staged.model, path)) return model.fail(Status(status), "%s", staged.model->error);
  const int count = model.program->weight_count;
  // A weight that has never changed, and that the file leaves as it is, needs no copy for `reset`.
  const auto stays = [&](int number) {
    const Model::Weight& weight = model.weights[number];
    return !weight.initial.as<char>() && !memcmp(weight.owned, staged.model->weights[number].owned, held_bytes(model, number));
  };
  for (int number = 0; number < count; ++number) {
    if (!stays(number)) MSCC_TRY(keep_initial(model, number));
  }
  for (int number = 0; number < count; ++number) {
    if (model.weights[number].initial.as<char>()) MSCC_TRY(restore(model, number, staged.model->weights[number].owned));
  }
  return kOk;
}

inline int save(Model& model, const char* header, const char* path) {
  if (!path) return model.fail(kBadArgument, "the path is a null pointer");
#ifdef MSCC_CUDA
  MSCC_TRY(gpu::download_weights(model));
#endif
  return save_weights(model, header, path);
}

}  // namespace state
}  // namespace
}  // namespace mscc
