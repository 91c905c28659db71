// The matrix product for operations that a CUDA program places on the CPU. nvcc cannot read ../gemm.h.
#pragma once

#include "../gemm_product.h"
#include "../model.h"
#include "math.h"

namespace mscc {
namespace {

// Nothing is packed here.
struct PackedWeight {};

// Hands the product to epilogue(tile), a piece of one row at a time.
template <class T, class Epilogue>
int product_tiles(Model& model, const Product<T>& product, PackedWeight, Epilogue epilogue) {
  constexpr int64_t kWidth = 256, kWorkPerTask = 1 << 17;
  int64_t rows = product.m;
  for (int axis = 0; axis < product.batch_rank; ++axis) rows *= product.batch[axis].size;
  model.threads.parallel(model.tasks(rows * product.n * product.k, kWorkPerTask, rows), [&](int task, int tasks) {
    const Range own = share(rows, task, tasks);
    for (int64_t row = own.begin; row < own.end; ++row) {
      const T *a = product.a.data + row % product.m * product.a.row_stride, *b = product.b.data;
      for (int64_t axis = product.batch_rank - 1, outer = row / product.m; axis >= 0; outer /= product.batch[axis--].size) {
        a += outer % product.batch[axis].size * product.batch[axis].a_stride;
        b += outer % product.batch[axis].size * product.batch[axis].b_stride;
      }
      for (int64_t first = 0; first < product.n; first += kWidth) {
        const int64_t width = lesser(kWidth, product.n - first);
        T sums[kWidth] = {};
        for (int64_t step = 0; step < product.k; ++step) {
          const T factor = a[step * product.a.col_stride], *line = b + step * product.b.row_stride + first * product.b.col_stride;
          for (int64_t col = 0; col < width; ++col) sums[col] = add(sums[col], multiply(factor, line[col * product.b.col_stride]));
        }
        epilogue(Tile<T>{{row, row + 1}, {first, first + width}, sums, kWidth});
      }
    }
  });
  return kOk;
}

template <class T>
int product_into(Model& model, const Product<T>& product, PackedWeight packed, T* result) {
  return product_tiles(model, product, packed, [&](const Tile<T>& tile) {
    copy(result + tile.rows.begin * product.n + tile.cols.begin, tile.data, tile.cols.end - tile.cols.begin);
  });
}

}  // namespace
}  // namespace mscc
