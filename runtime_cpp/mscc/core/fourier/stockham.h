// Stockham's mixed-radix transform, whose passes go back and forth between two buffers and need no reordering.
// An element may be a vector, with a different transform in each lane.
#pragma once

#include "complex.h"
#include "plan.h"

#if defined(__CUDA_ARCH__)
#define MSCC_UNROLL_RADIX _Pragma("unroll")
#elif defined(__CUDACC__)
#define MSCC_UNROLL_RADIX
#else
#define MSCC_UNROLL_RADIX _Pragma("GCC unroll 13")
#endif

namespace mscc {
namespace {
namespace fft {

// Gives exp(2 pi i k / R) for an odd prime, and a k that is no multiple of it.
template <int R>
MSCC_MATH Complex<double> prime_root(int k) {
  constexpr Complex<double> kUpperHalves[] = {
      {-0.5, 0.8660254037844386},
      {0.30901699437494745, 0.9510565162951535}, {-0.8090169943749475, 0.5877852522924731},
      {0.6234898018587335, 0.7818314824680298}, {-0.2225209339563144, 0.9749279121818236}, {-0.9009688679024191, 0.4338837391175581},
      {0.8412535328311812, 0.5406408174555976}, {0.41541501300188644, 0.9096319953545183}, {-0.14231483827328514, 0.9898214418809327},
      {-0.6548607339452851, 0.7557495743542583}, {-0.9594929736144974, 0.28173255684142967},
      {0.8854560256532099, 0.46472317204376856}, {0.5680647467311558, 0.8229838658936564}, {0.12053668025532305, 0.992708874098054},
      {-0.3546048870425356, 0.9350162426854148}, {-0.7485107481711011, 0.6631226582407952}, {-0.970941817426052, 0.23931566428755777}};
  constexpr int kFirst = R == 3 ? 0 : R == 5 ? 1 : R == 7 ? 3 : R == 11 ? 6 : 11;
  return k % R <= R / 2 ? kUpperHalves[kFirst + k % R - 1] : conj(kUpperHalves[kFirst + R - k % R - 1]);
}

// The forward transform of R elements, in place.
template <int R, class V>
MSCC_MATH void small_dft(Complex<V> (&x)[R]) {
  using C = Complex<V>;
  using T = detail::Element<V>;
  if constexpr (R == 2) {
    const C sum = x[0] + x[1];
    x[1] = x[0] - x[1], x[0] = sum;
  } else if constexpr (R == 4) {
    const C even = x[0] + x[2], even_gap = x[0] - x[2], odd = x[1] + x[3], odd_gap = x[1] - x[3];
    x[0] = even + odd, x[1] = minus_i(even_gap, odd_gap), x[2] = even - odd, x[3] = plus_i(even_gap, odd_gap);
  } else if constexpr (R == 8) {
    constexpr T kDiagonal = T(0.7071067811865476);
    C even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    small_dft(even), small_dft(odd);
    const C first = minus_i(odd[1], odd[1]), third = plus_i(odd[3], odd[3]);
    x[0] = even[0] + odd[0], x[4] = even[0] - odd[0];
    x[1] = scaled_add(first, kDiagonal, even[1]), x[5] = scaled_add(first, -kDiagonal, even[1]);
    x[2] = minus_i(even[2], odd[2]), x[6] = plus_i(even[2], odd[2]);
    x[3] = scaled_add(third, -kDiagonal, even[3]), x[7] = scaled_add(third, kDiagonal, even[3]);
  } else if constexpr (R > 1) {
    // The elements i and R - i meet the same cosines, and opposite sines.
    const C first = x[0];
    C sums[R / 2 + 1], gaps[R / 2 + 1];
    MSCC_UNROLL_RADIX
    for (int i = 1; i <= R / 2; ++i) sums[i] = x[i] + x[R - i], gaps[i] = x[i] - x[R - i], x[0] = x[0] + sums[i];
    MSCC_UNROLL_RADIX
    for (int q = 1; q <= R / 2; ++q) {
      C cosines = scaled_add(sums[1], T(prime_root<R>(q).re), first), sines = scaled(gaps[1], T(prime_root<R>(q).im));
      MSCC_UNROLL_RADIX
      for (int i = 2; i <= R / 2; ++i) {
        const Complex<double> root = prime_root<R>(i * q);
        cosines = scaled_add(sums[i], T(root.re), cosines), sines = scaled_add(gaps[i], T(root.im), sines);
      }
      x[q] = minus_i(cosines, sines), x[R - q] = plus_i(cosines, sines);
    }
  }
}

// Makes transforms of `done * radix` points out of those of `done` points: [done, radix, rest] -> [radix, done, rest].
template <class V>
struct Pass {
  using T = detail::Element<V>;
  const Complex<V>* from;
  Complex<V>* to;
  const Complex<T>* roots;
  int64_t done, rest;
  int radix;
  bool inverse;
  T scale;

  MSCC_MATH int64_t bins(bool is_hermitian) const { return is_hermitian ? done / 2 + 1 : done; }
};

// The places of one butterfly, for a bin below `done` and a j below `rest`.
// An inverse one is the forward one with the roots read backwards and the results in reverse order.
template <class V, bool IsHermitian>
struct Butterfly {
  using T = detail::Element<V>;
  const Pass<V>& pass;
  int radix;
  int64_t bin, j;

