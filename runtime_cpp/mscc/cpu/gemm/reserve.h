// The memory that matmuls up to some sizes can need, whichever plan each of them gets.
#pragma once

#include "../../core/reserve.h"
#include "gemm.h"

namespace mscc {
namespace {
namespace reserve {

// `m` counts the rows of the whole batch. `pack` is the number of the packed copy of the second operand, or -1.
template <class T>
__attribute__((cold, noinline)) void reserve_matmul(const Room& room, Size m, Size n, Size k, int pack, const char* where) {
  const auto bound = [](Size size) { return int64_t(least(size.high, 0x1p53)); };
  const int64_t each = matmul::most_scratch<T>(bound(m), bound(n), bound(k), n.low <= 1);
  room.scratch(multiply(room.tasks(), double(each)), where);
  if (pack >= 0) room.pack(pack, double(packed_size<T>(int64_t(k.high), int64_t(n.high)) * sizeof(T)));
}

}  // namespace reserve
}  // namespace
}  // namespace mscc
