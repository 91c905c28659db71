// Matmuls as a driver calls them: with the model's threads and scratch.
#pragma once

#include "../../core/model.h"
#include "gemm.h"

#ifdef MSCC_PREBUILT
extern "C" __attribute__((visibility("hidden"))) void* const mscc_float_gemm;
#endif
#ifdef MSCC_PREBUILT_DOUBLE
extern "C" __attribute__((visibility("hidden"))) void* const mscc_double_gemm;
#endif

namespace mscc {
namespace {

using SharedGemm = bool (*)(const Threads&, Memory&, const Matmul<float>&, const matmul::Output<float>&);

template <class T>
MSCC_INLINE int run_matmul(Model& model, const Matmul<T>& product, const matmul::Output<matmul::Working<T>>& output) {
  bool done;
#ifdef MSCC_PREBUILT_DOUBLE
  if constexpr (__is_same(T, double)) {
    done = reinterpret_cast<decltype(&matmul::multiply<T>)>(mscc_double_gemm)(model.threads, model.scratch, product, output);
  } else
#endif
#ifdef MSCC_HOSTED
  if constexpr (__is_same(T, float)) {
    done = reinterpret_cast<SharedGemm>(model.shared_gemm)(model.threads, model.scratch, product, output);
  } else
#elif defined(MSCC_PREBUILT)
  if constexpr (__is_same(T, float)) {
    done = reinterpret_cast<SharedGemm>(mscc_float_gemm)(model.threads, model.scratch, product, output);
  } else
#endif
    done = matmul::multiply(model.threads, model.scratch, matmul::working(product), output);
  return done ? kOk : model.out_of_memory();
}

// Packs a k by n matrix, which lies in memory as n by k if it is `transposed`.
template <class T>
MSCC_INLINE int pack_matrix(Model&, const T* b, T* packed, int64_t k, int64_t n, int64_t transposed) {
  pack(transposed ? Matrix<T>{b, 1, k} : Matrix<T>{b, n, 1}, k, n, packed);
  return kOk;
}

// Takes the memory that such a matmul will need. `m` counts the rows of the whole batch.
template <class T>
MSCC_INLINE int reserve_matmul(Model& model, int64_t m, int64_t n, int64_t k) {
  return model.reserve_scratch(model.threads.count * matmul::most_scratch<T>(m, n, k, n == 1));
}

template <class T>
MSCC_INLINE int matmul_into(Model& model, const Matmul<T>& product, T* result) {
  return run_matmul(model, product, {reinterpret_cast<matmul::Working<T>*>(result), nullptr, nullptr});
}

template <class T, class Epilogue>
MSCC_INLINE int matmul_tiles(Model& model, const Matmul<T>& product, Epilogue epilogue) {
  return run_matmul(model, product, matmul::tiles_to<T>(epilogue));
}

}  // namespace
}  // namespace mscc
