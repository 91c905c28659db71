// Finds the elements of an IndexedView. Each lies at the sum of an offset for its row and one for its column.
#pragma once

#include "../../core/matmul.h"

namespace mscc {
namespace {
namespace matmul {

// Writes the offsets of `count` rows of a view, or of columns, from `first` on.
inline void list_offsets(const IndexedView& view, bool of_rows, int64_t first, int64_t count, int64_t* offsets) {
  const Run* const runs = of_rows ? view.runs : view.runs + view.row_rank;
  const int rank = of_rows ? view.row_rank : view.col_rank;
  int64_t digits[IndexedView::kMaxRank], offset = 0;
  for (int axis = rank - 1; axis >= 0 && count > 0; --axis) {
    digits[axis] = axis ? first % runs[axis].size : first;
    first /= runs[axis].size;
    offset += digits[axis] * runs[axis].stride;
  }
  const Run inner = runs[rank - 1];
  for (int64_t done = 0; done < count;) {
    const int64_t stretch = min(count - done, inner.size - digits[rank - 1]);
    for (int64_t at = 0; at < stretch; ++at) offsets[done + at] = offset + at * inner.stride;
    done += stretch;
    offset -= digits[rank - 1] * inner.stride;
    digits[rank - 1] = 0;
    for (int axis = rank - 2; axis >= 0; --axis) {
      offset += runs[axis].stride;
      if (++digits[axis] < runs[axis].size) break;
      offset -= runs[axis].size * runs[axis].stride;
      digits[axis] = 0;
    }
  }
}

// This is a view's prologue, for the few plans that want a copy.
template <class T>
void copy_patch(const void* closure, Range rows, Range cols, void* data, int64_t stride) {
  const IndexedView& view = *static_cast<const IndexedView*>(closure);
  constexpr int64_t kPiece = 256;
  int64_t row_offset, col_offsets[kPiece];
  for (int64_t first = cols.begin; first < cols.end; first += kPiece) {
    const int64_t count = min(kPiece, cols.end - first);
    list_offsets(view, false, first, count, col_offsets);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      list_offsets(view, true, row, 1, &row_offset);
      T* const to = static_cast<T*>(data) + (row - rows.begin) * stride + (first - cols.begin);
      for (int64_t col = 0; col < count; ++col) to[col] = static_cast<const T*>(view.data)[row_offset + col_offsets[col]];
    }
  }
}

}  // namespace matmul

template <class T>
MSCC_INLINE Prologue prologue(const IndexedView& view, int64_t width, bool transposed) {
  return {matmul::copy_patch<T>, &view, width, transposed, &view};
}

}  // namespace
}  // namespace mscc
