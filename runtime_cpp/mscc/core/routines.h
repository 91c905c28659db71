// The primitives that are not fused, as plain loops: for tiny tensors, a GPU thread, and the host code beside it.
// `mscc/primitives/` says what each computes, and ../cpu/ has the versions with vectors and threads.
#pragma once

#include "../math/elementwise.h"
#include "model.h"
#include "scan_steps.h"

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

// Scans the `length` elements that lie `stride` apart.
template <template <class> class Step, class T>
MSCC_ANYWHERE MSCC_INLINE void scan_line(const T* x, const T* y, T* out, int64_t length, int64_t stride) {
  Step<T> step;
  for (int64_t i = 0; i < length; ++i) out[i * stride] = step(x[i * stride], y[i * stride]);
}

// Scans the middle axis of [outer, length, inner].
template <template <class> class Step, class Owner, class T>
MSCC_ANYWHERE int prefix_scan(Owner&, const T* x, const T* y, T* out, int64_t outer, int64_t length, int64_t inner) {
  for (int64_t block = 0; length && block < outer; ++block) {
    const int64_t first = block * length * inner;
    for (int64_t at = first; at < first + inner; ++at) scan_line<Step>(x + at, y + at, out + at, length, inner);
  }
  return kOk;
}

template <template <class> class Step, class Owner, class T>
MSCC_ANYWHERE int prefix_scan(Owner& model, const T* x, T* out, int64_t outer, int64_t length, int64_t inner) {
  return prefix_scan<Step>(model, x, x, out, outer, length, inner);
}

// A binary search whose probes are those of the CPU's, so that both give one answer for a row that is not sorted.
template <class T>
MSCC_ANYWHERE MSCC_INLINE int64_t insertion_point(const T* row, int64_t size, T wanted, bool right) {
  int64_t low = 0;
  for (int64_t rest = size + 1; rest > 1; rest -= rest / 2) {
    const T probe = row[low + rest / 2 - 1];
    low += (right ? !precedes(wanted, probe) : precedes(probe, wanted)) ? rest / 2 : 0;
  }
  return low;
}

MSCC_ROUTINE(class T)
int search_sorted(Owner&, const T* wanted, const T* sorted, int64_t* places, int64_t rows, int64_t count, int64_t size, bool right) {
  for (int64_t row = 0; row < rows; ++row, sorted += size) {
    for (int64_t i = row * count; i < (row + 1) * count; ++i) places[i] = insertion_point(sorted, size, wanted[i], right);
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
