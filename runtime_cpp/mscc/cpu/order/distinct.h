// Finds the first occurrence of each element of a row, in a hash table of positions with linear probing.
#pragma once

#include "sort.h"

namespace mscc {
namespace {
namespace cpu {
namespace ordering {

constexpr uint64_t kEmpty = ~uint64_t{0};
// The table starts in L1, and grows with the number of distinct values and not with the row.
constexpr int kFirstTableBits = 12, kGrowthBits = 2;
// Most lookups end at their first slot while no more than this fraction of the table is full.
constexpr int64_t kSlotsPerValue = 8;
// Values that collide so often must have been chosen to, and are sorted instead, so that no row takes quadratic time.
constexpr int64_t kMaxProbesPerElement = 16;

// Multiplying by 2^64 over the golden ratio spreads neighbouring keys evenly over the leading bits.
constexpr uint64_t slot_of(uint64_t key, int bits) { return (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits); }

// `table` holds four times `cols` words. Returns false if it gave up.
template <class T>
bool first_by_hashing(const T* x, int64_t cols, uint64_t* table, int64_t* firsts) {
  const int most_bits = bit_width(2 * cols - 1);
  int64_t col = 0, distinct = 0, probes_left = kMaxProbesPerElement * cols;
  for (int bits = min(kFirstTableBits, most_bits); col < cols; bits = min(bits + kGrowthBits, most_bits)) {
    const uint64_t mask = (uint64_t{1} << bits) - 1;
    const auto find = [&](T value) MSCC_LAMBDA -> uint64_t& {
      uint64_t slot = slot_of(key_of(value, false), bits);
      for (; table[slot] != kEmpty && x[table[slot]] != value; --probes_left) slot = (slot + 1) & mask;
      return table[slot];
    };
    memset(table, 0xff, sizeof *table << bits);
    for (int64_t i = 0; i < col && probes_left >= 0; ++i) {
      if (firsts[i] == i && x[i] == x[i]) find(x[i]) = i;
    }
    for (const int64_t full = bits == most_bits ? cols : (mask + 1) / kSlotsPerValue; col < cols && distinct < full; ++col) {
      if (probes_left < 0) return false;
      if (x[col] != x[col]) {
        firsts[col] = col;
        continue;
      }
      uint64_t& first = find(x[col]);
      if (first == kEmpty) first = col, ++distinct;
      firsts[col] = first;
    }
  }
  return true;
}

template <class T>
void first_by_sorting(const T* x, int64_t cols, uint64_t* room, int64_t* firsts) {
  const Order order = sort_row(x, cols, false, room);
  for (int64_t rank = 0, first = order[0]; rank < cols; ++rank) {
    if (x[order[rank]] != x[first]) first = order[rank];
    firsts[order[rank]] = first;
  }
}

}  // namespace ordering

template <class T>
int first_positions(Model& model, const T* x, int64_t* firsts, int64_t rows, int64_t cols) {
  using namespace ordering;
  if (rows == 0 || cols == 0) return kOk;
  return share_rows(model, rows, model.threads_for(rows * cols, kSortedPerThread, rows), 1, 4 * cols, [=](Range own, uint64_t* room) {
    for (int64_t at = own.begin * cols; at < own.end * cols; at += cols) {
      if (!first_by_hashing(x + at, cols, room, firsts + at)) first_by_sorting(x + at, cols, room, firsts + at);
    }
  });
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
