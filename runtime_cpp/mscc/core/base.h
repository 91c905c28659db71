// What every other runtime header builds on. Nothing in core/ or math/ needs an operating system.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MSCC_INLINE inline __attribute__((always_inline))

// For what GPU code calls too.
#ifdef __CUDACC__
#define MSCC_ANYWHERE __host__ __device__
#else
#define MSCC_ANYWHERE
#endif

// The unnamed namespace keeps two generated libraries apart when they are linked into one program.
namespace mscc {
namespace {

constexpr int64_t kCacheLine = 64;

MSCC_ANYWHERE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
MSCC_ANYWHERE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
MSCC_ANYWHERE constexpr int64_t round_down(int64_t a, int64_t b) { return a / b * b; }
MSCC_ANYWHERE constexpr int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
MSCC_ANYWHERE constexpr int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

template <class T>
MSCC_ANYWHERE MSCC_INLINE void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

// A position in memory, in the width that suits the processor.
#ifdef MSCC_FREESTANDING
using Offset = ptrdiff_t;
#else
using Offset = int64_t;
#endif

struct Range {
  Offset begin, end;
};

}  // namespace
}  // namespace mscc
