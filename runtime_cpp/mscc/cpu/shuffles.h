// Loads and stores that rearrange whole vectors in registers, where moving each lane by itself would be slow.
#pragma once

#include "../math/simd.h"

namespace mscc {
namespace {
namespace detail {

// Lane I takes element I * Stride of an array, if `part`, which starts at element First, has it.
template <int Stride, int First, class V, int... I>
MSCC_INLINE V pick_strided(V others, V part, Indices<I...>) {
  constexpr int L = kLanes<V>;
  return __builtin_shufflevector(others, part, (I * Stride >= First && I * Stride < First + L ? L + I * Stride - First : I)...);
}

// Lane I is element First + I of Count interleaved vectors, and takes it from `part` if that is number Own of them.
template <int Count, int Own, int First, class V, int... I>
MSCC_INLINE V pick_interleaved(V others, V part, Indices<I...>) {
  return __builtin_shufflevector(others, part, ((First + I) % Count == Own ? kLanes<V> + (First + I) / Count : I)...);
}

// The last read ends at the last element, so nothing past it is touched.
template <class V, int Stride, class T, int... Part>
MSCC_INLINE V read_every(const T* from, Indices<Part...>) {
  constexpr int L = kLanes<V>, kLast = (L - 1) * Stride + 1 - L;
  V picked = read<V>(from);
  ((picked = pick_strided<Stride, min(Part * L, kLast)>(picked, read<V>(from + min(Part * L, kLast)), UpTo<L>{})), ...);
  return picked;
}

template <int First, class V, int Count, int... Own>
MSCC_INLINE V interleaved(const V (&parts)[Count], Indices<Own...>) {
  V picked = parts[0];
  ((picked = pick_interleaved<Count, Own, First>(picked, parts[Own], UpTo<kLanes<V>>{})), ...);
  return picked;
}

template <class T, class V, int Count, int... Part>
MSCC_INLINE void write_interleaved(T* to, const V (&parts)[Count], Indices<Part...> all) {
  (write(to + Part * kLanes<V>, interleaved<Part * kLanes<V>>(parts, all)), ...);
}

// Each round interleaves vector i with vector i + L / 2, and log2(L) rounds make a transpose.
template <class V, int L, int... I>
MSCC_INLINE void transpose_square(V (&rows)[L], Indices<I...>) {
#pragma GCC unroll 4
  for (int round = 1; round < L; round *= 2) {
    const V old[L] = {rows[I]...};
#pragma GCC unroll 8
    for (int row = 0; row < L / 2; ++row) {
      rows[2 * row] = __builtin_shufflevector(old[row], old[row + L / 2], (I / 2 + I % 2 * L)...);
      rows[2 * row + 1] = __builtin_shufflevector(old[row], old[row + L / 2], (L / 2 + I / 2 + I % 2 * L)...);
    }
  }
}

// Transposes words of Bytes, so that all types of one size share this code. See `load_transposed`.
template <int Bytes, int L = (Bytes < 4 ? 16 : kVectorBytes) / Bytes>
__attribute__((noinline)) void transpose_words(char* to, int64_t pitch, const char* from, int64_t stride, int64_t rows, int64_t cols) {
  using Word = Integer<Bytes, false>;
  if constexpr (L * Bytes == 64) {
    if (min(rows, cols) <= L / 2) return transpose_words<Bytes, L / 2>(to, pitch, from, stride, rows, cols);
  }
  for (int64_t col = 0; col < cols; col += L) {
    for (int64_t row = 0; row < rows; row += L) {
      Vec<Word, L> square[L];
      const auto line = [&](int i) MSCC_LAMBDA {
        return reinterpret_cast<const Word*>(from + (min(col + i, cols - 1) * stride + row) * Bytes);
      };
      if (row + L <= rows) {
#pragma GCC unroll 16
        for (int i = 0; i < L; ++i) square[i] = read<Vec<Word, L>>(line(i));
      } else {
        Vec<Word, L> short_lines[L];
#pragma GCC unroll 1
        for (int i = 0; i < L; ++i) short_lines[i] = read_first<L>(line(i), rows - row);
#pragma GCC unroll 16
        for (int i = 0; i < L; ++i) square[i] = short_lines[i];
      }
      transpose_square(square, UpTo<L>{});
#pragma GCC unroll 16
      for (int i = 0; i < L; ++i) write(to + ((row + i) * pitch + col) * Bytes, square[i]);
    }
  }
}

// The inverse, which writes only the elements that exist. See `store_transposed`.
template <int Bytes, int L = (Bytes < 4 ? 16 : kVectorBytes) / Bytes>
__attribute__((noinline)) void transpose_back(char* to, int64_t stride, const char* from, int64_t pitch, int64_t rows, int64_t cols) {
  using Word = Integer<Bytes, false>;
  for (int64_t row = 0; row < rows; row += L) {
    for (int64_t col = 0; col < cols; col += L) {
      Vec<Word, L> square[L];
#pragma GCC unroll 16
      for (int i = 0; i < L; ++i) square[i] = read<Vec<Word, L>>(from + (min(col + i, cols - 1) * pitch + row) * Bytes);
      transpose_square(square, UpTo<L>{});
      const int width = static_cast<int>(min(L, cols - col));
#pragma GCC unroll 1
      for (int i = 0; i < min(L, rows - row); ++i) write_first(reinterpret_cast<Word*>(to + ((row + i) * stride + col) * Bytes), square[i], width);
    }
  }
}

}  // namespace detail

// This is `load_strided` for a small, constant stride.
template <int L, int Stride, class T>
MSCC_INLINE detail::Loaded<T, L> load_every(const T* from) {
  return detail::Storage<T>::decode(detail::read_every<Vec<detail::Stored<T>, L>, Stride>(from, detail::UpTo<Stride>{}));
}

// Stores lane 0 of each part, then lane 1 of each, and so on.
template <class T, class... V>
MSCC_INLINE void store_interleaved(T* to, V... parts) {
  const Vec<detail::Stored<T>, (detail::kLanes<V> + ...) / int{sizeof...(V)}> stored[] = {detail::Storage<T>::encode(parts)...};
  detail::write_interleaved(to, stored, detail::UpTo<sizeof...(V)>{});
}

// Sets block[row * pitch + col] = from[col * stride + row]. The block's sides must be multiples of 16, since what lies
// beyond `rows` and `cols` up to those may be written too.
template <class T>
MSCC_INLINE void load_transposed(T* block, int64_t pitch, const T* from, int64_t stride, int64_t rows, int64_t cols) {
  detail::transpose_words<sizeof(T)>(reinterpret_cast<char*>(block), pitch, reinterpret_cast<const char*>(from), stride, rows, cols);
}

// Sets to[row * stride + col] = block[col * pitch + row]. The pitch must be a multiple of 16.
template <class T>
MSCC_INLINE void store_transposed(T* to, int64_t stride, const T* block, int64_t pitch, int64_t rows, int64_t cols) {
  detail::transpose_back<sizeof(T)>(reinterpret_cast<char*>(to), stride, reinterpret_cast<const char*>(block), pitch, rows, cols);
}

}  // namespace
}  // namespace mscc
