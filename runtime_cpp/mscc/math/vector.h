// Vector types and the plumbing that moves lanes about. Any lane count works on any target.
#pragma once

#include "traits.h"

// The two compilers share most x86 builtins, but GCC needs more of them to find the right instruction.
#if defined(__SSE2__) && !defined(__clang__)
#define MSCC_GCC_X86 1
#elif defined(__aarch64__) && !defined(__clang__)
#define MSCC_GCC_NEON 1
#endif
#if defined(__AVX512F__) && defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define MSCC_AVX512 1
#endif

namespace mscc {
namespace {

#if MSCC_AVX512
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

namespace detail {

template <class T, int L>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * L)));
};
template <int L>
struct VectorOf<bool, L> : VectorOf<int32_t, L> {};

}  // namespace detail

template <class T, int L>
using Vec = typename detail::VectorOf<T, L>::Type;

// Each lane is 0 or -1, whatever was compared.
template <int L>
using Mask = Vec<int32_t, L>;

namespace detail {

template <class T>
T by_value(T);

template <class V>
struct Traits<V, decltype(void(V{}[0]))> {
  using Element = decltype(by_value(V{}[0]));
  template <class T>
  using Like = Vec<T, sizeof(V) / sizeof(Element)>;
};

template <class To, class From>
MSCC_INLINE To bit_cast(From x) {
  return __builtin_bit_cast(To, x);
}

template <int... I>
struct Indices {};
template <int N, int... I>
struct CountTo : CountTo<N - 1, N - 1, I...> {};
template <int... I>
struct CountTo<0, I...> {
  using Type = Indices<I...>;
};
template <int N>
using UpTo = typename CountTo<N>::Type;

template <class V, class T, int... I>
MSCC_INLINE V repeat(T x, Indices<I...>) {
  return V{(void(I), x)...};
}

// `x` in every lane of V, which may be a scalar.
template <class V>
MSCC_INLINE V filled(Element<V> x) {
  return repeat<V>(x, UpTo<kLanes<V>>{});
}

template <class V, class F, int... I>
MSCC_INLINE V generate(F lane, Indices<I...>) {
  return V{lane(I)...};
}

template <class V, class F>
MSCC_INLINE V generate(F lane) {
  return generate<V>(lane, UpTo<kLanes<V>>{});
}

template <class V, int... I>
MSCC_INLINE V iota(Indices<I...>) {
  return V{I...};
}

template <int First, class V, int... I>
MSCC_INLINE Vec<Element<V>, sizeof...(I)> slice(V a, V b, Indices<I...>) {
  return __builtin_shufflevector(a, b, (First + I)...);
}

template <class V>
MSCC_INLINE auto low_half(V v) {
  return slice<0>(v, v, UpTo<kLanes<V> / 2>{});
}

template <class V>
MSCC_INLINE auto high_half(V v) {
  return slice<kLanes<V> / 2>(v, v, UpTo<kLanes<V> / 2>{});
}

template <class V>
MSCC_INLINE auto join(V low, V high) {
  return slice<0>(low, high, UpTo<kLanes<V> * 2>{});
}

// Calls `f` on vectors that are whole registers, which is all that the target's builtins accept.
template <class F, class V, class... More>
MSCC_INLINE auto by_register(F f, V v, More... more) {
  if constexpr (kIsScalar<V>) {
    using Register = Vec<V, 16 / sizeof(V)>;
    return f(filled<Register>(v), filled<Register>(more)...)[0];
  } else if constexpr (sizeof(V) < 16) {
    return low_half(by_register(f, join(v, v), join(more, more)...));
  } else if constexpr (sizeof(V) > kVectorBytes) {
    return join(by_register(f, low_half(v), low_half(more)...), by_register(f, high_half(v), high_half(more)...));
  } else {
    return f(v, more...);
  }
}

// Calls the scalar function `f` on each lane. The loop stays rolled, because `f` is slow anyway.
template <class F, class V, class... More>
MSCC_INLINE V by_lane(F f, V v, More... more) {
  if constexpr (kIsScalar<V>) {
    return f(v, more...);
  } else {
    V result{};
    for (int lane = 0; lane < kLanes<V>; ++lane) result[lane] = f(v[lane], more[lane]...);
    return result;
  }
}

// Returns a vector of at most 16 bytes at the start of a 16-byte register.
template <class Register, class V>
MSCC_INLINE Register padded(V v) {
  if constexpr (sizeof(V) == 16) {
    return (Register)v;
  } else {
    using Word = Integer<sizeof(V), true>;
    return (Register)Vec<Word, 16 / sizeof(V)>{bit_cast<Word>(v)};
  }
}

template <class V, int... I>
MSCC_INLINE V interleave_low(V a, V b, Indices<I...>) {
  return __builtin_shufflevector(a, b, (I / 2 + I % 2 * kLanes<V>)...);
}

template <int Step, class V, int... I>
MSCC_INLINE Vec<Element<V>, sizeof...(I)> every(V v, Indices<I...>) {
  return __builtin_shufflevector(v, v, (I * Step)...);
}

// C's conversion, lane by lane.
template <class To, class V>
MSCC_INLINE Like<To, V> convert(V v) {
  using Result = Like<To, V>;
  [[maybe_unused]] constexpr int from = kWidth<V>, to = sizeof(To), bytes = sizeof(Result);
  [[maybe_unused]] constexpr bool integers = !kIsFloat<V> && !kIsFloat<To>;
  if constexpr (kIsScalar<V>) {
    return static_cast<To>(v);
#ifndef __clang__
  } else if constexpr (bytes > kVectorBytes && from == 4 && to == 8) {
    return join(convert<To>(low_half(v)), convert<To>(high_half(v)));  // GCC 12 can crash doing this itself.
    // Left to itself, GCC widens half a register at a time, and goes lane by lane if the width more than doubles.
#if MSCC_AVX512
  } else if constexpr (integers && bytes == 64 && to == 4 && from == 1) {
    if constexpr (kIsSigned<V>) return (Result)__builtin_ia32_pmovsxbd512_mask((Vec<char, 16>)v, Mask<16>{}, -1);
    else return (Result)__builtin_ia32_pmovzxbd512_mask((Vec<char, 16>)v, Mask<16>{}, -1);
  } else if constexpr (integers && bytes == 64 && to == 4 && from == 2 && !kIsSigned<V>) {
    return (Result)__builtin_ia32_pmovzxwd512_mask((Vec<int16_t, 16>)v, Mask<16>{}, -1);
  } else if constexpr (kIsFloat<V> && kIsFloat<To> && bytes == 64 && to > from) {
    return __builtin_ia32_cvtps2pd512_mask(v, Result{}, -1, 4);
  } else if constexpr (integers && sizeof(V) == 64 && from == 4 && to == 2) {
    return (Result)__builtin_ia32_pmovdw512_mask((Mask<16>)v, Vec<int16_t, 16>{}, -1);
  } else if constexpr (integers && sizeof(V) == 64 && from == 4 && to == 1) {
    return (Result)__builtin_ia32_pmovdb512_mask((Mask<16>)v, Vec<char, 16>{}, -1);
#endif
#ifdef __AVX2__
  } else if constexpr (integers && bytes == 32 && to == 4 && from == 1) {
    if constexpr (kIsSigned<V>) return (Result)__builtin_ia32_pmovsxbd256(padded<Vec<char, 16>>(v));
    else return (Result)__builtin_ia32_pmovzxbd256(padded<Vec<char, 16>>(v));
  } else if constexpr (integers && bytes == 32 && to == 4 && from == 2 && !kIsSigned<V>) {
    return (Result)__builtin_ia32_pmovzxwd256((Vec<int16_t, 8>)v);
  } else if constexpr (integers && bytes == 32 && to == 8 && from == 4) {
    if constexpr (kIsSigned<V>) return (Result)__builtin_ia32_pmovsxdq256((Mask<4>)v);
    else return (Result)__builtin_ia32_pmovzxdq256((Mask<4>)v);
  } else if constexpr (kIsFloat<V> && kIsFloat<To> && bytes == 32 && to > from) {
    return __builtin_ia32_cvtps2pd256(v);
  } else if constexpr (integers && sizeof(V) == 32 && from >= 4 && to < from) {
    return every<from / to>((Vec<To, 32 / to>)v, UpTo<kLanes<V>>{});
#endif
  } else if constexpr (integers && bytes <= 16 && to == 2 * from && !kIsSigned<V>) {
    using Register = Vec<Element<V>, 16 / from>;
    const auto wide = (Vec<To, 16 / to>)interleave_low(padded<Register>(v), Register{}, UpTo<16 / from>{});
    return slice<0>(wide, wide, UpTo<kLanes<V>>{});
  } else if constexpr (!kIsFloat<V> && kIsFloat<To> && from < 4) {
    return convert<To>(convert<int32_t>(v));
  } else if constexpr (integers && to > 2 * from) {
    return convert<To>(convert<Integer<to / 2, kIsSigned<V>>>(v));
  } else if constexpr (!kIsFloat<To> && (from > 2 * to || (kIsFloat<V> && to < 4))) {
    return convert<To>(convert<Integer<kIsFloat<V> ? 4 : from / 2, true>>(v));
#endif
  } else {
    return __builtin_convertvector(v, Result);
  }
}

}  // namespace detail

template <int L, class T>
MSCC_INLINE Vec<T, L> splat(T x) {
  return detail::filled<Vec<T, L>>(x);
}

template <int L>
MSCC_INLINE Mask<L> splat(bool x) {
  return detail::filled<Mask<L>>(-int32_t{x});
}

// first, first + step, ... computed in wrapping integers and then converted to T.
template <class T, int L>
MSCC_INLINE Vec<T, L> ramp(int64_t first, int64_t step) {
  if constexpr (detail::kIsFloat<T>) {
    return detail::convert<T>(ramp<int64_t, L>(first, step));
  } else {
    using U = detail::Unsigned<T>;
    return (Vec<T, L>)(detail::iota<Vec<U, L>>(detail::UpTo<L>{}) * splat<L>(U(step)) + splat<L>(U(first)));
  }
}

template <int L>
MSCC_INLINE Mask<L> first_lanes(int count) {
  return detail::iota<Mask<L>>(detail::UpTo<L>{}) < splat<L>(int32_t{count});
}

}  // namespace
}  // namespace mscc
