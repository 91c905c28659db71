// The matmul for operations that a CUDA program places on the CPU. nvcc cannot read ../cpu/gemm/gemm.h.
#pragma once

#include "../core/matmul.h"
#include "../core/model.h"
#include "../math/basic.h"

namespace mscc {
namespace {

// Hands the result to epilogue(tile), a piece of one row at a time.
template <class T, class Epilogue>
int matmul_tiles(Model& model, const Matmul<T>& matmul, Epilogue epilogue) {
  constexpr int64_t kWidth = 256, kWorkPerTask = 1 << 17;
  int64_t rows = matmul.m;
  for (int axis = 0; axis < matmul.batch_rank; ++axis) rows *= matmul.batch[axis].size;
  model.threads.parallel(model.tasks(rows * matmul.n * matmul.k, kWorkPerTask, rows), [&](int task, int tasks) {
    const Range own = partition(rows, task, tasks);
    for (int64_t row = own.begin; row < own.end; ++row) {
      const T *a = matmul.a.data + row % matmul.m * matmul.a.row_stride, *b = matmul.b.data;
      for (int64_t axis = matmul.batch_rank - 1, outer = row / matmul.m; axis >= 0; outer /= matmul.batch[axis--].size) {
        a += outer % matmul.batch[axis].size * matmul.batch[axis].a_stride;
        b += outer % matmul.batch[axis].size * matmul.batch[axis].b_stride;
      }
      for (int64_t first = 0; first < matmul.n; first += kWidth) {
        const int64_t width = min(kWidth, matmul.n - first);
        T sums[kWidth] = {};
        for (int64_t step = 0; step < matmul.k; ++step) {
          const T factor = a[step * matmul.a.col_stride], *line = b + step * matmul.b.row_stride + first * matmul.b.col_stride;
          for (int64_t col = 0; col < width; ++col) sums[col] = add(sums[col], multiply(factor, line[col * matmul.b.col_stride]));
        }
        epilogue(Tile<T>{{row, row + 1}, {first, first + width}, sums, kWidth});
      }
    }
  });
  return kOk;
}

template <class T>
int matmul_into(Model& model, const Matmul<T>& matmul, T* result) {
  return matmul_tiles(model, matmul, [&](const Tile<T>& tile) {
    copy(result + tile.rows.begin * matmul.n + tile.cols.begin, tile.data, tile.cols.end - tile.cols.begin);
  });
}

}  // namespace
}  // namespace mscc
