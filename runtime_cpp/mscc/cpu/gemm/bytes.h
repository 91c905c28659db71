// Products of 8-bit integers, as matmuls of 32-bit words that each hold four neighbours along the depth.
//
// The left operand's bytes are unsigned and the right one's signed. The driver only moves words, so it serves as it is.
#pragma once

#include "byte_dots.h"
#include "call.h"

namespace mscc {
namespace {
namespace matmul {

constexpr uint32_t kSignBits = 0x80808080;

// Makes a word of `count` bytes that lie `stride` apart, and zeros. `flip` changes the bytes' signedness.
MSCC_INLINE uint32_t word_of(const uint8_t* from, int64_t stride, int64_t count, uint32_t flip) {
  uint32_t word = 0;
  MSCC_ROLLED for (int at = 0; at < min(count, 4); ++at) word |= uint32_t(uint8_t(from[at * stride] ^ flip)) << 8 * at;
  return word;
}

// Makes the words of one line of `depth` bytes.
inline void join_bytes(const uint8_t* from, int64_t depth, uint32_t flip, uint32_t* to) {
  constexpr int L = kLanes<uint32_t>;
  int64_t at = 0;
  MSCC_ROLLED for (; at + 4 * L <= depth; at += 4 * L) {
    ByteWords words;
    memcpy(&words, from + at, sizeof words);
    store(to + at / 4, words ^ flip);
  }
  MSCC_ROLLED for (; at + 4 <= depth; at += 4) {
    uint32_t word;
    memcpy(&word, from + at, sizeof word);
    to[at / 4] = word ^ flip;
  }
  if (at < depth) to[at / 4] = word_of(from + at, 1, depth - at, flip);
}

// Makes a word for each of `cols` columns, from the first four of `rows` rows.
inline void interleave_bytes(const uint8_t* from, int64_t stride, int64_t rows, int64_t cols, uint32_t flip, uint32_t* to) {
  constexpr int L = kLanes<uint32_t>;
  int64_t col = 0;
  MSCC_ROLLED for (; rows >= 4 && col + L <= cols; col += L) {
    ByteWords words = {};
    MSCC_UNROLL for (int row = 0; row < 4; ++row) words |= detail::convert<uint32_t>(load<L>(from + row * stride + col)) << 8 * row;
    store(to + col, words ^ flip);
  }
  MSCC_ROLLED for (; col < cols; ++col) to[col] = word_of(from + col, stride, rows, flip);
}

// These two are a Packing's, whose depth counts bytes.
template <uint32_t Flip>
void pack_byte_lines(const Packing& packing, Range lines, const void* plain, void* packed) {
  constexpr int P = kPanel<uint32_t>;
  const int64_t depth = packing.depth, words = ceil_div(depth, 4), taps = packing.taps, channels = depth / taps;
  const uint8_t* const from = static_cast<const uint8_t*>(plain);
  uint32_t* const to = static_cast<uint32_t*>(packed);
  if (!packing.has_column_lines) {
    for (int64_t step = lines.begin; step < lines.end; step += 4) {
      for (int64_t col = 0; col < packing.cols; col += P) {
        const int64_t width = min(P, packing.cols - col);
        uint32_t* const row = to + col * words + step / 4 * P;
        if (width < P) memset(row, 0, P * sizeof(uint32_t));
        interleave_bytes(from + (step - lines.begin) * packing.cols + col, packing.cols, depth - step, width, Flip, row);
      }
    }
  } else if (taps == 1 && depth % 4 == 0) {
    uint32_t* const panels = to + lines.begin * words;
    pack_panels<uint32_t>({static_cast<const uint32_t*>(plain), 1, words}, words, length(lines), panels);
    MSCC_ROLLED for (int64_t at = 0; Flip && at < round_up(length(lines), P) * words; ++at) panels[at] ^= Flip;
  } else {
    memset(to + lines.begin * words, 0, round_up(length(lines), P) * words * sizeof(uint32_t));
    for (int64_t col = lines.begin; col < lines.end; ++col) {
      const uint8_t* const line = from + (col - lines.begin) * depth;
      uint32_t* const column = to + col / P * P * words + col % P;
      for (int64_t tap = 0, step = 0; tap < taps; ++tap) {
        MSCC_ROLLED for (int64_t channel = 0; channel < channels; ++channel, ++step) {
          column[step / 4 * P] |= word_of(line + channel * taps + tap, 0, 1, Flip) << step % 4 * 8;
        }
      }
    }
  }
}

template <uint32_t Flip>
__attribute__((cold)) void unpack_byte_lines(const Packing& packing, Range lines, const void* packed, void* plain) {
  constexpr int P = kPanel<uint32_t>;
  const int64_t depth = packing.depth, words = ceil_div(depth, 4), taps = packing.taps;
  const int64_t width = packing.has_column_lines ? depth : packing.cols;
  uint8_t* to = static_cast<uint8_t*>(plain);
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    MSCC_ROLLED for (int64_t at = 0; at < width; ++at) {
      const int64_t col = packing.has_column_lines ? line : at;
      const int64_t step = !packing.has_column_lines ? line : taps == 1 ? at : at % taps * (depth / taps) + at / taps;
      *to++ = (static_cast<const uint32_t*>(packed)[col / P * P * words + step / 4 * P + col % P] ^ Flip) >> step % 4 * 8;
    }
  }
}

}  // namespace matmul

// For Matmul::kernels. It asks the processor once, since in a virtual machine that takes many microseconds.
__attribute__((returns_nonnull)) inline const matmul::Kernels<uint32_t>* byte_kernels() {
#ifdef MSCC_BYTE_DOTS
  if constexpr (matmul::kRegisterBytes == kVectorBytes) {
    static int known;
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) __atomic_store_n(&known, matmul::ByteDots::is_available() ? 1 : -1, __ATOMIC_RELAXED);
    if (__atomic_load_n(&known, __ATOMIC_RELAXED) > 0) return &matmul::kKernels<uint32_t, matmul::ByteDots>;
  }
#endif
  return &matmul::kKernels<uint32_t, matmul::WidenedBytes>;
}

