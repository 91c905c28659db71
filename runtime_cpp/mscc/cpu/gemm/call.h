// Matrix products as a driver calls them: with the model's threads, scratch and packed weights.
#pragma once

#include "../../core/model.h"
#include "gemm.h"

#ifdef MSCC_PREBUILT
extern "C" __attribute__((visibility("hidden"))) void* const mscc_float_gemm;
#endif

namespace mscc {
namespace {

// Which of the model's packed copies holds `b`, and which weight `b` looks into, if any.
struct PackedWeight {
  int pack = -1, weight = -1;
};

using SharedGemm = bool (*)(const Threads&, Memory&, const Matmul<float>&, const matmul::Output<float>&);

template <class T>
MSCC_INLINE int run_matmul(Model& model, Matmul<T> product, PackedWeight packed,
                            const matmul::Output<matmul::Working<T>>& output) {
  if (packed.pack >= 0) {
    Model::Pack& copy = model.packs[packed.pack];
    if (const uint64_t version = packed.weight < 0 ? 1 : model.weights[packed.weight].version; copy.version != version) {
      if (!copy.memory.reserve(packed_size<T>(product.k, product.n) * sizeof(T))) return model.out_of_memory();
      if (product.b_depth.rank) pack(product.b, product.b_depth, product.k, product.n, copy.memory.as<T>());
      else pack(product.b, product.k, product.n, copy.memory.as<T>());
      copy.version = version;
    }
    product.packed_b = copy.memory.as<T>();
  }
  bool done;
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

// Takes the memory that such a product will need. `m` counts the rows of the whole batch, and `pack` may be -1.
template <class T>
MSCC_INLINE int reserve_matmul(Model& model, int64_t m, int64_t n, int64_t k, int pack) {
  if (pack >= 0 && !model.packs[pack].memory.reserve(packed_size<T>(k, n) * sizeof(T))) return model.out_of_memory();
  return model.reserve_scratch(model.threads.count * matmul::most_scratch<T>(m, n, k, n == 1));
}

template <class T>
MSCC_INLINE int matmul_into(Model& model, const Matmul<T>& product, PackedWeight packed, T* result) {
  return run_matmul(model, product, packed, {reinterpret_cast<matmul::Working<T>*>(result), nullptr, nullptr});
}

template <class T, class Epilogue>
MSCC_INLINE int matmul_tiles(Model& model, const Matmul<T>& product, PackedWeight packed, Epilogue epilogue) {
  return run_matmul(model, product, packed, matmul::tiles_to<T>(epilogue));
}

}  // namespace
}  // namespace mscc
