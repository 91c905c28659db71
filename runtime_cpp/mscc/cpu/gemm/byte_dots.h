// The innermost step of a product of 8-bit integers, for each kind of processor. All give the same bits.
//
// A 32-bit lane holds four bytes. `add` adds to each lane of `sums` the four products of its unsigned bytes in `a` with
// its signed bytes in `b`. No `--cpu` level includes the dot-product instructions, so they are written in assembly, and
// `is_available` asks for them at run time.
#pragma once

#include "../processor.h"
#include "kernel.h"

#if defined(__aarch64__) && defined(__linux__) && __STDC_HOSTED__
#include <sys/auxv.h>
#define MSCC_ASKS_AUXV
#endif

namespace mscc {
namespace {
namespace matmul {

using ByteWords = Register<uint32_t>;

// Multiplies the even bytes and the odd ones in 16-bit lanes. `pmaddubsw` would be quicker, but it saturates.
struct WidenedBytes {
  using Signed = Register<int16_t>;
  using Unsigned = Register<uint16_t>;

  static MSCC_INLINE ByteWords add_pairs(Signed a, Signed b) {
#ifdef __SSE2__
    if constexpr (kRegisterBytes == kVectorBytes) return multiply_and_add_pairs(a, b);
#endif
    const ByteWords products = (ByteWords)(a * b);  // Each fits in 16 bits.
    return (ByteWords)(((Register<int32_t>)(products << 16) >> 16) + ((Register<int32_t>)products >> 16));
  }

  static MSCC_INLINE ByteWords add(ByteWords a, ByteWords b, ByteWords sums) {
    const ByteWords even = add_pairs((Signed)((Unsigned)a & 0xff), (Signed)((Unsigned)b << 8) >> 8);
    return sums + even + add_pairs((Signed)((Unsigned)a >> 8), (Signed)b >> 8);
  }

#ifdef __SSE2__
  template <class V>
  static MSCC_INLINE ByteWords multiply_and_add_pairs(V a, V b) {
#ifdef __AVX__
    __asm__("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
#else
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
#endif
    return (ByteWords)a;
  }
#endif
};

#if defined(MSCC_ASKS_CPU) && defined(__AVX2__)
#define MSCC_BYTE_DOTS

// VNNI, in the encoding of AVX-512 or in that of AVX.
struct ByteDots {
  template <class V>
  static MSCC_INLINE V add(V a, V b, V sums) {
#if MSCC_AVX512
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
    return sums;
  }

  static bool is_available() {
    uint32_t a, b, c, d;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(7), "c"(0));
    if (kVectorBytes == 64) return c >> 11 & 1;
    if (a < 1) return false;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(7), "c"(1));
    return a >> 4 & 1;
  }
};

#elif defined(__aarch64__) && (defined(__ARM_FEATURE_DOTPROD) || defined(MSCC_ASKS_AUXV))
#define MSCC_BYTE_DOTS

// `sdot` takes signed bytes on both sides, so `a` goes in as a - 128. The rows of a tile share the correction.
struct ByteDots {
  template <class V>
  static MSCC_INLINE V signed_dots(V a, V b, V sums) {
    // An assembler for ARMv8.0 refuses the instruction by name, so it is encoded from the numbers of the registers.
    __asm__(
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".set .Lmscc_v\\n, \\n\n"
        ".endr\n"
        ".inst 0x4e809400 | .Lmscc_%0 | (.Lmscc_%1 << 5) | (.Lmscc_%2 << 16)"
        : "+w"(sums)
        : "w"(a), "w"(b));
    return sums;
  }

  template <class V>
  static MSCC_INLINE V add(V a, V b, V sums) {
    const V least = V{} + 0x80808080u;
    return signed_dots(a ^ least, b, sums) - signed_dots(least, b, V{});
  }

  static bool is_available() {
#ifdef __ARM_FEATURE_DOTPROD
    return true;
#else
    return getauxval(AT_HWCAP) >> 20 & 1;  // HWCAP_ASIMDDP.
#endif
  }
};

#endif

}  // namespace matmul
}  // namespace
}  // namespace mscc
