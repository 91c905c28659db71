// Multipliers add up the products of two slices, A and B, in the registers of a block's threads.
#pragma once

#include "../tensor_cores.h"
#include "slice.h"

namespace mscc {
namespace {
namespace gpu {

// Ordinary multiply-adds. The threads form a grid over the tile, in which a warp is four rows of eight.
template <class Sum, class A, class B>
class Fma {
 public:
  MSCC_DEVICE void add_products(SharedAddress a, SharedAddress b) {
    if constexpr (detail::kIsFloat<Sum>) {
      MSCC_UNROLL
      for (int step = 0; step < A::kDepth; step += kSteps) add_steps(a, b, step);
    } else {
      MSCC_KEEP_ROLLED
      for (int step = 0; step < A::kDepth; step += kSteps) add_steps(a, b, step);
    }
  }

  template <class Visit>
  MSCC_DEVICE void each_sum(Visit visit) const {
    MSCC_UNROLL
    for (int i = 0; i < Rows::kOwn; ++i) {
      MSCC_UNROLL
      for (int j = 0; j < Cols::kOwn; ++j) visit(Rows::line(thread_row(), i), Cols::line(thread_col(), j), sums_[i][j]);
    }
  }

 private:
  static constexpr int kSteps = sizeof(Sum) == 8 ? 2 : 4;
  static constexpr int kDown = A::kLines >= 4 * B::kLines ? 32 : B::kLines >= 4 * A::kLines ? A::kLines / 4 : 16;
  static constexpr int kAcross = kBlock / kDown;

  // One thread's lines of a slice. Each load takes several steps or several lines, whichever are adjacent.
  template <class S, int Threads>
  struct Share {
    using T = typename S::Element;
    static constexpr int kOwn = S::kLines / Threads, kAdjacent = S::kIsAlongDepth ? 1 : kOwn < kSteps ? kOwn : kSteps;

    static MSCC_DEVICE unsigned line(unsigned thread, int i) { return (i / kAdjacent * Threads + thread) * kAdjacent + i % kAdjacent; }

    static MSCC_DEVICE void read(Sum (&values)[kSteps][kOwn], SharedAddress slice, unsigned thread, int first) {
      constexpr int kWidth = S::kIsAlongDepth ? kSteps : kAdjacent;
      MSCC_UNROLL
      for (int i = 0; i < kOwn; i += kAdjacent) {
        MSCC_UNROLL
        for (int step = 0; step < kSteps; step += kWidth / kAdjacent) {
          const auto pack = load_shared<Vec<T, kWidth>>(slice + S::at(line(thread, i), first + step));
          MSCC_UNROLL
          for (int j = 0; j < kWidth; ++j) {
            Sum& value = S::kIsAlongDepth ? values[j][i] : values[step][i + j];
            if constexpr (std::is_class_v<T>) value = to_float(pack[j]);
            else value = pack[j];
          }
        }
      }
    }
  };
  using Rows = Share<A, kDown>;
  using Cols = Share<B, kAcross>;

  static MSCC_DEVICE unsigned thread_row() { return threadIdx.x % kBlock / (4 * kAcross) * 4 + threadIdx.x % kWarp / 8; }
  static MSCC_DEVICE unsigned thread_col() { return threadIdx.x / kWarp % (kAcross / 8) * 8 + threadIdx.x % 8; }

  MSCC_DEVICE void add_steps(SharedAddress a, SharedAddress b, int first) {
    Sum left[kSteps][Rows::kOwn], right[kSteps][Cols::kOwn];
    Rows::read(left, a, thread_row(), first);
    Cols::read(right, b, thread_col(), first);
    MSCC_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      MSCC_UNROLL
      for (int i = 0; i < Rows::kOwn; ++i) {
        MSCC_UNROLL
        for (int j = 0; j < Cols::kOwn; ++j) sums_[i][j] = multiply_add(left[step][i], right[step][j], sums_[i][j]);
      }
    }
  }

  Sum sums_[Rows::kOwn][Cols::kOwn] = {};
};

// A warp's registers for 16 lines by 32 bytes of a slice: one left operand of `mma.sync`, or two right ones.
template <class S, bool IsRight>
struct Fragment {
  using T = typename S::Element;
  using Operand = std::conditional_t<std::is_same_v<T, float>, Tf32, T>;
  // `ldmatrix` transposes pairs of bytes, so the fragment's halves then hold the even and the odd lines.
  static constexpr bool kIsInterleaved = sizeof(T) == 1 && !S::kIsAlongDepth;
  uint32_t words[4];

  static MSCC_DEVICE unsigned line(unsigned place) { return kIsInterleaved ? place % 8 * 2 + place / 8 : place; }

