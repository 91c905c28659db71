// The one library that all `@jit` functions of a process share: the thread pool, the float GEMM, the bridge and the
// guard on dicts.
#include "mscc/cpu/pool.h"
#include "mscc/cpu/gemm/call.h"
#include "mscc/host/python_bridge.h"

#define MSCC_EXPORT extern "C" __attribute__((visibility("default")))

MSCC_EXPORT const void* mscc_python_bridge(const void* api) {
  return mscc::python::connect(static_cast<const mscc::python::Api*>(api));
}

MSCC_EXPORT void* mscc_create(const void* program) {
  mscc::Model* model = mscc::Model::create(*static_cast<const mscc::Program*>(program), mscc::shared_threads());
  const mscc::SharedGemm gemm = mscc::matmul::multiply<float>;
  if (model) model->shared_gemm = reinterpret_cast<void (*)()>(gemm);
  return model;
}

MSCC_EXPORT void mscc_destroy(void* model) { mscc::Model::destroy(static_cast<mscc::Model*>(model)); }

namespace {

using mscc::python::api;
using mscc::python::Object;

int (*next_item)(Object* dict, intptr_t* position, Object** key, Object** value);  // PyDict_Next

// Returns None if a dict no longer has the very same keys and values, in order, and otherwise `self`.
// The first item of `self` is the address of a table: each dict, its keys and values in pairs, and a null; then a null.
Object* dicts_are_unchanged(Object* self, Object* const*, intptr_t) {
  auto* table = static_cast<Object* const*>(api.int_as_pointer(api.tuple_item(self, 0)));
  while (Object* const dict = *table++) {
    Object *key, *value;
    for (intptr_t position = 0; next_item(dict, &position, &key, &value); table += 2) {
      if (table[0] != key || table[1] != value) return mscc::python::none();
    }
    if (*table++) return mscc::python::none();
  }
  api.retain(self);
  return self;
}

mscc::python::Method dict_guard = {"dicts_are_unchanged", dicts_are_unchanged, mscc::python::kFastCall, nullptr};

}  // namespace

MSCC_EXPORT void* mscc_new_dict_guard(void* self, void* dict_next) {
  next_item = reinterpret_cast<decltype(next_item)>(dict_next);
  return api.new_builtin(&dict_guard, static_cast<Object*>(self), nullptr);
}
