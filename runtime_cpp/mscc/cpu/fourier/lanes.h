// Transforms a vector's worth of lines at once, one in each lane, so that no butterfly needs a shuffle.
#pragma once

#include "../../core/fourier/steps.h"
#include "../shuffles.h"

namespace mscc {
namespace {
namespace fft {

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class T>
using Lanes = Vec<T, kLanes<T>>;

template <class V, int... I>
MSCC_INLINE Complex<V> deinterleaved(V low, V high, detail::Indices<I...>) {
  return {__builtin_shufflevector(low, high, (2 * I)...), __builtin_shufflevector(low, high, (2 * I + 1)...)};
}

template <class V, int... I>
MSCC_INLINE void interleave(Complex<V> z, V& low, V& high, detail::Indices<I...>) {
  constexpr int L = sizeof...(I);
  low = __builtin_shufflevector(z.re, z.im, (I / 2 + I % 2 * L)...);
  high = __builtin_shufflevector(z.re, z.im, (L / 2 + I / 2 + I % 2 * L)...);
}

// These move `count` neighbouring complex numbers between memory and the first lanes.
template <class T, int L = kLanes<T>>
MSCC_INLINE Complex<Lanes<T>> load_complex(const T* from, int count = L) {
  if (count == L) return deinterleaved(load<L>(from), load<L>(from + L), detail::UpTo<L>{});
  const int low = min(2 * count, L);
  return deinterleaved(load<L>(from, low), load<L>(from + low, 2 * count - low), detail::UpTo<L>{});
}

template <class T, int L = kLanes<T>>
MSCC_INLINE void store_complex(T* to, Complex<Lanes<T>> z, int count = L) {
  Lanes<T> first, second;
  interleave(z, first, second, detail::UpTo<L>{});
  if (count == L) return store(to, first), store(to + L, second);
  const int low = min(2 * count, L);
  store(to, first, low), store(to + low, second, 2 * count - low);
}

// Copies `count` neighbouring columns, whose rows are `stride` elements apart, to the lanes from `lane` on.
template <class T>
__attribute__((noinline)) void load_columns(Line line, const T* from, int64_t stride, int count, int lane, Lanes<T>* to) {
  constexpr int L = kLanes<T>;
  T* at = reinterpret_cast<T*>(to) + lane;
  if (line.width == 1) {
    for (int64_t k = 0; k < line.count; ++k, from += stride, at += L) store(at, load<L>(from, count), L - lane);
  } else if (count == L) {
    for (int64_t k = 0; k < line.count; ++k, from += 2 * stride) {
      reinterpret_cast<Complex<Lanes<T>>*>(to)[k] = load_complex(from);
    }
  } else {
    for (int64_t k = 0; k < line.count; ++k, from += 2 * stride, at += 2 * L) {
      const Complex<Lanes<T>> z = load_complex(from, count);
      store(at, z.re, L - lane), store(at + L, z.im, L - lane);
    }
  }
}

template <class T>
__attribute__((noinline)) void store_columns(Line line, T* to, int64_t stride, int count, int lane, const Lanes<T>* from) {
  constexpr int L = kLanes<T>;
  const T* at = reinterpret_cast<const T*>(from) + lane;
  if (line.width == 1) {
    for (int64_t k = 0; k < line.count; ++k, to += stride, at += L) store(to, load<L>(at, count), count);
  } else if (count == L) {
    for (int64_t k = 0; k < line.count; ++k, to += 2 * stride) {
      store_complex(to, reinterpret_cast<const Complex<Lanes<T>>*>(from)[k]);
    }
  } else {
    for (int64_t k = 0; k < line.count; ++k, to += 2 * stride, at += 2 * L) {
      store_complex(to, {load<L>(at, count), load<L>(at + L, count)}, count);
    }
  }
}

// Calls body(first) for squares that cover rows of `size` numbers, at least a vector's worth. The first and the last
// overlap their neighbours, so that the others start at cache lines: rows 4 KB apart evict a line before its second use.
template <class T, class Body>
MSCC_INLINE void for_each_square(const T* rows, int64_t size, Body body) {
  constexpr int L = kLanes<T>;
  const int64_t skew = size % (8 * L) ? 0 : reinterpret_cast<uintptr_t>(rows) / sizeof(T) % L;
  for (int64_t next = -skew; next < size; next += L) body(max(0, min(next, size - L)));
}

// Copies `count` rows of `size` numbers to the lanes.
template <bool IsShort, class T>
__attribute__((noinline)) void load_rows(const T* from, int64_t size, int count, Lanes<T>* to) {
  constexpr int L = kLanes<T>;
  const auto copy_square = [&](int64_t first) MSCC_LAMBDA {
    Lanes<T> square[L];
#pragma GCC unroll 16
    for (int i = 0; i < L; ++i) square[i] = load<L>(from + min(i, count - 1) * size + first, IsShort ? size : L);
    detail::transpose_square(square, detail::UpTo<L>{});
#pragma GCC unroll 16
    for (int i = 0; i < L; ++i) {
      if (!IsShort || i < size) to[first + i] = square[i];
    }
  };
  IsShort ? copy_square(0) : for_each_square(from, size, copy_square);
}

template <bool IsShort, class T>
__attribute__((noinline)) void store_rows(T* to, int64_t size, int count, const Lanes<T>* from) {
  constexpr int L = kLanes<T>;
  const auto copy_square = [&](int64_t first) MSCC_LAMBDA {
    Lanes<T> square[L];
#pragma GCC unroll 16
    for (int i = 0; i < L; ++i) square[i] = from[IsShort ? min(i, size - 1) : first + i];
    detail::transpose_square(square, detail::UpTo<L>{});
#pragma GCC unroll 16
    for (int i = 0; i < L; ++i) {
      if (i < count) store(to + i * size + first, square[i], IsShort ? size : L);
    }
  };
  IsShort ? copy_square(0) : for_each_square(to, size, copy_square);
}

// Calls body(place, count, lane) for each run of neighbouring columns among some lines of [outer, length, inner].
template <class Body>
MSCC_INLINE void for_each_run(Line line, Range lines, int64_t inner, Body body) {
  for (int64_t number = lines.begin, count; number < lines.end; number += count) {
    count = min(lines.end - number, inner - number % inner);
    body((number / inner * line.count * inner + number % inner) * line.width, int(count), int(number - lines.begin));
  }
}

// Transforms at most a vector's worth of lines. `buffers` has room for two of the plan's buffers.
template <Kind K, Needs Steps, Needs Radices, class T>
MSCC_INLINE void transform_in_lanes(const Transform<T>& call, const T* x, T* out, Range lines, int64_t inner, Complex<Lanes<T>>* buffers) {
  const Line in_line = input_line(K, call.plan.length), out_line = output_line(K, call.plan.length);
  Complex<Lanes<T>>* const work = buffers + call.plan.buffer_size();
  Lanes<T>*const in = reinterpret_cast<Lanes<T>*>(buffers), *const result = output_buffer(K, call.plan, buffers, work);
  const int count = int(lines.end - lines.begin);
  if (inner == 1) {
    (in_line.size() < kLanes<T> ? load_rows<true, T> : load_rows<false, T>)(x + lines.begin * in_line.size(), in_line.size(), count, in);
  } else {
    for_each_run(in_line, lines, inner, [&](int64_t place, int run, int lane) { load_columns(in_line, x + place, inner, run, lane, in); });
  }
  SerialEngine<Lanes<T>, Radices> engine = {call.plan.passes, call.table, buffers};
  transform_lines<K, Steps>(engine, call, in, result, work);
  if (inner == 1) {
    (out_line.size() < kLanes<T> ? store_rows<true, T> : store_rows<false, T>)(out + lines.begin * out_line.size(), out_line.size(), count, result);
  } else {
    for_each_run(out_line, lines, inner, [&](int64_t place, int run, int lane) { store_columns(out_line, out + place, inner, run, lane, result); });
  }
}

}  // namespace fft
}  // namespace
}  // namespace mscc
