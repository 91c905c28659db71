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

// A side of a matrix that is several axes of a tensor, outermost first. No one stride walks along it.
struct Axes {
  struct Axis {
    int64_t size, stride;
  };
  const Axis* axes = nullptr;
  int rank = 0;

  int64_t offset(int64_t index) const {
    int64_t total = 0;
    for (int axis = rank - 1; axis > 0; index /= axes[axis--].size) total += index % axes[axis].size * axes[axis].stride;
    return total + index * axes[0].stride;
  }
};

// [batch..., m, k] times [batch..., k, n].
template <class T>
struct Matmul {
  int64_t m, n, k;
  Matrix<T> a, b;
  const T* packed_b = nullptr;       // From pack(). It stands for `b` throughout the batch, and `b` is not read.
  const BatchAxis* batch = nullptr;  // Outermost first.
  int batch_rank = 0;
  // With these, `a` is gathered a few rows at a time, as a convolution's patches are; there is no batch, and n > 1.
  Axes a_rows = {}, a_depth = {};
  Axes b_depth = {};  // The same for a `b` that is packed before it is used.
};

// A finished part of the result. Element (row, col) is data[(row - rows.begin) * stride + (col - cols.begin)].
template <class T>
struct Tile {
  Range rows, cols;  // Rows count through the batch: batch_index * m + i.
  const T* data;
  int64_t stride;
};

}  // namespace
}  // namespace mscc
