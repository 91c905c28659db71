// Copies operands into the order in which the kernels read them.
#pragma once

#include "../../core/matmul.h"
#include "kernel.h"

namespace mscc {
namespace {
namespace matmul {

constexpr int kPackRows = 8;  // Rows of B copied together: runs on both sides, and no more than L1 has ways.
constexpr int kStagedRows = kTileRows > 4 ? 8 : 4;  // kTileRows, rounded up to a vector size.
// Narrow numbers are decoded in blocks of this many, so passes and slices begin at its multiples.
constexpr int kDecodeBlock = 32;

// Shuffles are cheap only within 16-byte groups of lanes.
template <class T>
constexpr int kGroup = 16 / sizeof(T);

template <class T>
MSCC_INLINE Matrix<T> corner(Matrix<T> matrix, int64_t row, int64_t col) {
  return {matrix.data + row * matrix.row_stride + col * matrix.col_stride, matrix.row_stride, matrix.col_stride};
}

// Within each group, alternates runs of Run lanes from the low or the high halves of `a` and `b`.
template <int Run, int Half, class V, int... I>
MSCC_INLINE V interleave(V a, V b, detail::Indices<I...>) {
  constexpr int G = kGroup<detail::Element<V>>, L = sizeof...(I);
  return __builtin_shufflevector(
      a, b, (I / G * G + Half * G / 2 + I % G / (2 * Run) * Run + I % Run + I / Run % 2 * L)...);
}

// Transposes the square that each group of lanes forms across the vectors.
template <class V, int G>
MSCC_INLINE void transpose_groups(V (&v)[G]) {
  constexpr detail::UpTo<detail::kLanes<V>> lanes;
  const V low = interleave<1, 0>(v[0], v[1], lanes), high = interleave<1, 1>(v[0], v[1], lanes);
  if constexpr (G == 2) {
    v[0] = low;
    v[1] = high;
  } else {
    const V next_low = interleave<1, 0>(v[2], v[3], lanes), next_high = interleave<1, 1>(v[2], v[3], lanes);
    v[0] = interleave<2, 0>(low, next_low, lanes);
    v[1] = interleave<2, 1>(low, next_low, lanes);
    v[2] = interleave<2, 0>(high, next_high, lanes);
    v[3] = interleave<2, 1>(high, next_high, lanes);
  }
}

// Fills each group of lanes from its own column, so that the loads do the part of a transpose that crosses groups.
template <int L, class T>
MSCC_INLINE Vec<T, L> load_groups(const T* const* columns, int64_t row) {
  if constexpr (L == kGroup<T>) return load<L>(columns[0] + row);
  else return detail::join(load_groups<L / 2>(columns, row), load_groups<L / 2>(columns + L / 2, row));
}

// Packs contiguous columns, for a `depth` that is a multiple of kGroup.
template <class T>
MSCC_INLINE void pack_columns(Matrix<T> b, int64_t depth, int64_t cols, T* packed, int64_t panel_stride) {
  constexpr int L = kLanes<T>, G = kGroup<T>;
  for (int64_t col = 0; col < round_up(cols, kPanel<T>); col += L) {
    const T* columns[L];
    MSCC_UNROLL for (int lane = 0; lane < L; ++lane) columns[lane] = corner(b, 0, min(col + lane, cols - 1)).data;
    T* const to = packed + col / kPanel<T> * panel_stride + col % kPanel<T>;
    MSCC_ROLLED for (int64_t row = 0; row < depth; row += G) {
      Register<T> square[G];
      MSCC_UNROLL for (int i = 0; i < G; ++i) square[i] = load_groups<L>(columns + i, row);
      transpose_groups(square);
      MSCC_UNROLL for (int i = 0; i < G; ++i) store(to + (row + i) * kPanel<T>, square[i]);
    }
  }
}

// Packs contiguous rows.
template <class T>
MSCC_INLINE void pack_rows(Matrix<T> b, int64_t depth, int64_t cols, T* packed, int64_t panel_stride) {
  constexpr int L = kLanes<T>, P = kPanel<T>;
  const int64_t whole = cols / P;
  for (int64_t first = 0; first < depth; first += kPackRows) {
    const int64_t last = min(first + kPackRows, depth);
    for (int64_t panel = 0; panel < whole; ++panel) {
      MSCC_ROLLED for (int64_t row = first; row < last; ++row) {
        const T* const from = b.data + row * b.row_stride + panel * P;
        T* const to = packed + panel * panel_stride + row * P;
        store(to, load<L>(from));
        store(to + L, load<L>(from + L));
      }
    }
  }
  const int rest = cols - whole * P, low = min(rest, L);
  MSCC_ROLLED for (int64_t row = 0; rest > 0 && row < depth; ++row) {
    const T* const from = b.data + row * b.row_stride + whole * P;
    T* const to = packed + whole * panel_stride + row * P;
    store(to, load<L>(from, low));
    store(to + L, rest > L ? load<L>(from + L, rest - L) : Register<T>{});
  }
}

// Lays `b` out as [panel][depth][kPanel]. Lanes past `cols` are filled, but the sums they feed are thrown away.
template <class T>
__attribute__((noinline)) Panels<T> pack_panels(Matrix<T> b, int64_t depth, int64_t cols, T* packed, int64_t stride = 0) {
  constexpr int P = kPanel<T>;
  const Panels<T> panels = {packed, P, stride ? stride : depth * P};
  int64_t done = 0;
  if (b.col_stride == 1) {
    done = depth;
    pack_rows(b, done, cols, packed, panels.stride);
  } else if (b.row_stride == 1) {
    done = depth & -kGroup<T>;
    pack_columns(b, done, cols, packed, panels.stride);
  }
  for (int64_t col = 0; done < depth && col < cols; col += P) {
    const int width = min(P, cols - col);
    for (int64_t row = done; row < depth; ++row) {
      T* const to = packed + col / P * panels.stride + row * P;
      if (width < P) memset(to, 0, P * sizeof(T));
      MSCC_ROLLED for (int lane = 0; lane < width; ++lane) to[lane] = *corner(b, row, col + lane).data;
    }
  }
  return panels;
}

// Gathers one tile's rows of a column-major A, which in place take a cache line for each step of k.
template <class T>
MSCC_INLINE Matrix<T> stage_rows(Matrix<T> a, int rows, int64_t depth, T* staged) {
  MSCC_ROLLED for (int64_t step = 0; step < depth; ++step) {
    store(staged + step * kStagedRows, load<kStagedRows>(a.data + step * a.col_stride, rows));
  }
  return {staged, 1, kStagedRows};
}

// Gathers the last few rows of a view, which are too few for the kernel that reads it in place.
template <class T>
MSCC_INLINE Matrix<T> gather_rows(const T* data, const int64_t* row_offsets, int rows, const int64_t* step_offsets, int64_t depth, T* gathered) {
  MSCC_ROLLED for (int row = 0; row < rows; ++row) {
    MSCC_ROLLED for (int64_t step = 0; step < depth; ++step) gathered[row * depth + step] = data[row_offsets[row] + step_offsets[step]];
  }
  return {gathered, depth, 1};
}

// An operand in memory, or one that its prologue computes, seen from some element on.
template <class T>
struct Operand {
  Matrix<T> matrix;
  int64_t offset;
  const Prologue* prologue;

