// What the math headers know about a type, which is a number or a vector of them.
//
// With MSCC_SCALAR_MATH they use no vector type, and stand on scalar.h. nvcc cannot read the CPU's vectors.
#pragma once

#include "../core/base.h"

#if (defined(MSCC_CUDA) || defined(MSCC_FREESTANDING)) && !defined(MSCC_SCALAR_MATH)
#define MSCC_SCALAR_MATH
#endif

#ifdef __CUDACC__
#define MSCC_MATH __host__ __device__ __forceinline__
#elif defined(MSCC_SCALAR_MATH)
#define MSCC_MATH inline
#else
#define MSCC_MATH MSCC_INLINE
#endif

#ifdef MSCC_SCALAR_MATH
#define MSCC_LAMBDA
#else
#define MSCC_LAMBDA __attribute__((always_inline))
#endif

namespace mscc {
namespace {

template <class T>
constexpr T infinity = static_cast<T>(__builtin_huge_valf());
template <class T>
constexpr T not_a_number = static_cast<T>(__builtin_nanf(""));

namespace detail {

template <class V, class = void>
struct Traits {
  using Element = V;
  template <class T>
  using Like = T;
};

// These treat a scalar as one lane. Like<T, V> has V's lanes and T's element type.
template <class V>
using Element = typename Traits<V>::Element;
template <class T, class V>
using Like = typename Traits<V>::template Like<T>;
template <class V>
constexpr int kWidth = sizeof(Element<V>);
template <class V>
constexpr int kLanes = int{sizeof(V)} / kWidth<V>;
template <class V>
constexpr bool kIsScalar = kLanes<V> == 1;
template <class V>
constexpr bool kIsFloat = Element<V>(0.5) != Element<V>(0) && Element<V>(0.5) != Element<V>(1);
template <class V>
constexpr bool kIsSigned = Element<V>(-1) < Element<V>(1);

template <int Bytes, bool Signed>
struct IntegerOf;
template <> struct IntegerOf<1, true> { using Type = int8_t; };
template <> struct IntegerOf<2, true> { using Type = int16_t; };
template <> struct IntegerOf<4, true> { using Type = int32_t; };
template <> struct IntegerOf<8, true> { using Type = int64_t; };
template <> struct IntegerOf<1, false> { using Type = uint8_t; };
template <> struct IntegerOf<2, false> { using Type = uint16_t; };
template <> struct IntegerOf<4, false> { using Type = uint32_t; };
template <> struct IntegerOf<8, false> { using Type = uint64_t; };

template <int Bytes, bool Signed>
using Integer = typename IntegerOf<Bytes, Signed>::Type;
template <class V>
using Signed = Like<Integer<kWidth<V>, true>, V>;
template <class V>
using Unsigned = Like<Integer<kWidth<V>, false>, V>;

// Returns the same value in a type whose overflow is defined: unsigned, and not promoted to int.
template <class V>
MSCC_MATH auto wrapping(V v) {
  if constexpr (kIsFloat<V>) return v;
  else if constexpr (sizeof(V) < 4 && kIsScalar<V>) return static_cast<uint32_t>(v);
  else return (Unsigned<V>)v;
}

}  // namespace detail
}  // namespace
}  // namespace mscc
