// Cholesky's factorization of any size. Halving the columns leaves most of the work to matrix products.
#pragma once

#include "blas.h"

namespace mscc {
namespace {
namespace linalg {

// The panel is transposed, so that vectors run down its columns. What lies above the diagonal stays in its own lanes.
template <class T>
void cholesky_panel(T* a, int64_t stride, int64_t rows, int cols, T* panel) {
  constexpr int L = kLanes<T>;
  const int64_t length = padded(rows);
  take_columns(a, stride, rows, cols, panel, length);
  for (int col = 0; col < cols; ++col) {
    T* const column = panel + col * length;
    T square = column[col];
    MSCC_ROLLED for (int k = 0; k < col; ++k) square = fma(-panel[k * length + col], panel[k * length + col], square);
    const T root = sqrt(square);
    for (int64_t row = round_down(col, L); row < rows; row += L) {
      Register<T> rest = load<L>(column + row);
      MSCC_ROLLED for (const T* earlier = panel; earlier < column; earlier += length) {
        rest = fma(-splat<L>(earlier[col]), load<L>(earlier + row), rest);
      }
      store(column + row, rest / root);
    }
    column[col] = root;
  }
  transpose(panel, length, cols, rows, a, stride);
}

// Factors `cols` columns, from their element on the diagonal down.
template <class T>
void cholesky_columns(const Team& team, T* a, int64_t stride, int64_t rows, int64_t cols, T* panel) {
  if (cols <= kPanelWidth) return cholesky_panel(a, stride, rows, cols, panel);
  const int64_t half = first_half(cols);
  T* const below = a + half * stride;
  cholesky_columns(team, a, stride, rows, half, panel);
  subtract_product<T>(team, {rows - half, cols - half, half, {below, stride, 1}, {below, 1, stride}, below + half, stride, true});
  cholesky_columns(team, below + half, stride, rows - half, cols - half, panel);
}

}  // namespace linalg

template <class T>
int blocked_cholesky(Model& model, const T* a, T* factors, int64_t batch, int64_t n) {
  using namespace linalg;
  if (n == 0) return kOk;
  const auto one = [=](const Team& team, int64_t at, T* panel) {
    T* const factor = factors + at * n * n;
    copy(factor, a + at * n * n, n * n);
    cholesky_columns(team, factor, n, n, n, panel);
    for (int64_t row = 0; row < n; ++row) fill(factor + row * n + row + 1, n - row - 1);
  };
  return for_each_matrix<T>(model, batch, double(n) * n * (n + 100) / 6, kPanelWidth * padded(n), one);
}

}  // namespace
}  // namespace mscc
