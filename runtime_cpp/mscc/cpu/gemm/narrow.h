// Reads an operand of narrow numbers as it is stored. A thin product decodes them in registers, at the speed of memory,
// and a wide one into its packed panels.
#pragma once

#include "../../math/bfloat.h"
#include "plan.h"

namespace mscc {
namespace {
namespace matmul {

using Floats = Register<float>;
using Words = Register<int32_t>;
constexpr int kBlockVectors = kDecodeBlock / kLanes<float>;
// The loads of a thin product run so far ahead of its arithmetic.
constexpr int64_t kAheadBytes = 4096;

template <class T>
MSCC_INLINE void fetch_ahead(const T* at, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + bytes));
}

MSCC_INLINE Words shifted_left(Words words, int bits) { return (Words)((Register<uint32_t>)words << bits); }

// A format decodes the block that begins at an element. Only `Plain` has rows that are not padded to whole blocks.
// It also takes one element of each word, and knows the element's place among those of the word's 16 bytes.
template <class Code>
struct Plain {
  static constexpr bool kIsPlain = true;
  static constexpr int kBits = 8 * sizeof(Code);

  static MSCC_INLINE Floats vector(const Code* from) { return detail::convert<float>(load<kLanes<float>>(from)); }
  static MSCC_INLINE Floats vector(const NarrowArray& x, int64_t at, int count) {
    return detail::convert<float>(load<kLanes<float>>(static_cast<const Code*>(x.codes) + at, count));
  }
  static MSCC_INLINE void decode(const NarrowArray& x, uint64_t at, Floats (&values)[kBlockVectors]) {
    MSCC_UNROLL for (int v = 0; v < kBlockVectors; ++v) values[v] = vector(static_cast<const Code*>(x.codes) + at + v * kLanes<float>);
  }

  static constexpr int place(int word, int part) { return word * 32 / kBits + part; }
  static MSCC_INLINE Floats element(Words words, int part, Floats) {
    if constexpr (__is_same(Code, bfloat)) return (Floats)(part ? words & -65536 : shifted_left(words, 16));
    else if constexpr (__is_same(Code, half)) return detail::Storage<half>::decode(detail::convert<uint16_t>(words >> 16 * part));
    else if constexpr (__is_same(Code, int8_t)) return detail::convert<float>(shifted_left(words, 24 - 8 * part) >> 24);
    else return detail::convert<float>(words >> 8 * part & 255);
  }
};

template <class Scale>
MSCC_INLINE Floats scale_of(const NarrowArray& x, uint64_t at) {
  if constexpr (__is_same(Scale, float)) return splat<kLanes<float>>(static_cast<const float*>(x.scales)[at / kDecodeBlock]);
  const int16_t bits = detail::read<int16_t>(static_cast<const bfloat*>(x.scales) + at / kDecodeBlock);
  return (Floats)((Register<uint32_t>)splat<2 * kLanes<float>>(bits) << 16);
}

template <class S>
struct Int8Blocks {
  using Scale = S;
  static constexpr bool kIsPlain = false;
  static constexpr int kBits = 8;

  static MSCC_INLINE void decode(const NarrowArray& x, uint64_t at, Floats (&values)[kBlockVectors]) {
    const Floats scale = scale_of<Scale>(x, at);
    Plain<int8_t>::decode(x, at, values);
    MSCC_UNROLL for (Floats& each : values) each *= scale;
  }

  static constexpr int place(int word, int part) { return word * 4 + part; }
  static MSCC_INLINE Floats element(Words words, int part, Floats scales) { return Plain<int8_t>::element(words, part, scales) * scales; }
};

// Byte j of a block has element j in its low half and element j + 16 in its high half, each plus 8.
template <class S>
struct Int4Blocks {
  using Scale = S;
  static constexpr bool kIsPlain = false;
  static constexpr int kBits = 4;

