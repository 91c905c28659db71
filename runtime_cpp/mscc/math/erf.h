// The error function and its complement.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

// An odd polynomial below 1. From there on 1 - 2^p, where p is fitted to log2(erfc); that rounds to 1 before 4.
template <class V>
MSCC_INLINE V erf_register(V x) {
  constexpr float offset = kRounder + 127;
  const V size = minimum(abs(x), filled<V>(4));
  const V excess = polynomial(size * size, 0.12837912f, -0.3761232f, 0.112801135f, -0.026709218f, 0.0049149157f,
                              -0.00056199654f);
  const V p = polynomial(size - 1, -2.6684167f, -3.807215f, -1.2165031f, -0.05922515f, 0.0130560445f, -0.0016703362f);
  const V biased = p + offset, r = p - (biased - offset);
  const V near_one = polynomial(r, 1.0f, 0.693147f, 0.24022247f, 0.05550711f, 0.009671291f, 0.0013269522f);
  const V large = fma(-near_one, power_of_two(biased), filled<V>(1));
  return with_sign_of(size < 1 ? fma(size, excess, size) : large, x);
}

}  // namespace detail

MSCC_VECTOR_FUNCTION(erf, __builtin_erf)
MSCC_LIBM_FUNCTION(erfc)

}  // namespace
}  // namespace mscc
