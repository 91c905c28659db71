// Binary searches without branches, several at once so that their loads overlap.
#pragma once

#include "../../core/routines.h"

namespace mscc {
namespace {
namespace cpu {
namespace searching {

constexpr int kTogether = 8;
constexpr int64_t kSearchesPerThread = 1 << 11;

template <bool Right, class T>
void search_row(const T* wanted, int64_t count, const T* row, int64_t size, int64_t* places) {
  int64_t first = 0;
  for (; first + kTogether <= count; first += kTogether) {
    const T* const own = wanted + first;
    int64_t lows[kTogether] = {};
    for (int64_t rest = size + 1; rest > 1; rest -= rest / 2) {
      const int64_t half = rest / 2;
      const T* const probes = row + half - 1;
#pragma GCC unroll 8
      for (int i = 0; i < kTogether; ++i) lows[i] += half & -int64_t{Right ? probes[lows[i]] <= own[i] : probes[lows[i]] < own[i]};
    }
#pragma GCC unroll 8
    for (int i = 0; i < kTogether; ++i) places[first + i] = lows[i];
    // Those comparisons are right for all but a NaN.
    for (int i = 0; detail::kIsFloat<T> && i < kTogether; ++i) {
      if (own[i] != own[i]) places[first + i] = insertion_point(row, size, own[i], Right);
    }
  }
  for (; first < count; ++first) places[first] = insertion_point(row, size, wanted[first], Right);
}

}  // namespace searching

template <class T>
MSCC_INLINE int search_sorted(Model& model, const T* wanted, const T* sorted, int64_t* places, int64_t rows, int64_t count, int64_t size, bool right) {
  using namespace searching;
  const int64_t total = rows * count;
  if (total < kTogether) return mscc::search_sorted(model, wanted, sorted, places, rows, count, size, right);
  const auto search = right ? search_row<true, T> : search_row<false, T>;
  model.threads.parallel(model.threads_for(total, kSearchesPerThread, total), [=](int task, int tasks) {
    const Range own = partition(total, task, tasks);
    for (int64_t at = own.begin, row = at / count; at < own.end; at = ++row * count) {
      search(wanted + at, min(own.end, (row + 1) * count) - at, sorted + row * size, size, places + at);
    }
  });
  return kOk;
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
