// Matmuls of float, double, int32_t and int64_t. Integers wrap.
//
// At one thread count, a product gives the same bits on every run. Once `scratch` has grown, nothing is allocated.
#pragma once

#include "driver.h"

namespace mscc {
namespace {
namespace matmul {

// The type that the work is done in: unsigned for integers, so that overflow is defined.
template <class T>
using Working = decltype(detail::wrapping(T{}));

template <class T>
MSCC_INLINE Matrix<Working<T>> working(Matrix<T> matrix) {
  return {reinterpret_cast<const Working<T>*>(matrix.data), matrix.row_stride, matrix.col_stride};
}

template <class T>
MSCC_INLINE Matmul<Working<T>> working(const Matmul<T>& p) {
  const auto* packed_b = reinterpret_cast<const Working<T>*>(p.packed_b);
  const Kernels<uint32_t>* kernels = p.kernels;
  if constexpr (__is_same(Working<T>, uint32_t)) kernels = kernels ? kernels : &kKernels<Working<T>, MultiplyAdd>;
  return {p.m, p.n, p.k, working(p.a), working(p.b), packed_b, p.batch, p.batch_rank, p.a_prologue, p.b_prologue, kernels};
}

template <class T, class Epilogue>
MSCC_INLINE Output<Working<T>> tiles_to(Epilogue& epilogue) {
  const auto call = [](void* closure, const Tile<Working<T>>& tile) {
    const Tile<T> typed = {tile.rows, tile.cols, reinterpret_cast<const T*>(tile.data), tile.stride};
    (*static_cast<Epilogue*>(closure))(typed);
  };
  return {nullptr, call, &epilogue};
}

}  // namespace matmul

// How many elements pack() writes.
template <class T>
constexpr int64_t packed_size(int64_t k, int64_t n) {
  return k * round_up(n, matmul::kPanel<T>);
}

// Prepares a k by n matrix that many products will use, as Matmul::packed_b. The layout depends on the target.
template <class T>
void pack(Matrix<T> b, int64_t k, int64_t n, T* packed) {
  if (k > 0 && n > 0) matmul::pack_panels(matmul::working(b), k, n, reinterpret_cast<matmul::Working<T>*>(packed));
}

// Writes the product to `c`, which is row-major [batch..., m, n]. False if scratch cannot be reserved.
template <class T>
MSCC_INLINE bool gemm(const Threads& threads, Memory& scratch, const Matmul<T>& product, T* c) {
  using W = matmul::Working<T>;
  return matmul::multiply<W>(threads, scratch, matmul::working(product), {reinterpret_cast<W*>(c), nullptr, nullptr});
}

// Never stores the whole product, but calls epilogue(tile) once for each part of it, on the thread that made that
// part and while it is in cache. Calls may be concurrent, and must not write to the operands or use `scratch`.
// A tile's first column is a multiple of 16. False if scratch cannot be reserved.
template <class T, class Epilogue>
MSCC_INLINE bool gemm_tiles(const Threads& threads, Memory& scratch, const Matmul<T>& product, Epilogue epilogue) {
  return matmul::multiply(threads, scratch, matmul::working(product), matmul::tiles_to<T>(epilogue));
}

}  // namespace
}  // namespace mscc
