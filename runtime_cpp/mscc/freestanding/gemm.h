// The matmul of a processor without vectors. A block of sums stays in registers, so that each load serves several.
//
// Either operand is a set of lines along the depth: the rows of the left one, and the columns of the right one.
#pragma once

#include "../core/matmul.h"
#include "../core/model.h"
#include "../math/basic.h"

namespace mscc {
namespace {
namespace scalar {

// `mscc/primitives/packing.py` packs a right operand in panels of this many columns.
constexpr int kPanel = 4;
// A computed operand is made so many steps at a time, and so many columns of the result share each such patch.
constexpr int kPatchDepth = 32, kTileCols = 32;

// A stride that is part of the type, so that it becomes part of the instructions.
template <int N>
struct Fixed {
  constexpr operator Offset() const { return N; }
};

template <class T, class LineStride, class Step>
struct Lines {
  const T* data;
  [[no_unique_address]] LineStride stride;
  [[no_unique_address]] Step step;

  MSCC_INLINE Lines from(Offset line) const { return {data + line * stride, stride, step}; }
};

struct Plain {
  template <class T>
  static MSCC_INLINE T step(T a, T b, T sum) {
    return multiply_add(a, b, sum);
  }
};

// Multiplies words of four unsigned bytes by words of four signed ones.
struct Bytes {
#ifdef __ARM_FEATURE_SIMD32
  static MSCC_INLINE int32_t step(int32_t a, int32_t b, int32_t sum) {
    int32_t a_even, a_odd, b_even, b_odd;
    asm("uxtb16 %0, %1" : "=r"(a_even) : "r"(a));
    asm("sxtb16 %0, %1" : "=r"(b_even) : "r"(b));
    asm("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a_even), "r"(b_even));
    asm("uxtb16 %0, %1, ror #8" : "=r"(a_odd) : "r"(a));
    asm("sxtb16 %0, %1, ror #8" : "=r"(b_odd) : "r"(b));
    asm("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a_odd), "r"(b_odd));
    return sum;
  }
#else
  static MSCC_INLINE int32_t step(int32_t a, int32_t b, int32_t sum) {
    int32_t dot = 0;
#pragma GCC unroll 4
    for (int shift = 0; shift < 32; shift += 8) dot += uint8_t(a >> shift) * int8_t(b >> shift);
    return add(sum, dot);
  }
#endif
};

// Multiplies `Rows` lines of `a` by `Cols` lines of `b`, into a block of a tile's sums or onto it. Every matmul of a
// program with these kinds of strides shares the code.
template <class Product, int Rows, int Cols, class T, class A, class B>
__attribute__((noinline)) void multiply_block(A a, B b, Offset depth, T* sums, bool is_first) {
  T totals[Rows][Cols];
#pragma GCC unroll 16
  for (int at = 0; at < Rows * Cols; ++at) totals[at / Cols][at % Cols] = 0;
  const auto step = [&](Offset ahead) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int at = 0; at < Rows * Cols; ++at) {
      const int row = at / Cols, col = at % Cols;
      totals[row][col] = Product::step(a.data[row * a.stride + ahead * a.step], b.data[col * b.stride + ahead * b.step], totals[row][col]);
    }
  };
  // A single line of floats has too little work in a step to hide the loop's own instructions.
  if constexpr (Rows * Cols == kPanel && __is_same(T, float)) {
    for (; depth > 3; depth -= 4, a.data += 4 * a.step, b.data += 4 * b.step) step(0), step(1), step(2), step(3);
  }
  for (; depth > 0; --depth, a.data += a.step, b.data += b.step) step(0);
#pragma GCC unroll 16
  for (int at = 0; at < Rows * Cols; ++at) {
    T& sum = sums[at / Cols * kTileCols + at % Cols];
    sum = is_first ? totals[at / Cols][at % Cols] : add(sum, totals[at / Cols][at % Cols]);
  }
}

template <class T, class LineStride, class Step>
struct Stored {
  static constexpr bool kIsComputed = false;
  Lines<T, LineStride, Step> all;

  MSCC_INLINE auto lines(Offset matrix, Range lines, Range steps, T*) const {
    return Lines<T, LineStride, Step>{all.data + matrix + lines.begin * all.stride + steps.begin * all.step, all.stride, all.step};
  }
};

template <class T, class LineStride, class Step>
MSCC_INLINE Stored<T, LineStride, Step> stored(const T* data, LineStride stride, Step step) {
  return {{data, stride, step}};
}

// Each whole panel is [depth, kPanel]. So is the last one, which zeros fill.
template <class T>
struct Packed {
  static constexpr bool kIsComputed = false;
  const T* data;
  Offset depth;

  MSCC_INLINE auto lines(Offset, Range lines, Range steps, T*) const {
    return Lines<T, Fixed<1>, Fixed<kPanel>>{data + lines.begin * depth + steps.begin * kPanel, {}, {}};
  }
};

// `fill` writes a Patch of a row-major array whose rows are `width` long. Those are the lines, or else the steps.
template <class T, bool HasLineRows, class Fill>
struct Computed {
  static constexpr bool kIsComputed = true;
  Offset width;
  Fill fill;

