// erfinv, lgamma and digamma, for the CPU's vectors and the GPU's single numbers alike.
// A range that few arguments reach is computed only if some lane is in it.
#pragma once

#include "elementwise.h"
#include "fits.h"

namespace mscc {
namespace {
namespace detail {

// As in Giles's method, erfinv(y) / y is a smooth function of w = -log(1 - y^2), and near sqrt(w) where that is large.
template <class V>
MSCC_LONG_MATH V erfinv_register(V y) {
  using T = Element<V>;
  const V w = -log((1 - y) * (1 + y));
  const V excess = multiply_add(w, erfinv_slope(w - T(2.5)), filled<V>(T(-0.11377307454724199)));  // sqrt(pi) / 2 - 1
  const V central = y == 0 ? y : multiply_add(y, excess, y);
  if (!any(w > 5)) return central;
  const V root = sqrt(w);
  return w > 5 ? y * (root + erfinv_excess(1 / root - T(0.3125))) : central;
}

// A recurrence brings smaller arguments to a polynomial's interval. From here on, an asymptotic series serves.
constexpr int kLargeGamma = 8;
constexpr double kPi = 3.141592653589793;

template <class V>
MSCC_MATH V lgamma_of_positive(V x) {
  V z = x, product = filled<V>(1);
  for (int step = 3; step < kLargeGamma; ++step) {
    product = z > 3 ? product * (z - 1) : product;
    z = z > 3 ? z - 1 : z;
  }
  // Below 1 it is lgamma(1 + x) - log(x). The distances to the roots at 1 and 2 are exact either way.
  const V past_one = x < 1 ? x : z - 1, past_two = x < 1 ? x - 1 : z - 2;
  const V logarithm = log(x < 1 ? x : x > kLargeGamma ? x : product);
  const V small = multiply_add(past_one * past_two, lgamma_ratio(past_two), x < 1 ? -logarithm : logarithm);
  if (!any(x > kLargeGamma)) return small;
  // The constant is (log(2 pi) - 1) / 2.
  const V inverse = 1 / x;
  const V rest = multiply_add(inverse, lgamma_series(inverse * inverse), filled<V>(0.4189385332046727));
  return x > kLargeGamma ? multiply_add(x - 0.5, logarithm - 1, rest) : small;
}

// The reflection formula is gamma(x) gamma(-x) = -pi / (x sin(pi x)). For a tiny x, the two have one magnitude.
template <class V>
MSCC_LONG_MATH V lgamma_register(V x) {
  const V size = abs(x), positive = lgamma_of_positive(size);
  if (!any(x < -0x1p-60)) return positive;
  const V reflected = -log(abs(size * sin(kPi * (x - round(x))) * (1 / kPi))) - positive;
  return x < -0x1p-60 ? (x == round(x) ? filled<V>(__builtin_huge_val()) : reflected) : positive;
}

template <class V>
MSCC_MATH V digamma_of_positive(V x) {
  // The recurrence's reciprocals are summed as one fraction, to divide once.
  V z = x, numerator = x < 1 ? filled<V>(-1) : V{}, denominator = x < 1 ? x : filled<V>(1);
  for (int step = 2; step < kLargeGamma; ++step) {
    numerator = z > 2 ? multiply_add(numerator, z - 1, denominator) : numerator;
    denominator = z > 2 ? denominator * (z - 1) : denominator;
    z = z > 2 ? z - 1 : z;
  }
  const V fraction = x < 1 ? x : z - 1, past_root = (fraction - (0x1.762d86356be3fp0 - 1)) - 0x1.b86a722197829p-54;
  const V small = multiply_add(past_root, digamma_ratio(fraction - 0.5), numerator / denominator);
  if (!any(x > kLargeGamma)) return small;
  const V inverse = 1 / x, square = inverse * inverse;
  return x > kLargeGamma ? log(x) - multiply_add(square, digamma_series(square), 0.5 * inverse) : small;
}

// The reflection formula is digamma(x) = digamma(1 - x) - pi / tan(pi x).
template <class V>
MSCC_LONG_MATH V digamma_register(V x) {
  const V positive = digamma_of_positive(x < 0 ? 1 - x : x);
  if (!any(x < 0)) return positive;
  const V fraction = x - round(x), cotangent = abs(fraction) < 0x1p-60 ? 1 / fraction : kPi / tan(kPi * fraction);
  return x < 0 ? (fraction == 0 ? fraction / fraction : positive - cotangent) : positive;
}

}  // namespace detail

template <class V>
MSCC_MATH V erfinv(V y) {
  return detail::by_register([](auto v) { return detail::erfinv_register(v); }, y);
}

// These two work in double, since their terms cancel near the roots.
template <class V>
MSCC_MATH V lgamma(V x) {
  using namespace detail;
  return convert<Element<V>>(by_register([](auto v) { return lgamma_register(v); }, convert<double>(x)));
}

template <class V>
MSCC_MATH V digamma(V x) {
  using namespace detail;
  return convert<Element<V>>(by_register([](auto v) { return digamma_register(v); }, convert<double>(x)));
}

}  // namespace
}  // namespace mscc
