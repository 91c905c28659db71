// Transforms one line with vectors and threads, by the four-step algorithm.
//
// The line is a matrix of `rows` by `cols`. Its columns are transformed, a vector's worth at a time and within the
// cache, multiplied by twiddle factors, and transposed; then the new columns are transformed.
#pragma once

#include "../../core/model.h"
#include "lanes.h"

namespace mscc {
namespace {
namespace fft {

// So many points repay another thread.
constexpr int64_t kPointsPerThread = 1 << 13;

struct Split {
  int64_t rows = 1, cols = 1;

  // The sides are as equal as the prime factors allow, but a short line fills the lanes of one step at least.
  constexpr Split(int64_t size, int lanes) {
    if (size % lanes == 0 && size <= 2 * lanes * lanes) {
      rows = lanes, cols = size / lanes;
      return;
    }
    int primes[64] = {}, count = 0;
    for (int prime = 2; size > 1; ++prime) {
      for (; size % prime == 0; size /= prime) primes[count++] = prime;
    }
    while (count) (rows < cols ? rows : cols) *= primes[--count];
  }
};

template <class T>
constexpr Needs four_step_passes_needed(int64_t length, bool is_real) {
  if (!length) return kRunTimeRadices;
  const Split split(Plan(length, is_real).passes.size, kLanes<T>);
  return Passes(split.rows).needs | Passes(split.cols).needs;
}

// A cursor, as `Point` is, for a vector's worth of neighbouring elements.
template <class T>
struct Run {
  static constexpr int L = kLanes<T>;
  using V = Lanes<T>;
  int64_t k;

  template <int... I>
  static MSCC_INLINE V reversed(V v, detail::Indices<I...>) { return __builtin_shufflevector(v, v, (L - 1 - I)...); }
  static MSCC_INLINE V reversed(V v) { return reversed(v, detail::UpTo<L>{}); }
  static MSCC_INLINE Complex<V> reversed(Complex<V> z) { return {reversed(z.re), reversed(z.im)}; }

  MSCC_INLINE V get(const T* line) const { return load<L>(line + k); }
  MSCC_INLINE Complex<V> get(const Complex<T>* line) const { return load_complex(reinterpret_cast<const T*>(line + k)); }
  MSCC_INLINE void put(T* line, V value) const { store(line + k, value); }
  MSCC_INLINE void put(Complex<T>* line, Complex<V> value) const { store_complex(reinterpret_cast<T*>(line + k), value); }

  template <class E>
  MSCC_INLINE auto get_before(const E* end) const { return reversed(Run{1 - L - k}.get(end)); }
  template <class E, class Value>
  MSCC_INLINE void put_before(E* end, Value value) const { Run{1 - L - k}.put(end, reversed(value)); }

  MSCC_INLINE Complex<V> look_up(const Complex<T>* table) const { return get(table); }
  MSCC_INLINE Vec<double, L> position() const { return detail::iota<Vec<double, L>>(detail::UpTo<L>{}) + double(k); }
  MSCC_INLINE Complex<V> zero() const { return Complex<V>{V{}, V{}}; }
  MSCC_INLINE Complex<V> rounded(Complex<Vec<double, L>> z) const { return {detail::convert<T>(z.re), detail::convert<T>(z.im)}; }
};

// The part of an engine that goes through a line's elements.
template <class T>
struct AlongLine {
  Threads team;

  int tasks_for(int64_t points) const { return int(max(1, min(points / kPointsPerThread, team.count))); }

  template <class Body>
  MSCC_INLINE void each(int64_t begin, int64_t end, Body body) const {
    team.parallel(tasks_for((end - begin) / 4), [=](int task, int tasks) {
      const Range own = partition(end - begin, task, tasks, kLanes<T>);
      const Body local = body;
      int64_t k = begin + own.begin;
      for (; k + kLanes<T> <= begin + own.end; k += kLanes<T>) local(Run<T>{k});
      for (; k < begin + own.end; ++k) local(Point<T>{k, 0});
    });
  }

  template <class Body>
  MSCC_INLINE void first(Body body) const { body(Point<T>{0, 0}); }
};

// What all the lines of a call share. Its small tables come from the large one, in which they would be far apart.
template <class T>
struct FourStepPlan {
  static constexpr int L = kLanes<T>;
  using C = Complex<Lanes<T>>;
  Passes down, across;
  const Complex<T>* roots;
  // The twiddle factor of row k and column j + lane is roots[k * j] times that lane of lane_twiddles[k].
  C* lane_twiddles = nullptr;
  Complex<T>*down_roots = nullptr, *across_roots = nullptr;

