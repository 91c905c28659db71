// How a caller describes a matmul, and how it gets the result back.
#pragma once

#include "base.h"

namespace mscc {
namespace {

// Strides count elements, and may be zero or negative.
template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride, col_stride;
};

// A stride of 0 broadcasts that operand along the axis.
struct BatchAxis {
  int64_t size, a_stride, b_stride;
};

// A part of an operand for a prologue to write. Element (row, col) is data[(row - rows.begin) * stride + (col - cols.begin)].
template <class T>
struct Patch {
  Range rows, cols;
  T* data;
  Offset stride;
};

struct Run {
  int64_t size, stride;
};

// An array whose rows and columns each pass through several axes of a tensor, as a convolution's windows do.
// `runs` has the axes of the rows and then those of the columns, outermost first.
struct IndexedView {
  static constexpr int kMaxRank = 8;
  const void* data;
  const Run* runs;
  int row_rank, col_rank;
};

// A row-major array of narrow numbers, which a float GEMM decodes as it reads. `cpu/gemm/narrow.h` has the formats.
struct NarrowArray {
  // Up to three rows of floats times `depth` by `cols` elements of the array, from element `first` on.
  struct Thin {
    Matrix<float> a;
    int64_t rows, first, depth, cols;
    float* c;
    int64_t c_row;
    bool accumulate;
  };
  const void *codes, *scales;
  int64_t width;
  void (*fill)(const void* closure, Range rows, Range cols, void* data, int64_t stride);
  void (*multiply)(const NarrowArray&, const Thin&);
  void (*pack)(const NarrowArray&, int64_t first, int64_t depth, int64_t cols, float* packed, int64_t stride);  // May be null.
};

// Computes an operand that is not in memory, one patch at a time. The operand's strides then count the elements of
// an imagined row-major array whose rows are `width` long, and of which the operand may be the transpose.
struct Prologue {
  void (*fill)(const void* closure, Range rows, Range cols, void* data, int64_t stride) = nullptr;
  const void* closure = nullptr;
  int64_t width = 0;
  bool transposed = false;
  const IndexedView* view = nullptr;  // Set if `fill` only copies from there, so that the GEMM can read it in place.
  const NarrowArray* narrow = nullptr;  // Set if `fill` only decodes that, so that a thin product can do so in registers.
};

// `fill` takes a Patch<T>. Its calls may be concurrent, and may ask for an element more than once.
template <class T, class Fill>
MSCC_INLINE Prologue prologue(const Fill& fill, int64_t width, bool transposed) {
  const auto call = [](const void* closure, Range rows, Range cols, void* data, int64_t stride) {
    (*static_cast<const Fill*>(closure))(Patch<T>{rows, cols, static_cast<T*>(data), Offset(stride)});
  };
  return {call, &fill, width, transposed};
}

namespace matmul {
template <class T>
struct Kernels;
}

// [batch..., m, k] times [batch..., k, n].
template <class T>
struct Matmul {
  int64_t m, n, k;
  Matrix<T> a, b;
  const T* packed_b = nullptr;       // From pack(). It stands for `b` throughout the batch, and `b` is not read.
  const BatchAxis* batch = nullptr;  // Outermost first.
  int batch_rank = 0;
  Prologue a_prologue = {}, b_prologue = {};
  const matmul::Kernels<uint32_t>* kernels = nullptr;  // For 32-bit integers that stand for something else, as in bytes.h.
};

// A finished part of the result. Element (row, col) is data[(row - rows.begin) * stride + (col - cols.begin)].
template <class T>
struct Tile {
  Range rows, cols;  // Rows count through the batch: batch_index * m + i.
  const T* data;
  Offset stride;
};

}  // namespace
}  // namespace mscc
