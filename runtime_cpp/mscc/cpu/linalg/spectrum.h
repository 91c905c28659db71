// What the eigenvalue and singular value decompositions share: scaling, the implicit QR iteration and sorting.
//
// Either result has a row of values, and then a row for the vector of each, if those are wanted.
#pragma once

#include "householder.h"

namespace mscc {
namespace {
namespace linalg {

constexpr double kEpsilon = 0x1p-53;
// In a matrix whose largest element is near 1, this is as good as zero, and its sixth power does not underflow.
constexpr double kNegligible = 0x1p-140;

// Returns a power of two that brings the largest magnitude near 1, or NaN if an element is not finite.
inline double unit_scale(const double* a, int64_t count) {
  constexpr int L = kDoubles;
  Register<double> peaks = {};
  int64_t at = 0;
  MSCC_ROLLED for (; at + L <= count; at += L) peaks = maximum(peaks, abs(load<L>(a + at)));
  if (at < count) peaks = maximum(peaks, abs(load<L>(a + at, count - at)));
  const int64_t exponent = detail::bit_cast<uint64_t>(reduce_maximum(peaks)) >> 52 & 2047;
  return exponent == 2047 ? not_a_number<double> : detail::bit_cast<double>(max(2046 - exponent, 1) << 52);
}

// Rows of `to` beyond the matrix become zeros.
inline void take_scaled(const double* a, int64_t rows, int64_t cols, double scale, Rows to) {
  constexpr int L = kDoubles;
  for (int64_t row = 0; row < to.count; ++row) {
    MSCC_ROLLED for (int64_t col = 0; col < to.end; col += L) {
      const bool is_inside = row < rows && col < cols;
      store(to[row] + col, is_inside ? load<L>(a + row * cols + col, min(L, cols - col)) * scale : Register<double>{});
    }
  }
}

// Takes (x, y) to (length, 0).
struct Rotation {
  double cos, sin, length;

  static MSCC_INLINE Rotation of(double x, double y) {
    const double squares = fma(x, x, y * y);
    if (__builtin_expect(squares < 0x1p-900, 0)) return of_tiny(x, y);
    const double length = sqrt(squares);
    return {x / length, y / length, length};
  }

  static MSCC_INLINE Rotation of_tiny(double x, double y) {
    if (y == 0) return {1, 0, x};
    x *= 0x1p600;
    y *= 0x1p600;
    const double length = sqrt(x * x + y * y);
    return {x / length, y / length, length * 0x1p-600};
  }
};

// Collects sweeps of rotations, and then takes each strip of the vectors through all of them while it is in cache.
class RotationLog {
 public:
  static constexpr int kSweeps = 32;
  static constexpr int64_t elements(int64_t n) { return 2 * kSweeps * n; }

  static_assert(2 * kSweeps <= block_elements(1) - block_elements(0), "It takes over the room of blocks of reflections.");

  RotationLog(const Team& team, Rows vectors, double* room) : team_(team), vectors_(vectors), log_(room), next_(room) {}

  // The rotations that follow turn rows `first` and `first + 1`, and so on up to `last`.
  void begin_sweep(int64_t first, int64_t last) {
    if (count_ == kSweeps) apply();
    sweeps_[count_++] = {first, last};
  }

  MSCC_INLINE void add(Rotation rotation) {
    *next_++ = rotation.cos;
    *next_++ = rotation.sin;
  }

  __attribute__((noinline)) void apply() {
    constexpr int kStrip = 4 * kDoubles;
    const int64_t end = vectors_.count ? vectors_.end : 0;
    team_.threads.parallel(team_.tasks_for(double(next_ - log_) * end, end / kStrip), [&](int task, int all) {
      const Range own = partition(end, task, all, kStrip);
      int64_t col = own.begin;
      for (; col + kStrip <= own.end; col += kStrip) turn<4>(col);
      for (; col < own.end; col += kDoubles) turn<1>(col);
    });
    count_ = 0;
    next_ = log_;
  }

 private:
  template <int Count>
  void turn(int64_t col) const {
    constexpr int L = kDoubles;
    const double* rotation = log_;
    const int64_t stride = vectors_.stride;
    for (int sweep = 0; sweep < count_; ++sweep) {
      double *row = vectors_[sweeps_[sweep].begin] + col, *const last = vectors_[sweeps_[sweep].end] + col;
      Register<double> upper[Count];
      MSCC_UNROLL for (int v = 0; v < Count; ++v) upper[v] = load<L>(row + v * L);
      MSCC_ROLLED for (; row < last; row += stride, rotation += 2) {
        const Register<double> cos = splat<L>(rotation[0]), sin = splat<L>(rotation[1]);
        MSCC_UNROLL for (int v = 0; v < Count; ++v) {
          const Register<double> lower = load<L>(row + stride + v * L);
          store(row + v * L, fma(cos, upper[v], sin * lower));
          upper[v] = fma(-sin, upper[v], cos * lower);
        }
      }
      MSCC_UNROLL for (int v = 0; v < Count; ++v) store(row + v * L, upper[v]);
    }
  }

  const Team& team_;
  const Rows vectors_;
  double *const log_, *next_;
  Range sweeps_[kSweeps];
  int count_ = 0;
};

// Returns the eigenvalue of a symmetric 2 by 2 matrix that is nearer its last element.
MSCC_INLINE double wilkinson_shift(double first, double last, double coupling_squared) {
  const double half = (first - last) / 2, root = sqrt(fma(half, half, coupling_squared));
  return root == 0 ? last : last - coupling_squared / (half < 0 ? half - root : half + root);
}

// Calls sweep(first, last, tries) on the last block whose diagonal `d` is coupled by `e`, until there is none.
// With Squared, `e` holds squares. Returns false if a value does not converge, which takes two or three sweeps as a rule.
template <bool Squared, class Sweep>
MSCC_INLINE bool deflate(const double* d, double* e, int64_t n, Sweep sweep) {
  constexpr int kPatience = 30, kMostTries = 100;
  int tries = 0;
  for (int64_t last = n - 1; last > 0;) {
    // Small values are found to their own precision while that is quick, and then to that of the matrix.
    const double floor = tries < kPatience ? kNegligible : kEpsilon;
    int64_t first = last;
    for (; first > 0; --first) {
      const double limit = fma(kEpsilon, abs(d[first - 1]) + abs(d[first]), floor);
      if (abs(e[first - 1]) <= (Squared ? limit * limit : limit)) break;
    }
    if (first > 0) e[first - 1] = 0;
    if (first == last) {
      --last;
      tries = 0;
    } else if (tries < kMostTries) {
      sweep(first, last, tries++);
    } else {
      return false;
    }
  }
  return true;
}

// Writes the values, by ascending `direction * value`, and any vectors. `order` is room for `n` numbers.
inline void write_spectrum(const double* d, int64_t n, double direction, double scale, Rows vectors, double* order,
                           double* result) {
  for (int64_t next = 0; next < n; ++next) {
    int64_t at = next;
    for (; at > 0 && direction * result[at - 1] > direction * d[next]; --at) {
      result[at] = result[at - 1];
      order[at] = order[at - 1];
    }
    result[at] = d[next];
    order[at] = next;
  }
  for (int64_t at = 0; at < n; ++at) result[at] /= scale;
  for (int64_t at = 0; at < vectors.count; ++at) copy(result + (at + 1) * n, vectors[int64_t(order[at])], n);
}

}  // namespace linalg
}  // namespace
}  // namespace mscc
