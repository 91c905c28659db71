// The two ways in which a block of attention.h multiplies: on tensor cores, and by FMA.
//
// A unit holds the block's own lines. It gives each thread kRows by kCols of a tile's scores, and kRows by kOwn of each
// weighted sum. The kLanes threads that share a row are neighbours in a warp. A score's products are added in the order
// of the depth, so it has the same bits in every kernel that computes it.
#pragma once

#include "tensor_cores.h"

namespace mscc {
namespace {
namespace gpu {

// A matrix whose rows are contiguous: queries, keys or values.
template <class T>
struct Lines {
  const T* data;
  int64_t stride;
  int width;
};

// Lines in shared memory, padded with zeros to `Width`. Their chunks of 16 bytes are swizzled, so that one chunk of
// eight neighbouring lines lies in different banks.
template <class T, int Width>
struct LineTile {
  static constexpr int kPack = 16 / sizeof(T), kChunks = Width / kPack, kPitch = (kChunks + 7) / 8 * 128;

  static MSCC_DEVICE SharedAddress at(SharedAddress tile, unsigned line, unsigned chunk) {
    return tile + line * kPitch + (chunk ^ line % 8) * 16;
  }

  // Starts to copy `Count` lines from `first`. Those from `end` on become zeros.
  template <int Count>
  static MSCC_DEVICE void fetch(SharedAddress tile, const Lines<T>& lines, int64_t first, int64_t end) {
    const auto each_chunk = [&](unsigned index, auto copy) {
      const unsigned line = index / kChunks, chunk = index % kChunks;
      const int rest = first + line < end ? lines.width - int(chunk) * kPack : 0;
      const int count = minimum(maximum(rest, 0), int{kPack});
      copy(at(tile, line, chunk), count ? lines.data + (first + line) * lines.stride + chunk * kPack : lines.data, count);
    };
    if (lines.stride % kPack == 0 && reinterpret_cast<uintptr_t>(lines.data) % 16 == 0) {
      MSCC_UNROLL
      for (unsigned base = 0; base < Count * kChunks; base += kBlock) {
        if (base + kBlock > Count * kChunks && base + threadIdx.x >= Count * kChunks) break;
        each_chunk(base + threadIdx.x, [](SharedAddress to, const T* from, int count) { copy_async<16>(to, from, count * sizeof(T)); });
      }
    } else {
      MSCC_KEEP_ROLLED
      for (unsigned index = threadIdx.x; index < Count * kChunks; index += kBlock) {
        each_chunk(index, [](SharedAddress to, const T* from, int count) {
          Vec<T, kPack> pack;
          MSCC_UNROLL
          for (int i = 0; i < kPack; ++i) pack[i] = i < count ? from[i] : T{};
          store_shared(to, pack);
        });
      }
    }
  }
};

// Rounds two floats into one word of T.
template <class T>
MSCC_DEVICE uint32_t rounded_pair(float low, float high) {
  uint32_t word;
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, half>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
  if constexpr (std::is_same_v<T, half>) word = to_half(low).bits | uint32_t{to_half(high).bits} << 16;
  else word = to_bfloat(low).bits | uint32_t{to_bfloat(high).bits} << 16;
#endif
  return word;
}

// A warp has 16 rows, whose lines stay in its registers. Floats are rounded to TF32.
template <class T, int Products, int Width, int Across>
class ScoresByMma {
 public:
  using Tile = LineTile<T, Width>;
  static constexpr int kDown = 128, kAcross = Across, kLanes = 4, kRows = 2, kCols = Across / 4, kOwn = Width / 4;
  static constexpr int kHeldBytes = 0;
  static constexpr bool kIsRounded = true;

  static MSCC_DEVICE int row(int i) { return threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4 + i * 8; }
  static MSCC_DEVICE int col(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }
  static MSCC_DEVICE int place(int i) { return col(i); }

  MSCC_DEVICE void hold(int product, const Lines<T>& lines, int64_t top, int64_t end) {
    Tile::template fetch<kDown>(shared_memory(), lines, top, end);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    const unsigned lane = threadIdx.x % kWarp;
    MSCC_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      load_operands(held_[product][step], Tile::at(shared_memory(), threadIdx.x / kWarp * 16 + lane % 16, 2 * step + lane / 16));
    }
    __syncthreads();
  }