  MSCC_INLINE FourStepPlan(Split split, const Complex<T>* roots) : down(split.rows), across(split.cols), roots(roots) {}

  // These count vectors of complex numbers: for the small tables, a line between the steps, and each thread.
  int64_t tables_size() const { return down.size + ceil_div(down.size + across.size + 2, L); }
  int64_t transposed_size() const { return ceil_div(down.size, L) * round_up(across.size, L); }
  int64_t room_size() const { return 2 * max(down.size, across.size); }

  void fill_tables(C* memory) {
    const int64_t rows = down.size, cols = across.size;
    lane_twiddles = memory, down_roots = reinterpret_cast<Complex<T>*>(memory + rows), across_roots = down_roots + rows + 1;
    for (int64_t k = 0; k <= rows; ++k) down_roots[k] = roots[k * cols];
    for (int64_t k = 0; k <= cols; ++k) across_roots[k] = roots[k * rows];
    for (int64_t k = 0; k < rows; ++k) {
      T* const parts = reinterpret_cast<T*>(lane_twiddles + k);
      for (int lane = 0; lane < L; ++lane) {
        const Complex<T> root = roots[k * min(lane, cols - 1)];
        parts[lane] = root.re, parts[L + lane] = root.im;
      }
    }
  }

  // Takes the transformed columns from `first` on, and leaves each vector's worth of rows as one block of columns.
  __attribute__((noinline)) void twiddle_and_transpose(C* columns, int64_t first, bool inverse, C* transposed) const {
    const int64_t rows = down.size, pitch = round_up(across.size, L);
    const T sign = inverse ? -1 : 1;
    for (int64_t k = 1; k < rows; ++k) {
      const C factor = lane_twiddles[k] * broadcast<Lanes<T>>(roots[k * first]);
      columns[k] = columns[k] * C{factor.re, factor.im * sign};
    }
    for (int64_t row = 0; row < rows; row += L) {
      for (int part = 0; part < 2; ++part) {
        const Lanes<T>* const from = reinterpret_cast<Lanes<T>*>(columns) + part;
        Lanes<T>*const to = reinterpret_cast<Lanes<T>*>(transposed + row / L * pitch + first) + part, square[L];
#pragma GCC unroll 16
        for (int i = 0; i < L; ++i) square[i] = from[2 * min(row + i, rows - 1)];
        detail::transpose_square(square, detail::UpTo<L>{});
#pragma GCC unroll 16
        for (int i = 0; i < L; ++i) to[2 * i] = square[i];
      }
    }
  }
};

template <class T, Needs Needed>
struct FourStepEngine : AlongLine<T> {
  static constexpr int L = kLanes<T>;
  using C = Complex<Lanes<T>>;
  const FourStepPlan<T>& plan;
  C *transposed, *rooms;

  __attribute__((noinline)) void dft(const Complex<T>* from, Complex<T>* to, bool inverse, T scale) const {
    const int64_t rows = plan.down.size, cols = plan.across.size, half_room = plan.room_size() / 2;
    const int tasks = this->tasks_for(rows * cols);
    this->team.parallel(tasks, [&](int task, int) {
      C*const spare = rooms + task * plan.room_size(), *const columns = spare + half_room;
      const SerialEngine<Lanes<T>, Needed> engine = {plan.down, plan.down_roots, spare};
      for (auto [first, end] = partition(cols, task, tasks, L); first < end; first += L) {
        load_columns({rows, 2}, reinterpret_cast<const T*>(from + first), cols, lanes_before<L>(cols - first), 0, &spare->re);
        engine.dft(spare, columns, inverse, 1);
        plan.twiddle_and_transpose(columns, first, inverse, transposed);
      }
    });
    this->team.parallel(tasks, [&](int task, int) {
      C*const spare = rooms + task * plan.room_size(), *const columns = spare + half_room;
      const SerialEngine<Lanes<T>, Needed> engine = {plan.across, plan.across_roots, spare};
      for (auto [first, end] = partition(rows, task, tasks, L); first < end; first += L) {
        engine.dft(transposed + first / L * round_up(cols, L), columns, inverse, scale);
        store_columns({cols, 2}, reinterpret_cast<T*>(to + first), rows, lanes_before<L>(rows - first), 0, &columns->re);
      }
    });
  }
};

}  // namespace fft
}  // namespace
}  // namespace mscc
