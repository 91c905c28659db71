// How a Fourier transform of one length is done. `mscc/primitives/fourier_routines.py` must agree on the table.
#pragma once

#include "../base.h"

namespace mscc {
namespace {
namespace fft {

enum Kind { kComplex, kFromReal, kToReal };

// A butterfly takes time quadratic in its radix, so Bluestein's algorithm is faster for a larger prime.
constexpr int kMaxRadix = 61;
constexpr int kMaxUnrolledRadix = 13;

// Returns the radix of the next pass when this factor of the length is left, or 0 if it has none.
MSCC_ANYWHERE constexpr int next_radix(int64_t rest) {
  const int64_t twos = rest & -rest;
  if (twos > 1) return twos == 2 ? 2 : twos == 4 || twos == 16 ? 4 : 8;
  for (int radix = 3; radix <= kMaxRadix && radix <= rest; radix += 2) {
    if (rest % radix == 0) return radix;
  }
  return rest == 1;
}

// A set of bits that says what code a transform needs. Bit r stands for the butterfly of radix r.
using Needs = uint32_t;
constexpr Needs kAnyRadix = 1, kPadded = 1 << 16, kOddLength = 1 << 17, kEvenLength = 1 << 18;
// The input is real, so half of each pass's results are the conjugates of the others.
constexpr Needs kHermitian = 1 << 19;
constexpr Needs kRunTimeRadices = kAnyRadix | 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8;

// The passes of a mixed-radix transform.
struct Passes {
  int64_t size;
  int count = 0;  // It is 0 if the size has a prime factor that is too large.
  Needs needs = 0;

  MSCC_ANYWHERE constexpr explicit Passes(int64_t size) : size(size) {
    do {
      const int radix = next_radix(size);
      count = radix ? count + 1 : 0;
      needs |= radix <= kMaxUnrolledRadix ? 1 << radix : kAnyRadix;
      size = radix ? size / radix : 1;
    } while (size > 1);
  }
};

// Returns the least of 2^k, 3 * 2^k and 5 * 2^k that is large enough.
MSCC_ANYWHERE constexpr int64_t padded_size(int64_t least) {
  int64_t unit = 1;
  while (8 * unit < least) unit *= 2;
  return unit * (5 * unit >= least ? 5 : 6 * unit >= least ? 6 : 8);
}

// The length is at least 1.
struct Plan {
  int64_t length;
  bool is_real;
  // A complex transform of so many points does the work. A real one of even length takes its numbers in pairs.
  int64_t points;
  // So many of its results are read.
  int64_t results;
  // Their size is that of Bluestein's convolution, where the points have no passes of their own.
  Passes passes;

  MSCC_ANYWHERE constexpr Plan(int64_t length, bool is_real)
      : length(length), is_real(is_real), points(is_real && length % 2 == 0 ? length / 2 : length),
        results(is_real && length % 2 ? length / 2 + 1 : points), passes(points) {
    if (!passes.count) passes = Passes(padded_size(points + results - 1));
  }

  MSCC_ANYWHERE constexpr bool is_padded() const { return passes.size != points; }
  MSCC_ANYWHERE constexpr bool is_paired() const { return points != length; }
  MSCC_ANYWHERE constexpr bool is_odd_real() const { return is_real && points == length; }

  // A buffer of so many complex numbers holds a line at any step.
  MSCC_ANYWHERE constexpr int64_t buffer_size() const { return max(passes.size, points + is_paired()); }

  // These count complex numbers. The table starts with the roots of unity of the passes' size, from 1 round to 1.
  MSCC_ANYWHERE constexpr int64_t pair_roots_at() const { return passes.size + 1; }
  MSCC_ANYWHERE constexpr int64_t chirp_at() const { return pair_roots_at() + (is_paired() ? points / 2 + 1 : 0); }
  MSCC_ANYWHERE constexpr int64_t filter_at() const { return chirp_at() + points; }
};

// In a template's arguments, a length of 0 stands for one that is known only at run time.
MSCC_ANYWHERE constexpr Needs steps_needed(int64_t length, bool is_real) {
  if (!length) return kPadded | kOddLength | kEvenLength;
  const Plan plan(length, is_real);
  return (plan.is_padded() ? kPadded : 0) | (length % 2 ? kOddLength : kEvenLength);
}

MSCC_ANYWHERE constexpr Needs passes_needed(int64_t length, bool is_real) {
  if (!length) return kRunTimeRadices;
  const Plan plan(length, is_real);
  return plan.passes.needs | (plan.is_odd_real() && !plan.is_padded() ? kHermitian : 0);
}

template <int64_t Length, bool IsReal>
MSCC_ANYWHERE MSCC_INLINE Plan plan_for([[maybe_unused]] int64_t length) {
  if constexpr (Length > 0) {
    constexpr Plan known(Length, IsReal);
    return known;
  } else {
    return Plan(length, IsReal);
  }
}

}  // namespace fft
}  // namespace
}  // namespace mscc
