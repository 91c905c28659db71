// The state of each scan, and how it takes in the next element. V is a number, or a vector with a line in each lane.
// Only the recurrence reads a second operand. `mscc/primitives/scans.py` says what each computes.
#pragma once

#include "../math/elementwise.h"

namespace mscc {
namespace {
namespace steps {

// Floats accumulate as doubles, but for a microcontroller, which would emulate those.
template <class V, bool IsFloat = detail::kIsFloat<V>>
struct Accumulator {
  using Element = detail::Element<V>;
};
#ifndef MSCC_FREESTANDING
template <class V>
struct Accumulator<V, true> {
  using Element = double;
};
#endif

template <class V>
using Wide = detail::Like<typename Accumulator<V>::Element, V>;

template <class V>
MSCC_ANYWHERE MSCC_INLINE Wide<V> widen(V x) {
  return detail::convert<typename Accumulator<V>::Element>(x);
}

template <class V>
MSCC_ANYWHERE MSCC_INLINE V narrow(Wide<V> x) {
  return detail::convert<detail::Element<V>>(x);
}

template <class V>
struct Sum {
  Wide<V> total = negative(Wide<V>{});  // Unlike 0, -0 keeps the sign of any zero that is added to it.

  MSCC_ANYWHERE MSCC_INLINE V operator()(V x, V) { return narrow<V>(total = add(total, widen(x))); }
};

template <class V>
struct Product {
  Wide<V> total = detail::filled<Wide<V>>(1);

  MSCC_ANYWHERE MSCC_INLINE V operator()(V x, V) { return narrow<V>(total = multiply(total, widen(x))); }
};

template <class V>
struct Recurrence {
  Wide<V> carry = negative(Wide<V>{});

  MSCC_ANYWHERE MSCC_INLINE V operator()(V term, V factor) {
    const Wide<V> total = carry + widen(term);
    carry = total * widen(factor);
    return narrow<V>(total);
  }
};

// The sum so far is exp(top) * (1 + rest). The next element waits for neither an exponential nor a logarithm.
template <class V>
struct LogSumExp {
  Wide<V> top = detail::filled<Wide<V>>(-__builtin_huge_val()), rest = {};

  MSCC_ANYWHERE MSCC_INLINE V operator()(V element, V) {
    const Wide<V> x = widen(element);
    // Of two equal infinities, the difference would be NaN.
    const Wide<V> ratio = exp(select(equal(x, top), Wide<V>{}, -abs(x - top)));
    const auto leads = less(top, x);
    rest = select(leads, (rest + 1) * ratio, rest + ratio);
    top = select(leads, x, top);
    return narrow<V>(top + log1p(rest));
  }
};

template <bool Largest, class T>
MSCC_ANYWHERE constexpr T last_in_order() {
  if constexpr (detail::kIsFloat<T>) {
    return T(Largest ? __builtin_huge_val() : -__builtin_huge_val());
  } else {
    const T lowest = detail::kIsSigned<T> ? T(~uint64_t{0} << (8 * sizeof(T) - 1)) : T{0};
    return Largest ? T(~lowest) : lowest;
  }
}

// Of equal elements the last leads, and a NaN leads until the next.
template <bool Largest, class V>
struct Extreme {
  V best = detail::filled<V>(last_in_order<!Largest, detail::Element<V>>());

  MSCC_ANYWHERE MSCC_INLINE auto yields_to(V x) const {
    return logical_or(Largest ? less_equal(best, x) : less_equal(x, best), not_equal(x, x));
  }

  MSCC_ANYWHERE MSCC_INLINE V operator()(V x, V) { return best = select(yields_to(x), x, best); }
};

template <class V>
struct Max : Extreme<true, V> {};
template <class V>
struct Min : Extreme<false, V> {};

}  // namespace steps
}  // namespace
}  // namespace mscc
