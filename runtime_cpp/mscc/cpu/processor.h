// Which instruction sets this processor runs. Only a shipped library can meet one that it was not built for.
#pragma once

#include "../core/base.h"

// For what must run even on a processor that the rest of the library was not built for.
#if defined(__x86_64__) && !defined(MSCC_CUDA)
#define MSCC_ASKS_CPU
#define MSCC_ANY_CPU __attribute__((target("no-avx,no-bmi,no-bmi2")))
#else
#define MSCC_ANY_CPU
#endif

namespace mscc {
namespace {

// The levels of the x86-64 psABI that mscc builds for.
enum CpuLevel : int { kBaseline = 1, kAvx2 = 3, kAvx512 = 4 };

#ifdef MSCC_ASKS_CPU

// The compilers' own `__builtin_cpu_supports` does not know every feature of a level.
MSCC_ANY_CPU inline CpuLevel ask_processor() {
  uint32_t last_leaf, basic, extended, recent, saved, a, b, c, d;
  __asm__("cpuid" : "=a"(last_leaf), "=b"(b), "=c"(c), "=d"(d) : "a"(0), "c"(0));
  if (last_leaf < 7) return kBaseline;
  __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(basic), "=d"(d) : "a"(1), "c"(0));
  __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(extended), "=d"(d) : "a"(0x80000001), "c"(0));
  __asm__("cpuid" : "=a"(a), "=b"(recent), "=c"(c), "=d"(d) : "a"(7), "c"(0));

  // SSE3, SSSE3, FMA, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C; LZCNT; BMI1, AVX2 and BMI2.
  constexpr uint32_t kBasic = 1 | 1 << 9 | 1 << 12 | 3 << 19 | 3 << 22 | 7 << 27, kExtended = 1 << 5;
  constexpr uint32_t kRecent = 1 << 3 | 1 << 5 | 1 << 8;
  constexpr uint32_t kWide = 3 << 16 | 1 << 28 | 3u << 30;  // AVX-512 F, DQ, CD, BW and VL.
  if ((~basic & kBasic) || (~extended & kExtended) || (~recent & kRecent)) return kBaseline;

  // The operating system must also save the wide registers.
  constexpr uint32_t kSavesAvx = 0x06, kSavesAvx512 = 0xe6;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (~saved & kSavesAvx) return kBaseline;
#ifdef __APPLE__
  saved |= kSavesAvx512;  // macOS starts to save those registers at their first use.
#endif
  return (~saved & kSavesAvx512) || (~recent & kWide) ? kAvx2 : kAvx512;
}

// Asks once, since in a virtual machine each question takes many microseconds.
MSCC_ANY_CPU inline CpuLevel processor_level() {
  static int known;
  if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) __atomic_store_n(&known, ask_processor(), __ATOMIC_RELAXED);
  return static_cast<CpuLevel>(__atomic_load_n(&known, __ATOMIC_RELAXED));
}

#endif

// Returns what keeps this processor from running the file that includes this one, or null.
MSCC_ANY_CPU inline const char* processor_problem() {
#if defined(MSCC_ASKS_CPU) && defined(__AVX2__)
  if (processor_level() < kAvx2) return "this processor lacks AVX2; compile again with --cpu portable, or --cpu sse2";
#ifdef __AVX512BW__
  if (processor_level() < kAvx512) return "this processor lacks AVX-512; compile again with --cpu portable, or --cpu avx2";
#endif
#endif
  return nullptr;
}

}  // namespace
}  // namespace mscc