  bool is_computed() const { return prologue->fill; }

  // Returns the `rows` by `cols` elements from (row, col). Computed ones go to `room`, in lines of a multiple of `grain`.
  MSCC_INLINE Matrix<T> part(int64_t row, int64_t col, int64_t rows, int64_t cols, T* room, int64_t grain = 1) const {
    const int64_t start = offset + row * matrix.row_stride + col * matrix.col_stride;
    if (!is_computed()) return {matrix.data + start, matrix.row_stride, matrix.col_stride};
    const bool transposed = prologue->transposed;
    const int64_t line = start / prologue->width, first = start % prologue->width;
    const int64_t lines = transposed ? cols : rows, length = transposed ? rows : cols, stride = (length + grain - 1) & -grain;
    prologue->fill(prologue->closure, {line, line + lines}, {first, first + length}, room, stride);
    return transposed ? Matrix<T>{room, 1, stride} : Matrix<T>{room, stride, 1};
  }
};

// Packs a computed operand as `pack_panels` does, through a piece that stays in L1.
template <class T>
__attribute__((noinline)) Panels<T> pack_computed(const Operand<T>& b, int64_t first, int64_t depth, int64_t cols, T* packed) {
  constexpr int P = kPanel<T>;
  int64_t done = 0;
  if constexpr (__is_same(T, float)) {
    if (const NarrowArray* const narrow = b.prologue->narrow; narrow && narrow->pack) {
      done = round_down(depth, kDecodeBlock);
      narrow->pack(*narrow, b.offset + first, done, cols, packed, depth * P);
    }
  }
  constexpr int64_t kPiece = 16 * 1024 / sizeof(T);
  alignas(kCacheLine) T piece[kPiece];
  const int64_t across = b.prologue->transposed ? P : kPiece / kPackRows, down = kPiece / min(across, round_up(cols, P));
  for (int64_t col = 0; col < cols; col += across) {
    for (int64_t row = done; row < depth; row += down) {
      const int64_t height = min(down, depth - row), width = min(across, cols - col);
      pack_panels(b.part(first + row, col, height, width, piece), height, width, packed + col * depth + row * P, depth * P);
    }
  }
  return {packed, P, depth * P};
}

}  // namespace matmul
}  // namespace
}  // namespace mscc
