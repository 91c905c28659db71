// How a caller describes a matrix product, and how it gets the result back.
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

// [batch..., m, k] times [batch..., k, n].
template <class T>
struct Product {
  int64_t m, n, k;
  Matrix<T> a, b;
  const T* packed_b = nullptr;       // From pack(). It stands for `b` throughout the batch, and `b` is not read.
  const BatchAxis* batch = nullptr;  // Outermost first.
  int batch_rank = 0;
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
