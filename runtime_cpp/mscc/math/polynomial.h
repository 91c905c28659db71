// Evaluates polynomials, over each target's basic operations.
#pragma once

#include "basic.h"

#ifndef MSCC_SCALAR_MATH
#include "arithmetic.h"
// For a function so long that a call costs less than a copy in every loop. `const` lets the compiler still move it.
#define MSCC_LONG_MATH __attribute__((noinline, const))
#endif

namespace mscc {
namespace {
namespace detail {

// Horner's rule on every second coefficient.
template <class V>
MSCC_MATH V alternate_terms(V, Element<V> constant, Element<V> = 0) {
  return filled<V>(constant);
}

template <class V, class... More>
MSCC_MATH V alternate_terms(V square, Element<V> constant, Element<V>, Element<V> next, More... more) {
  return multiply_add(alternate_terms(square, next, more...), square, filled<V>(constant));
}

template <class V, class... More>
MSCC_MATH V even_and_odd_terms(V x, Element<V> constant, More... more) {
  const V square = x * x;
  return multiply_add(alternate_terms(square, more...), x, alternate_terms(square, constant, more...));
}

// Coefficients from the constant term upwards. A long polynomial is split into two chains, which halves its latency.
template <class V, class... More>
MSCC_MATH V polynomial([[maybe_unused]] V x, Element<V> constant, More... more) {
  if constexpr (sizeof...(more) == 0) return filled<V>(constant);
  else if constexpr (sizeof...(more) < 8) return multiply_add(polynomial(x, more...), x, filled<V>(constant));
  else return multiply_add(even_and_odd_terms(x, more...), x, filled<V>(constant));
}

}  // namespace detail

}  // namespace
}  // namespace mscc
