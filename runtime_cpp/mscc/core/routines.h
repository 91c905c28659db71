// The primitives that are not fused. `mscc/primitives/routines.py` says what each computes.
#pragma once

#include "../math/elementwise.h"
#include "model.h"

// The owner is a Model on the host, and a Worker in a GPU thread. nvcc would warn of the pairs that are never used.
#ifdef __CUDACC__
#define MSCC_ROUTINE(...) _Pragma("nv_exec_check_disable") template <class Owner, __VA_ARGS__> MSCC_ANYWHERE
#else
#define MSCC_ROUTINE(...) template <class Owner, __VA_ARGS__>
#endif

namespace mscc {
namespace {

template <class T>
MSCC_ANYWHERE MSCC_INLINE bool is_valid_index(T index, int64_t size, int64_t& wrapped) {
  const uint64_t position = static_cast<uint64_t>(index) + (less(index, T{0}) ? size : 0);
  wrapped = position;
  return position < static_cast<uint64_t>(size);
}

// Ascending, with NaN last.
template <class T>
MSCC_ANYWHERE MSCC_INLINE bool precedes(T a, T b) {
  return a < b || (a == a && b != b);
}

MSCC_ROUTINE(class T, class Where)
MSCC_INLINE int wrap_index(Owner& model, const T* index, int64_t* wrapped, int64_t count, int64_t size, Where where) {
  for (int64_t i = 0; i < count; ++i) {
    if (__builtin_expect(!is_valid_index(index[i], size, wrapped[i]), 0)) {
      return model.bad_index(less(index[i], T{0}), index[i], size, where);
    }
  }
  return kOk;
}

MSCC_ROUTINE(class T)
int running_sum(Owner&, const T* x, T* sums, int64_t rows, int64_t cols) {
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
MSCC_ROUTINE(class T)
int sort_order(Owner& model, const T* x, int64_t* order, int64_t rows, int64_t cols) {
  MSCC_TRY(model.reserve_scratch(cols * sizeof(int64_t)));
  for (int64_t row = 0; row < rows; ++row, x += cols, order += cols) {
    int64_t *from = order, *to = model.template scratch_at<int64_t>(0);
    for (int64_t i = 0; i < cols; ++i) from[i] = i;
    for (int64_t run = 1; run < cols; run *= 2) {
      for (int64_t begin = 0; begin < cols; begin += 2 * run) {
        const int64_t middle = min(begin + run, cols), end = min(middle + run, cols);
        for (int64_t i = begin, left = begin, right = middle; i < end; ++i) {
          const bool take_right = right < end && (left == middle || precedes(x[from[right]], x[from[left]]));
          to[i] = from[take_right ? right++ : left++];
        }
      }
      int64_t* const merged = to;
      to = from;
      from = merged;
    }
    for (int64_t i = 0; from != order && i < cols; ++i) order[i] = from[i];
  }
  return kOk;
}

MSCC_ROUTINE(class T)
int true_positions(Owner&, const T* mask, int64_t* positions, int64_t rows, int64_t cols, int64_t count) {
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
