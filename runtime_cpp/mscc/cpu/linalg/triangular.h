// Triangular solves of any size. Halving the triangle leaves most of the work to matrix products.
#pragma once

#include "blas.h"

namespace mscc {
namespace {
namespace linalg {

// One of the matrix's strides is 1.
template <class T>
struct Triangle {
  Matrix<T> matrix;
  int64_t size;
  bool lower, unit;

  Triangle part(int64_t first, int64_t count) const { return {corner(matrix, first, first), count, lower, unit}; }
};

// Solves a triangle of at most kPanelWidth rows for `cols` right sides, which fill at most Count vectors.
template <int Count, class T>
void substitute_vectors(const Triangle<T>& a, T* x, int64_t stride, int cols) {
  constexpr int L = kLanes<T>;
  const int64_t direction = a.lower ? 1 : -1, start = a.lower ? 0 : a.size - 1;
  const int64_t next_col = direction * a.matrix.col_stride;
  Register<T> solved[kPanelWidth][Count];
  for (int step = 0; step < a.size; ++step) {
    const T* const factors = corner(a.matrix, start + direction * step, start).data;
    const T* const given = x + (start + direction * step) * stride;
    Register<T> rest[Count];
    MSCC_UNROLL for (int v = 0; v < Count; ++v) rest[v] = Count > 1 ? load<L>(given + v * L) : load<L>(given, cols);
    MSCC_ROLLED for (int earlier = 0; earlier < step; ++earlier) {
      const Register<T> factor = splat<L>(factors[earlier * next_col]);
      MSCC_UNROLL for (int v = 0; v < Count; ++v) rest[v] = fma(-factor, solved[earlier][v], rest[v]);
    }
    MSCC_UNROLL for (int v = 0; v < Count; ++v) solved[step][v] = a.unit ? rest[v] : rest[v] / factors[step * next_col];
  }
  for (int step = 0; step < a.size; ++step) {
    T* const row = x + (start + direction * step) * stride;
    MSCC_UNROLL for (int v = 0; v < Count; ++v) {
      if (Count > 1) store(row + v * L, solved[step][v]);
      else store(row, solved[step][v], cols);
    }
  }
}

template <class T>
void solve_by_halves(const Team& team, const Triangle<T>& a, T* x, int64_t stride, int64_t cols) {
  constexpr int L = kLanes<T>;
  if (a.size <= kPanelWidth) {
    int64_t col = 0;
    for (; col + 4 * L <= cols; col += 4 * L) substitute_vectors<4>(a, x + col, stride, 4 * L);
    for (; col < cols; col += L) substitute_vectors<1>(a, x + col, stride, min(L, cols - col));
    return;
  }
  const int64_t done = first_half(a.size), left = a.size - done;
  const int64_t first = a.lower ? 0 : left, second = a.lower ? done : 0;
  T *const solved = x + first * stride, *const rest = x + second * stride;
  solve_by_halves(team, a.part(first, done), solved, stride, cols);
  const Matrix<T> between = corner(a.matrix, second, first);
  if (stride > 1) {
    subtract_product<T>(team, {left, cols, done, between, {solved, stride, 1}, rest, stride});
  } else if (between.col_stride == 1) {  // One right side would fill one lane of the GEMM's panels.
    for (int64_t row = 0; row < left; ++row) rest[row] -= dot(corner(between, row, 0).data, solved, done);
  } else {
    for (int64_t col = 0; col < done; ++col) axpy(-solved[col], corner(between, 0, col).data, rest, left);
  }
  solve_by_halves(team, a.part(second, left), rest, stride, cols);
}

// Replaces the right sides in `x` by the solutions. Where there are many, each thread takes some all the way.
template <class T>
void solve_in_place(const Team& team, const Triangle<T>& a, T* x, int64_t stride, int64_t cols) {
  constexpr int64_t kGrain = 4 * kLanes<T>;
  const int tasks = team.tasks_for(double(a.size) * a.size * cols / 4, cols / kGrain);
  if (tasks <= 1) return solve_by_halves(team, a, x, stride, cols);
  team.threads.parallel(tasks, [&](int task, int) {
    const Range own = partition(cols, task, tasks, kGrain);
    solve_by_halves(team.alone(task), a, x + own.begin, stride, own.end - own.begin);
  });
}

}  // namespace linalg

// The triangle is in the first `n` columns of rows that are `stride` long.
template <class T>
int blocked_triangular_solve(Model& model, const T* a, const T* b, T* x, int64_t batch, int64_t n, int64_t width,
                             int64_t stride, bool lower, bool unit, bool transposed) {
  using namespace linalg;
  if (n == 0 || width == 0) return kOk;
  return for_each_matrix<T>(model, batch, double(n) * n * max(width, 8) / 2, 0, [=](const Team& team, int64_t at, T*) {
    const Matrix<T> matrix = {a + at * n * stride, transposed ? 1 : stride, transposed ? stride : 1};
    copy(x + at * n * width, b + at * n * width, n * width);
    solve_in_place<T>(team, {matrix, n, lower, unit}, x + at * n * width, width, width);
  });
}

}  // namespace
}  // namespace mscc