  MSCC_DEVICE void multiply(int product, SharedAddress tile, float (&scores)[kRows][kCols]) const {
    const unsigned lane = threadIdx.x % kWarp;
    MSCC_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      MSCC_UNROLL
      for (int pair = 0; pair < Across / 16; ++pair) {
        uint32_t b[4];
        load_operands(b, Tile::at(tile, pair * 16 + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
        add_product(scores, 2 * pair, held_[product][step], b[0], b[1]);
        add_product(scores, 2 * pair + 1, held_[product][step], b[2], b[3]);
      }
    }
  }

  // The sums of one `mma` lie as the left operand of the next wants them, so the weights never leave their thread.
  static MSCC_DEVICE void add_weighted(const float (&weights)[kRows][kCols], SharedAddress tile, float (&totals)[kRows][kOwn]) {
    const unsigned lane = threadIdx.x % kWarp;
    if constexpr (kIsTf32) {
      MSCC_UNROLL
      for (int step = 0; step < Across / 8; ++step) {
        // Both operands take the even columns first, and then the odd ones.
        uint32_t a[4];
        MSCC_UNROLL
        for (int i = 0; i < 4; ++i) a[i] = to_tf32(weights[i % 2][2 * step + i / 2]);
        MSCC_UNROLL
        for (int group = 0; group < Width / 8; ++group) {
          const auto b = [&](int i) { return to_tf32(load_shared<float>(Tile::at(tile, col(2 * step + i), 2 * group + lane / 16) + lane / 4 % 4 * 4)); };
          add_product(totals, group, a, b(0), b(1));
        }
      }
    } else {
      MSCC_UNROLL
      for (int step = 0; step < Across / 16; ++step) {
        uint32_t a[4], b[4];
        MSCC_UNROLL
        for (int i = 0; i < 4; ++i) a[i] = rounded_pair<T>(weights[i % 2][4 * step + i / 2 * 2], weights[i % 2][4 * step + i / 2 * 2 + 1]);
        MSCC_UNROLL
        for (int pair = 0; pair < Width / 16; ++pair) {
          load_matrices<true>(b, Tile::at(tile, step * 16 + lane % 16, 2 * pair + lane / 16));
          add_product(totals, 2 * pair, a, b[0], b[1]);
          add_product(totals, 2 * pair + 1, a, b[2], b[3]);
        }
      }
    }
  }

 private:
  static_assert(Width % 16 == 0 && Across % 16 == 0);
  static constexpr bool kIsTf32 = std::is_same_v<T, float>;
  static constexpr int kSteps = Tile::kChunks / 2;

  static MSCC_DEVICE void load_operands(uint32_t (&words)[4], SharedAddress row) {
    load_matrices(words, row);
    MSCC_UNROLL
    for (int i = 0; i < 4; ++i) words[i] = kIsTf32 ? to_tf32(detail::bit_cast<float>(words[i])) : words[i];
  }

  // Adds to one group of eight columns.
  template <int Count>
  static MSCC_DEVICE void add_product(float (&all)[kRows][Count], int group, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    float sums[] = {all[0][2 * group], all[0][2 * group + 1], all[1][2 * group], all[1][2 * group + 1]};
    multiply_fragments<std::conditional_t<kIsTf32, Tf32, T>>(sums, a, b0, b1);
    MSCC_UNROLL
    for (int i = 0; i < 4; ++i) all[i / 2][2 * group + i % 2] = sums[i];
  }

  uint32_t held_[Products][kSteps][4];
};

// A warp is four rows of eight threads, each with `Rows` rows of scores. The block's own lines stay in shared memory.
template <class T, int Products, int Width, int Across, int Rows>
class ScoresByFma {
 public:
  using Tile = LineTile<T, Width>;
  static constexpr int kDown = 32 * Rows, kAcross = Across, kLanes = 8, kRows = Rows, kCols = Across / 8, kOwn = Width / 8;
  static constexpr int kHeldBytes = Products * kDown * Tile::kPitch;
  static constexpr bool kIsRounded = false;

  static MSCC_DEVICE int row(int i) { return (threadIdx.x / kWarp * Rows + i) * 4 + threadIdx.x % kWarp / 8; }
  static MSCC_DEVICE int col(int i) { return i * 8 + threadIdx.x % 8; }
  static MSCC_DEVICE int place(int i) { return col(i / 4) * 4 + i % 4; }

  // They arrive along with the first tile.
  MSCC_DEVICE void hold(int product, const Lines<T>& lines, int64_t top, int64_t end) {
    Tile::template fetch<kDown>(held(product), lines, top, end);
  }

  MSCC_DEVICE void multiply(int product, SharedAddress tile, float (&scores)[kRows][kCols]) const {
    MSCC_KEEP_ROLLED
    for (int first = 0; first < Tile::kPitch; first += 128) {
      MSCC_UNROLL
      for (int chunk = 0; chunk < 8; ++chunk) {
        Pack a[kRows];
        MSCC_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = load_shared<Pack>(Tile::at(held(product) + first, row(i), chunk));
        MSCC_UNROLL
        for (int j = 0; j < kCols; ++j) {
          const Pack b = load_shared<Pack>(Tile::at(tile + first, col(j), chunk));
          MSCC_UNROLL
          for (int i = 0; i < 4 * kRows; ++i) scores[i % kRows][j] = multiply_add(a[i % kRows][i / kRows], b[i / kRows], scores[i % kRows][j]);
        }
      }
    }
  }

  static MSCC_DEVICE void add_weighted(const float (&weights)[kRows][kCols], SharedAddress tile, float (&totals)[kRows][kOwn]) {
    MSCC_KEEP_ROLLED
    for (int lane = 0; lane < kLanes; ++lane) {
      MSCC_UNROLL
      for (int j = 0; j < kCols; ++j) {
        float a[kRows];
        MSCC_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = __shfl_sync(~0u, weights[i][j], lane, kLanes);
        MSCC_UNROLL
        for (int pack = 0; pack < kOwn / 4; ++pack) {
          const Pack b = load_shared<Pack>(Tile::at(tile, j * 8 + lane, col(pack)));
          MSCC_UNROLL
          for (int i = 0; i < 4 * kRows; ++i) totals[i / 4][4 * pack + i % 4] = multiply_add(a[i / 4], b[i % 4], totals[i / 4][4 * pack + i % 4]);
        }
      }
    }
  }

 private:
  static_assert(Width % 32 == 0 && Across % 8 == 0 && std::is_same_v<T, float>);
  using Pack = Vec<float, 4>;

  static MSCC_DEVICE SharedAddress held(int product) { return shared_memory() + product * kDown * Tile::kPitch; }
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
