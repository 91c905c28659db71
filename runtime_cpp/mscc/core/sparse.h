// The routines of sparse matrices, as plain loops. `mscc/primitives/sparse.py` says what each computes.
// The products trust their indices. The others stay in bounds whatever they are given, so they may run before a check.
#pragma once

#include "routines.h"

namespace mscc {
namespace {

MSCC_ANYWHERE MSCC_INLINE bool is_below(int64_t index, int64_t size) { return index >= 0 && index < size; }

// Sums the products of every `step`th entry from `begin` on with one column of a dense matrix.
template <class T, class I>
MSCC_ANYWHERE MSCC_INLINE T sum_entries(const T* values, const T* column, const I* indices, int64_t begin, int64_t end, int step, int64_t width) {
  T sum = 0;
  for (int64_t at = begin; at < end; at += step) sum = add(sum, multiply(values[at], column[indices[at] * width]));
  return sum;
}

// Sums the products of every `step`th pair of elements from `begin` on.
template <class T>
MSCC_ANYWHERE MSCC_INLINE T sum_pairs(const T* left, const T* right, int64_t begin, int64_t end, int step) {
  T sum = 0;
  for (int64_t at = begin; at < end; at += step) sum = add(sum, multiply(left[at], right[at]));
  return sum;
}

MSCC_ROUTINE(class T, class P, class I)
int csr_product(Owner&, const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < width; ++col) {
      out[row * width + col] = sum_entries(values, dense + col, indices, indptr[row], indptr[row + 1], 1, width);
    }
  }
  return kOk;
}

MSCC_ROUTINE(class T, class I)
int sampled_product(Owner&, const T* left, const T* right, const I* rows, const I* cols, T* out, int64_t count, int64_t width) {
  for (int64_t at = 0; at < count; ++at) out[at] = sum_pairs(left + rows[at] * width, right + cols[at] * width, 0, width, 1);
  return kOk;
}

// Marks where each row starts, and carries the marks forward: no branch depends on the length of a row.
MSCC_ROUTINE(class P, class I)
int entry_rows(Owner&, const P* indptr, const I*, I* rows, int64_t length, int64_t count) {
  for (int64_t at = 0; at < count; ++at) rows[at] = 0;
  for (int64_t row = 0; row < length; ++row) {
    if (is_below(indptr[row], count)) rows[indptr[row]] = static_cast<I>(row);
  }
  I latest = 0;
  for (int64_t at = 0; at < count; ++at) rows[at] = latest = maximum(latest, rows[at]);
  return kOk;
}

MSCC_ROUTINE(class I)
int row_starts(Owner&, const I* rows, int64_t* starts, int64_t count, int64_t size) {
  for (int64_t row = 0; row <= size; ++row) starts[row] = 0;
  for (int64_t at = 0; at < count; ++at) {
    if (is_below(rows[at], size)) ++starts[rows[at] + int64_t{1}];
  }
  for (int64_t row = 0; row < size; ++row) starts[row + 1] += starts[row];
  return kOk;
}

}  // namespace
}  // namespace mscc