  MSCC_MATH Complex<V> input(int q) const { return (pass.from + (bin * radix * pass.rest + j))[q * pass.rest]; }

  MSCC_MATH Complex<V> twiddle(int q) const {
    const int64_t first = pass.inverse ? pass.done * radix * pass.rest : 0, step = (pass.inverse ? -bin : bin) * pass.rest;
    return broadcast<V>((pass.roots + first)[q * step]);
  }

  MSCC_MATH void put(int q, Complex<V> value) const {
    const int64_t stride = pass.done * pass.rest;
    if (IsHermitian && q > radix / 2) {
      (pass.to + (j - bin * pass.rest))[(radix - q) * stride] = conj(value);
    } else {
      const int64_t first = pass.inverse && q ? radix * stride : 0, step = pass.inverse ? -stride : stride;
      (pass.to + (bin * pass.rest + j))[first + q * step] = value;
    }
  }
};

// An R of 0 stands for any odd prime.
template <int R, bool IsHermitian, class V>
MSCC_MATH void butterfly(const Pass<V>& pass, int64_t bin, int64_t j) {
  using C = Complex<V>;
  const Butterfly<V, IsHermitian> at = {pass, R ? R : pass.radix, bin, j};
  if constexpr (R > 0) {
    C x[R];
    MSCC_UNROLL_RADIX
    for (int q = 0; q < R; ++q) x[q] = at.input(q);
    if (bin) {
      MSCC_UNROLL_RADIX
      for (int q = 1; q < R; ++q) x[q] = x[q] * at.twiddle(q);
    }
    small_dft(x);
    if (pass.scale != 1) {
      MSCC_UNROLL_RADIX
      for (int q = 0; q < R; ++q) x[q] = scaled(x[q], pass.scale);
    }
    MSCC_UNROLL_RADIX
    for (int q = 0; q < R; ++q) at.put(q, x[q]);
  } else {
    const int radix = pass.radix;
    const int64_t stride = pass.done * pass.rest;
    const C first = at.input(0);
    C total = first, sums[kMaxRadix / 2 + 1], gaps[kMaxRadix / 2 + 1];
    for (int i = 1; i <= radix / 2; ++i) {
      C low = at.input(i), high = at.input(radix - i);
      if (bin) low = low * at.twiddle(i), high = high * at.twiddle(radix - i);
      sums[i] = low + high, gaps[i] = low - high, total = total + sums[i];
    }
    at.put(0, scaled(total, pass.scale));
    for (int q = 1; q <= radix / 2; ++q) {
      C cosines = first, sines = {};
      for (int i = 1, turn = q; i <= radix / 2; ++i, turn += turn + q < radix ? q : q - radix) {
        cosines = scaled_add(sums[i], pass.roots[turn * stride].re, cosines);
        sines = scaled_add(gaps[i], pass.roots[turn * stride].im, sines);
      }
      at.put(q, scaled(plus_i(cosines, sines), pass.scale));
      at.put(radix - q, scaled(minus_i(cosines, sines), pass.scale));
    }
  }
}

template <Needs Needed, int R = kMaxUnrolledRadix, class Runner, class V>
MSCC_MATH void dispatch_pass(Runner& runner, const Pass<V>& pass) {
  if constexpr (Needed >> R & 1) {
    if (R == 0 || pass.radix == R) return runner.template run<R, (Needed & kHermitian) != 0>(pass);
  }
  if constexpr (R > 0) dispatch_pass<Needed, R - 1>(runner, pass);
}

// `from` may be either of the other two buffers, since the first pass also works in place. It is not written otherwise.
template <Needs Needed, class Runner, class V, class T>
MSCC_MATH void run_passes(Runner& runner, Passes passes, const Complex<T>* roots, const Complex<V>* from, Complex<V>* to,
                          Complex<V>* spare, bool inverse, T scale) {
  int64_t done = 1, rest = passes.size;
  for (int left = passes.count; left > 0; --left) {
    const int radix = next_radix(rest);
    Complex<V>* const target = left % 2 ? to : spare;
    rest /= radix;
    dispatch_pass<Needed>(runner, Pass<V>{from, target, roots, done, rest, radix, inverse, left == 1 ? scale : 1});
    from = target, done *= radix;
  }
}

// Runs a pass in one thread. Out of line, a butterfly is compiled once for all the lengths of a program.
struct InOrder {
  template <int R, bool IsHermitian, class V>
  MSCC_ANYWHERE __attribute__((noinline)) static void run(const Pass<V>& given) {
    const Pass<V> pass = given;
    // With two nested loops, the compiler would keep an induction variable for every operand of the butterfly.
    for (int64_t bin = 0, j = 0; bin < pass.bins(IsHermitian);) {
      butterfly<R, IsHermitian>(pass, bin, j);
      const bool is_last = ++j == pass.rest;
      bin += is_last, j = is_last ? 0 : j;
    }
  }
};

}  // namespace fft
}  // namespace
}  // namespace mscc
