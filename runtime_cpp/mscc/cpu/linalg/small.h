// Factorizations and solves for small matrices whose size the program fixes. They need no scratch memory.
//
// They divide where a reciprocal would be quicker, since that is exact for whole numbers and cannot overflow.
#pragma once

#include "lanes.h"

namespace mscc {
namespace {
namespace linalg {

// Longer kernels keep their loops. Vectors do enough in an iteration to hide the loop's cost sooner.
template <class V>
constexpr bool is_unrolled(int work) {
  return work <= (detail::kIsScalar<V> ? 700 : 100);
}

// Solves for the Width columns of `x` in place. `a(i, j)` gives an element of the triangle.
template <int N, int Width, int Stride, bool Lower, bool Unit, bool Unrolled, class V, class Triangle>
MSCC_INLINE void substitute(Triangle a, V* x) {
  loop<Unrolled>(0, N, [&](int step) MSCC_LAMBDA {
    const int i = Lower ? step : N - 1 - step;
    loop<Unrolled>(0, Width, [&](int col) MSCC_LAMBDA {
      V rest = x[i * Stride + col];
      loop<Unrolled>(0, step, [&](int earlier) MSCC_LAMBDA {
        const int j = Lower ? earlier : N - 1 - earlier;
        rest = fma(-a(i, j), x[j * Stride + col], rest);
      });
      x[i * Stride + col] = Unit ? rest : rest / a(i, i);
    });
  });
}

// Brings the row with the largest element of column `k` up to row `k`, and returns its number. After a NaN, none moves.
template <int N, int Stride, bool Unrolled, class V>
MSCC_INLINE V exchange_rows(V* a, int k, int first_col, int end_col) {
  using detail::filled;
  V largest = abs(a[k * Stride + k]), total = largest, best = filled<V>(k);
  loop<Unrolled>(k + 1, N, [&](int i) MSCC_LAMBDA {
    const V size = abs(a[i * Stride + k]);
    best = size > largest ? filled<V>(i) : best;
    largest = size > largest ? size : largest;
    total += size;
  });
  best = total == total ? best : filled<V>(k);
  if constexpr (detail::kIsScalar<V>) {
    if (best == k) return best;
    V* const other = a + int(best) * Stride;
    loop<Unrolled>(first_col, end_col, [&](int j) MSCC_LAMBDA { exchange(a[k * Stride + j], other[j]); });
  } else {
    loop<Unrolled>(k + 1, N, [&](int i) MSCC_LAMBDA {
      const auto is_best = best == filled<V>(i);
      loop<Unrolled>(first_col, end_col, [&](int j) MSCC_LAMBDA {
        const V upper = a[k * Stride + j], lower = a[i * Stride + j];
        a[k * Stride + j] = is_best ? lower : upper;
        a[i * Stride + j] = is_best ? upper : lower;
      });
    });
  }
  return best;
}

// Clears column `k` below its pivot, and leaves the multipliers there.
// The products are rounded as in eager mode, so that both find the same matrices singular.
template <int N, int Stride, bool Unrolled, class V>
MSCC_INLINE void eliminate(V* a, int k, int end_col) {
  const V pivot = a[k * Stride + k], divisor = pivot == V{} ? detail::filled<V>(1) : pivot;
  loop<Unrolled>(k + 1, N, [&](int i) MSCC_LAMBDA {
    const V factor = a[i * Stride + k] /= divisor;
    loop<Unrolled>(k + 1, end_col, [&](int j) MSCC_LAMBDA { a[i * Stride + j] -= factor * a[k * Stride + j]; });
  });
}

template <int N, int Width, int Stride, bool Unrolled, class V>
MSCC_INLINE void copy_rows(const V* from, int from_stride, V* to) {
  loop<Unrolled>(0, N, [&](int i) MSCC_LAMBDA {
    loop<Unrolled>(0, Width, [&](int j) MSCC_LAMBDA { to[i * Stride + j] = from[i * from_stride + j]; });
  });
}

template <int N>
struct SmallCholesky {
  static constexpr int kLeft = N * N, kRight = 0, kResult = N * N, kWork = N * N * N / 6;

  template <class V>
  static MSCC_INLINE void run(const V* a, const V*, V* l) {
    constexpr bool U = is_unrolled<V>(kWork);
    loop<U>(0, N, [&](int j) MSCC_LAMBDA {
      const auto rest = [&](int i) MSCC_LAMBDA {
        V sum = a[i * N + j];
        loop<U>(0, j, [&](int k) MSCC_LAMBDA { sum = fma(-l[i * N + k], l[j * N + k], sum); });
        return sum;
      };
      const V root = l[j * N + j] = sqrt(rest(j));
      loop<U>(j + 1, N, [&](int i) MSCC_LAMBDA {
        l[i * N + j] = rest(i) / root;
        l[j * N + i] = V{};
      });
    });
  }
};

template <int N>
struct SmallLu {
  static constexpr int kStride = N + 2;
  static constexpr int kLeft = N * N, kRight = 0, kResult = N * kStride, kWork = N * N * N / 2;

