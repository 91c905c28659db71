// The one library that all `@jit` functions of a process share: the thread pool, the float GEMM and the bridge.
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
