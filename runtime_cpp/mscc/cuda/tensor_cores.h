// A warp's instructions for tensor cores: `ldmatrix` and `mma.sync`. All 32 lanes must call them together.
//
// With g = lane / 4 and t = lane % 4, and a depth that is counted in 32-bit words, every type has one layout:
//   a, 16 by 8:   (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   b, 8 by 8:    (t, g), (t + 4, g)
//   sums, 16 by 8: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
// Before sm_80, shuffles and ordinary arithmetic give the same sums, slowly.
#pragma once

#include "../math/elementwise.h"
#include "shared_memory.h"

namespace mscc {
namespace {
namespace gpu {

// A float with ten bits of fraction.
struct Tf32 {
  uint32_t bits;
};

// Rounds with ties away from zero.
MSCC_DEVICE uint32_t to_tf32(float x) {
  uint32_t bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
  bits = x != x ? 0x7fffe000 : (detail::bit_cast<uint32_t>(x) + 0x1000) & 0xffffe000;
#endif
  return bits;
}

// Loads four matrices of 8 rows of 16 bytes. Lanes 8i to 8i + 7 give the rows of matrix i, and each lane gets word t of
// its row g. If they are `Transposed`, it gets the 16-bit element g of rows 2t and 2t + 1.
template <bool Transposed = false>
MSCC_DEVICE void load_matrices(uint32_t (&words)[4], SharedAddress row) {
#ifdef __CUDACC__
#define MSCC_LOAD_MATRICES(form)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
               : "r"(row)                                                                \
               : "memory")
  if constexpr (Transposed) MSCC_LOAD_MATRICES(".trans");
  else MSCC_LOAD_MATRICES("");
#undef MSCC_LOAD_MATRICES
#else
  const int g = threadIdx.x % kWarp / 4, t = threadIdx.x % 4;
  if (row % 16) emulator::report_fault("a row for ldmatrix is misaligned");
  const auto& rows = emulator::from_all_lanes({row});
  for (int i = 0; i < 4; ++i) {
    const auto element = [&](int r) -> uint32_t { return load_shared<uint16_t>(rows[8 * i + r][0] + 2 * g); };
    words[i] = Transposed ? element(2 * t) | element(2 * t + 1) << 16 : load_shared<uint32_t>(rows[8 * i + g][0] + 4 * t);
  }
#endif
}

template <class T>
MSCC_DEVICE auto element_of_word(uint32_t word, int i) {
  if constexpr (std::is_same_v<T, Tf32>) return detail::bit_cast<float>(word & 0xffffe000);
  else if constexpr (sizeof(T) == 2) return to_float(T{static_cast<uint16_t>(word >> 16 * i)});
  else return int32_t{static_cast<T>(word >> 8 * i)};
}

// A kernel has hundreds of products, and nvcc would take a minute to inline this in each.
template <class A, class B, class Sum>
#ifdef __CUDACC__
__device__ __noinline__
#endif
Vec<Sum, 4> multiply_by_shuffles(Vec<Sum, 4> sums, Vec<uint32_t, 4> a, uint32_t b0, uint32_t b1) {
  const int g = threadIdx.x % kWarp / 4, t = threadIdx.x % 4;
  const uint32_t own[] = {a[0], a[1], a[2], a[3], b0, b1};
#ifdef __CUDACC__
  const auto from_lane = [&own](int lane, int word) { return __shfl_sync(~0u, own[word], lane); };
#else
  const auto from_lane = [&all = emulator::from_all_lanes(own)](int lane, int word) { return all[lane][word]; };
#endif
  MSCC_UNROLL
  for (int k = 0; k < 8; ++k) {
    const uint32_t left[] = {from_lane(g * 4 + k % 4, k / 4 * 2), from_lane(g * 4 + k % 4, k / 4 * 2 + 1)};
    const uint32_t right[] = {from_lane(t * 8 + k % 4, 4 + k / 4), from_lane(t * 8 + 4 + k % 4, 4 + k / 4)};
    MSCC_UNROLL
    for (int i = 0; i < 4; ++i) {
      MSCC_UNROLL
      for (int j = 0; j < int{4 / sizeof(A)}; ++j) {
        sums[i] = add(sums[i], element_of_word<A>(left[i / 2], j) * element_of_word<B>(right[i % 2], j));
      }
    }
  }
  return sums;
}

// Adds a product of 16 by 8. A and B are both `half`, `bfloat` or `Tf32`, with sums in float; or each is `int8_t` or
// `uint8_t`, with sums in int32_t that wrap.
template <class A, class B = A, class Sum>
MSCC_DEVICE void multiply_fragments(Sum (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  static_assert(sizeof(A) == 1 ? sizeof(B) == 1 && std::is_same_v<Sum, int32_t> : std::is_same_v<A, B> && std::is_same_v<Sum, float>);
#if __CUDA_ARCH__ >= 800
#define MSCC_MMA(form, sum)                                                                        \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  constexpr bool kIsSignedA = std::is_same_v<A, int8_t>, kIsSignedB = std::is_same_v<B, int8_t>;
  if constexpr (std::is_same_v<A, half>) MSCC_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  else if constexpr (std::is_same_v<A, bfloat>) MSCC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  else if constexpr (std::is_same_v<A, Tf32>) MSCC_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  else if constexpr (kIsSignedA && kIsSignedB) MSCC_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  else if constexpr (kIsSignedA) MSCC_MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
  else if constexpr (kIsSignedB) MSCC_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
  else MSCC_MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
#undef MSCC_MMA
#else
  const auto added = multiply_by_shuffles<A, B>(Vec<Sum, 4>{{sums[0], sums[1], sums[2], sums[3]}}, {{a[0], a[1], a[2], a[3]}}, b0, b1);
  MSCC_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = added[i];
#endif
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
