// What a vector loop is made of: loads, stores, fused multiply-add and sums across lanes.
#pragma once

#include "vector.h"

namespace mscc {
namespace {
namespace detail {

// How elements of type T lie in memory (Stored) and in registers (Value).
template <class T>
struct Storage {
  using Stored = T;
  using Value = T;
  template <class V>
  static MSCC_INLINE V decode(V v) { return v; }
  template <class V>
  static MSCC_INLINE V encode(V v) { return v; }
};

template <>
struct Storage<bool> {
  using Stored = uint8_t;
  using Value = bool;
  template <class V>
  static MSCC_INLINE Like<bool, V> decode(V bytes) { return convert<int32_t>(bytes) > 0; }
  template <class V>
  static MSCC_INLINE Like<uint8_t, V> encode(V mask) { return convert<uint8_t>(mask & 1); }
};

template <class T>
using Stored = typename Storage<T>::Stored;
template <class T, int L>
using Loaded = Vec<typename Storage<T>::Value, L>;

template <class V>
struct __attribute__((packed, may_alias)) Unaligned {
  V value;
};

template <class V>
MSCC_INLINE V read(const void* from) {
  return static_cast<const Unaligned<V>*>(from)->value;
}

template <class V>
MSCC_INLINE void write(void* to, V v) {
  static_cast<Unaligned<V>*>(to)->value = v;
}

// One access for each bit of `count`, where 0 <= count < L.
template <int L, class T>
MSCC_INLINE Vec<T, L> read_pieces(const T* from, int count) {
  if constexpr (L == 2) {
    return Vec<T, 2>{count ? read<T>(from) : T{}, T{}};
  } else {
    using Half = Vec<T, L / 2>;
    const int whole = count & (L / 2);
    const Half rest = read_pieces<L / 2>(from + whole, count - whole);
    return whole ? join(read<Half>(from), rest) : join(rest, Half{});
  }
}

template <class T, class V>
MSCC_INLINE void write_pieces(T* to, V v, int count) {
  if constexpr (kLanes<V> == 2) {
    if (count) write<T>(to, v[0]);
  } else {
    const int whole = count & (kLanes<V> / 2);
    if (whole) write(to, low_half(v));
    write_pieces(to + whole, whole ? high_half(v) : low_half(v), count - whole);
  }
}

#ifdef __AVX2__
// Masked moves work on four-byte words, which serves eight-byte elements too.
template <class V>
constexpr bool kHasMaskedMove = kWidth<V> >= 4 && sizeof(V) >= 16 && sizeof(V) <= kVectorBytes;

// The compilers disagree on the pointer type that each builtin takes.
struct AnyPointer {
  const void* address;
  template <class T>
  MSCC_INLINE operator T*() const { return static_cast<T*>(const_cast<void*>(address)); }
};

template <int L>
MSCC_INLINE Vec<float, L> read_words(AnyPointer from, int count) {
#if MSCC_AVX512
  const unsigned mask = (1u << count) - 1;
  if constexpr (L == 16) return __builtin_ia32_loadups512_mask(from, Vec<float, L>{}, mask);
  if constexpr (L == 8) return __builtin_ia32_loadups256_mask(from, Vec<float, L>{}, mask);
  if constexpr (L == 4) return __builtin_ia32_loadups128_mask(from, Vec<float, L>{}, mask);
#else
  if constexpr (L == 8) return __builtin_ia32_maskloadps256(from, first_lanes<L>(count));
  if constexpr (L == 4) return __builtin_ia32_maskloadps(from, first_lanes<L>(count));
#endif
}

template <int L>
MSCC_INLINE void write_words(AnyPointer to, Vec<float, L> v, int count) {
#if MSCC_AVX512
  const unsigned mask = (1u << count) - 1;
  if constexpr (L == 16) __builtin_ia32_storeups512_mask(to, v, mask);
  if constexpr (L == 8) __builtin_ia32_storeups256_mask(to, v, mask);
  if constexpr (L == 4) __builtin_ia32_storeups128_mask(to, v, mask);
#else
  if constexpr (L == 8) __builtin_ia32_maskstoreps256(to, first_lanes<L>(count), v);
  if constexpr (L == 4) __builtin_ia32_maskstoreps(to, first_lanes<L>(count), v);
#endif
}
#endif

template <int L, class T>
MSCC_INLINE Vec<T, L> read_first(const T* from, int count) {
  using V = Vec<T, L>;
#ifdef __AVX2__
  if constexpr (kHasMaskedMove<V>) {
    const bool one_piece = __builtin_constant_p(count) && (count & (count - 1)) == 0;
    if (!one_piece) return (V)read_words<sizeof(V) / 4>({from}, count * (kWidth<V> / 4));
  }
#endif
  return count == L ? read<V>(from) : read_pieces<L>(from, count);
}

template <class T, class V>
MSCC_INLINE void write_first(T* to, V v, int count) {
#ifdef __AVX2__
  // A few plain stores beat a masked one, which takes dozens of micro-operations on AMD's AVX2 cores.
  if constexpr (kHasMaskedMove<V>) {
    constexpr int words = sizeof(V) / 4;
    if (!__builtin_constant_p(count)) return write_words<words>({to}, (Vec<float, words>)v, count * (kWidth<V> / 4));
  }
#endif
  count == kLanes<V> ? write(to, v) : write_pieces(to, v, count);
}

// Combines the lanes pairwise, in an order that depends on the lane count alone.
template <class F, class V>
MSCC_INLINE Element<V> fold_lanes(F combine, V v) {
  if constexpr (kLanes<V> == 2) {
    return combine(v, (V)__builtin_shufflevector(v, v, 1, 0))[0];
  } else if constexpr (kLanes<V> == 4 && sizeof(V) == 16) {
    const V pairs = combine(v, (V)__builtin_shufflevector(v, v, 2, 3, 2, 3));
    return combine(pairs, (V)__builtin_shufflevector(pairs, pairs, 1, 1, 3, 3))[0];
  } else {
    return fold_lanes(combine, combine(low_half(v), high_half(v)));
  }
}

}  // namespace detail

template <int L, class T>
MSCC_INLINE detail::Loaded<T, L> load(const T* from) {
  return detail::Storage<T>::decode(detail::read<Vec<detail::Stored<T>, L>>(from));
}

// The first `count` lanes, and zero in the others. Memory past them is not touched.
template <int L, class T>
MSCC_INLINE detail::Loaded<T, L> load(const T* from, int count) {
  return detail::Storage<T>::decode(detail::read_first<L>(reinterpret_cast<const detail::Stored<T>*>(from), count));
}

template <class T, class V>
MSCC_INLINE void store(T* to, V v) {
  detail::write<detail::Like<detail::Stored<T>, V>>(to, detail::Storage<T>::encode(v));
}

template <class T, class V>
MSCC_INLINE void store(T* to, V v, int count) {
  const detail::Like<detail::Stored<T>, V> stored = detail::Storage<T>::encode(v);
  detail::write_first(reinterpret_cast<detail::Stored<T>*>(to), stored, count);
}

template <class T, class Index>
MSCC_INLINE auto gather(const T* from, Index index, int count = detail::kLanes<Index>) {
  using S = detail::Stored<T>;
  const auto lane = [&](int i) MSCC_LAMBDA { return i < count ? detail::read<S>(from + index[i]) : S{}; };
  return detail::Storage<T>::decode(detail::generate<detail::Like<S, Index>>(lane));
}

template <int L, class T>
MSCC_INLINE detail::Loaded<T, L> load_strided(const T* from, int64_t stride, int count = L) {
  using S = detail::Stored<T>;
  const auto lane = [&](int i) MSCC_LAMBDA { return i < count ? detail::read<S>(from + i * stride) : S{}; };
  return detail::Storage<T>::decode(detail::generate<Vec<S, L>>(lane));
}

template <class T, class V>
MSCC_INLINE void store_strided(T* to, int64_t stride, V v, int count = detail::kLanes<V>) {
  const detail::Like<detail::Stored<T>, V> stored = detail::Storage<T>::encode(v);
#pragma GCC unroll 16
  for (int i = 0; i < detail::kLanes<V>; ++i) {
    if (i < count) detail::write<detail::Stored<T>>(to + i * stride, stored[i]);
  }
}

// For a loaded value that is used several times. GCC would load it again for each use, and run out of load ports.
template <class V>
MSCC_INLINE V in_register(V v) {
#if MSCC_GCC_X86
  if constexpr (sizeof(V) <= kVectorBytes) __asm__("" : "+v"(v));
#endif
  return v;
}

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

// a * b + c, rounded once if the target can.
template <class V>
MSCC_INLINE V fma(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = detail::kWidth<V> == 4;
  if constexpr (!kHasFma) {
    return a * b + c;
  } else if constexpr (detail::kIsScalar<V>) {
    if constexpr (single) return __builtin_fmaf(a, b, c);
    else return __builtin_fma(a, b, c);
  } else {
#ifdef __clang__
#pragma clang fp contract(on)
    return a * b + c;
#else
    if constexpr (sizeof(V) < 16 || sizeof(V) > kVectorBytes) {
      return detail::by_register([](auto x, auto y, auto z) MSCC_LAMBDA { return fma(x, y, z); }, a, b, c);
    }
#if MSCC_GCC_NEON
    else if constexpr (single) return __builtin_aarch64_fmav4sf(a, b, c);
    else return __builtin_aarch64_fmav2df(a, b, c);
#elif defined(__FMA__)
#if MSCC_AVX512
    else if constexpr (sizeof(V) == 64 && single) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
    else if constexpr (sizeof(V) == 64) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#endif
    else if constexpr (sizeof(V) == 32 && single) return __builtin_ia32_vfmaddps256(a, b, c);
    else if constexpr (sizeof(V) == 32) return __builtin_ia32_vfmaddpd256(a, b, c);
    else if constexpr (single) return __builtin_ia32_vfmaddps(a, b, c);
    else return __builtin_ia32_vfmaddpd(a, b, c);
#endif
#endif
  }
}

// The same for floats or integers, which wrap.
template <class V>
MSCC_INLINE V multiply_add(V a, V b, V c) {
  if constexpr (detail::kIsFloat<V>) return fma(a, b, c);
  else return (V)(detail::wrapping(a) * detail::wrapping(b) + detail::wrapping(c));
}

template <class V>
MSCC_INLINE detail::Element<V> reduce_add(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return a + b; }, detail::wrapping(v));
}

template <class V>
MSCC_INLINE detail::Element<V> reduce_multiply(V v) {
  return detail::fold_lanes([](auto a, auto b) MSCC_LAMBDA { return a * b; }, detail::wrapping(v));
}

template <class M>
MSCC_INLINE bool reduce_logical_or(M mask) {
  constexpr int L = detail::kLanes<M>;
  if constexpr (L == 2) {
    return detail::bit_cast<uint64_t>(mask) != 0;
#ifdef __SSE2__
  } else if constexpr (L == 4) {
    return __builtin_ia32_movmskps((Vec<float, L>)mask) != 0;
#endif
#ifdef __AVX2__
  } else if constexpr (L == 8) {
    return __builtin_ia32_movmskps256((Vec<float, L>)mask) != 0;
#endif
#if MSCC_AVX512
  } else if constexpr (L == 16) {
    return __builtin_ia32_cvtd2mask512(mask) != 0;
#endif
  } else {
    return reduce_logical_or(detail::low_half(mask) | detail::high_half(mask));
  }
}

template <class M>
MSCC_INLINE bool reduce_logical_and(M mask) {
  return !reduce_logical_or(~mask);
}

}  // namespace
}  // namespace mscc
