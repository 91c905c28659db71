// Finds a few ranks of each row without sorting it. The answers are those of the stable sort, in linear time.
#pragma once

#include "sort.h"

namespace mscc {
namespace {
namespace cpu {
namespace ordering {

constexpr int64_t kScannedPerThread = 1 << 14;
// Rows up to this long are sorted side by side faster than anything is selected from them.
constexpr int64_t kMaxSortedCols = 16 * kWordLanes;
// A sort costs about as much as selecting this many ranks, or filtering for this fraction of a row.
constexpr int64_t kMaxSelected = 4, kMinColsPerLeader = 8;

// A radix select: each round keeps the keys whose leading digit is that of the answer. `kept` holds `count` keys.
inline int64_t position_of_rank(const uint64_t* keys, int64_t count, Span span, int64_t rank, uint64_t* kept) {
  for (const uint64_t* from = keys; span.low != span.high; from = kept) {
    const int bits = min(span.bits(), min(bit_width(count), kWideDigit)), shift = span.bits() - bits;
    int64_t counts[kMaxBuckets];
    memset(counts, 0, sizeof *counts << bits);
    for (int64_t i = 0; i < count; ++i) ++counts[(from[i] - span.low) >> shift];
    uint64_t digit = 0;
    for (; rank >= counts[digit]; ++digit) rank -= counts[digit];
    const int64_t size = counts[digit];
    for (int64_t i = 0, found = 0; found < size; ++i) {
      const uint64_t key = from[i];
      kept[found] = key;
      found += (key - span.low) >> shift == digit;
    }
    count = size;
    span = {};
    for (int64_t i = 0; i < count; ++i) span.include(kept[i]);
  }
  // What is left of the rank counts among the equal keys.
  for (int64_t position = 0;; ++position) {
    if ((rank -= keys[position] == span.low) < 0) return position;
  }
}

// The elements of a row that may be among its first `count`. Equal ones are in the order of their positions.
struct Candidates {
  int64_t count, size;
  uint64_t *keys, *positions, *room;

  static int64_t limit(int64_t count) { return 2 * count; }
  static int64_t capacity(int64_t count) { return limit(count) + kLanes; }
  static int64_t words(int64_t count) { return 4 * capacity(count) + 2 * count; }

  Candidates(int64_t count, uint64_t* memory)
      : count(count), size(0), keys(memory), positions(keys + capacity(count)), room(positions + capacity(count)) {}

  __attribute__((noinline)) void keep_best() {
    Span span;
    for (int64_t i = 0; i < size; ++i) span.include(keys[i]);
    const Order order = sort_keys(keys, size, span, room);
    uint64_t* const best = room + 2 * size;
    size = count;
    for (int64_t i = 0; i < count; ++i) best[i] = keys[order[i]], best[count + i] = positions[order[i]];
    copy(keys, best, count);
    copy(positions, best + count, count);
  }
};

MSCC_INLINE unsigned lane_bits(Mask<kLanes> mask) {
  return reduce_add(mask & detail::generate<Mask<kLanes>>([](int lane) MSCC_LAMBDA { return 1 << lane; }));
}

// Returns a key that at least `count` elements reach, and few more. It deals the row out to about twice as many groups,
// and ranks the best of each. `room` holds three words for each group.
template <class T>
Key<T> estimate_bar(const T* x, int64_t cols, int64_t count, bool descending, uint64_t* room) {
  using Keys = Vec<Key<T>, kLanes>;
  const int64_t groups = round_up(2 * count, kLanes);
  char* const best = reinterpret_cast<char*>(room + groups);
  memset(best, 0xff, groups * sizeof(Key<T>));
  for (int64_t col = 0, group = 0; col + kLanes <= cols; col += kLanes, group = group + kLanes == groups ? 0 : group + kLanes) {
    char* const own = best + group * sizeof(Key<T>);
    detail::write(own, minimum(detail::read<Keys>(own), key_of(load<kLanes>(x + col), descending)));
  }
  Span span;
  for (int64_t group = 0; group < groups; ++group) span.include(room[group] = detail::read<Key<T>>(best + group * sizeof(Key<T>)));
  return room[groups <= kMaxCompared ? sort_keys(room, groups, span, room + groups)[count - 1] : position_of_rank(room, groups, span, count - 1, room + groups)];
}

// Most vectors hold nothing that reaches the bar, and are only compared. If many elements do, the bar rises.
template <class T>
void find_leaders(const T* x, int64_t cols, int64_t count, bool descending, uint64_t* room, int64_t* leaders) {
  Key<T> bar = estimate_bar(x, cols, count, descending, room);
  Candidates found(count, room);
  for (int64_t col = 0; col < cols;) {
    int64_t size = found.size;
    for (; col < cols && size < Candidates::limit(count); col += kLanes) {
      const int used = lanes_before<kLanes>(cols - col);
      const auto keys = key_of(used == kLanes ? load<kLanes>(x + col) : load<kLanes>(x + col, used), descending);
      const auto reaches = less_equal(keys, splat<kLanes>(bar));
      if (!reduce_logical_or(reaches)) continue;
      for (unsigned lanes = lane_bits(reaches) & ((1u << used) - 1); lanes; lanes &= lanes - 1, ++size) {
        const int64_t position = col + __builtin_ctz(lanes);
        found.keys[size] = key_of(x[position], descending);
        found.positions[size] = position;
      }
    }
    found.size = size;
    found.keep_best();
    // A later element must beat the last of these.
    if (found.keys[count - 1] == 0) break;
    bar = found.keys[count - 1] - 1;
  }
  for (int64_t i = 0; i < count; ++i) leaders[i] = found.positions[i];
}

}  // namespace ordering

template <class T>
int top_positions(Model& model, const T* x, int64_t* positions, int64_t rows, int64_t cols, int64_t count, bool descending) {
  using namespace ordering;
  if (count <= 0 || count > cols) return kOk;
  if (cols <= kMaxSortedCols || count > cols / kMinColsPerLeader) return sort_rows(model, x, rows, cols, descending, {positions, count});
  const int64_t tasks = model.threads_for(rows * cols, kScannedPerThread, rows);
  return rows == 0 ? kOk : share_rows(model, rows, tasks, 1, Candidates::words(count), [=](Range own, uint64_t* room) {
    for (int64_t row = own.begin; row < own.end; ++row) find_leaders(x + row * cols, cols, count, descending, room, positions + row * count);
  });
}

template <class T>
int rank_positions(Model& model, const T* x, const int64_t* ranks, int64_t* positions, int64_t rows, int64_t cols, int64_t count) {
  using namespace ordering;
  const Wanted wanted = {positions, count, ranks};
  if (rows == 0 || cols == 0) return kOk;
  if (count > kMaxSelected || (cols <= kMaxSortedCols && suits_network(rows, cols))) return sort_rows(model, x, rows, cols, false, wanted);
  return share_rows(model, rows, model.threads_for(rows * cols, kScannedPerThread, rows), 1, 2 * cols, [=](Range own, uint64_t* keys) {
    for (int64_t row = own.begin; row < own.end; ++row) {
      const Span span = make_keys(x + row * cols, cols, false, keys);
      for (int64_t i = 0; i < count; ++i) positions[row * count + i] = position_of_rank(keys, cols, span, wanted.rank(row, i, cols), keys + cols);
    }
  });
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
