// Checks products with a narrow operand, in each format and on either side, against a naive loop.
// Usage: narrow_checks CASES THREADS. Every sum is exact in any order.
#include <stdio.h>

#include "mscc/cpu/gemm/gemm.h"
#include "mscc/cpu/gemm/narrow.h"
#include "mscc/cpu/pool.h"

using namespace mscc;

namespace {

int64_t below(int64_t count) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % count;
}

template <int N>
int64_t pick(const int (&choices)[N]) {
  return choices[below(N)];
}

// Exactly `size` elements, so that AddressSanitizer sees any overrun.
template <class T>
struct Array {
  explicit Array(int64_t size) : data(static_cast<T*>(calloc(size, sizeof(T)))) {}
  Array(const Array&) = delete;
  ~Array() { free(data); }
  T& operator[](int64_t index) const { return data[index]; }

  T* data;
};

uint16_t bfloat_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  return bits >> 16;
}

// For zero and normal numbers.
uint16_t half_bits(float value) {
  const int bits = bfloat_bits(value);
  return value == 0 ? 0 : (bits & 0x8000) | ((bits & 0x7fff) - (112 << 7)) << 3;
}

enum Kind { kBfloat, kHalf, kSigned, kUnsigned, kInt8Blocks, kInt4Blocks };

template <class Format>
NarrowArray plain(bool along_depth, int64_t width, const void* codes) {
  return along_depth ? narrow_array<Format, true>(width, codes) : narrow_array<Format, false>(width, codes);
}

// A narrow array, and the floats that it stands for.
struct Encoded {
  Encoded(Kind kind, bool along_depth, int64_t size, int64_t width)
      : values(size), codes(kind <= kHalf ? 2 * size : kind == kInt4Blocks ? size / 2 : size), scales(size / 32) {
    float scale = 1;
    for (int64_t i = 0; i < size; ++i) {
      if (kind >= kInt8Blocks && i % 32 == 0) scales[i / 32] = bfloat_bits(scale = pick({1, -1, 2, -3}));
      const int code = kind == kInt4Blocks ? below(16) - 8 : below(256) - (kind == kUnsigned ? 0 : 128);
      const uint16_t bits = kind == kHalf ? half_bits(code) : bfloat_bits(code);
      if (kind <= kHalf) memcpy(&codes[2 * i], &bits, 2);
      else if (kind == kInt4Blocks) codes[i / 32 * 16 + i % 16] |= (code + 8) << (i % 32 / 16 * 4);
      else codes[i] = code;
      values[i] = code * scale;
    }
    switch (kind) {
      case kBfloat: array = plain<matmul::Plain<bfloat>>(along_depth, width, codes.data); break;
      case kHalf: array = plain<matmul::Plain<half>>(along_depth, width, codes.data); break;
      case kSigned: array = plain<matmul::Plain<int8_t>>(along_depth, width, codes.data); break;
      case kUnsigned: array = plain<matmul::Plain<uint8_t>>(along_depth, width, codes.data); break;
      case kInt8Blocks: array = narrow_array<matmul::Int8Blocks<bfloat>, true>(width, codes.data, scales.data); break;
      case kInt4Blocks: array = narrow_array<matmul::Int4Blocks<bfloat>, true>(width, codes.data, scales.data); break;
    }
  }

  Array<float> values;
  Array<uint8_t> codes;
  Array<uint16_t> scales;
  NarrowArray array = {};
};

bool random_case_agrees(Threads threads) {
  const Kind kind = Kind(below(6));
  const bool is_left = below(3) == 0, along_depth = kind >= kInt8Blocks || below(2), has_epilogue = below(2);
  const int64_t batches = pick({1, 1, 1, 3}), copies = below(2) ? batches : 1;
  const int64_t others = pick({1, 1, 2, 3, 4, 7, 13, 30}), lines = pick({1, 2, 5, 16, 17, 64, 75, 131, 300, 1100});
  const int64_t k = lines * others > 2000 ? pick({1, 31, 64, 100}) : pick({1, 7, 32, 33, 96, 515, 1031, 2100, 4200});
  const int64_t padded = kind >= kInt8Blocks ? round_up(k, 32) : k;
  const int64_t width = along_depth ? padded : lines, line_stride = along_depth ? padded : 1, step_stride = along_depth ? 1 : lines;
  const Encoded narrow(kind, along_depth, copies * lines * padded, width);
  const Array<float> x(batches * others * k), c(batches * others * lines);
  for (int64_t i = 0; i < batches * others * k; ++i) x[i] = below(7) - 3;
  const bool is_dense = below(3);
  const int64_t x_line = is_dense ? k : 1, x_step = is_dense ? 1 : others, narrow_batch = copies > 1 ? lines * padded : 0;

  const BatchAxis axis = {batches, is_left ? narrow_batch : others * k, is_left ? others * k : narrow_batch};
  Matmul<float> p = {others, lines, k, {x.data, x_line, x_step}, {nullptr, step_stride, line_stride}};
  if (is_left) p = {lines, others, k, {nullptr, line_stride, step_stride}, {x.data, x_step, x_line}};
  (is_left ? p.a_prologue : p.b_prologue) = prologue(narrow.array, is_left != along_depth);
  p.batch = &axis, p.batch_rank = batches > 1;
  const auto epilogue = [&](const Tile<float>& tile) {
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      memcpy(&c[row * p.n + tile.cols.begin], tile.data + (row - tile.rows.begin) * tile.stride, 4 * matmul::length(tile.cols));
    }
  };
  Memory scratch;
  threads.count = 1 + below(threads.count);
  bool agrees = has_epilogue ? gemm_tiles(threads, scratch, p, epilogue) : gemm(threads, scratch, p, c.data);

  for (int64_t at = 0; at < batches * others * lines; ++at) {
    const int64_t batch = at / (others * lines), row = at / p.n % p.m, col = at % p.n;
    const float* const own = &narrow.values[batch * narrow_batch + (is_left ? row : col) * line_stride];
    const float* const other = &x[batch * others * k + (is_left ? col : row) * x_line];
    float sum = 0;
    for (int64_t step = 0; step < k; ++step) sum += own[step * step_stride] * other[step * x_step];
    agrees &= c[at] == sum;
  }
  if (!agrees) {
    printf("kind %d, left %d, along depth %d: %d of %d x %d x %d on %d threads\n", kind, is_left, along_depth, int(batches),
           int(p.m), int(k), int(p.n), threads.count);
  }
  return agrees;
}

}  // namespace

int main(int, char** arguments) {
  bool agrees = true;
  for (int left = atoi(arguments[1]); left; --left) agrees &= random_case_agrees({atoi(arguments[2]), shared_threads().run});
  return !agrees;
}
