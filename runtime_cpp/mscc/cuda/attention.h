// Fused attention and its gradients, after FlashAttention-2 (Dao, arXiv 2307.08691).
//
// A block owns some rows of a matrix of scores, and walks along them a tile at a time. The columns' lines stream through
// shared memory. Each tile's products become terms, in registers, which are summed along the row or weigh streamed lines.
// The gradients of keys and values use the same kernel on the transposed matrix, so no two blocks add to one result.
#pragma once

#include "attention_units.h"

namespace mscc {
namespace {
namespace gpu {

// With a softmax, the one term is a score, and `exp(score - maximum)` takes its place. An infinite maximum makes NaN of
// its row, unless the softmax is `kGuarded`: then a finite number is subtracted instead.
enum class Softmax { kNone, kPlain, kGuarded };

// Describes one matrix of a batch. The weighted sums come first among the terms.
template <class T, class Result, int Products, int Streams, int Weighted, int Sums>
struct Scores {
  static constexpr int kProducts = Products, kStreams = Streams, kWeighted = Weighted, kSums = Sums;
  struct Product {
    Lines<T> own;
    int stream;
  };
  struct WeightedSum {
    Result* result;
    int stream, width;
  };

  int64_t rows, cols;
  Product products[Products];
  Lines<T> streams[Streams];
  WeightedSum weighted[Weighted ? Weighted : 1];
  float* sums[Sums ? Sums : 1];
  float* maxima;
};

// Combines the values of the threads that share a row. All get the same bits.
template <int Lanes, class Combine>
MSCC_DEVICE float across_row(float value, Combine combine) {
  MSCC_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = combine(value, __shfl_sync(~0u, value, threadIdx.x % kWarp ^ distance));
  }
  return value;
}

// One row's running softmax. Its maximum skips NaN, which shows in the sum instead.
template <class Unit>
struct RunningSoftmax {
  float maximum = -infinity<float>;

  // Turns the scores into weights, and returns the factor for the totals so far.
  MSCC_DEVICE float weigh(float (&scores)[Unit::kCols]) {
    const auto larger = [](float a, float b) { return MSCC_LIBM(fmaxf)(a, b); };
    const float before = shift();
    MSCC_UNROLL
    for (int j = 0; j < Unit::kCols; ++j) maximum = larger(maximum, scores[j]);
    maximum = across_row<Unit::kLanes>(maximum, larger);
    MSCC_UNROLL
    for (int j = 0; j < Unit::kCols; ++j) scores[j] = power(scores[j] - shift());
    return power(before - shift());
  }

 private:
  // It is finite, so that a tile that is all masked gives zeros.
  MSCC_DEVICE float shift() const { return MSCC_LIBM(fminf)(MSCC_LIBM(fmaxf)(maximum, -0x1.fffffep127f), 0x1.fffffep127f); }

