// Converts a weight that a package holds packed to and from the form that its user knows.
#pragma once

#include "gemm.h"

namespace mscc {
namespace {
namespace matmul {

// Calls visit(plain, packed) with the two offsets of each element in these lines.
template <class T, class Visit>
MSCC_INLINE void each_element(const Packing& packing, Range lines, Visit visit) {
  constexpr int P = kPanel<T>;
  const int64_t depth = packing.depth, taps = packing.taps, channels = depth / taps, count = length(lines);
  const bool by_columns = packing.has_column_lines;
  const Range cols = by_columns ? lines : Range{0, packing.cols}, steps = by_columns ? Range{0, depth} : lines;
  for (int64_t col = cols.begin; col < cols.end && count; col += P) {
    for (int64_t step = steps.begin; step < steps.end; ++step) {
      const int64_t plain = by_columns ? (col - cols.begin) * depth + step % channels * taps + step / channels
                                       : (step - steps.begin) * packing.cols + col;
      const int64_t width = min(P, cols.end - col), stride = by_columns ? depth : 1;
      MSCC_ROLLED for (int lane = 0; lane < width; ++lane) visit(plain + lane * stride, col * depth + step * P + lane);
    }
  }
}

template <class T>
void pack_lines(const Packing& packing, Range lines, const void* plain, void* packed) {
  constexpr int P = kPanel<T>;
  const int64_t depth = packing.depth, cols = packing.cols;
  const T* const from = static_cast<const T*>(plain);
  T* const to = static_cast<T*>(packed);
  if (packing.taps > 1) {
    memset(to + round_down(lines.end - 1, P) * depth, 0, depth * P * sizeof(T));
    each_element<T>(packing, lines, [=](int64_t at, int64_t place) { to[place] = from[at]; });
  } else if (packing.has_column_lines) {
    pack_panels<T>({from, 1, depth}, depth, length(lines), to + lines.begin * depth);
  } else {
    pack_panels<T>({from, cols, 1}, length(lines), cols, to + lines.begin * P, depth * P);
  }
}

template <class T>
__attribute__((cold)) void unpack_lines(const Packing& packing, Range lines, const void* packed, void* plain) {
  each_element<T>(packing, lines, [=](int64_t at, int64_t place) { static_cast<T*>(plain)[at] = static_cast<const T*>(packed)[place]; });
}

}  // namespace matmul

template <class T>
constexpr Packing packing_of(int64_t depth, int64_t cols, bool has_column_lines, int64_t taps) {
  using W = matmul::Working<T>;
  return {depth, cols, packed_size<T>(depth, cols) * int64_t{sizeof(T)}, has_column_lines, taps, matmul::pack_lines<W>, matmul::unpack_lines<W>};
}

}  // namespace
}  // namespace mscc
