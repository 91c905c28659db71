// Keeps what a program computes from its weights alone up to date.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {

struct Untyped {
  void* address;
  template <class T>
  operator T*() const { return static_cast<T*>(address); }
};

// Says where derived weights lie, and when one is complete.
struct OnHost {
  static int reserve(Model& model, int number, Range place) {
    if (!model.derived_memory.reserve(model.program->derived_bytes)) return model.out_of_memory();
    model.derived[number].data = model.derived_memory.as<char>() + place.begin;
    return kOk;
  }
  static int finish(Model&) { return kOk; }
};

// Runs `compute` on the weights with these numbers, unless none has changed since it last did.
template <class Place = OnHost, class Compute, class... Numbers>
__attribute__((noinline)) int derive(Model& model, int number, Range place, Compute* compute, Numbers... sources) {
  // Versions only grow, so their sum changes whenever one does.
  const uint64_t version = (uint64_t{1} + ... + model.weights[sources].version);
  if (model.derived[number].version == version) return kOk;
  MSCC_TRY(Place::reserve(model, number, place));
  MSCC_TRY(compute(model, Untyped{model.weights[sources].data}..., Untyped{model.derived[number].data}));
  MSCC_TRY(Place::finish(model));
  model.derived[number].version = version;
  return kOk;
}

}  // namespace
}  // namespace mscc
