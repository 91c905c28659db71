// Runs a kernel for one small matrix over a batch, with a matrix in each vector lane.
//
// A kernel has the element counts kLeft, kRight and kResult, an estimate kWork of its multiply-adds, and a function
// `run(left, right, result)` that works alike on numbers and on vectors of them.
#pragma once

#include "../../core/model.h"
#include "../../math/arithmetic.h"
#include "../gemm/pack.h"

namespace mscc {
namespace {
namespace linalg {

using matmul::kGroup;
using matmul::kLanes;
using matmul::Register;

constexpr int64_t kLaneTaskWork = 40'000;  // Elements moved and multiply-adds that repay another thread.

template <bool Unrolled, class Body>
MSCC_INLINE void loop(int begin, int end, Body body) {
  if constexpr (Unrolled) {
#ifdef __clang__
#pragma unroll
#else
#pragma GCC unroll 32
#endif
    for (int i = begin; i < end; ++i) body(i);
  } else {
    MSCC_ROLLED for (int i = begin; i < end; ++i) body(i);
  }
}

// Lane `i` of to[at] becomes from[i * Count + at]. The last group of elements overlaps the one before it.
template <int Count, class T>
MSCC_INLINE void to_lanes(const T* from, Register<T>* to) {
  constexpr int L = kLanes<T>, G = kGroup<T>;
  if constexpr (Count < G) {
    loop<true>(0, Count, [&](int at) MSCC_LAMBDA { to[at] = load_strided<L>(from + at, Count); });
  } else {
    const T* matrices[L];
    MSCC_UNROLL for (int lane = 0; lane < L; ++lane) matrices[lane] = from + lane * Count;
    MSCC_ROLLED for (int next = 0; next < Count; next += G) {
      const int at = min(next, Count - G);
      Register<T> square[G];
      MSCC_UNROLL for (int i = 0; i < G; ++i) square[i] = matmul::load_groups<L>(matrices + i, at);
      matmul::transpose_groups(square);
      MSCC_UNROLL for (int i = 0; i < G; ++i) to[at + i] = square[i];
    }
  }
}

template <int Stride, class T, class V>
MSCC_INLINE void store_groups(T* to, V v) {
  if constexpr (sizeof(V) == 16) {
    store(to, v);
  } else {
    store_groups<Stride>(to, detail::low_half(v));
    store_groups<Stride>(to + detail::kLanes<V> / 2 * Stride, detail::high_half(v));
  }
}

template <int Count, class T>
MSCC_INLINE void from_lanes(const Register<T>* from, T* to) {
  constexpr int G = kGroup<T>;
  if constexpr (Count < G) {
    loop<true>(0, Count, [&](int at) MSCC_LAMBDA { store_strided(to + at, Count, from[at]); });
  } else {
    MSCC_ROLLED for (int next = 0; next < Count; next += G) {
      const int at = min(next, Count - G);
      Register<T> square[G];
      MSCC_UNROLL for (int i = 0; i < G; ++i) square[i] = from[at + i];
      matmul::transpose_groups(square);
      MSCC_UNROLL for (int i = 0; i < G; ++i) store_groups<Count>(to + i * Count + at, square[i]);
    }
  }
}

template <class Kernel, class T>
__attribute__((noinline)) void run_one(const T* __restrict left, const T* __restrict right, T* __restrict result) {
  Kernel::run(left, right, result);
}

template <class Kernel, class T>
__attribute__((noinline)) void run_lanes(const T* left, const T* right, T* result) {
  Register<T> a[Kernel::kLeft], b[max(Kernel::kRight, 1)], x[Kernel::kResult];
  to_lanes<Kernel::kLeft>(left, a);
  to_lanes<Kernel::kRight>(right, b);
  Kernel::run(+a, +b, +x);
  from_lanes<Kernel::kResult>(x, result);
}

// The spare lanes repeat the first matrix, so they are no slower than it is.
template <class Kernel, class T>
__attribute__((noinline)) void run_last_lanes(const T* left, const T* right, T* result, int count) {
  constexpr int L = kLanes<T>, A = Kernel::kLeft, B = Kernel::kRight;
  T a[L * A], b[L * max(B, 1)], x[L * Kernel::kResult];
  MSCC_ROLLED for (int lane = 0; lane < L; ++lane) {
    copy(a + lane * A, left + (lane < count ? lane * A : 0), A);
    copy(b + lane * B, right + (lane < count ? lane * B : 0), B);
  }
  run_lanes<Kernel>(a, B ? b : a, x);
  copy(result, x, count * Kernel::kResult);
}

// A kernel with one operand gets it as `right` too, and does not read it there.
template <class Kernel, bool InLanes, class T>
MSCC_INLINE int run_batch(Model& model, const T* left, const T* right, T* result, int64_t batch) {
  constexpr int64_t L = InLanes ? kLanes<T> : 1, A = Kernel::kLeft, B = Kernel::kRight, X = Kernel::kResult;
  const auto part = [=](int task, int tasks) MSCC_LAMBDA {
    const Range own = partition(batch, task, tasks, L);
    for (int64_t at = own.begin; at < own.end; at += L) {
      if constexpr (!InLanes) run_one<Kernel>(left + at * A, right + at * B, result + at * X);
      else if (at + L <= own.end) run_lanes<Kernel>(left + at * A, right + at * B, result + at * X);
      else run_last_lanes<Kernel>(left + at * A, right + at * B, result + at * X, own.end - at);
    }
  };
  if (batch <= L) part(0, 1);
  else model.threads.parallel(model.tasks(batch * (A + B + X + Kernel::kWork), kLaneTaskWork, batch / L), part);
  return kOk;
}

}  // namespace linalg
}  // namespace
}  // namespace mscc
