// A packaged model's weights as its user sees them: read, set, loaded and put back as they first were.
#pragma once

#include "weights_file.h"
#ifdef MSCC_CUDA
#include "../cuda/boundary.h"
#endif

namespace mscc {
namespace {
namespace state {

using weight_memory::Piece;
using Weight = Model::Weight;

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
  weight_memory::each_piece(model, number, [&](const Piece& piece) { return weight_memory::copy_piece(model, piece, model.scratch.as<char>(), from); });
}

// Follows a write to the host's copy of a weight.
inline int changed(Model& model, int number) {
  ++model.weights[number].version;
#ifdef MSCC_CUDA
  const TensorSpec& spec = spec_of(model, number);
  gpu::OnDevice on_device;
  MSCC_TRY(on_device.enter(model));
  if (spec.on_device) MSCC_TRY(gpu::upload(model, model.weight<char>(number), model.weights[number].owned, bytes_of(spec)));
  MSCC_TRY(gpu::finish_work(model));  // The next call may be on another stream.
#endif
  return kOk;
}

// Comes before a weight's first change. It takes a copy only if there is no other way to get the weight back.
inline int keep_initial(Model& model, int number) {
  Weight& weight = model.weights[number];
  if (weight.initial != Weight::kUnchanged) return kOk;
  const TensorSpec& spec = spec_of(model, number);
  const int64_t bytes = held_bytes(model, number), element = min(bytes, min(spec.format.bytes, sizeof weight.fill));
  if (!spec.packing && !memcmp(weight.owned, weight.owned + element, bytes - element)) {
    memcpy(&weight.fill, weight.owned, element);
    weight.initial = Weight::kFill;
  } else if (weight.embedded) {
    weight.initial = Weight::kEmbedded;
  } else {
    if (!weight.copy.reserve(bytes)) return model.out_of_memory();
    copy(weight.copy.as<char>(), weight.owned, bytes);
    weight.initial = Weight::kCopy;
  }
  return kOk;
}

// Fills a new model from the weights that are not transient, which lie end to end and outlast it.
inline int unpack(Model& model, const char* data) {
  weight_memory::Loaders loaders(model);
  MSCC_TRY(weight_memory::allocate(model));
  MSCC_TRY(loaders.prepare());
  for (int number = 0; number < model.program->weight_count; ++number) {
    if (model.weights[number].is_transient) continue;
    model.weights[number].embedded = data;
    data += bytes_of(spec_of(model, number));
  }
  loaders.run([&](const Piece& piece, char* room, char*) {
    const char* const embedded = model.weights[piece.number].embedded;
    return embedded ? weight_memory::copy_piece(model, piece, room, embedded) : weight_memory::repeat_fill(model, piece, room);
  });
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
  if (model.weights[number].is_scales && !weight_memory::are_finite(static_cast<const char*>(data), bytes)) {
    return model.fail(kBadArgument, "`%s` cannot have a scale that is not finite", name);
  }
  MSCC_TRY(keep_initial(model, number));
  fill(model, number, static_cast<const char*>(data));
  return changed(model, number);
}

inline int reset(Model& model) {
  for (int number = 0; number < model.program->weight_count; ++number) {
    const Weight& weight = model.weights[number];
    const auto repeat = [&](const Piece& piece) { return weight_memory::repeat_fill(model, piece, model.scratch.as<char>()); };
    switch (weight.initial) {
      case Weight::kUnchanged: continue;
      case Weight::kFill: weight_memory::each_piece(model, number, repeat); break;
      case Weight::kEmbedded: fill(model, number, weight.embedded); break;
      case Weight::kCopy: copy(weight.owned, weight.copy.as<char>(), held_bytes(model, number)); break;
    }
    MSCC_TRY(changed(model, number));
  }
  return kOk;
}

// Reads the file twice, so that a bad one changes nothing although the weights are replaced where they lie.
inline int load(Model& model, const char* path) {
  if (!path) return model.fail(kBadArgument, "the path is a null pointer");
  const int count = model.program->weight_count;
  safetensors::WeightsReader file(model, path);
  weight_memory::Loaders loaders(model);
  Table<bool> differs;
  MSCC_TRY(file.read_header());
  MSCC_TRY(loaders.prepare());
  if (!differs.extend(count)) return model.out_of_memory();

  // A weight that has never changed, and that the file leaves as it is, needs no copy for `reset`.
  for (int number = 0; number < count; ++number) differs[number] = model.weights[number].initial != Weight::kUnchanged;
  int failed = loaders.run([&](const Piece& piece, char* theirs, char* room) {
    if (model.weights[piece.number].is_transient) return true;
    if (!file.read(piece, theirs)) return false;
    bool* const flag = &differs[piece.number];
    if (!__atomic_load_n(flag, __ATOMIC_RELAXED) && memcmp(theirs, weight_memory::view_piece(model, piece, room), piece.bytes)) {
      __atomic_store_n(flag, true, __ATOMIC_RELAXED);
    }
    return true;
  });
  if (failed >= 0) return file.refuse(failed);
  for (int number = 0; number < count; ++number) {
    if (differs[number]) MSCC_TRY(keep_initial(model, number));
  }

  failed = loaders.run([&](const Piece& piece, char* room, char*) { return !differs[piece.number] || file.fill(piece, room); });
  if (failed >= 0) {
    MSCC_TRY(reset(model));
    return model.fail(kBadFile, "%s changed or became unreadable while it was loaded, so the model has been reset", path);
  }
  for (int number = 0; number < count; ++number) {
    if (differs[number]) MSCC_TRY(changed(model, number));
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
