// Sorts rows: short ones side by side in vector lanes, longer ones by radix, and a few very long ones with all threads.
#pragma once

#include "words.h"

namespace mscc {
namespace {
namespace cpu {
namespace ordering {

constexpr int64_t kSortedPerThread = 1 << 12, kSharedPerThread = 1 << 15;
// A sorting network's work grows faster than a radix sort's, and its rows must stay near L1.
constexpr int64_t kMaxNetworkCols = 128 * kWordLanes;

// Where the positions of some ranks of each row go. Without `ranks`, those are the first `count`.
struct Wanted {
  int64_t* positions;
  int64_t count;
  const int64_t* ranks = nullptr;

  int64_t rank(int64_t row, int64_t i, int64_t cols) const { return max(0, min(ranks[row * count + i], cols - 1)); }

  MSCC_INLINE void take(int64_t row, Range part, const Order order, int64_t cols) const {
    int64_t* const own = positions + row * count;
    if (ranks) {
      for (int64_t i = part.begin; i < part.end; ++i) own[i] = order[rank(row, i, cols)];
    } else {
      for (int64_t i = part.begin; i < part.end; ++i) own[i] = order[i];
    }
  }
};

// Calls body(rows, room) for each thread's rows, with `words` of scratch that are its own.
// `RowOrder.thread_scratch_bytes` in `mscc/primitives/ordering.py` bounds what the callers ask for.
template <class Body>
MSCC_INLINE int share_rows(Model& model, int64_t rows, int64_t tasks, int64_t grain, int64_t words, Body body) {
  const int64_t bytes = round_up(words * sizeof(uint64_t), kCacheLine);
  MSCC_TRY(model.reserve_scratch(tasks * bytes));
  model.threads.parallel(tasks, [&](int task, int all) { body(partition(rows, task, all, grain), model.scratch_at<uint64_t>(task * bytes)); });
  return kOk;
}

// Sorts at most kWordLanes rows, from `row` on, whose keys are given. `room` holds kWordLanes + 2 rows of words.
inline void sort_side_by_side(const uint64_t* keys, Span span, int64_t row, int lanes, int64_t cols, uint64_t* room, Wanted wanted) {
  const Packing packing(span, bit_width(cols - 1), kPayloadBits);
  for (int lane = 0; lane < kWordLanes; ++lane) {
    const uint64_t* const own = keys + min(lane, lanes - 1) * cols;
    for (int64_t col = 0; col < cols; ++col) room[col * kWordLanes + lane] = packing.word(own[col], col);
  }
  sort_lanes(room, cols);
  uint64_t* const words = room + kWordLanes * cols;
  const int64_t needed = wanted.ranks || packing.dropped_bits ? cols : wanted.count;
  for (int lane = 0; lane < lanes; ++lane) {
    for (int64_t col = 0; col < needed; ++col) words[col] = room[col * kWordLanes + lane];
    if (packing.dropped_bits) settle_ties(keys + lane * cols, words, words + cols, cols, packing);
    wanted.take(row + lane, {0, wanted.count}, {words, packing}, cols);
  }
}

// `room` holds three rows of words.
template <class T>
Order sort_row(const T* x, int64_t cols, bool descending, uint64_t* room) {
  return sort_keys(room, cols, make_keys(x, cols, descending, room), room + cols);
}

template <class T>
int sort_long_rows(Model& model, const T* x, int64_t rows, int64_t cols, bool descending, Wanted wanted, int tasks) {
  MSCC_TRY(model.reserve_scratch((3 * cols + tasks * kMaxBuckets) * sizeof(uint64_t)));
  uint64_t* const keys = model.scratch_at<uint64_t>(0);
  const Team team = {model.threads, tasks, model.scratch_at<int64_t>(3 * cols * sizeof(uint64_t))};
  for (int64_t row = 0; row < rows; ++row, x += cols) {
    Span spans[kMaxThreads], span;
    team.share(cols, [&](int task, Range part) { spans[task] = make_keys(x + part.begin, part.end - part.begin, descending, keys + part.begin); });
    for (int task = 0; task < tasks; ++task) span.include(spans[task].low), span.include(spans[task].high);
    const Order order = sort_keys(keys, cols, span, keys + cols, team);
    team.share(wanted.count, [&](int, Range part) { wanted.take(row, part, order, cols); });
  }
  return kOk;
}

constexpr bool suits_network(int64_t rows, int64_t cols) { return cols <= kMaxNetworkCols && 2 * rows > kWordLanes; }

template <class T>
__attribute__((noinline)) int sort_rows(Model& model, const T* x, int64_t rows, int64_t cols, bool descending, Wanted wanted) {
  if (rows == 0 || cols == 0) return kOk;
  const int64_t sharing = model.threads_for(cols, kSharedPerThread, kMaxThreads);
  if (sharing > rows) return sort_long_rows(model, x, rows, cols, descending, wanted, sharing);
  const bool in_lanes = suits_network(rows, cols);
  const int64_t grain = in_lanes ? kWordLanes : 1, tasks = model.threads_for(rows * cols, kSortedPerThread, ceil_div(rows, grain));
  return share_rows(model, rows, tasks, grain, (in_lanes ? 2 * kWordLanes + 2 : 3) * cols, [=](Range own, uint64_t* room) {
    for (int64_t row = own.begin; row < own.end; row += grain) {
      if (in_lanes) {
        const int lanes = lanes_before<kWordLanes>(own.end - row);
        const Span span = make_keys(x + row * cols, lanes * cols, descending, room);
        sort_side_by_side(room, span, row, lanes, cols, room + kWordLanes * cols, wanted);
      } else {
        wanted.take(row, {0, wanted.count}, sort_row(x + row * cols, cols, descending, room), cols);
      }
    }
  });
}

}  // namespace ordering

template <class T>
int sort_order(Model& model, const T* x, int64_t* order, int64_t rows, int64_t cols) {
  return ordering::sort_rows(model, x, rows, cols, false, {order, cols});
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
