// The steps that the blocked factorizations spend their time in.
#pragma once

#include "../../math/arithmetic.h"
#include "../gemm/pack.h"
#include "workspace.h"

namespace mscc {
namespace {
namespace linalg {

using matmul::corner;
using matmul::kLanes;
using matmul::Register;

// Recursion ends at a panel of this many columns, or a triangle of this size.
constexpr int kPanelWidth = 16;

// Returns where to halve `size`, so that the first part fills the GEMM's panels.
constexpr int64_t first_half(int64_t size) {
  return size <= 2 * kPanelWidth ? kPanelWidth : round_up(size / 2, 2 * kPanelWidth);
}

// to[col][row] = from[row][col].
template <class T>
__attribute__((noinline)) void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t cols, T* to,
                                         int64_t to_stride) {
  constexpr int L = kLanes<T>, G = matmul::kGroup<T>;
  int64_t row = 0;
  for (; cols >= G && rows >= L && row < rows; row += L) {  // The last vectors overlap those before them.
    const int64_t first = min(row, rows - L);
    const T* sources[L];
    MSCC_UNROLL for (int lane = 0; lane < L; ++lane) sources[lane] = from + (first + lane) * from_stride;
    MSCC_ROLLED for (int64_t next = 0; next < cols; next += G) {
      const int64_t col = min(next, cols - G);
      Register<T> square[G];
      MSCC_UNROLL for (int i = 0; i < G; ++i) square[i] = matmul::load_groups<L>(sources + i, col);
      matmul::transpose_groups(square);
      MSCC_UNROLL for (int i = 0; i < G; ++i) store(to + (col + i) * to_stride + first, square[i]);
    }
  }
  for (; row < rows; ++row) {
    MSCC_ROLLED for (int64_t col = 0; col < cols; ++col) to[col * to_stride + row] = from[row * from_stride + col];
  }
}

// Makes each column a working row, with zeros up to the end of its last vector.
template <class T>
MSCC_INLINE void take_columns(const T* from, int64_t from_stride, int64_t rows, int64_t cols, T* to, int64_t stride) {
  for (int64_t col = 0; col < cols; ++col) store(to + col * stride + round_down(rows - 1, kLanes<T>), Register<T>{});
  transpose(from, from_stride, rows, cols, to, stride);
}

template <class T>
MSCC_INLINE T dot(const T* x, const T* y, int64_t count) {
  constexpr int L = kLanes<T>;
  Register<T> even = {}, odd = {};
  int64_t at = 0;
  MSCC_ROLLED for (; at + 2 * L <= count; at += 2 * L) {
    even = fma(load<L>(x + at), load<L>(y + at), even);
    odd = fma(load<L>(x + at + L), load<L>(y + at + L), odd);
  }
  if (at + L <= count) {
    even = fma(load<L>(x + at), load<L>(y + at), even);
    at += L;
  }
  if (at < count) odd = fma(load<L>(x + at, count - at), load<L>(y + at, count - at), odd);
  return reduce_add(even + odd);
}

// y += factor * x.
template <class T>
MSCC_INLINE void axpy(T factor, const T* x, T* y, int64_t count) {
  constexpr int L = kLanes<T>;
  int64_t at = 0;
  MSCC_ROLLED for (; at + L <= count; at += L) store(y + at, fma(splat<L>(factor), load<L>(x + at), load<L>(y + at)));
  MSCC_ROLLED for (; at < count; ++at) y[at] = fma(factor, x[at], y[at]);
}

// c -= a @ b, where `c` is m by n. If it is `lower`, elements above the diagonal may change or stay.
template <class T>
struct Update {
  int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  int64_t c_stride;
  bool lower = false;
};

constexpr int64_t kUpdateDepth = 128;
template <class T>
constexpr int64_t kUpdateCols = kPackBytes / kUpdateDepth / sizeof(T);

template <class T>
__attribute__((noinline)) void add_products(const matmul::Sweep<T>& sweep, int rows, int64_t panels) {
  matmul::multiply_panels<T, matmul::MultiplyAdd, matmul::kTileRows>(sweep, rows, panels);
}

// The GEMM's driver only writes whole results, so this one feeds its microkernels a negated `b`, to add in place.
template <class T>
void update_block(const Update<T>& u, Range rows, int64_t col, T* packed) {
  constexpr int L = kLanes<T>, P = matmul::kPanel<T>;
  const int64_t cols = min(kUpdateCols<T>, u.n - col);
  if (u.lower) rows.begin = max(rows.begin, col);
  for (int64_t first = 0; first < u.k && rows.begin < rows.end; first += kUpdateDepth) {
    const int64_t depth = min(kUpdateDepth, u.k - first);
    const matmul::Panels<T> b = matmul::pack_panels(corner(u.b, first, col), depth, cols, packed);
    MSCC_ROLLED for (int64_t at = 0; at < depth * round_up(cols, P); at += L) store(packed + at, -load<L>(packed + at));
    for (int64_t row = rows.begin; row < rows.end; row += matmul::kTileRows) {
      const int count = min(matmul::kTileRows, rows.end - row);
      const int64_t reach = u.lower ? min(cols, round_up(row + count - col, P)) : cols, whole = reach / P;
      T* const c = u.c + row * u.c_stride + col;
      matmul::Sweep<T> sweep = {corner(u.a, row, first).data, u.a.row_stride, u.a.col_stride, b, c, u.c_stride, depth, true};
      if (whole) add_products(sweep, count, whole);
      if (reach == whole * P) continue;
      alignas(kCacheLine) T edge[matmul::kTileRows * P];
      sweep.b.data += whole * b.stride;
      sweep.c = edge;
      sweep.c_row = P;
      sweep.accumulate = false;
      add_products(sweep, count, 1);
      for (int i = 0; i < count; ++i) axpy(T{1}, edge + i * P, c + i * u.c_stride + whole * P, reach % P);
    }
  }
}

template <class T>
__attribute__((noinline)) void subtract_product(const Team& team, const Update<T>& u) {
  constexpr int64_t kFewestRows = 8 * matmul::kTileRows, kBlocksPerTask = 3;
  if (u.m == 0 || u.n == 0) return;
  const int64_t across = ceil_div(u.n, kUpdateCols<T>), most_down = ceil_div(u.m, kFewestRows);
  // The operands are in another core's cache, so a thread needs more work here than elsewhere.
  const int tasks = team.tasks_for(double(u.m) * u.n * u.k / 4, across * most_down);
  const int down = tasks > 1 ? min(most_down, ceil_div(kBlocksPerTask * tasks, across)) : 1;
  int64_t next = tasks;
  team.threads.parallel(tasks, [&](int task, int) {
    for (int64_t block = task; block < across * down;) {
      const Range rows = partition(u.m, block % down, down, matmul::kTileRows);
      update_block(u, rows, block / down * kUpdateCols<T>, team.room<T>(task));
      block = tasks > 1 ? __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) : block + 1;
    }
  });
}

}  // namespace linalg
}  // namespace
}  // namespace mscc