  // Rounding the exponent loses far less than tensor cores do.
  static MSCC_DEVICE float power(float x) { return Unit::kIsRounded ? exp2(x * 1.44269504f) : exp(x); }
};

// Stores what lies within `width` of two neighbouring elements.
template <class Result>
MSCC_DEVICE void store_pair(Result* row, int place, int width, float first, float second) {
  Vec<Result, 2> pair;
  if constexpr (std::is_same_v<Result, float>) pair = {{first, second}};
  else pair = detail::bit_cast<Vec<Result, 2>>(rounded_pair<Result>(first, second));
  if (width % 2 == 0 && reinterpret_cast<uintptr_t>(row) % sizeof pair == 0) {
    if (place < width) store(row + place, pair);
  } else {
    if (place < width) row[place] = pair[0];
    if (place + 1 < width) row[place + 1] = pair[1];
  }
}

// Reduces the rows from `top`. formula(row, col, products, terms) fills in the terms of one element. With two `Stages`, a
// tile is on its way while the one before is used. `IsNormalized` divides a softmax's weighted sum by its plain sum.
template <class Unit, int Stages, Softmax Kind, bool IsNormalized, class Matrix, class Formula>
MSCC_DEVICE void reduce_scores(const Matrix& matrix, int64_t top, Formula formula) {
  using Tile = typename Unit::Tile;
  constexpr bool kHasSoftmax = Kind != Softmax::kNone;
  constexpr int kRows = Unit::kRows, kCols = Unit::kCols, kAcross = Unit::kAcross, kOwn = Unit::kOwn;
  constexpr int kProducts = Matrix::kProducts, kWeighted = Matrix::kWeighted, kSums = Matrix::kSums;
  constexpr int kTerms = kHasSoftmax ? 1 : kWeighted + kSums;

  const auto tile_of = [](int stage, int stream) {
    return shared_memory() + Unit::kHeldBytes + (stage * Matrix::kStreams + stream) * kAcross * Tile::kPitch;
  };
  const auto fetch = [&](int stage, int64_t left) {
    MSCC_UNROLL
    for (int stream = 0; stream < Matrix::kStreams; ++stream) {
      if (left < matrix.cols) Tile::template fetch<kAcross>(tile_of(stage, stream), matrix.streams[stream], left, matrix.cols);
    }
    commit_copies();
  };

  Unit unit;
  MSCC_UNROLL
  for (int product = 0; product < kProducts; ++product) unit.hold(product, matrix.products[product].own, top, matrix.rows);
  fetch(0, 0);

  float totals[kWeighted ? kWeighted : 1][kRows][kOwn] = {}, sums[kSums ? kSums : 1][kRows] = {};
  RunningSoftmax<Unit> softmax[kRows];
  // Until it is divided, a weighted sum is scaled down by its number of terms, so that it cannot overflow. One of float16
  // is far from that.
  constexpr bool kIsScaled = IsNormalized && !std::is_same_v<decltype(matrix.streams[0].data), const half*>;
  const float scale = kIsScaled ? 1 / float(maximum<int64_t>(matrix.cols, 1)) : 1;
  const bool has_rows = top + threadIdx.x / kWarp * (Unit::kDown * kWarp / kBlock) < matrix.rows;

  int stage = 0;
  MSCC_KEEP_ROLLED
  for (int64_t left = 0; left < matrix.cols; left += kAcross, stage = (stage + 1) % Stages) {
    wait_for_copies<0>();
    __syncthreads();
    if constexpr (Stages == 2) fetch(1 - stage, left + kAcross);
    if (has_rows) {
      float products[kProducts][kRows][kCols] = {}, terms[kTerms][kRows][kCols];
      MSCC_UNROLL
      for (int product = 0; product < kProducts; ++product) {
        unit.multiply(product, tile_of(stage, matrix.products[product].stream), products[product]);
      }

      // Beyond an edge, the formula reads the last row or column again, which spares it a branch.
      const int count = matrix.cols % kAcross ? int(minimum<int64_t>(matrix.cols - left, kAcross)) : kAcross;
      MSCC_UNROLL
      for (int element = 0; element < kRows * kCols; ++element) {
        const int i = element % kRows, j = element / kRows, col = Unit::col(j);
        float given[kProducts], made[kTerms];
        MSCC_UNROLL
        for (int product = 0; product < kProducts; ++product) given[product] = products[product][i][j];
        formula(minimum(top + Unit::row(i), matrix.rows - 1), left + minimum(col, count - 1), given, made);
        MSCC_UNROLL
        for (int term = 0; term < kTerms; ++term) terms[term][i][j] = col < count ? made[term] : kHasSoftmax ? -infinity<float> : 0;
      }

      MSCC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const float factor = kHasSoftmax ? softmax[i].weigh(terms[0][i]) : 1;
        if constexpr (kSums > 0) {
          MSCC_UNROLL
          for (int sum = 0; sum < kSums; ++sum) {
            float part = 0;
            MSCC_UNROLL
            for (int j = 0; j < kCols; ++j) part += terms[kTerms - kSums + sum][i][j];
            sums[sum][i] = multiply_add(sums[sum][i], factor, part);
          }
        }
        MSCC_UNROLL
        for (int j = 0; j < kOwn; ++j) totals[0][i][j] *= factor;
        MSCC_UNROLL
        for (int j = 0; j < kCols; ++j) terms[0][i][j] *= scale;
      }
      if constexpr (kWeighted > 0) {
        MSCC_UNROLL
        for (int term = 0; term < kWeighted; ++term) {
          Unit::add_weighted(terms[term], tile_of(stage, matrix.weighted[term].stream), totals[term]);
        }
      }
    }
    if constexpr (Stages == 1) {
      __syncthreads();
      fetch(0, left + kAcross);
    }
  }
  // The block's next rows use the same memory.
  wait_for_copies<0>();
  __syncthreads();

  MSCC_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const int64_t row = top + Unit::row(i);
    const bool is_storing = row < matrix.rows && threadIdx.x % Unit::kLanes == 0;
    const bool is_lost = Kind == Softmax::kPlain && matrix.cols > 0 && abs(softmax[i].maximum) == infinity<float>;
    float factor = is_lost ? not_a_number<float> : 1;
    if constexpr (kSums > 0) {
      MSCC_UNROLL
      for (int sum = 0; sum < kSums; ++sum) {
        const float total = across_row<Unit::kLanes>(sums[sum][i], [](float a, float b) { return a + b; });
        if (is_storing) matrix.sums[sum][row] = total * factor;
        if (is_storing && kHasSoftmax) matrix.maxima[row] = total != total ? total : softmax[i].maximum;
        if (IsNormalized && matrix.cols > 0) factor /= total * scale;
      }
    }
    if constexpr (kWeighted > 0) {
      if (row >= matrix.rows) continue;
      MSCC_UNROLL
      for (int term = 0; term < kWeighted; ++term) {
        const auto& sum = matrix.weighted[term];
        MSCC_UNROLL
        for (int j = 0; j < kOwn; j += 2) {
          store_pair(sum.result + row * sum.width, Unit::place(j), sum.width, totals[term][i][j] * factor, totals[term][i][j + 1] * factor);
        }
      }
    }
  }
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