// Turns [outer, depth, inner] bytes into [outer, ceil(depth / 4), inner] words.
template <class T>
MSCC_INLINE int bytes_to_words(Model&, const T* bytes, int32_t* words, int64_t outer, int64_t depth, int64_t inner, int64_t flips) {
  const uint32_t flip = flips ? matmul::kSignBits : 0;
  const uint8_t* from = reinterpret_cast<const uint8_t*>(bytes);
  uint32_t* to = reinterpret_cast<uint32_t*>(words);
  if (depth % 4 == 0) {
    depth *= outer;
    outer = 1;
  }
  for (int64_t index = 0; index < outer; ++index, from += depth * inner, to += ceil_div(depth, 4) * inner) {
    if (inner == 1) matmul::join_bytes(from, depth, flip, to);
    for (int64_t step = 0; inner > 1 && step < depth; step += 4) {
      matmul::interleave_bytes(from + step * inner, inner, depth - step, inner, flip, to + step / 4 * inner);
    }
  }
  return kOk;
}

// How a package holds a weight of bytes that is only read as the packed words of a right operand.
template <class T>
constexpr Packing byte_packing_of(int64_t depth, int64_t cols, bool has_column_lines, int64_t taps) {
  constexpr uint32_t kFlip = __is_same(T, uint8_t) ? matmul::kSignBits : 0;
  const int64_t bytes = packed_size<uint32_t>(ceil_div(depth, 4), cols) * 4;
  return {depth, cols, bytes, has_column_lines, taps, matmul::pack_byte_lines<kFlip>, matmul::unpack_byte_lines<kFlip>};
}

}  // namespace
}  // namespace mscc