  MSCC_INLINE auto lines(Offset matrix, Range lines, Range steps, T* room) const {
    const Offset first = matrix ? matrix / width : 0;
    if constexpr (HasLineRows) {
      fill(Patch<T>{{first + lines.begin, first + lines.end}, steps, room, kPatchDepth});
      return Lines<T, Fixed<kPatchDepth>, Fixed<1>>{room, {}, {}};
    } else {
      fill(Patch<T>{{first + steps.begin, first + steps.end}, lines, room, kPanel});
      return Lines<T, Fixed<1>, Fixed<kPanel>>{room, {}, {}};
    }
  }
};

template <class T, bool HasLineRows, class Fill>
MSCC_INLINE Computed<T, HasLineRows, Fill> computed(Offset width, Fill fill) {
  return {width, fill};
}

// The sizes of one matrix of a batch, the offsets of its operands, and the rows of the result that come before it.
struct Problem {
  Offset m, n, k, a_offset, b_offset, first_row;
};

MSCC_INLINE Range part_from(Offset begin, Offset length, Offset end) { return {begin, end - begin < length ? end : begin + length}; }

// Only floats have the registers for a block of several rows and several columns.
template <class Product, int MaxRows, class T, class A, class B>
MSCC_INLINE void multiply_panel(A a, B b, Offset rows, Offset cols, Offset depth, T* sums, bool is_first) {
  if constexpr (MaxRows == kPanel && __is_same(T, float)) {
    if (rows == kPanel && cols == kPanel) return multiply_block<Product, kPanel, kPanel>(a, b, depth, sums, is_first);
  }
  if (cols == kPanel) {
    for (Offset row = 0; row < rows; ++row) multiply_block<Product, 1, kPanel>(a.from(row), b, depth, sums + row * kTileCols, is_first);
  } else if (MaxRows == kPanel && rows == kPanel) {
    for (Offset col = 0; col < cols; ++col) multiply_block<Product, kPanel, 1>(a, b.from(col), depth, sums + col, is_first);
  } else {
    for (Offset row = 0; row < rows; ++row) {
      for (Offset col = 0; col < cols; ++col) multiply_block<Product, 1, 1>(a.from(row), b.from(col), depth, sums + row * kTileCols + col, is_first);
    }
  }
}

// Hands the result to finish(tile), `MaxRows` rows at a time. `HasWholePanels` promises that kPanel divides `n`.
template <class T, class Product, int MaxRows, bool HasWholePanels, class A, class B, class Finish>
MSCC_KERNEL void multiply(const Problem& problem, A a, B b, Finish finish) {
  constexpr bool kIsChunked = A::kIsComputed || B::kIsComputed;
  T sums[MaxRows * kTileCols], a_room[A::kIsComputed ? kPanel * kPatchDepth : 1], b_room[B::kIsComputed ? kPanel * kPatchDepth : 1];
  for (Offset first_row = 0; first_row < problem.m; first_row += MaxRows) {
    const Range rows = MaxRows == 1 ? Range{first_row, first_row + 1} : part_from(first_row, MaxRows, problem.m);
    for (Offset first_col = 0; first_col < problem.n; first_col += kTileCols) {
      const Range cols = part_from(first_col, kTileCols, problem.n);
      Range steps = {0, 0};
      do {  // With no depth at all, this writes the zeros.
        steps = kIsChunked ? part_from(steps.end, kPatchDepth, problem.k) : Range{0, problem.k};
        const auto left = a.lines(problem.a_offset, rows, steps, a_room);
        for (Offset col = cols.begin; col < cols.end; col += kPanel) {
          const Range panel = HasWholePanels ? Range{col, col + kPanel} : part_from(col, kPanel, cols.end);
          const auto right = b.lines(problem.b_offset, panel, steps, b_room);
          multiply_panel<Product, MaxRows>(left, right, rows.end - rows.begin, panel.end - panel.begin, steps.end - steps.begin,
                                           sums + (col - cols.begin), steps.begin == 0);
        }
      } while (steps.end < problem.k);
      finish(Tile<T>{{problem.first_row + rows.begin, problem.first_row + rows.end}, cols, sums, kTileCols});
    }
  }
}

// Finishes a tile by storing it in a row-major result.
template <class T>
struct Into {
  T* result;
  Offset width;

  MSCC_INLINE void operator()(const Tile<T>& tile) const {
    for (Offset row = tile.rows.begin; row < tile.rows.end; ++row) {
      const T* const sums = tile.data + (row - tile.rows.begin) * tile.stride;
      for (Offset col = tile.cols.begin; col < tile.cols.end; ++col) result[row * width + col] = sums[col - tile.cols.begin];
    }
  }
};

}  // namespace scalar

// Turns [outer, depth, inner] bytes into [outer, ceil(depth / 4), inner] words.
template <class T>
int bytes_to_words(Model&, const T* bytes, int32_t* words, Offset outer, Offset depth, Offset inner, bool flips) {
  const uint8_t flip = flips ? 0x80 : 0;
  for (Offset block = 0; block < outer; ++block, bytes += depth * inner) {
    for (Offset step = 0; step < depth; step += 4) {
      for (Offset at = 0; at < inner; ++at) {
        uint32_t word = 0;
        for (Offset byte = 0; byte < 4 && step + byte < depth; ++byte) word |= uint32_t(uint8_t(bytes[(step + byte) * inner + at]) ^ flip) << 8 * byte;
        *words++ = int32_t(word);
      }
    }
  }
  return kOk;
}

}  // namespace
}  // namespace mscc
