// The GPU's GEMM. A block computes a tile from a ring of slices in shared memory: while it multiplies one slice of
// each operand, the next ones are on their way.
//
// It is inlined into each kernel, so that the compiler sees the sizes, the strides, the prologues and the epilogue.
#pragma once

#include "loaders.h"
#include "multipliers.h"

namespace mscc {
namespace {
namespace gpu {

// A tile has `Rows` by `Cols` sums, and the ring has `Stages` slices of `Depth` steps. The block's shared memory must
// hold either. `Index` holds every position and offset.
template <class SumType, int Rows, int Cols, int Depth, int Stages, class IndexType>
struct Tiling {
  using Sum = SumType;
  using Index = IndexType;
  static constexpr int kRows = Rows, kCols = Cols, kDepth = Depth, kStages = Stages;
  static_assert(Stages >= 2);
};

// The depth is cut into `parts`, each of which has a result of its own (split-K).
struct GemmShape {
  int64_t parts, matrices, m, n, k;
};

// Adds up the slices from `begin` to `end`. Afterwards no thread uses the ring.
template <class T, class Multiplier, class A, class B, class Index>
MSCC_DEVICE void run_pipeline(Multiplier& multiplier, A& a, B& b, Index begin, Index end) {
  constexpr SharedAddress kRight = A::Layout::kBytes, kStage = kRight + B::Layout::kBytes;
  constexpr int kAhead = T::kStages - 1;
  int stage = 0;
  MSCC_KEEP_ROLLED
  for (Index next = begin; next < end + kAhead; ++next) {
    // The stage after the one to fill is the oldest. The barrier shows it to all threads, and frees the other.
    const SharedAddress fresh = shared_memory() + stage * kStage;
    stage = stage == kAhead ? 0 : stage + 1;
    const SharedAddress oldest = shared_memory() + stage * kStage;
    const bool is_full = next >= begin + kAhead;
    if (is_full) {
      wait_for_copies<kAhead - 1>();
      __syncthreads();
    }
    if (next < end) {
      a.start(fresh, next * T::kDepth);
      b.start(fresh + kRight, next * T::kDepth);
    }
    commit_copies();
    if (is_full) multiplier.add_products(oldest, oldest + kRight);
    if (next < end) {
      a.finish(fresh, next * T::kDepth);
      b.finish(fresh + kRight, next * T::kDepth);
    }
  }
  __syncthreads();
}

// Calls visit(row, col, sums) with `Width` sums at a time, for the tile's first `rows` and `cols`. Through shared
// memory, the epilogue stands once in the code, and a warp of it touches neighbouring elements.
template <class T, int Width, class Multiplier, class Visit>
MSCC_DEVICE void visit_sums(const Multiplier& multiplier, typename T::Index rows, typename T::Index cols, Visit visit) {
  using Sum = typename T::Sum;
  const auto place = [](unsigned row, unsigned col) {
    return shared_memory() + (row * T::kCols + (col ^ (row % 4 * 8 % T::kCols))) * unsigned{sizeof(Sum)};
  };
  multiplier.each_sum([&](unsigned row, unsigned col, Sum sum) { store_shared(place(row, col), sum); });
  __syncthreads();
  constexpr int kAcross = T::kCols / Width;
  const int col = threadIdx.x % kAcross * Width, end = col >= cols ? 0 : rows < T::kRows ? int(rows) : T::kRows;
  MSCC_KEEP_ROLLED
  for (int row = threadIdx.x / kAcross; row < end; row += kBlock / kAcross) visit(row, col, load_shared<Vec<Sum, Width>>(place(row, col)));
  __syncthreads();
}

// Calls epilogue(row, col, sums) for each `Width` neighbouring elements of the product, whose columns are a multiple
// of that. Rows count through the parts, and within those through the batch.
template <class T, template <class, class, class> class Multiplier, int Width, class A, class B, class Epilogue>
MSCC_DEVICE void multiply_tiles(GemmShape shape, A operand_a, B operand_b, Epilogue epilogue) {
  using Index = typename T::Index;
  // Blocks walk down bands of this many rows of tiles, so that those which run together share their operands in L2.
  constexpr Index kBand = 8;
  const Index m = shape.m, n = shape.n, k = shape.k, matrices = shape.matrices, parts = shape.parts;
  const Index down = ceil_div(m, T::kRows), across = ceil_div(n, T::kCols);
  const Index slices = ceil_div(k, T::kDepth), slices_in_part = ceil_div(slices, parts);

  MSCC_KEEP_ROLLED
  for (Index tile = blockIdx.x; tile < parts * matrices * down * across; tile += gridDim.x) {
    const Index result = tile / (down * across), in_result = tile % (down * across);
    const Index band = in_result / (kBand * across) * kBand, in_band = in_result % (kBand * across);
    const Index height = down - band < kBand ? down - band : kBand;
    const Index top = (band + in_band % height) * T::kRows, left = in_band / height * T::kCols;
    const Index begin = result / matrices * slices_in_part, end = begin + slices_in_part < slices ? begin + slices_in_part : slices;

    auto a = operand_a(Panel<T::kRows, T::kDepth, Index>{result % matrices, top, m, k});
    auto b = operand_b(Panel<T::kCols, T::kDepth, Index>{result % matrices, left, n, k});
    Multiplier<typename T::Sum, typename decltype(a)::Layout, typename decltype(b)::Layout> multiplier;
    run_pipeline<T>(multiplier, a, b, begin, end);
    visit_sums<T, Width>(multiplier, m - top, n - left, [&](int row, int col, auto sums) { epilogue(result * m + top + row, left + col, sums); });
  }
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
