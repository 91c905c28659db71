// The exact remainder of floats.
#pragma once

#include "approximation.h"

namespace mscc {
namespace {
namespace detail {

template <class V>
__attribute__((noinline, cold, const)) V redo_remainders(V a, V b, V result, Signed<V> is_wanted) {
  for (int lane = 0; lane < kLanes<V>; ++lane) {
    if (is_wanted[lane]) result[lane] = __builtin_fmod(a[lane], b[lane]);
  }
  return result;
}

// The truncated quotient is right or one too large, so what it leaves is smaller than the divisor and is exact.
// That needs an exact product: without FMA, a quotient of half the bits. Longer ones go to libm.
template <class V>
MSCC_INLINE V float_fmod_register(V a, V b) {
  constexpr Element<V> limit = kHasFma ? kWhole<V> : for_width<V>(0x1p11, 0x1p25);
  const V size = abs(a), divisor = abs(b), count = trunc(size / divisor), rest = residual(size, count, divisor);
  const V result = with_sign_of(rest < 0 ? rest + divisor : rest, a);
  // A divisor of zero has given NaN, as it should. The padding of a partial vector is such a lane.
  const Signed<V> is_hard = (divisor > 0) & ~((count < limit) & (rest > -divisor));
  return __builtin_expect(any(is_hard), 0) ? redo_remainders(a, b, result, is_hard) : result;
}

MSCC_VECTOR_FUNCTION(float_fmod)

}  // namespace detail

}  // namespace
}  // namespace mscc
