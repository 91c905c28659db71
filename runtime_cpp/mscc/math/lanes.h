// How the CPU compares, selects and handles signs, lane by lane. basic.h stands on these, or on scalar.h.
#pragma once

#include "simd.h"

namespace mscc {
namespace {
namespace detail {

// GCC compares and selects lane by lane in a vector wider than a register, so those are split first.
template <class F, class V>
MSCC_INLINE Like<bool, V> compare(F test, V a, V b) {
  if constexpr (kIsScalar<V>) {
    return test(a, b);
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(compare(test, low_half(a), low_half(b)), compare(test, high_half(a), high_half(b)));
  } else {
    return convert<int32_t>((Signed<V>)test(a, b));
  }
}

template <class V>
MSCC_INLINE Unsigned<V> sign_bit() {
  return filled<Unsigned<V>>(Element<Unsigned<V>>{1} << (8 * kWidth<V> - 1));
}

// `magnitude` must not be negative.
template <class V>
MSCC_INLINE V with_sign_of(V magnitude, V x) {
  return bit_cast<V>(bit_cast<Unsigned<V>>(magnitude) | (bit_cast<Unsigned<V>>(x) & sign_bit<V>()));
}

// The larger or smaller of two float registers. Gives `a` if either is NaN.
template <bool Larger, class V>
MSCC_INLINE V pick(V a, V b) {
#ifdef __SSE2__
#define MSCC_PICK(kind, ...) Larger ? __builtin_ia32_max##kind(__VA_ARGS__) : __builtin_ia32_min##kind(__VA_ARGS__)
  constexpr bool single = kWidth<V> == 4;
  if constexpr (sizeof(V) == 16 && single) return MSCC_PICK(ps, b, a);
  if constexpr (sizeof(V) == 16 && !single) return MSCC_PICK(pd, b, a);
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && single) return MSCC_PICK(ps256, b, a);
  if constexpr (sizeof(V) == 32 && !single) return MSCC_PICK(pd256, b, a);
#endif
#if MSCC_AVX512 && MSCC_GCC_X86
  if constexpr (sizeof(V) == 64 && single) return MSCC_PICK(ps512_mask, b, a, a, -1, 4);
  if constexpr (sizeof(V) == 64 && !single) return MSCC_PICK(pd512_mask, b, a, a, -1, 4);
#endif
#undef MSCC_PICK
#endif
  return (Larger ? b > a : b < a) ? b : a;
}

template <bool Larger, class V>
MSCC_INLINE V extreme(V a, V b) {
  if constexpr (kIsScalar<V> && !kIsFloat<V>) {
    return (Larger ? b > a : b < a) ? b : a;
  } else if constexpr (sizeof(V) > kVectorBytes || (kIsFloat<V> && sizeof(V) < 16)) {
    return by_register([](auto x, auto y) MSCC_LAMBDA { return extreme<Larger>(x, y); }, a, b);
  } else if constexpr (!kIsFloat<V>) {
    return (Larger ? b > a : b < a) ? b : a;
#if MSCC_GCC_NEON && __has_builtin(__builtin_aarch64_fmax_nanv4sf)
  } else if constexpr (kWidth<V> == 4) {
    return Larger ? __builtin_aarch64_fmax_nanv4sf(a, b) : __builtin_aarch64_fmin_nanv4sf(a, b);
#endif
  } else {
    // All ones is a NaN. For a constant `b` the test folds away and leaves one instruction.
    return (V)((Signed<V>)pick<Larger>(a, b) | (Signed<V>)(b != b));
  }
}

template <class V>
MSCC_INLINE V float_abs(V x) {
  if constexpr (!kIsScalar<V>) return (V)((Unsigned<V>)x & ~sign_bit<V>());
  else if constexpr (kWidth<V> == 4) return __builtin_fabsf(x);
  else return __builtin_fabs(x);
}

}  // namespace detail

template <class M, class V>
MSCC_INLINE V select(M condition, V a, V b) {
  using namespace detail;
  if constexpr (kIsScalar<M>) {
    return condition ? a : b;
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(select(low_half(condition), low_half(a), low_half(b)),
                select(high_half(condition), high_half(a), high_half(b)));
  } else {
    const Signed<V> mask = convert<Element<Signed<V>>>(condition);
#ifdef __SSE4_1__
    return mask < 0 ? a : b;  // A blend reads the sign bit, so this costs no comparison.
#else
    return (V)(((Signed<V>)a & mask) | ((Signed<V>)b & ~mask));
#endif
  }
}

}  // namespace
}  // namespace mscc
