// How a slice of a GEMM's operand lies in shared memory. Loaders write it, and multipliers read it.
//
// An operand's lines are the rows of a, or the columns of b. Its steps run along the depth.
#pragma once

#include "../shared_memory.h"

namespace mscc {
namespace {
namespace gpu {

// A slice keeps the major order that its operand has in memory: its rows are lines if it is `AlongDepth`, and
// otherwise steps. A row consists of chunks of 16 bytes.
template <class T, int Lines, int Depth, bool AlongDepth>
struct Slice {
  using Element = T;
  static constexpr bool kIsAlongDepth = AlongDepth;
  static constexpr int kLines = Lines, kDepth = Depth, kPack = 16 / sizeof(T), kBytes = Lines * Depth * sizeof(T);
  static constexpr int kRows = AlongDepth ? Lines : Depth, kChunks = (AlongDepth ? Depth : Lines) / kPack;

  // The swizzle puts one chunk of eight rows in different banks. Where TF32 reads across the lines, it does so for
  // two chunks of four rows.
  static MSCC_DEVICE SharedAddress at(unsigned line, unsigned step) {
    constexpr unsigned kPeriod = kChunks < 8 ? kChunks : 8, kSpread = !AlongDepth && sizeof(T) == 4 ? 2 : 1;
    const unsigned row = AlongDepth ? line : step, byte = (AlongDepth ? step : line) * unsigned{sizeof(T)};
    return row * kChunks * 16 + (byte ^ (row / (8 / kPeriod) * kSpread % kPeriod * 16));
  }
};

}  // namespace gpu
}  // namespace
}  // namespace mscc