  MSCC_DEVICE void load(SharedAddress slice, unsigned first_line, unsigned first_step) {
    const unsigned lane = threadIdx.x % kWarp, matrix = lane / 8, row = lane % 8;
    const auto corner = [&](unsigned word, unsigned line, unsigned step) {
      return slice + S::at(first_line + line_half(word) * 8 + line, first_step + step_half(word) * S::kPack + step);
    };
    if constexpr (S::kIsAlongDepth) {
      load_matrices(words, corner(matrix, row, 0));
    } else if constexpr (sizeof(T) == 2) {
      load_matrices<true>(words, corner(matrix, 0, row));
    } else if constexpr (sizeof(T) == 4) {
      MSCC_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = load_shared<uint32_t>(corner(i, lane / 4, lane % 4));
    } else {
      uint32_t pairs[4];
      load_matrices<true>(pairs, slice + S::at(first_line, first_step + matrix / 2 * 16 + row / 2 * 4 + matrix % 2 * 2 + row % 2));
      MSCC_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = alternate_bytes(pairs[2 * step_half(i)], pairs[2 * step_half(i) + 1], line_half(i));
    }
    if constexpr (std::is_same_v<T, float>) {
      MSCC_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = to_tf32(detail::bit_cast<float>(words[i]));
    }
  }

 private:
  static MSCC_DEVICE unsigned line_half(unsigned word) { return IsRight ? word / 2 : word % 2; }
  static MSCC_DEVICE unsigned step_half(unsigned word) { return IsRight ? word % 2 : word / 2; }

  // Returns the even or the odd ones of eight bytes.
  static MSCC_DEVICE uint32_t alternate_bytes(uint32_t low, uint32_t high, unsigned odd) {
#ifdef __CUDACC__
    return __byte_perm(low, high, odd ? 0x7531 : 0x6420);
#else
    const auto two = [odd](uint32_t word) { return (word >> 8 * odd & 0xff) | (word >> (8 * odd + 8) & 0xff00); };
    return two(low) | two(high) << 16;
#endif
  }
};

// `mma.sync`, on 16-bit floats, bytes, or floats that are rounded to TF32. The warps form a grid over the tile.
template <class Sum, class A, class B>
class Mma {
 public:
  MSCC_DEVICE void add_products(SharedAddress a, SharedAddress b) {
    MSCC_UNROLL
    for (int step = 0; step < A::kDepth; step += 2 * A::kPack) {
      Left left[kRows];
      Right right[kCols];
      MSCC_UNROLL
      for (int i = 0; i < kRows; ++i) left[i].load(a, first_row(i), step);
      MSCC_UNROLL
      for (int j = 0; j < kCols; ++j) right[j].load(b, first_col(j), step);
      MSCC_UNROLL
      for (int n = 0; n < kProducts; ++n) {
        const uint32_t(&words)[4] = right[n / 2 % kCols].words;
        multiply_fragments<typename Left::Operand, typename Right::Operand>(sums_[n], left[n / 2 / kCols].words, words[n % 2 * 2], words[n % 2 * 2 + 1]);
      }
    }
  }

  template <class Visit>
  MSCC_DEVICE void each_sum(Visit visit) const {
    MSCC_UNROLL
    for (int n = 0; n < kProducts; ++n) {
      MSCC_UNROLL
      for (int i = 0; i < 4; ++i) {
        const unsigned row = i / 2 * 8 + threadIdx.x % kWarp / 4, col = n % 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
        visit(first_row(n / 2 / kCols) + Left::line(row), first_col(n / 2 % kCols) + Right::line(col), sums_[n][i]);
      }
    }
  }

 private:
  using Left = Fragment<A, false>;
  using Right = Fragment<B, true>;
  static constexpr int kDown = B::kLines == 16 ? 8 : A::kLines == 16 ? 1 : A::kLines > B::kLines ? 4 : 2;
  static constexpr int kAcross = kBlock / kWarp / kDown;
  static constexpr int kRows = A::kLines / kDown / 16, kCols = B::kLines / kAcross / 16, kProducts = kRows * kCols * 2;

  static MSCC_DEVICE unsigned first_row(int i) { return (threadIdx.x % kBlock / kWarp / kAcross * kRows + i) * 16; }
  static MSCC_DEVICE unsigned first_col(int j) { return (threadIdx.x / kWarp % kAcross * kCols + j) * 16; }

  Sum sums_[kProducts][4] = {};
};

// An older GPU lacks these instructions, and widens the same slices as it reads them.
template <class Sum, class A, class B>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
using TensorCores = Fma<Sum, A, B>;
#else
using TensorCores = Mma<Sum, A, B>;
#endif

}  // namespace gpu
}  // namespace
}  // namespace mscc
