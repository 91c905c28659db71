// Matmuls of floats whose sizes and strides are small constants. They need no plan, no packing, no scratch and no thread.
#pragma once

#include "../math/simd.h"

namespace mscc {
namespace {
namespace small_gemm {

// With one vector of the right operand and one of the left, so many sums fit the registers of every target.
constexpr int kMaxSums = 12;
// So many sums that do not wait for each other hide most of a multiply-add's latency.
constexpr int kMinSums = 4;

// The widest vector of at most `count` elements.
template <class T>
constexpr int lanes_within(int count) {
  int lanes = kVectorBytes / int{sizeof(T)};
  while (lanes > count) lanes /= 2;
  return lanes;
}

// The narrowest vector that holds what whole vectors leave of `count` elements.
template <class T>
constexpr int lanes_for_rest(int count) {
  const int rest = count % lanes_within<T>(count);
  return rest == 0 ? 0 : lanes_within<T>(2 * rest - 1);
}

template <int L, int Stride, class T>
MSCC_INLINE auto read(const T* from) {
  if constexpr (L == 1) return *from;
  else if constexpr (Stride == 1) return load<L>(from);
  else return load_strided<L>(from, Stride);
}

// Strides count elements.
template <int M, int N, int K, int ARow, int ACol, int BRow, int BCol>
struct Shape {
  // Computes `Rows` rows of `L` columns, with the sums in registers.
  template <int Rows, int L, class T>
  static MSCC_INLINE void block(const T* a, const T* b, T* c) {
    using V = decltype(read<L, BCol>(b));
    constexpr int kWays = K < 2 * kMinSums ? 1 : (kMinSums + Rows - 1) / Rows;
    V sums[kWays][Rows] = {};
    const auto add_term = [&](int k, int way) MSCC_LAMBDA {
      const V right = read<L, BCol>(b + k * BRow);
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        sums[way][row] = multiply_add(detail::filled<V>(a[row * ARow + k * ACol]), right, sums[way][row]);
      }
    };
    for (int k = 0; k + kWays <= K; k += kWays) {
#pragma GCC unroll 4
      for (int way = 0; way < kWays; ++way) add_term(k + way, way);
    }
#pragma GCC unroll 4
    for (int k = K - K % kWays; k < K; ++k) add_term(k, k % kWays);
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      V total = sums[0][row];
#pragma GCC unroll 4
      for (int way = 1; way < kWays; ++way) total += sums[way][row];
      if constexpr (L == 1) c[row * N] = total;
      else store(c + row * N, total);
    }
  }

  // Computes `L` columns, in blocks of one height. The last may overlap the one before it.
  template <int L, class T>
  static MSCC_INLINE void panel(const T* a, const T* b, T* c) {
    constexpr int kBlocks = (M + kMaxSums - 1) / kMaxSums, kRows = (M + kBlocks - 1) / kBlocks;
    for (int row = 0; row < M; row += kRows) {
      const int first = row + kRows <= M ? row : M - kRows;
      block<kRows, L>(a + first * ARow, b, c + first * N);
    }
  }

  // The last vector ends at the last column, so that no lane needs a mask.
  template <class T>
  static MSCC_INLINE void by_panels(const T* a, const T* b, T* c) {
    constexpr int kLanes = lanes_within<T>(N), kRest = lanes_for_rest<T>(N);
    for (int col = 0; col + kLanes <= N; col += kLanes) panel<kLanes>(a, b + col * BCol, c + col);
    if constexpr (kRest != 0) panel<kRest>(a, b + (N - kRest) * BCol, c + (N - kRest));
  }
};

// The dot product of `K` adjacent elements.
template <int K, class T>
MSCC_INLINE T dot(const T* a, const T* b) {
  // Narrower vectors are better than a long scalar tail.
  constexpr int kWidest = lanes_within<T>(K), L = K % kWidest >= kWidest / 2 && kWidest > 2 ? kWidest / 2 : kWidest;
  Vec<T, L> sums = {};
#pragma GCC unroll 8
  for (int k = 0; k + L <= K; k += L) sums = multiply_add(load<L>(a + k), load<L>(b + k), sums);
  T total = reduce_add(sums);
#pragma GCC unroll 8
  for (int k = K - K % L; k < K; ++k) total = multiply_add(a[k], b[k], total);
  return total;
}

}  // namespace small_gemm

// Writes `a` times `b` to `c`, which is row-major and overlaps neither.
template <int M, int N, int K, int ARow, int ACol, int BRow, int BCol, class T>
MSCC_INLINE void multiply_small(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ c) {
  if constexpr (N == 1 && M > 1) {
    multiply_small<1, M, K, BCol, BRow, ACol, ARow>(b, a, c);  // A column lies in memory as a row does.
  } else if constexpr (M == 1 && K >= 4 && ACol == 1 && BRow == 1) {
    for (int col = 0; col < N; ++col) c[col] = small_gemm::dot<K>(a, b + col * BCol);
  } else {
    small_gemm::Shape<M, N, K, ARow, ACol, BRow, BCol>::by_panels(a, b, c);
  }
}

}  // namespace
}  // namespace mscc
