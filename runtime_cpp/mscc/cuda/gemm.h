// The matrix product on the GPU. A block computes a square tile from slices of the operands in shared memory, and
// each thread keeps its part of that tile in registers. The next slice is on its way while this one is multiplied.
//
// It is inlined into each kernel, so that the compiler sees the strides and the epilogue.
#pragma once

#include "../core/matmul.h"
#include "tensor_cores.h"

namespace mscc {
namespace {
namespace gpu {

// A slice holds `Side` rows of a, or columns of b, for each of its steps along k.
template <int Side>
struct Slices {
  static constexpr int kPerThread = 4, kDepth = kPerThread * kBlock / Side;
  static constexpr int kPitch = Side + 4;  // Keeps rows aligned, and in different banks.
};

// Ordinary multiplications. The threads form a square of 16 by 16.
template <int Side, class T>
class Registers {
 public:
  template <class Shared>
  MSCC_DEVICE void add_products(Shared& a, Shared& b) {
    MSCC_UNROLL
    for (int step = 0; step < Slices<Side>::kDepth; ++step) {
      T left[kOwn], right[kOwn];
      MSCC_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        left[i] = a[step * Slices<Side>::kPitch + place(threadIdx.x / 16, i)];
        right[i] = b[step * Slices<Side>::kPitch + place(threadIdx.x % 16, i)];
      }
      MSCC_UNROLL
      for (int i = 0; i < kOwn * kOwn; ++i) sums_[i] = multiply_add(left[i / kOwn], right[i % kOwn], sums_[i]);
    }
  }

  template <class Visit>
  MSCC_DEVICE void each_sum(Visit visit) const {
    MSCC_UNROLL
    for (int i = 0; i < kOwn * kOwn; ++i) visit(place(threadIdx.x / 16, i / kOwn), place(threadIdx.x % 16, i % kOwn), sums_[i]);
  }

 private:
  static constexpr int kOwn = Side / 16, kAdjacent = kOwn < 4 ? kOwn : 4;

  // In groups of four, which one instruction loads from shared memory.
  static MSCC_DEVICE int place(int thread, int i) { return (i / kAdjacent * 16 + thread) * kAdjacent + i % kAdjacent; }

  T sums_[kOwn * kOwn] = {};
};

// Tensor cores, on operands rounded to TF32. The warps form two rows of four.
template <int Side, class T>
class TensorCores {
 public:
  template <class Shared>
  MSCC_DEVICE void add_products(Shared& a, Shared& b) {
    MSCC_UNROLL
    for (int step = 0; step < Slices<Side>::kDepth; step += 8) {
      const int near = (step + threadIdx.x % 4) * Slices<Side>::kPitch + threadIdx.x % kWarp / 4;
      const int far = near + 4 * Slices<Side>::kPitch;
      uint32_t left[kOwn][4], right[kOwn][2];
      MSCC_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        MSCC_UNROLL
        for (int part = 0; part < 4; ++part) left[i][part] = to_tf32(a[(part < 2 ? near : far) + first_row(i) + part % 2 * 8]);
        right[i][0] = to_tf32(b[near + first_col(i)]);
        right[i][1] = to_tf32(b[far + first_col(i)]);
      }
      MSCC_UNROLL
      for (int i = 0; i < kOwn * kOwn; ++i) multiply_fragments<Tf32>(sums_[i], left[i / kOwn], right[i % kOwn][0], right[i % kOwn][1]);
    }
  }

  template <class Visit>
  MSCC_DEVICE void each_sum(Visit visit) const {
    MSCC_UNROLL
    for (int i = 0; i < kOwn * kOwn; ++i) {
      MSCC_UNROLL
      for (int part = 0; part < 4; ++part) {
        visit(first_row(i / kOwn) + threadIdx.x % kWarp / 4 + part / 2 * 8, first_col(i % kOwn) + threadIdx.x % 4 * 2 + part % 2, sums_[i][part]);
      }
    }
  }

 private:
  static_assert(Side >= 32 && sizeof(T) == sizeof(float));
  static constexpr int kOwn = Side / 32;

  static MSCC_DEVICE int first_row(int i) { return threadIdx.x / kWarp / 4 * (Side / 2) + i * 16; }
  static MSCC_DEVICE int first_col(int i) { return threadIdx.x / kWarp % 4 * (Side / 4) + i * 8; }

  float sums_[kOwn * kOwn][4] = {};
};

// Reads an operand's element (i, j), in the matrix of its batch that begins at `offset`.
struct InMemory {
  template <class T>
  MSCC_DEVICE T operator()(const Matrix<T>& matrix, int64_t offset, int64_t i, int64_t j) const {
    return matrix.data[offset + i * matrix.row_stride + j * matrix.col_stride];
  }
};

// The same for an operand whose elements `compute(row, col)` gives, as `Prologue` describes it.
template <class Compute>
struct Computed {
  Compute compute;
  int64_t width;
  bool transposed;

