// Complex numbers whose parts are single numbers or vectors, and the roots of unity.
#pragma once

#include "../../math/composite.h"
#include "../../math/polynomial.h"

namespace mscc {
namespace {
namespace fft {

template <class V>
struct Complex {
  V re, im;
};

template <class V>
MSCC_MATH Complex<V> operator+(Complex<V> a, Complex<V> b) { return {a.re + b.re, a.im + b.im}; }
template <class V>
MSCC_MATH Complex<V> operator-(Complex<V> a, Complex<V> b) { return {a.re - b.re, a.im - b.im}; }
template <class V>
MSCC_MATH Complex<V> conj(Complex<V> a) { return {a.re, -a.im}; }

// Gives a + i b and a - i b.
template <class V>
MSCC_MATH Complex<V> plus_i(Complex<V> a, Complex<V> b) { return {a.re - b.im, a.im + b.re}; }
template <class V>
MSCC_MATH Complex<V> minus_i(Complex<V> a, Complex<V> b) { return {a.re + b.im, a.im - b.re}; }

template <class V>
MSCC_MATH Complex<V> operator*(Complex<V> a, Complex<V> b) {
  return {multiply_add(a.re, b.re, -(a.im * b.im)), multiply_add(a.re, b.im, a.im * b.re)};
}

template <class V>
MSCC_MATH Complex<V> scaled(Complex<V> a, detail::Element<V> factor) { return {a.re * factor, a.im * factor}; }

// Gives a * factor + sum.
template <class V>
MSCC_MATH Complex<V> scaled_add(Complex<V> a, detail::Element<V> factor, Complex<V> sum) {
  const V each = detail::filled<V>(factor);
  return {multiply_add(a.re, each, sum.re), multiply_add(a.im, each, sum.im)};
}

// Puts one number in every lane.
template <class V, class T>
MSCC_MATH Complex<V> broadcast(Complex<T> a) { return {detail::filled<V>(a.re), detail::filled<V>(a.im)}; }

// Gives exp(-2 pi i k / n) for whole numbers below 2^51, to about one unit in the last place. D holds doubles.
// The reduction to an eighth of a turn is exact, and Taylor's series does the rest.
template <class D>
MSCC_MATH Complex<D> root_of_unity(D k, double n) {
  const D all_quarters = round(k * (4 / n)), quarters = all_quarters - 4.0 * round(all_quarters * 0.25);
  const D angle = (4.0 * k - all_quarters * n) / n * 1.5707963267948966, square = angle * angle;
  const D cosine = multiply_add(square, detail::polynomial(square, -1 / 2., 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800.,
      1 / 479001600., -1 / 87178291200., 1 / 20922789888000.), detail::filled<D>(1));
  const D sine = multiply_add(angle * square, detail::polynomial(square, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880.,
      -1 / 39916800., 1 / 6227020800., -1 / 1307674368000., 1 / 355687428096000.), angle);
  return conj(Complex<D>{cosine, sine} * Complex<D>{1.0 - abs(quarters), quarters * (2.0 - abs(quarters))});
}

// Gives exp(-pi i k^2 / n). The square is reduced in two halves, each of which a double holds exactly.
template <class D>
MSCC_MATH Complex<D> chirp(D k, double n) {
  const D high = round(k * 0x1p-16), low = k - high * 0x1p16, product = k * high;
  return root_of_unity((product - round(product * (0.5 / n)) * (2 * n)) * 0x1p16 + k * low, 2 * n);
}

}  // namespace fft
}  // namespace
}  // namespace mscc
