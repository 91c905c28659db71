// The steps that make any transform out of mixed-radix ones: Bluestein's algorithm, real data, and the table.
//
// They are written once, over an engine that says how the work is divided. An engine has these:
//   each(begin, end, body)    calls body(at) with cursors, such as `Point`, that cover those elements of its lines;
//   first(body)               does that for element 0 alone;
//   dft(from, to, inverse, scale)    is the plan's mixed-radix transform, which may be in place.
// No step mixes two lines, so a NaN in one stays there.
#pragma once

#include "../scan_steps.h"
#include "stockham.h"

namespace mscc {
namespace {
namespace fft {

// Element k of a line that starts `offset` bytes into each buffer.
template <class V>
struct Point {
  int64_t k, offset;

  template <class E>
  MSCC_MATH E* moved(E* buffer) const { return (E*)((const char*)buffer + offset); }

  template <class E>
  MSCC_MATH E get(const E* line) const { return moved(line)[k]; }
  template <class E>
  MSCC_MATH void put(E* line, E value) const { moved(line)[k] = value; }

  // These reach the element that is k before `end`.
  template <class E>
  MSCC_MATH E get_before(const E* end) const { return moved(end)[-k]; }
  template <class E>
  MSCC_MATH void put_before(E* end, E value) const { moved(end)[-k] = value; }

  template <class T>
  MSCC_MATH Complex<V> look_up(const Complex<T>* table) const { return broadcast<V>(table[k]); }

  MSCC_MATH double position() const { return double(k); }
  MSCC_MATH Complex<V> zero() const { return Complex<V>{V{}, V{}}; }
  MSCC_MATH Complex<V> rounded(Complex<double> z) const { return {V(z.re), V(z.im)}; }
};

// The engine of one thread. Its lines are the lanes of V.
template <class V, Needs Needed>
struct SerialEngine {
  using T = detail::Element<V>;
  Passes passes;
  const Complex<T>* roots;
  Complex<V>* spare;

  template <class Body>
  MSCC_MATH void each(int64_t begin, int64_t end, Body body) const {
    for (int64_t k = begin; k < end; ++k) body(Point<V>{k, 0});
  }

  template <class Body>
  MSCC_MATH void first(Body body) const { body(Point<V>{0, 0}); }

  MSCC_ANYWHERE __attribute__((noinline)) void dft(const Complex<V>* from, Complex<V>* to, bool inverse, T scale) const {
    InOrder runner;
    run_passes<Needed>(runner, passes, roots, from, to, spare, inverse, scale);
  }
};

// One call's transform, of each line of [outer, length, inner].
template <class T>
struct Transform {
  Plan plan;
  const Complex<T>* table;
  bool inverse;
  T scale;
  // This is the scale of the bins of a real signal that have a conjugate twin.
  T twin_scale;

  // The transform is divided by length^(scaling / 2). `flag` asks for the inverse of a complex transform, or makes a
  // real one the adjoint of its opposite.
  MSCC_MATH Transform(Kind kind, Plan plan, const T* table, bool flag, int64_t scaling)
      : plan(plan), table(reinterpret_cast<const Complex<T>*>(table)), inverse(kind == kComplex && flag),
        scale(T(scaling == 0 ? 1 : 1 / (scaling == 1 ? sqrt(steps::Wide<T>(plan.length)) : steps::Wide<T>(plan.length)))),
        twin_scale(scale * (!flag ? T(1) : kind == kFromReal ? T(2) : T(0.5))) {}
};

// What a line of an operand or a result holds.
struct Line {
  int64_t count;
  int width;  // It is 2 for complex numbers.

