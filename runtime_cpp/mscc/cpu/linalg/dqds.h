// The singular values of a bidiagonal matrix by Fernando and Parlett's dqds, which works on squares and needs no roots.
#pragma once

#include "spectrum.h"

namespace mscc {
namespace {
namespace linalg {

// The squares of a bidiagonal B. Those of the values that are sought are the eigenvalues of B.T @ B plus `shifted`.
struct QdArray {
  double *q, *e, *shifted;
  // For the rows up to each one, the sum of 1 / eigenvalue ** 2, or more.
  double* traces;

  // Where a gap lies between the last eigenvalue and the others, its coupling counts only at second order.
  bool is_apart(int64_t last) const {
    return e[last - 1] <= kEpsilon * shifted[last] && 4 * q[last] * q[last] * traces[last - 1] <= 1;
  }

  // The shift stays below the smallest eigenvalue, even with rounding, and approaches it cubically.
  MSCC_INLINE void sweep(int64_t first, int64_t last) const {
    const double bound = (1 - 32 * kEpsilon * (last - first + 1)) / sqrt(traces[last]), shift = bound > 0 ? bound : 0;
    const double total = shifted[last] + shift;
    // `own` is the squared length of a column of B's inverse, and `shared` its squared products with those before it.
    double t = q[first] - shift, above = 0, own = 0, shared = 0, trace = 0;
    const auto finish_row = [&](int64_t k, double inverse) MSCC_LAMBDA {
      shared = above * inverse * fma(own, own, shared);
      own = fma(above * inverse, own, inverse);
      traces[k] = trace += fma(own, own, 2 * shared);
      shifted[k] = total;
    };
    for (int64_t k = first; k < last; ++k) {
      const double inverse = 1 / (q[k] = t + e[k]);
      finish_row(k, inverse);
      t = fma(t * q[k + 1], inverse, -shift);
      above = e[k] = e[k] * q[k + 1] * inverse;
    }
    finish_row(last, 1 / (q[last] = t));
  }
};

// Replaces `d` by the singular values and clears `e`. If that takes too long, it leaves both as they were.
inline bool try_dqds(double* d, double* e, int64_t n, Arena arena) {
  constexpr double kTolerance = 16 * kEpsilon * kEpsilon;
  const QdArray a = {arena.take(n), arena.take(n), arena.take(n), arena.take(n)};
  for (int64_t k = 0; k < n; ++k) {
    a.q[k] = d[k] * d[k];
    a.e[k] = e[k] * e[k];
    a.shifted[k] = 0;
    a.traces[k] = infinity<double>;
  }
  int64_t sweeps_left = 12 * n + 100;
  for (int64_t last = n - 1; last >= 0;) {
    if (!(a.q[last] >= 0)) return false;
    const double limit = fma(kTolerance, a.shifted[last], kNegligible * kNegligible);
    if (last == 0 || a.e[last - 1] <= fma(kTolerance, a.q[last], limit) || a.is_apart(last)) {
      --last;
      continue;
    }
    int64_t first = last - 1;
    while (first > 0 && a.e[first - 1] > limit) --first;
    if (first > 0) a.e[first - 1] = 0;
    if (--sweeps_left < 0) return false;
    a.sweep(first, last);
  }
  for (int64_t k = 0; k < n; ++k) d[k] = sqrt(a.q[k] + a.shifted[k]);
  fill(e, n - 1);
  return true;
}

}  // namespace linalg
}  // namespace
}  // namespace mscc