  static MSCC_INLINE void decode(const NarrowArray& x, uint64_t at, Floats (&values)[kBlockVectors]) {
    constexpr int L = kLanes<float>, kHalf = kBlockVectors / 2;
    const Floats scale = scale_of<Scale>(x, at);
    MSCC_UNROLL for (int v = 0; v < kHalf; ++v) {
      const auto pairs = detail::convert<int32_t>(load<L>(static_cast<const uint8_t*>(x.codes) + at / 2 + v * L));
      values[v] = level(pairs, scale, true);
      values[v + kHalf] = level((Register<int32_t>)((Register<uint32_t>)pairs >> 4), scale, false);
    }
  }

  static constexpr int place(int word, int part) { return word * 4 + part / 2 + part % 2 * 16; }
  static MSCC_INLINE Floats element(Words words, int part, Floats scales) { return level(words >> 4 * part, splat<kLanes<float>>(1.0f), true) * scales; }

  template <class Codes>
  static MSCC_INLINE Floats level(Codes codes, Floats scale, [[maybe_unused]] bool has_high_bits) {
#if MSCC_AVX512
    if constexpr (sizeof(Codes) == 64) {  // One shuffle looks a code up among the sixteen levels.
      const auto levels = (detail::iota<detail::Like<float, Codes>>(detail::UpTo<16>{}) - 8) * scale;
#ifdef __clang__
      return __builtin_ia32_permvarsf512(levels, codes);
#else
      return __builtin_shuffle(levels, codes);
#endif
    } else
#endif
      return detail::convert<float>((has_high_bits ? codes & 15 : codes) - 8) * scale;
  }
};

template <class Format>
MSCC_INLINE void fetch_ahead(const NarrowArray& x, uint64_t at, int64_t bytes) {
  fetch_ahead(static_cast<const char*>(x.codes) + at * Format::kBits / 8, bytes);
}

// Calls use(offset, values, lanes) for each vector of a row's last `count` elements, which are fewer than a block.
template <class Format, class Use>
MSCC_INLINE void decode_rest(const NarrowArray& x, int64_t at, int count, Use use) {
  constexpr int L = kLanes<float>;
  if constexpr (Format::kIsPlain) {
    MSCC_ROLLED for (int done = 0; done < count; done += L) use(done, Format::vector(x, at + done, min(L, count - done)), min(L, count - done));
  } else if (count > 0) {
    Floats values[kBlockVectors];
    Format::decode(x, at, values);
    MSCC_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      if (v * L < count) use(v * L, values[v], min(L, count - v * L));
    }
  }
}

// This is the prologue's `fill`.
template <class Format>
void decode_patch(const void* closure, Range rows, Range cols, void* data, int64_t stride) {
  constexpr int L = kLanes<float>;
  const NarrowArray x = *static_cast<const NarrowArray*>(closure);
  const int64_t count = cols.end - cols.begin, height = rows.end - rows.begin;
  // The next patch is the rest of these rows, or else as many more.
  const int64_t ahead = (cols.end < x.width ? count : height * x.width - cols.begin) * Format::kBits / 8;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* const to = static_cast<float*>(data) + (row - rows.begin) * stride;
    const int64_t first = row * x.width + cols.begin;
    int64_t col = 0;
    MSCC_ROLLED for (; col + kDecodeBlock <= count; col += kDecodeBlock) {
      Floats values[kBlockVectors];
      prefetch(static_cast<const char*>(x.codes), (first + col) * Format::kBits / 8 + ahead);
      Format::decode(x, first + col, values);
      MSCC_UNROLL for (int v = 0; v < kBlockVectors; ++v) store(to + col + v * L, values[v]);
    }
    decode_rest<Format>(x, first + col, count - col, [&](int at, Floats values, int lanes) MSCC_LAMBDA { store(to + col + at, values, lanes); });
  }
}

