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

inline int read(Model& model, int number, void* to) {
  const TensorSpec& spec = spec_of(model, number);
#ifdef MSCC_CUDA
  gpu::OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  if (spec.on_device) return gpu::download(model, static_cast<char*>(to), model.weight<char>(number), bytes_of(spec));
#endif
  copy(static_cast<char*>(to), model.weight<char>(number), bytes_of(spec));
  return kOk;
}

inline int write(Model& model, int number, const void* from) {
  const TensorSpec& spec = spec_of(model, number);
  const int64_t bytes = bytes_of(spec);
  char* const data = model.weights[number].owned.as<char>();
  copy(data, static_cast<const char*>(from), bytes);
  for (int64_t i = 0; spec.format.kind == 'b' && i < bytes; ++i) data[i] = data[i] != 0;
  ++model.weights[number].version;
#ifdef MSCC_CUDA
  gpu::OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  if (spec.on_device) return gpu::upload(model, model.weight<char>(number), data, bytes);
#endif
  return kOk;
}

// Comes before a weight's first change, so one that never changes is held only once.
inline int keep_initial(Model& model, int number) {
  Model::Weight& weight = model.weights[number];
  const int64_t bytes = bytes_of(spec_of(model, number));
  if (weight.initial.as<char>()) return kOk;
  if (!weight.initial.reserve(bytes)) return model.out_of_memory();
  copy(weight.initial.as<char>(), weight.owned.as<char>(), bytes);
  return kOk;
}

// Fills a new model from weights that lie end to end.
inline int unpack(Model& model, const char* data) {
  for (int number = 0; number < model.program->weight_count; ++number) {
    Model::Weight& weight = model.weights[number];
    const int64_t bytes = bytes_of(spec_of(model, number));
    if (!weight.owned.reserve(bytes)) return model.out_of_memory();
    copy(weight.owned.as<char>(), data, bytes);
    weight.data = weight.owned.as<char>();
    data += bytes;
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
  return read(model, number, data);
}

inline int set(Model& model, const char* name, const void* data, int64_t bytes) {
  int number = 0;
  MSCC_TRY(find(model, name, data, bytes, number));
  MSCC_TRY(keep_initial(model, number));
  return write(model, number, data);
}

inline int reset(Model& model) {
  for (int number = 0; number < model.program->weight_count; ++number) {
    if (const char* initial = model.weights[number].initial.as<char>()) MSCC_TRY(write(model, number, initial));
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
  for (int number = 0; number < count; ++number) MSCC_TRY(keep_initial(model, number));
  for (int number = 0; number < count; ++number) MSCC_TRY(write(model, number, staged.model->weight<char>(number)));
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
