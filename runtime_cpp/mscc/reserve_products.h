// The memory that matrix products up to some sizes can need, whichever plan each of them gets.
#pragma once

#include "gemm.h"
#include "reserve.h"

namespace mscc {
namespace {
namespace reserve {

// `m` counts the rows of the whole batch. `pack` is the number of the packed copy of the second operand, or -1.
template <class T>
__attribute__((cold, noinline)) void product(const Room& room, Size m, Size n, Size k, int pack, const char* where) {
  using namespace matmul;
  const Size wide = n.low <= 1 ? maximum(m, n) : n;  // A product with one column is flipped.
  const double depth = least(k.high, kDotDepth) + kPanel<T>;
  const double cols = least(wide.high, kStreamRowBytes / sizeof(T)) + 2 * kColGrain<T>;
  const double rows = least(m.high, kBlockRows) + 2 * kTileRows;
  const double slice = least(reserve::multiply(m, n).high, kSlicedElements);
  const double each = depth * (greater(kStagedRows, kDotRows) + cols) + rows * cols + slice + 5 * kCacheLine;
  room.scratch(reserve::multiply(room.tasks(), each * sizeof(T)), where);
  if (pack >= 0) room.pack(pack, double(packed_size<T>(int64_t(k.high), int64_t(n.high)) * sizeof(T)));
}

}  // namespace reserve
}  // namespace
}  // namespace mscc