  MSCC_MATH int64_t size() const { return count * width; }
};

MSCC_MATH Line input_line(Kind kind, int64_t length) {
  return {kind == kToReal ? length / 2 + 1 : length, kind == kFromReal ? 1 : 2};
}

MSCC_MATH Line output_line(Kind kind, int64_t length) {
  return {kind == kFromReal ? length / 2 + 1 : length, kind == kToReal ? 1 : 2};
}

template <class Engine, class V, class T>
MSCC_ANYWHERE void multiply_by(Engine& engine, const Complex<T>* table, const Complex<V>* from, Complex<V>* to, int64_t count,
                               bool conjugate, T scale) {
  const T im_scale = conjugate ? -scale : scale;
  engine.each(0, count, [=](auto at) {
    const auto factor = at.look_up(table);
    at.put(to, at.get(from) * decltype(factor){factor.re * scale, factor.im * im_scale});
  });
}

// Transforms the plan's points. Bluestein's algorithm writes that as a convolution with a chirp.
template <Needs Needed, class Engine, class V, class T>
MSCC_ANYWHERE void transform_points(Engine& engine, const Transform<T>& call, const Complex<V>* from, Complex<V>* to,
                                    [[maybe_unused]] Complex<V>* work, bool inverse, T scale) {
  if constexpr ((Needed & kPadded) != 0) {
    if (const Plan& plan = call.plan; plan.is_padded()) {
      multiply_by(engine, call.table + plan.chirp_at(), from, work, plan.points, inverse, T(1));
      engine.each(plan.points, plan.passes.size, [=](auto at) { at.put(work, at.zero()); });
      engine.dft(work, work, false, 1);
      multiply_by(engine, call.table + plan.filter_at(), work, work, plan.passes.size, inverse, T(1));
      engine.dft(work, work, true, 1);
      return multiply_by(engine, call.table + plan.chirp_at(), work, to, plan.results, inverse, scale);
    }
  }
  engine.dft(from, to, inverse, scale);
}

// Turns the spectrum of the pairs x[2j] + i x[2j + 1] into the first half of that of x, or back. It may be in place.
template <Kind K, class Engine, class V, class T>
MSCC_MATH void exchange_spectra(Engine& engine, const Transform<T>& call, const Complex<V>* from, Complex<V>* to) {
  const int64_t points = call.plan.points;
  const Complex<T>* const roots = call.table + call.plan.pair_roots_at();
  const T scale = call.scale, twin_scale = K == kFromReal ? call.twin_scale / 2 : call.twin_scale;
  engine.first([=](Point<V> at) {
    const V a = at.get(from).re, b = K == kFromReal ? at.get(from).im : at.get(from + points).re;
    if constexpr (K == kFromReal) {
      at.put(to, {(a + b) * scale, V{}}), at.put(to + points, {(a - b) * scale, V{}});
    } else {
      at.put(to, {(a + b) * scale, (a - b) * scale});
    }
  });
  engine.each(1, points / 2 + 1, [=](auto at) {
    const auto low = at.get(from), high = conj(at.get_before(from + points)), root = at.look_up(roots);
    const auto even = low + high, odd = (low - high) * (K == kFromReal ? root : conj(root));
    at.put_before(to + points, conj(scaled(K == kFromReal ? plus_i(even, odd) : minus_i(even, odd), twin_scale)));
    at.put(to, scaled(K == kFromReal ? minus_i(even, odd) : plus_i(even, odd), twin_scale));
  });
}

template <Needs Needed, class Engine, class V, class T>
MSCC_MATH void from_odd_real(Engine& engine, const Transform<T>& call, const V* from, Complex<V>* to, Complex<V>* work) {
  const T scale = call.scale, twin_scale = call.twin_scale;
  engine.each(0, call.plan.length, [=](auto at) { at.put(work, decltype(at.zero()){at.get(from), at.zero().im}); });
  transform_points<Needed>(engine, call, work, work, work, false, T(1));
  engine.first([=](Point<V> at) { at.put(to, {at.get(work).re * scale, V{}}); });
  engine.each(1, call.plan.results, [=](auto at) { at.put(to, scaled(at.get(work), twin_scale)); });
}

// The Hartley transform is its own inverse, and is the real part of a real signal's spectrum minus the imaginary one.
// So this direction also transforms real numbers, and reads half of the results.
template <Needs Needed, class Engine, class V, class T>
MSCC_MATH void to_odd_real(Engine& engine, const Transform<T>& call, const Complex<V>* from, V* to, Complex<V>* work) {
  const int64_t length = call.plan.length;
  const T scale = call.scale, twin_scale = call.twin_scale;
  engine.first([=](Point<V> at) { at.put(work, {at.get(from).re * scale, V{}}); });
  engine.each(1, call.plan.results, [=](auto at) {
    const auto bin = scaled(at.get(from), twin_scale);
    at.put(work, decltype(at.zero()){bin.re - bin.im, at.zero().im});
    at.put_before(work + length, decltype(at.zero()){bin.re + bin.im, at.zero().im});
  });
  transform_points<Needed>(engine, call, work, work, work, false, T(1));
  engine.first([=](Point<V> at) { at.put(to, at.get(work).re); });
  engine.each(1, call.plan.results, [=](auto at) {
    const auto bin = at.get(work);
    at.put(to, bin.re - bin.im), at.put_before(to + length, bin.re + bin.im);
  });
}

// Transforms contiguous lines. `in` may be the engine's spare buffer, and `out` what `output_buffer` says.
// Where `out` is a buffer of its own, only a padded or an odd real transform touches `work`.
template <Kind K, Needs Needed, class Engine, class V, class T>
MSCC_MATH void transform_lines(Engine& engine, const Transform<T>& call, const V* in, V* out, Complex<V>* work) {
  const auto* const from = reinterpret_cast<const Complex<V>*>(in);
  auto* const to = reinterpret_cast<Complex<V>*>(out);
  if constexpr (K == kComplex) {
    transform_points<Needed>(engine, call, from, to, work, call.inverse, call.scale);
  } else if (!call.plan.is_paired()) {
    if constexpr ((Needed & kOddLength) && K == kFromReal) from_odd_real<Needed>(engine, call, in, to, work);
    if constexpr ((Needed & kOddLength) && K == kToReal) to_odd_real<Needed>(engine, call, from, out, work);
  } else if constexpr ((Needed & kEvenLength) != 0) {
    if constexpr (K == kToReal) exchange_spectra<K>(engine, call, from, to);
    transform_points<Needed>(engine, call, K == kToReal ? to : from, to, work, K == kToReal, T(1));
    if constexpr (K == kFromReal) exchange_spectra<K>(engine, call, to, to);
  }
}

// Returns which of the two buffers can take the result of lines that were copied into `spare`.
template <class V>
MSCC_MATH V* output_buffer(Kind kind, const Plan& plan, Complex<V>* spare, Complex<V>* work) {
  return reinterpret_cast<V*>(kind == kToReal && plan.is_odd_real() ? spare : work);
}

template <class Engine, class T>
MSCC_ANYWHERE void fill_roots(Engine& engine, Complex<T>* roots, int64_t count, int64_t turn) {
  engine.each(0, count, [=](auto at) { at.put(roots, at.rounded(root_of_unity(at.position(), double(turn)))); });
}

template <class Engine, class T>
MSCC_MATH void fill_roots(Engine& engine, const Plan& plan, Complex<T>* table) {
  fill_roots(engine, table, plan.pair_roots_at(), plan.passes.size);
  if (plan.is_paired()) fill_roots(engine, table + plan.pair_roots_at(), plan.chirp_at() - plan.pair_roots_at(), plan.length);
}

// Completes a padded plan's table with the chirp, and the spectrum of its conjugate. The engine reads the roots.
template <class Engine, class T>
MSCC_MATH void fill_chirps(Engine& engine, const Plan& plan, Complex<T>* table) {
  const int64_t points = plan.points, size = plan.passes.size;
  Complex<T>*const chirps = table + plan.chirp_at(), *const filter = table + plan.filter_at();
  engine.each(0, points, [=](auto at) { at.put(chirps, at.rounded(chirp(at.position(), double(points)))); });
  engine.each(0, size, [=](auto at) { at.put(filter, at.zero()); });
  engine.each(0, plan.results, [=](auto at) { at.put(filter, conj(at.get(chirps))); });
  engine.each(1, points, [=](auto at) { at.put_before(filter + size, conj(at.get(chirps))); });
  engine.dft(filter, filter, false, T(1.0 / size));
}

}  // namespace fft
}  // namespace
}  // namespace mscc
