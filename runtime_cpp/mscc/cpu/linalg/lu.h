// LU with partial pivoting, of any size. Halving the columns leaves most of the work to matrix products.
#pragma once

#include "triangular.h"

namespace mscc {
namespace {
namespace linalg {

template <class T>
MSCC_INLINE auto lanes_after(int64_t lane) {
  return detail::iota<Register<T>>(detail::UpTo<kLanes<T>>{}) > T(lane);
}

// Returns the first row from `first` on with the largest magnitude, or `first` if there is a NaN.
template <class T>
MSCC_INLINE int64_t find_pivot(const T* column, int64_t first, int64_t rows) {
  constexpr int L = kLanes<T>;
  const int64_t start = round_down(first, L), last = round_down(rows - 1, L);
  const auto sizes = [&](int64_t row) MSCC_LAMBDA {
    Register<T> size = abs(load<L>(column + row));
    if (row == start) size = lanes_after<T>(first - start - 1) ? size : Register<T>{};
    if (row == last) size = lanes_after<T>(rows - last - 1) ? Register<T>{} : size;
    return size;
  };
  Register<T> peaks = {};
  MSCC_ROLLED for (int64_t row = start; row < rows; row += L) peaks = maximum(peaks, sizes(row));
  const T peak = reduce_maximum(peaks);
  if (!(peak > abs(column[first]))) return first;
  int64_t best = start;
  while (!reduce_logical_or(equal(sizes(best), splat<L>(peak)))) best += L;
  for (best = max(best, first); abs(column[best]) != peak;) ++best;
  return best;
}

// The matrix has two more columns: where each row came from, and the row that each step exchanged its own for.
template <class T>
struct Elimination {
  const Team& team;
  T* a;
  int64_t height, width, stride;
  T* panel;

  T* at(int64_t row, int64_t col) const { return a + row * stride + col; }

  void exchange_rows(T* x, T* y) const {
    constexpr int L = kLanes<T>;
    int64_t col = 0;
    MSCC_ROLLED for (; col + L <= width + 1; col += L) {
      const Register<T> held = load<L>(x + col);
      store(x + col, load<L>(y + col));
      store(y + col, held);
    }
    MSCC_ROLLED for (; col <= width; ++col) exchange(x[col], y[col]);
  }

  // The panel is transposed, so that vectors run down its columns. Its products are rounded as in eager mode.
  void factor_panel(int64_t first, int cols) const {
    constexpr int L = kLanes<T>;
    const int64_t rows = height - first, length = padded(rows);
    take_columns(at(first, first), stride, rows, cols, panel, length);
    for (int k = 0; k < cols; ++k) {
      T* const column = panel + k * length;
      const int64_t best = find_pivot(column, k, rows);
      *at(first + k, width + 1) = T(first + best);
      if (best != k) {
        MSCC_ROLLED for (int col = 0; col < cols; ++col) exchange(panel[col * length + k], panel[col * length + best]);
        exchange_rows(at(first + k, 0), at(first + best, 0));
      }
      const T divisor = column[k] == 0 ? 1 : column[k];
      for (int64_t row = round_down(k + 1, L); row < rows; row += L) {
        const auto is_below = lanes_after<T>(k - row);
        const Register<T> given = load<L>(column + row), factors = given / divisor;
        store(column + row, is_below ? factors : given);
        MSCC_ROLLED for (int col = k + 1; col < cols; ++col) {
          T* const later = panel + col * length;
          const Register<T> old = load<L>(later + row);
          store(later + row, is_below ? old - factors * later[k] : old);
        }
      }
    }
    transpose(panel, length, cols, rows, at(first, first), stride);
  }

  // Applies `done` factored columns to the `cols` that follow them.
  void update(int64_t first, int64_t done, int64_t cols) const {
    const int64_t next = first + done;
    solve_in_place<T>(team, {{at(first, first), stride, 1}, done, true, true}, at(first, next), stride, cols);
    if (next == height) return;
    subtract_product<T>(team, {height - next, cols, done, {at(next, first), stride, 1}, {at(first, next), stride, 1}, at(next, next), stride});
  }

  void factor(int64_t first, int64_t cols) const {
    if (cols <= kPanelWidth) return factor_panel(first, cols);
    const int64_t half = first_half(cols);
    factor(first, half);
    update(first, half, cols - half);
    factor(first + half, cols - half);
  }
};

}  // namespace linalg

template <class T>
int blocked_lu(Model& model, const T* a, T* packed, int64_t batch, int64_t height, int64_t width) {
  using namespace linalg;
  if (height == 0) return kOk;
  const int64_t depth = min(height, width), stride = width + 2;
  const auto one = [=](const Team& team, int64_t at, T* panel) {
    const Elimination<T> lu = {team, packed + at * height * stride, height, width, stride, panel};
    for (int64_t row = 0; row < height; ++row) {
      copy(lu.at(row, 0), a + (at * height + row) * width, width);
      *lu.at(row, width) = *lu.at(row, width + 1) = T(row);
    }
    if (depth > 0) lu.factor(0, depth);
    if (width > depth) lu.update(0, depth, width - depth);
  };
  return for_each_matrix<T>(model, batch, double(height) * width * (depth + 100) / 3, kPanelWidth * padded(height), one);
}

}  // namespace
}  // namespace mscc
