// What the threads of a kernel do together. A team is a block, or a power of two of neighbouring lanes of a warp.
#pragma once

#include "../math/basic.h"
#include "platform.h"

namespace mscc {
namespace {

// Neighbouring elements that one instruction moves.
template <class T, int L>
struct alignas(sizeof(T) * L < 16 ? sizeof(T) * L : 16) Vec {
  T lanes[L];
  MSCC_DEVICE T& operator[](int64_t lane) { return lanes[lane]; }
  MSCC_DEVICE T operator[](int64_t lane) const { return lanes[lane]; }
};

template <class V>
MSCC_DEVICE V* aligned_as(const void* data) {
#ifndef __CUDACC__
  if (reinterpret_cast<uintptr_t>(data) % alignof(V)) emulator::report_fault("a wide load or store is misaligned");
#endif
  return static_cast<V*>(const_cast<void*>(data));
}

template <int L, class T>
MSCC_DEVICE Vec<T, L> load(const T* from) {
  return *aligned_as<const Vec<T, L>>(from);
}

template <int L, class T>
MSCC_DEVICE void store(T* to, Vec<T, L> values) {
  *aligned_as<Vec<T, L>>(to) = values;
}

namespace gpu {

// It keeps every bit, which a 16-bit float's way through a register would not.
template <class T>
MSCC_DEVICE void copy_element(T* to, const T* from) { *to = *from; }

MSCC_DEVICE int64_t thread_in_block() { return threadIdx.x; }
MSCC_DEVICE int64_t block_in_grid() { return blockIdx.x; }
MSCC_DEVICE int64_t thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }
MSCC_DEVICE int64_t threads_in_grid() { return gridDim.x * blockDim.x; }

// The team of a persistent kernel is one thread, a block, or the whole grid, which has at most so many threads.
constexpr int kGrid = 1 << 17;

template <int Team>
MSCC_DEVICE int64_t member_of() { return Team == kGrid ? thread_in_grid() : Team > 1 ? thread_in_block() : 0; }

template <int Team>
MSCC_DEVICE int64_t members_of() { return Team == kGrid ? threads_in_grid() : Team; }

// Shuffles move 32 or 64 bits.
template <class T>
MSCC_DEVICE auto widened(T x) {
  if constexpr (sizeof(T) < 4) return int{x};
  else return x;
}

template <int Size>
MSCC_DEVICE unsigned lanes_of_team() {
  return (~0u >> (kWarp - Size)) << (threadIdx.x % kWarp / Size * Size);
}

// Combines the values of a team in a fixed order. Every member must call it, and all get the same bits.
template <int Size, class T, class Combine>
MSCC_DEVICE T team_reduce(T value, Combine combine) {
  if constexpr (Size > kWarp) {
    static_assert(Size == kBlock);
    MSCC_SHARED(T, totals, kBlock / kWarp);
    value = team_reduce<kWarp>(value, combine);
    if (threadIdx.x % kWarp == 0) totals[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = totals[0];
    MSCC_UNROLL
    for (int warp = 1; warp < kBlock / kWarp; ++warp) value = combine(value, T(totals[warp]));
    __syncthreads();
  } else if constexpr (Size > 1) {
    const unsigned team = lanes_of_team<Size>();
    MSCC_UNROLL
    for (int distance = Size / 2; distance; distance /= 2) {
      value = combine(value, T(__shfl_down_sync(team, widened(value), distance, Size)));
    }
    value = T(__shfl_sync(team, widened(value), 0, Size));
  }
  return value;
}

#define MSCC_TEAM_REDUCTION(combine)                                             \
  template <int Size, class T>                                                   \
  MSCC_DEVICE T team_##combine(T value) {                                        \
    return team_reduce<Size>(value, [](T a, T b) { return mscc::combine(a, b); }); \
  }

MSCC_TEAM_REDUCTION(add) MSCC_TEAM_REDUCTION(multiply) MSCC_TEAM_REDUCTION(maximum) MSCC_TEAM_REDUCTION(minimum)
MSCC_TEAM_REDUCTION(logical_and) MSCC_TEAM_REDUCTION(logical_or)

}  // namespace gpu
}  // namespace
}  // namespace mscc
