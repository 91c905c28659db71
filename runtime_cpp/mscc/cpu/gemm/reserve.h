// The memory that matmuls up to some sizes can need, whichever plan each of them gets.
#pragma once

#include "../../host/reserve.h"
#include "gemm.h"

namespace mscc {
namespace {
namespace reserve {

// `m` counts the rows of the whole batch.
template <class T>
__attribute__((cold, noinline)) void reserve_matmul(const Room& room, Size m, Size n, Size k, const char* where) {
  const auto bound = [](Size size) { return int64_t(least(size.high, 0x1p53)); };
  const int64_t each = matmul::most_scratch<T>(bound(m), bound(n), bound(k), n.low <= 1);
  room.scratch(multiply(room.tasks(), double(each)), where);
}

}  // namespace reserve
}  // namespace
}  // namespace mscc
