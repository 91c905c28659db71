// Scans along the middle axis of [outer, length, inner].
//
// Each line is combined in order, so that its bits are NumPy's. Vector lanes and threads take different lines.
#pragma once

#include "../core/routines.h"

namespace mscc {
namespace {
namespace cpu {
namespace scanning {

constexpr int64_t kElementsPerThread = 1 << 15;
constexpr int kLanes = kVectorBytes / 4;
// So many rows at once hide a step's latency. More would evict one another where their stride is a power of two.
constexpr int kRows = 4;
// The states of so many columns stay in L1, while each row of them is a long run for the prefetcher.
constexpr int64_t kColumns = 512;

template <class Step, class = void>
constexpr bool kIsExtreme = false;
template <class Step>
constexpr bool kIsExtreme<Step, decltype(void(Step{}.best))> = true;

// The leader seldom changes, so most vectors need only be compared with it.
template <template <class> class Step, class T>
void extreme_of_row(const T* x, T* out, int64_t length) {
  Step<T> step;
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    Step<Vec<T, kLanes>> lanes;
    lanes.best = splat<kLanes>(step.best);
    if (reduce_logical_or(lanes.yields_to(load<kLanes>(x + i)))) {
      for (int lane = 0; lane < kLanes; ++lane) out[i + lane] = step(x[i + lane], T{});
    } else {
      store(out + i, lanes.best);
    }
  }
  for (; i < length; ++i) out[i] = step(x[i], T{});
}

// Four elements of each of four rows, with a row in each lane.
template <class T>
struct Square {
  Vec<T, kRows> lines[kRows];

  MSCC_INLINE Square(const T* x, int64_t stride)
      : lines{load<kRows>(x), load<kRows>(x + stride), load<kRows>(x + 2 * stride), load<kRows>(x + 3 * stride)} {
    transpose();
  }

  MSCC_INLINE void transpose() {
    const Vec<T, kRows> a = __builtin_shufflevector(lines[0], lines[1], 0, 4, 1, 5), b = __builtin_shufflevector(lines[2], lines[3], 0, 4, 1, 5);
    const Vec<T, kRows> c = __builtin_shufflevector(lines[0], lines[1], 2, 6, 3, 7), d = __builtin_shufflevector(lines[2], lines[3], 2, 6, 3, 7);
    lines[0] = __builtin_shufflevector(a, b, 0, 1, 4, 5);
    lines[1] = __builtin_shufflevector(a, b, 2, 3, 6, 7);
    lines[2] = __builtin_shufflevector(c, d, 0, 1, 4, 5);
    lines[3] = __builtin_shufflevector(c, d, 2, 3, 6, 7);
  }
};

template <template <class> class Step, class T>
void along_rows(const T* x, const T* y, T* out, Range rows, int64_t length) {
  int64_t at = rows.begin * length;
  const int64_t end = rows.end * length;
  if constexpr (kIsExtreme<Step<T>>) {
    for (; length >= 32 * kLanes && at < end; at += length) extreme_of_row<Step>(x + at, out + at, length);
  }
  for (; at + kRows * length <= end; at += kRows * length) {
    Step<Vec<T, kRows>> step;
    int64_t i = at;
    for (; i + kRows <= at + length; i += kRows) {
      Square<T> items(x + i, length);
      const Square<T> others(y + i, length);
#pragma GCC unroll 4
      for (int col = 0; col < kRows; ++col) items.lines[col] = step(items.lines[col], others.lines[col]);
      items.transpose();
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) store(out + i + row * length, items.lines[row]);
    }
    for (; i < at + length; ++i) {
      store_strided(out + i, length, step(load_strided<kRows>(x + i, length), load_strided<kRows>(y + i, length)));
    }
  }
  for (; at < end; at += length) scan_line<Step>(x + at, y + at, out + at, length, 1);
}

template <template <class> class Step, class T>
void down_columns(const T* x, const T* y, T* out, int64_t columns, int64_t length, int64_t stride) {
  // The vectors are as wide as a register once they are doubles.
  constexpr int L = kLanes / 2;
  using State = Step<Vec<T, L>>;
  union Slot {
    Slot() {}
    State step;
  } slots[kColumns / L];
  const int64_t whole = columns / L;
  const int rest = columns % L;
  for (int64_t i = 0; i < whole; ++i) new (&slots[i].step) State();
  for (int64_t row = 0; whole && row < length * stride; row += stride) {
    for (int64_t i = 0, at = row; i < whole; ++i, at += L) store(out + at, slots[i].step(load<L>(x + at), load<L>(y + at)));
  }
  // These may be the only columns, with nothing to hide a step's latency. So their state stays in a register.
  State last;
  for (int64_t at = whole * L; rest && at < length * stride; at += stride) {
    store_strided(out + at, 1, last(load_strided<L>(x + at, 1, rest), load_strided<L>(y + at, 1, rest)), rest);
  }
}

}  // namespace scanning

template <template <class> class Step, class T>
MSCC_INLINE int prefix_scan(Model& model, const T* x, const T* y, T* out, int64_t outer, int64_t length, int64_t inner) {
  using namespace scanning;
  const int64_t size = outer * length * inner;
  if (size == 0) return kOk;
  if (inner == 1) {
    model.threads.parallel(model.threads_for(size, kElementsPerThread, ceil_div(outer, kRows)), [=](int task, int tasks) {
      along_rows<Step>(x, y, out, partition(outer, task, tasks, kRows), length);
    });
    return kOk;
  }
  // Threads do not share a cache line of a row.
  const int64_t grain = kCacheLine / sizeof(T), units = ceil_div(inner, grain);
  model.threads.parallel(model.threads_for(size, kElementsPerThread, outer * units), [=](int task, int tasks) {
    const Range own = partition(outer * units, task, tasks);
    for (int64_t unit = own.begin, taken; unit < own.end; unit += taken) {
      const int64_t first = unit % units, at = unit / units * length * inner + first * grain;
      taken = min(min(own.end - unit, units - first), kColumns / grain);
      down_columns<Step>(x + at, y + at, out + at, min(taken * grain, inner - first * grain), length, inner);
    }
  });
  return kOk;
}

template <template <class> class Step, class T>
MSCC_INLINE int prefix_scan(Model& model, const T* x, T* out, int64_t outer, int64_t length, int64_t inner) {
  return cpu::prefix_scan<Step>(model, x, x, out, outer, length, inner);
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