// Packs whole blocks, where each column of the product is a row of the array. Words of codes are transposed before
// they are decoded, which takes a fraction of the shuffles.
template <class Format>
void pack_narrow(const NarrowArray& array, int64_t first, int64_t depth, int64_t cols, float* packed, int64_t stride) {
  constexpr int L = kLanes<float>, P = kPanel<float>, G = kGroup<float>, kParts = 32 / Format::kBits;
  const NarrowArray x = array;
  const int64_t row_bytes = x.width * Format::kBits / 8;
  for (int64_t col = 0; col < round_up(cols, P); col += L) {
    int64_t firsts[L];
    const float* columns[L];
    MSCC_ROLLED for (int lane = 0; lane < L; ++lane) {
      firsts[lane] = first + min(col + lane, cols - 1) * x.width;
      columns[lane] = reinterpret_cast<const float*>(static_cast<const char*>(x.codes) + firsts[lane] * Format::kBits / 8);
    }
    float* to = packed + col / P * stride + col % P;
    MSCC_ROLLED for (int64_t at = 0; at < depth; at += G * kParts, to += G * kParts * P) {
      // Each step fetches its share of the lines that the columns after the next will need.
      const int step = at / (G * kParts);
      MSCC_UNROLL for (int i = 0; i < L / 4; ++i) fetch_ahead(columns[step % 4 * (L / 4) + i] + step / 4 * 16, 2 * L * row_bytes + kCacheLine / 2);
      Floats scales = {}, square[G];
      if constexpr (!Format::kIsPlain) {
        using Scale = typename Format::Scale;
        const Scale* const own = static_cast<const Scale*>(x.scales) + uint64_t(at) / kDecodeBlock;
        Words bits;
        MSCC_UNROLL for (int lane = 0; lane < L; ++lane) bits[lane] = detail::read<detail::Unsigned<Scale>>(own + uint64_t(firsts[lane]) / kDecodeBlock);
        fetch_ahead(own + uint64_t(firsts[step % L]) / kDecodeBlock, 2 * L * x.width / kDecodeBlock * sizeof(Scale));
        scales = (Floats)shifted_left(bits, 32 - 8 * sizeof(Scale));
      }
      MSCC_UNROLL for (int i = 0; i < G; ++i) square[i] = load_groups<L>(columns + i, step * G);
      transpose_groups(square);
      MSCC_UNROLL for (int word = 0; word < G; ++word) {
        MSCC_UNROLL for (int part = 0; part < kParts; ++part) store(to + Format::place(word, part) * P, Format::element((Words)square[word], part, scales));
      }
    }
  }
}

// Each column of the product is a row of the array.
template <class Format, int Rows>
void dot_narrow(const NarrowArray& array, const NarrowArray::Thin& thin) {
  constexpr int L = kLanes<float>, kCols = Rows == 1 || (Rows == 2 && L == 16) ? 4 : 2, kChains = Rows == 1 ? 2 : 1;
  const NarrowArray x = array;
  const Matrix<float> a = thin.a;
  const int64_t depth = thin.depth, ahead = round_up(kAheadBytes, kCols * x.width * Format::kBits / 8);
  for (int64_t col = 0; col < thin.cols; col += kCols) {
    Floats sums[kCols][Rows][kChains] = {};
    int64_t firsts[kCols];
    MSCC_UNROLL for (int j = 0; j < kCols; ++j) firsts[j] = thin.first + min(col + j, thin.cols - 1) * x.width;
    int64_t at = 0;
    MSCC_ROLLED for (; at + kDecodeBlock <= depth; at += kDecodeBlock) {
      // These columns are one stretch of memory, so a single stream fetches those that follow.
      constexpr int kLines = ceil_div(kCols * kDecodeBlock * Format::kBits / 8, kCacheLine);
      MSCC_UNROLL for (int line = 0; line < kLines; ++line) {
        if (depth > x.width - kDecodeBlock) fetch_ahead<Format>(x, firsts[0] + at * kCols, ahead + line * kCacheLine);
      }
      if constexpr (!Format::kIsPlain) fetch_ahead(static_cast<const typename Format::Scale*>(x.scales) + uint64_t(firsts[0] + at * kCols) / kDecodeBlock, 512);
      MSCC_UNROLL for (int j = 0; j < kCols; ++j) {
        Floats values[kBlockVectors];
        Format::decode(x, firsts[j] + at, values);
        MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
          MSCC_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
            Floats& sum = sums[j][row][v % kChains];
            sum = multiply_add(load<L>(a.data + row * a.row_stride + at + v * L), values[v], sum);
          }
        }
      }
    }
    MSCC_UNROLL for (int j = 0; j < kCols; ++j) {
      decode_rest<Format>(x, firsts[j] + at, depth - at, [&](int offset, Floats values, int lanes) MSCC_LAMBDA {
        MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
          sums[j][row][0] = multiply_add(load<L>(a.data + row * a.row_stride + at + offset, lanes), values, sums[j][row][0]);
        }
      });
    }
    MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
      float* const c = thin.c + row * thin.c_row + col;
      MSCC_UNROLL for (int j = 0; j < kCols; ++j) {
        const Floats total = kChains > 1 ? sums[j][row][0] + sums[j][row][kChains - 1] : sums[j][row][0];
        if (col + j < thin.cols) c[j] = reduce_add(total) + (thin.accumulate ? c[j] : 0);
      }
    }
  }
}