  template <class T>
  MSCC_DEVICE T operator()(const Matrix<T>&, int64_t offset, int64_t i, int64_t j) const {
    return compute(offset / width + (transposed ? j : i), transposed ? i : j);
  }
};

template <class Compute>
MSCC_DEVICE Computed<Compute> computed(int64_t width, bool transposed, Compute compute) {
  return {compute, width, transposed};
}

// One thread's part in moving slices of an operand, whose lines are the rows of a or the columns of b.
template <int Side, class T>
struct SliceReader {
  int64_t lines, step_stride;
  T held[Slices<Side>::kPerThread] = {};

  // Neighbouring threads read neighbouring elements, whichever way the operand lies.
  MSCC_DEVICE void locate(int i, int& line, int& step) const {
    const int element = i * kBlock + threadIdx.x;
    line = step_stride == 1 ? element / Slices<Side>::kDepth : element % Side;
    step = step_stride == 1 ? element % Slices<Side>::kDepth : element / Side;
  }

  template <class Read>
  MSCC_DEVICE void fetch(int64_t first_step, int64_t steps, Read read) {
    MSCC_UNROLL
    for (int i = 0; i < Slices<Side>::kPerThread; ++i) {
      int line, step;
      locate(i, line, step);
      held[i] = line < lines && first_step + step < steps ? read(line, first_step + step) : T{};
    }
  }

  template <class Shared>
  MSCC_DEVICE void put(Shared& slice) const {
    MSCC_UNROLL
    for (int i = 0; i < Slices<Side>::kPerThread; ++i) {
      int line, step;
      locate(i, line, step);
      slice[step * Slices<Side>::kPitch + line] = held[i];
    }
  }
};

// Calls epilogue(row, col, sum) for each element of the product. Rows count through the batch.
template <int Side, template <int, class> class Unit, class T, class ReadA, class ReadB, class Epilogue>
MSCC_DEVICE void multiply_tiles(const Matmul<T>& product, ReadA read_a, ReadB read_b, Epilogue epilogue) {
  using Shape = Slices<Side>;
  constexpr int kBand = Side < 32 ? Side : 32;
  MSCC_SHARED(T, a_slice, Shape::kDepth * Shape::kPitch);
  MSCC_SHARED(T, b_slice, Shape::kDepth * Shape::kPitch);
  MSCC_SHARED(T, band, kBand * Shape::kPitch);

  const int64_t down = ceil_div(product.m, Side), across = ceil_div(product.n, Side);
  int64_t tiles = down * across;
  MSCC_UNROLL
  for (int axis = 0; axis < product.batch_rank; ++axis) tiles *= product.batch[axis].size;

  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const int64_t matrix = tile / (down * across), top = tile / across % down * Side, left = tile % across * Side;
    SliceReader<Side, T> a = {product.m - top, product.a.col_stride}, b = {product.n - left, product.b.row_stride};
    int64_t outer = matrix, a_offset = 0, b_offset = 0;
    MSCC_UNROLL
    for (int axis = product.batch_rank - 1; axis >= 0; --axis) {
      a_offset += outer % product.batch[axis].size * product.batch[axis].a_stride;
      b_offset += outer % product.batch[axis].size * product.batch[axis].b_stride;
      outer /= product.batch[axis].size;
    }
    const auto from_a = [&](int line, int64_t step) { return read_a(product.a, a_offset, top + line, step); };
    const auto from_b = [&](int line, int64_t step) { return read_b(product.b, b_offset, step, left + line); };

    Unit<Side, T> unit;
    a.fetch(0, product.k, from_a);
    b.fetch(0, product.k, from_b);
    MSCC_KEEP_ROLLED
    for (int64_t step = 0; step < product.k; step += Shape::kDepth) {
      a.put(a_slice);
      b.put(b_slice);
      __syncthreads();
      a.fetch(step + Shape::kDepth, product.k, from_a);
      b.fetch(step + Shape::kDepth, product.k, from_b);
      unit.add_products(a_slice, b_slice);
      __syncthreads();
    }

    // Through shared memory, the epilogue stands once in the code, and a warp of it touches neighbouring elements.
    MSCC_KEEP_ROLLED
    for (int first = 0; first < Side && first < a.lines; first += kBand) {
      unit.each_sum([&](int row, int col, T sum) {
        if (row / kBand * kBand == first) band[row % kBand * Shape::kPitch + col] = sum;
      });
      __syncthreads();
      MSCC_KEEP_ROLLED
      for (int element = threadIdx.x; element < kBand * Side; element += kBlock) {
        const int row = element / Side, col = element % Side;
        if (first + row < a.lines && col < b.lines) {
          epilogue(matrix * product.m + top + first + row, left + col, T(band[row * Shape::kPitch + col]));
        }
      }
      __syncthreads();
    }
  }
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
