// The references that libm lacks, for accuracy.cpp.
#pragma once

#include <math.h>

namespace exact {

inline double wider(float x) { return x; }
inline long double wider(double x) { return x; }

template <class T>
T sigmoid(T x) {
  return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

// Newton's method, on erf or on the logarithm of erfc. Both are concave, so it converges from any start.
template <class T>
T erfinv(T y) {
  const T size = fabs(y), slope = 1.12837916709551257390L;
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  T x = size / slope, step;
  do {
    step = (size < 0.5 ? size - erf(x) : log(erfc(x) / (1 - size)) * erfc(x)) * exp(x * x) / slope;
    x += step;
  } while (fabs(step) > 1e-11 * x);
  return copysign(x, y);
}

// The part of the asymptotic series that has Bernoulli's numbers.
inline long double bernoulli_terms(long double z) {
  const long double r = 1 / (z * z);
  return r * (1.0L / 12 - r * (1.0L / 120 - r * (1.0L / 252 - r * (1.0L / 240 - r * (1.0L / 132 - r * 691 / 32760)))));
}

// digamma(x) - digamma(root) term by term, so that nothing cancels near the root.
inline long double digamma(long double x) {
  constexpr long double pi = 3.14159265358979323846L, high = 0x1.762d86356be3fp0, low = 0x1.b86a722197829p-54;
  constexpr int shift = 24;
  if (x < 0) return x == rint(x) ? NAN : digamma(1 - x) - pi / tan(pi * (x - rint(x)));
  if (x == 0 || !isfinite(x)) return x == 0 ? -1 / x : x;
  const long double distance = x - high - low, z = x + shift, moved_root = high + low + shift;
  long double sum = 0.5L / (z * moved_root);
  for (int k = shift - 1; k >= 0; --k) sum += 1 / ((x + k) * (high + low + k));
  return distance * sum + log1p(distance / moved_root) - (bernoulli_terms(z) - bernoulli_terms(moved_root));
}

}  // namespace exact