// Each step of the product is a row of the array. It writes whole vectors, as the other kernels do.
template <class Code, int Rows>
void sweep_narrow(const NarrowArray& x, const NarrowArray::Thin& thin) {
  constexpr int L = kLanes<float>, kVectors = 4;
  const Code* const codes = static_cast<const Code*>(x.codes) + thin.first;
  const Matrix<float> a = thin.a;
  const int64_t width = x.width, depth = thin.depth;
  const auto tile = [&](int64_t col, auto& sums, auto vector) MSCC_LAMBDA {
    constexpr int kCount = sizeof sums[0] / sizeof(Floats);
    MSCC_ROLLED for (int64_t step = 0; step < depth; ++step) {
      const Code* const from = codes + step * width + col;
      MSCC_UNROLL for (int v = 0; v < kCount; ++v) {
        if (v * L * sizeof(Code) % kCacheLine == 0) matmul::prefetch(from, depth * width + v * L);
        const Floats values = vector(from + v * L);
        MSCC_UNROLL for (int row = 0; row < Rows; ++row) sums[row][v] = multiply_add(splat<L>(*corner(a, row, step).data), values, sums[row][v]);
      }
    }
    if (thin.accumulate) write_tile<true>(sums, thin.c + col, thin.c_row);
    else write_tile<false>(sums, thin.c + col, thin.c_row);
  };
  int64_t col = 0;
  for (; col + kVectors * L <= thin.cols; col += kVectors * L) {
    Floats sums[Rows][kVectors] = {};
    tile(col, sums, [](const Code* from) MSCC_LAMBDA { return Plain<Code>::vector(from); });
  }
  for (; col < thin.cols; col += L) {
    Floats sums[Rows][1] = {};
    tile(col, sums, [&](const Code* from) MSCC_LAMBDA { return detail::convert<float>(load<L>(from, min(L, thin.cols - col))); });
  }
}

template <class Format, bool Transposed>
struct Narrow {
  static void multiply(const NarrowArray& x, const NarrowArray::Thin& thin) {
    (thin.rows == 1 ? dot_narrow<Format, 1> : thin.rows == 2 ? dot_narrow<Format, 2> : dot_narrow<Format, kDotRows>)(x, thin);
  }
};

template <class Code>
struct Narrow<Plain<Code>, false> {
  static void multiply(const NarrowArray& x, const NarrowArray::Thin& thin) {
    (thin.rows == 1 ? sweep_narrow<Code, 1> : thin.rows == 2 ? sweep_narrow<Code, 2> : sweep_narrow<Code, kDotRows>)(x, thin);
  }
};

}  // namespace matmul

// With `AlongDepth`, the product's depth runs along the array's rows. A format of blocks needs that.
template <class Format, bool AlongDepth>
MSCC_INLINE NarrowArray narrow_array(int64_t width, const void* codes, const void* scales = nullptr) {
  static_assert(AlongDepth || Format::kIsPlain);
  NarrowArray array = {codes, scales, width, matmul::decode_patch<Format>, matmul::Narrow<Format, AlongDepth>::multiply, nullptr};
  if constexpr (AlongDepth) array.pack = matmul::pack_narrow<Format>;
  return array;
}

MSCC_INLINE Prologue prologue(const NarrowArray& x, bool transposed) { return {x.fill, &x, x.width, transposed, nullptr, &x}; }

}  // namespace
}  // namespace mscc
