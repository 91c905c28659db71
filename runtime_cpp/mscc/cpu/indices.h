// Checks indices, makes them from masks, counts them, and finds each one's largest update.
#pragma once

#include "../core/routines.h"

namespace mscc {
namespace {
namespace cpu {
namespace indexing {

constexpr int64_t kElementsPerThread = 1 << 16;
constexpr int kLanes = kVectorBytes / 8;
// Fewer indices than this are checked in line.
constexpr int64_t kMinVectorized = 32;

// Tells whether all are in range, from sign bits alone: not every instruction set compares 64-bit integers.
template <class T>
__attribute__((noinline)) bool wrap_all(Model& model, const T* index, int64_t* wrapped, int64_t count, int64_t size) {
  bool failed = false;
  model.threads.parallel(model.threads_for(count, kElementsPerThread, count), [=, &failed](int task, int tasks) {
    using Unsigned = Vec<uint64_t, kLanes>;
    const Range own = partition(count, task, tasks, kLanes);
    const Unsigned sizes = splat<kLanes>(uint64_t(size));
    Unsigned outside = {};
    int64_t i = own.begin;
    for (; i + kLanes <= own.end; i += kLanes) {
      auto place = (Unsigned)detail::convert<int64_t>(load<kLanes>(index + i));
      if constexpr (detail::kIsSigned<T>) place += sizes & -(place >> 63);
      outside |= place | (sizes - 1 - place);
      detail::write(wrapped + i, place);
    }
    bool fits = reduce_add(outside >> 63) == 0;
    for (; i < own.end; ++i) fits &= is_valid_index(index[i], size, wrapped[i]);
    if (!fits) __atomic_store_n(&failed, true, __ATOMIC_RELAXED);
  });
  return !failed;
}

// For each byte, the positions of its set bits and their number.
struct BitPositions {
  uint8_t positions[256][8] = {}, counts[256] = {};

  constexpr BitPositions() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) positions[byte][counts[byte]++] = bit;
      }
    }
  }
};

// Only a program that has masks builds the table.
template <class T>
constexpr BitPositions kBitPositions = {};

// Gives a bit for each of eight bytes, which is set unless the byte is zero.
MSCC_INLINE unsigned bits_of(const void* mask) {
  constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
  const uint64_t bytes = detail::read<uint64_t>(mask);
  return ((bytes | ((bytes & kLowBits) + kLowBits)) & ~kLowBits) * 0x0002040810204081 >> 56;
}

template <class T>
int64_t count_true(const T* mask, Range cols) {
  int64_t count = 0, col = cols.begin;
  for (; col + 8 <= cols.end; col += 8) count += kBitPositions<T>.counts[bits_of(mask + col)];
  for (; col < cols.end; ++col) count += detail::read<uint8_t>(mask + col) != 0;
  return count;
}

// Stores eight positions at a time, of which the next store overwrites those that are not wanted.
template <class T>
void list_true(const T* mask, Range cols, int64_t* positions, int64_t count) {
  int64_t found = 0, col = cols.begin;
  for (; col + 8 <= cols.end && found + 8 <= count; col += 8) {
    const unsigned bits = bits_of(mask + col);
    const auto offsets = detail::convert<int32_t>(load<8>(kBitPositions<T>.positions[bits]));
    store(positions + found, detail::convert<int64_t>(detail::low_half(offsets)) + col);
    store(positions + found + 4, detail::convert<int64_t>(detail::high_half(offsets)) + col);
    found += kBitPositions<T>.counts[bits];
  }
  while (col < cols.end && found < count) {
    if (col + 8 <= cols.end && !bits_of(mask + col)) {
      col += 8;
    } else {
      positions[found] = col;
      found += detail::read<uint8_t>(mask + col++) != 0;
    }
  }
}

// So many counts fit on a thread's stack, and in L1.
constexpr int64_t kMaxPrivateBins = 4096;

template <class T>
void add_counts(const T* bins, int64_t count, int64_t size, int64_t* counts) {
  for (int64_t i = 0; i < count; ++i) {
    if (static_cast<uint64_t>(bins[i]) < static_cast<uint64_t>(size)) ++counts[static_cast<int64_t>(bins[i])];
  }
}

}  // namespace indexing

template <class T>
MSCC_INLINE int wrap_index(Model& model, const T* index, int64_t* wrapped, int64_t count, int64_t size, const char* where) {
  if (count >= indexing::kMinVectorized && indexing::wrap_all(model, index, wrapped, count, size)) return kOk;
  return mscc::wrap_index(model, index, wrapped, count, size, where);  // This also finds the first bad index.
}

template <class T>
int true_positions(Model& model, const T* mask, int64_t* positions, int64_t rows, int64_t cols, int64_t count) {
  using namespace indexing;
  const int tasks = model.threads_for(cols, kElementsPerThread, cols);
  for (int64_t row = 0; row < rows; ++row, mask += cols, positions += count) {
    int64_t starts[kMaxThreads + 1];
    starts[0] = 0;
    if (tasks > 1) model.threads.parallel(tasks, [&](int task, int all) { starts[task + 1] = count_true(mask, partition(cols, task, all)); });
    for (int task = 1; task < tasks; ++task) starts[task] = min(starts[task] + starts[task - 1], count);
    starts[tasks] = count;
    model.threads.parallel(tasks, [&](int task, int all) {
      list_true(mask, partition(cols, task, all), positions + starts[task], starts[task + 1] - starts[task]);
    });
  }
  return kOk;
}

template <class T>
int count_bins(Model& model, const T* bins, int64_t* counts, int64_t rows, int64_t cols, int64_t size) {
  using namespace indexing;
  if (rows == 0 || size <= 0) return kOk;
  memset(counts, 0, rows * size * sizeof *counts);
  const int tasks = size <= kMaxPrivateBins ? model.threads_for(cols, kElementsPerThread, cols) : 1;
  for (int64_t row = 0; row < rows; ++row, bins += cols, counts += size) {
    model.threads.parallel(tasks, [=](int task, int all) {
      if (all == 1) return add_counts(bins, cols, size, counts);
      const Range part = partition(cols, task, all);
      int64_t own[kMaxPrivateBins];
      memset(own, 0, size * sizeof *own);
      add_counts(bins + part.begin, part.end - part.begin, size, own);
      for (int64_t bin = 0; bin < size; ++bin) __atomic_fetch_add(counts + bin, own[bin], __ATOMIC_RELAXED);
    });
  }
  return kOk;
}

template <class T>
int segment_winners(Model&, const T* x, const int64_t* segments, int64_t* winners, int64_t batch, int64_t rows, int64_t cols, int64_t size) {
  for (int64_t each = 0; each < batch; ++each, x += rows * cols, segments += rows, winners += size * cols) {
    for (int64_t at = 0; at < size * cols; ++at) winners[at] = -1;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t* const own = winners + segments[row] * cols;
      for (int64_t col = 0; col < cols; ++col) {
        const int64_t holder = own[col] < 0 ? row : own[col];
        const T value = x[row * cols + col];
        own[col] = holder + ((row - holder) & -int64_t{(value >= x[holder * cols + col]) | (value != value)});
      }
    }
  }
  return kOk;
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