  template <class V>
  static MSCC_INLINE void run(const V* a, const V*, V* packed) {
    constexpr bool U = is_unrolled<V>(kWork);
    copy_rows<N, N, kStride, U>(a, N, packed);
    loop<U>(0, N, [&](int i) MSCC_LAMBDA { packed[i * kStride + N] = detail::filled<V>(i); });
    loop<U>(0, N, [&](int k) MSCC_LAMBDA {
      packed[k * kStride + N + 1] = exchange_rows<N, kStride, U>(packed, k, 0, N + 1);
      eliminate<N, kStride, U>(packed, k, N);
    });
  }
};

// Eliminates in `a` and `b` side by side. For an inverse, `b` is the identity and is not in memory.
template <int N, int Width, bool Inverts>
struct SmallSolve {
  static constexpr int kStride = N + Width;
  static constexpr int kLeft = N * N, kRight = Inverts ? 0 : N * Width, kResult = N * Width;
  static constexpr int kWork = N * N * N / 2 + N * N * Width;

  template <class V>
  static MSCC_INLINE void run(const V* a, const V* b, V* x) {
    constexpr bool U = is_unrolled<V>(kWork);
    V both[N * kStride];
    copy_rows<N, N, kStride, U>(a, N, both);
    loop<U>(0, N, [&](int i) MSCC_LAMBDA {
      loop<U>(0, Width, [&](int j) MSCC_LAMBDA {
        both[i * kStride + N + j] = Inverts ? detail::filled<V>(i == j) : b[i * Width + j];
      });
    });
    loop<U>(0, N - 1, [&](int k) MSCC_LAMBDA {
      exchange_rows<N, kStride, U>(both, k, k, kStride);
      eliminate<N, kStride, U>(both, k, kStride);
    });
    const auto upper = [&](int i, int j) MSCC_LAMBDA { return both[i * kStride + j]; };
    substitute<N, Width, kStride, false, false, U>(upper, both + N);
    copy_rows<N, Width, Width, U>(both + N, kStride, x);
  }
};

// The triangle is in the first N columns of rows that are Stride long.
template <int N, int Width, int Stride, bool Lower, bool Unit, bool Transposed>
struct SmallTriangular {
  static constexpr int kLeft = N * Stride, kRight = N * Width, kResult = N * Width, kWork = N * N * Width / 2;

  template <class V>
  static MSCC_INLINE void run(const V* a, const V* b, V* x) {
    const auto at = [&](int i, int j) MSCC_LAMBDA { return Transposed ? a[j * Stride + i] : a[i * Stride + j]; };
    if constexpr (detail::kIsScalar<V> && Width > 1) {
      // One matrix has its lanes along the right sides. The last vector overlaps the one before it.
      constexpr int L = min(kLanes<V>, Width >= 16 ? 16 : Width >= 8 ? 8 : Width >= 4 ? 4 : 2);
      MSCC_ROLLED for (int next = 0; next < Width; next += L) {
        const int col = min(next, Width - L);
        Vec<V, L> rows[N];
        loop<true>(0, N, [&](int i) MSCC_LAMBDA { rows[i] = load<L>(b + i * Width + col); });
        substitute<N, 1, 1, Lower, Unit, true>([&](int i, int j) MSCC_LAMBDA { return splat<L>(at(i, j)); }, +rows);
        loop<true>(0, N, [&](int i) MSCC_LAMBDA { store(x + i * Width + col, rows[i]); });
      }
    } else {
      constexpr bool U = is_unrolled<V>(kWork);
      copy_rows<N, Width, Width, U>(b, Width, x);
      substitute<N, Width, Width, Lower, Unit, U>(at, x);
    }
  }
};

}  // namespace linalg

template <bool InLanes, int N, class T>
MSCC_INLINE int small_cholesky(Model& model, const T* a, T* factor, int64_t batch) {
  return linalg::run_batch<linalg::SmallCholesky<N>, InLanes>(model, a, a, factor, batch);
}

template <bool InLanes, int N, class T>
MSCC_INLINE int small_lu(Model& model, const T* a, T* packed, int64_t batch) {
  return linalg::run_batch<linalg::SmallLu<N>, InLanes>(model, a, a, packed, batch);
}

template <bool InLanes, int N, class T>
MSCC_INLINE int small_inverse(Model& model, const T* a, T* inverse, int64_t batch) {
  return linalg::run_batch<linalg::SmallSolve<N, N, true>, InLanes>(model, a, a, inverse, batch);
}

template <bool InLanes, int N, int Width, class T>
MSCC_INLINE int small_solve(Model& model, const T* a, const T* b, T* x, int64_t batch) {
  return linalg::run_batch<linalg::SmallSolve<N, Width, false>, InLanes>(model, a, b, x, batch);
}

template <bool InLanes, int N, int Width, int Stride, bool Lower, bool Unit, bool Transposed, class T>
MSCC_INLINE int small_triangular_solve(Model& model, const T* a, const T* b, T* x, int64_t batch) {
  using Kernel = linalg::SmallTriangular<N, Width, Stride, Lower, Unit, Transposed>;
  return linalg::run_batch<Kernel, InLanes>(model, a, b, x, batch);
}

}  // namespace
}  // namespace mscc
