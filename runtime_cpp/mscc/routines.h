// The primitives that are not fused. `mscc/primitives/routines.py` says what each computes.
#pragma once

#include "elementwise.h"
#include "model.h"

namespace mscc {
namespace {

template <class T>
MSCC_INLINE int wrap_index(Model& model, const T* index, int64_t* wrapped, int64_t count, int64_t size,
                           const char* where) {
  for (int64_t i = 0; i < count; ++i) {
    const bool from_end = less(index[i], T{0});
    const uint64_t position = static_cast<uint64_t>(index[i]) + (from_end ? size : 0);
    if (__builtin_expect(position >= static_cast<uint64_t>(size), 0)) {
      const unsigned long long bits = index[i];
      return model.fail(kBadIndex, "index %s%llu is out of range for an axis of size %lld%s", from_end ? "-" : "",
                        from_end ? -bits : bits, static_cast<long long>(size), where);
    }
    wrapped[i] = position;
  }
  return kOk;
}

template <class T>
int running_sum(Model&, const T* x, T* sums, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, x += cols, sums += cols) {
    if constexpr (detail::kIsFloat<T>) {
      double total = -0.0;
      for (int64_t col = 0; col < cols; ++col) sums[col] = static_cast<T>(total += x[col]);
    } else {
      T total = 0;
      for (int64_t col = 0; col < cols; ++col) sums[col] = total = add(total, x[col]);
    }
  }
  return kOk;
}

// A merge sort, which is stable and never quadratic.
template <class T>
int sort_order(Model& model, const T* x, int64_t* order, int64_t rows, int64_t cols) {
  MSCC_TRY(model.reserve_scratch(cols * sizeof(int64_t)));
  for (int64_t row = 0; row < rows; ++row, x += cols, order += cols) {
    const auto precedes = [x](int64_t a, int64_t b) { return x[a] < x[b] || (x[a] == x[a] && x[b] != x[b]); };
    int64_t *from = order, *to = model.scratch_at<int64_t>(0);
    for (int64_t i = 0; i < cols; ++i) from[i] = i;
    for (int64_t run = 1; run < cols; run *= 2) {
      for (int64_t begin = 0; begin < cols; begin += 2 * run) {
        const int64_t middle = lesser(begin + run, cols), end = lesser(middle + run, cols);
        for (int64_t i = begin, left = begin, right = middle; i < end; ++i) {
          const bool take_right = right < end && (left == middle || precedes(from[right], from[left]));
          to[i] = from[take_right ? right++ : left++];
        }
      }
      int64_t* const merged = to;
      to = from;
      from = merged;
    }
    if (from != order) copy(order, from, cols);
  }
  return kOk;
}

inline int true_positions(Model&, const bool* mask, int64_t* positions, int64_t rows, int64_t cols, int64_t count) {
  for (int64_t row = 0; row < rows; ++row, mask += cols, positions += count) {
    int64_t found = 0;
    for (int64_t col = 0; col < cols && found < count; ++col) {
      positions[found] = col;
      found += mask[col];
    }
  }
  return kOk;
}

}  // namespace
}  // namespace mscc
