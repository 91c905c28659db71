// The routines of ../core/sparse.h with vectors and threads, and two that only a CPU program has.
// Each element of a result is summed by one thread, in an order that the structure and the number of threads decide.
#pragma once

#include "../core/sparse.h"
#include "shuffles.h"

namespace mscc {
namespace {
namespace cpu {
namespace sparse {

// Work is counted in entries, times the vectors in a row of the dense matrix.
constexpr int64_t kWorkPerThread = 1 << 14;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

// Task `task`'s rows. The tasks get equal parts of the entries and rows together, so that empty rows count too.
template <class P>
Range balanced_rows(const P* indptr, int64_t rows, int task, int tasks) {
  const auto first_row_at = [=](int64_t work) {
    int64_t low = 0, high = rows;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      if (indptr[middle] + middle < work) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  const Range own = partition(indptr[rows] + rows, task, tasks);
  return {first_row_at(own.begin), first_row_at(own.end)};
}

// SpMV has two phases. The first multiplies a block of entries without regard to rows, so its vectors are always full.
// The second sums each row in `kRowLanes` lanes, under a mask, so no branch depends on the length of a short row.
constexpr int kRowLanes = 8;
constexpr int64_t kBlockEntries = 512, kShortRowEntries = 64, kPrefetchedEntries = 256;

template <class T>
constexpr int kNarrowLanes = min(kLanes<T>, kRowLanes);

template <class T>
class RowSum {
 public:
  // This reads up to `kRowLanes` terms past the last.
  MSCC_INLINE void add_terms(const T* terms, int64_t count) {
    for (; count > kRowLanes; count -= kRowLanes, terms += kRowLanes) add_first(terms, kRowLanes);
    add_first(terms, count);
  }

  MSCC_INLINE T total() const {
    V sum = sums_[0];
#pragma GCC unroll 4
    for (int part = 1; part < kParts; ++part) sum = add(sum, sums_[part]);
    return reduce_add(sum);
  }

 private:
  static constexpr int L = kNarrowLanes<T>, kParts = kRowLanes / L;
  using V = Vec<T, L>;
  using Word = detail::Signed<T>;

  MSCC_INLINE void add_first(const T* terms, int64_t count) {
    static constexpr Word kMasks[2 * kRowLanes] = {-1, -1, -1, -1, -1, -1, -1, -1};
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) {
      const auto kept = (Vec<Word, L>)load<L>(terms + part * L) & load<L>(kMasks + (kRowLanes - count) + part * L);
      sums_[part] = add(sums_[part], (V)kept);
    }
  }

  V sums_[kParts] = {};
};

template <class T, class I>
__attribute__((noinline)) void multiply_entries(const T* values, const T* x, const I* indices, T* terms, int64_t count) {
  constexpr int L = min(kLanes<T>, 32 / sizeof(T));
  int64_t at = 0;
  for (; at + L <= count; at += L) {
    const auto gathered = detail::generate<Vec<T, L>>([&](int lane) MSCC_LAMBDA { return x[indices[at + lane]]; });
    store(terms + at, multiply(load<L>(values + at), gathered));
  }
  for (; at < count; ++at) terms[at] = multiply(values[at], x[indices[at]]);
  memset(terms + count, 0, kRowLanes * sizeof(T));
}

// In a band or a stencil, each row has the entries of the one before, one column further on. A vector then takes a row
// in each lane, and reads `x` without a gather. Returns the first row that it leaves.
template <class T, class P, class I>
__attribute__((noinline)) int64_t multiply_diagonals(const T* values, const T* x, const P* indptr, const I* indices, T* out, Range rows) {
  constexpr int L = kNarrowLanes<T>;
  int64_t row = rows.begin, first = indptr[row];
  const int64_t length = indptr[row + 1] - first, last = indptr[rows.end];
  // Whole vectors are read, which reach into the next row and beyond.
  for (; row + L <= rows.end && first + (L + 1) * length + L <= last; row += L, first += L * length) {
    const I* const columns = indices + first;
    auto differ = detail::convert<int32_t>(load<L>(indptr + row + 1) - load<L>(indptr + row) != static_cast<P>(length));
    const int64_t ahead = min(first + kPrefetchedEntries, last - L * length);
    Vec<I, L> strays = {};
    for (int64_t at = 0; at < L * length; at += L) {
      __builtin_prefetch(values + ahead + at);
      __builtin_prefetch(indices + ahead + at);
      strays |= (load<L>(columns + at + length) - load<L>(columns + at)) ^ 1;
    }
    if (reduce_logical_or(differ | detail::convert<int32_t>(strays != 0))) break;
    Vec<T, L> sum = {};
    for (int64_t at = 0; at < length; at += L) {
      Vec<T, L> square[L];
#pragma GCC unroll 8
      for (int i = 0; i < L; ++i) square[i] = in_register(load<L>(values + first + i * length + at));
      detail::transpose_square(square, detail::UpTo<L>{});
#pragma GCC unroll 8
      for (int i = 0; i < L; ++i) {
        if (at + i < length) sum = multiply_add(square[i], load<L>(x + columns[at + i]), sum);
      }
    }
    store(out + row, sum);
  }
  return row;
}

template <class T, class P, class I>
__attribute__((noinline)) void multiply_vector(const T* values, const T* x, const P* indptr, const I* indices, T* out, Range rows) {
  alignas(kCacheLine) T terms[kBlockEntries + kRowLanes];
  const int64_t last = indptr[rows.end];
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t before = row;
    if (indptr[row + 1] - indptr[row] <= kShortRowEntries) row = multiply_diagonals(values, x, indptr, indices, out, {row, rows.end});
    if (row == rows.end) break;
    const int64_t first = indptr[row], row_end = indptr[row + 1];
    // A long row has blocks of its own, since the next block would repeat the part of a row that this one cuts off.
    if (row_end - first > kShortRowEntries) {
      RowSum<T> sum;
      for (int64_t at = first; at < row_end; at += kBlockEntries) {
        const int64_t count = min(row_end - at, kBlockEntries);
        multiply_entries(values + at, x, indices + at, terms, count);
        sum.add_terms(terms, count);
      }
      out[row++] = sum.total();
      continue;
    }
    // Diagonals are likely to resume within a few rows, as they do after the edge of a grid.
    const int64_t few_rows = indptr[min(row + kRowLanes + 2, rows.end)] - first;
    const int64_t count = min(row == before ? last - first : few_rows, kBlockEntries);
    multiply_entries(values + first, x, indices + first, terms, count);
    for (int64_t begin = 0, end; row < rows.end && (end = indptr[row + 1] - first) <= count; begin = end) {
      RowSum<T> sum;
      sum.add_terms(terms + begin, end - begin);
      out[row++] = sum.total();
    }
  }
}

// SpMM keeps a strip of Count vectors of one row of the result in registers. The last vector has `rest` lanes.
template <int Count, bool IsWhole, class T, class I>
MSCC_INLINE void multiply_strip(const T* values, const T* dense, const I* indices, T* out, Range entries, int64_t width, int rest) {
  constexpr int L = kLanes<T>;
  Vec<T, L> sums[Count] = {};
  for (int64_t at = entries.begin; at < entries.end; ++at) {
    const T* const line = dense + indices[at] * width;
    const auto value = splat<L>(values[at]);
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
      sums[i] = multiply_add(value, IsWhole || i < Count - 1 ? load<L>(line + i * L) : load<L>(line + i * L, rest), sums[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) IsWhole || i < Count - 1 ? store(out + i * L, sums[i]) : store(out + i * L, sums[i], rest);
}

template <class T, class P, class I>
void multiply_matrix(const T* values, const T* dense, const P* indptr, const I* indices, T* out, Range rows, int64_t width) {
  constexpr int L = kLanes<T>;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Range entries = {indptr[row], indptr[row + 1]};
    T* const line = out + row * width;
    int64_t col = 0;
    for (; col + 8 * L <= width; col += 8 * L) multiply_strip<8, true>(values, dense + col, indices, line + col, entries, width, L);
    if (col + 4 * L <= width) {
      multiply_strip<4, true>(values, dense + col, indices, line + col, entries, width, L);
      col += 4 * L;
    }
    const int rest = static_cast<int>((width - col + L - 1) % L + 1);
    switch (ceil_div(width - col, L)) {
      case 1: multiply_strip<1, false>(values, dense + col, indices, line + col, entries, width, rest); break;
      case 2: multiply_strip<2, false>(values, dense + col, indices, line + col, entries, width, rest); break;
      case 3: multiply_strip<3, false>(values, dense + col, indices, line + col, entries, width, rest); break;
      case 4: multiply_strip<4, false>(values, dense + col, indices, line + col, entries, width, rest); break;
    }
  }
}

template <class T>
MSCC_INLINE void add_multiple(T* to, const T* from, T factor, int64_t count) {
  constexpr int L = kLanes<T>;
  const auto factors = splat<L>(factor);
  int64_t col = 0;
  for (; col + L <= count; col += L) store(to + col, multiply_add(factors, load<L>(from + col), load<L>(to + col)));
  if (const int rest = static_cast<int>(count - col)) {
    store(to + col, multiply_add(factors, load<L>(from + col, rest), load<L>(to + col, rest)), rest);
  }
}

template <class T>
MSCC_INLINE T dot(const T* left, const T* right, int64_t count) {
  constexpr int L = kLanes<T>;
  Vec<T, L> sum = {};
  int64_t col = 0;
  for (; col + L <= count; col += L) sum = multiply_add(load<L>(left + col), load<L>(right + col), sum);
  if (const int rest = static_cast<int>(count - col)) sum = multiply_add(load<L>(left + col, rest), load<L>(right + col, rest), sum);
  return reduce_add(sum);
}

}  // namespace sparse

template <class T, class P, class I>
int csr_product(Model& model, const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t count, int64_t width) {
  using namespace sparse;
  const int64_t work = (count + rows) * ceil_div(width, kLanes<T>);
  model.threads.parallel(model.tasks(work, kWorkPerThread, rows), [=](int task, int tasks) {
    const Range own = balanced_rows(indptr, rows, task, tasks);
    if (width == 1) multiply_vector(values, dense, indptr, indices, out, own);
    else multiply_matrix(values, dense, indptr, indices, out, own, width);
  });
  return kOk;
}

// Any entry may add to any row, so the threads divide the columns, in whole cache lines.
template <class T, class I>
int coo_product(Model& model, const T* values, const T* dense, const I* rows, const I* cols, T* out, int64_t count, int64_t size, int64_t width) {
  using namespace sparse;
  constexpr int64_t kGrain = 2 * kCacheLine / sizeof(T);
  if (size * width == 0) return kOk;
  memset(out, 0, size * width * sizeof(T));
  if (width == 1) {
    for (int64_t at = 0; at < count; ++at) out[rows[at]] = multiply_add(values[at], dense[cols[at]], out[rows[at]]);
    return kOk;
  }
  model.threads.parallel(model.threads_for(count * ceil_div(width, kLanes<T>), kWorkPerThread, width / kGrain), [=](int task, int tasks) {
    const Range own = partition(width, task, tasks, kGrain);
    for (int64_t at = 0; at < count; ++at) {
      add_multiple(out + rows[at] * width + own.begin, dense + cols[at] * width + own.begin, values[at], own.end - own.begin);
    }
  });
  return kOk;
}

template <class T, class I>
int sampled_product(Model& model, const T* left, const T* right, const I* rows, const I* cols, T* out, int64_t count, int64_t width) {
  using namespace sparse;
  model.threads.parallel(model.tasks(count * ceil_div(width, kLanes<T>), kWorkPerThread, count), [=](int task, int tasks) {
    const Range own = partition(count, task, tasks, kLanes<T>);
    if (width == 1) {
      for (int64_t at = own.begin; at < own.end; ++at) out[at] = multiply(left[rows[at]], right[cols[at]]);
    } else {
      for (int64_t at = own.begin; at < own.end; ++at) out[at] = dot(left + rows[at] * width, right + cols[at] * width, width);
    }
  });
  return kOk;
}

// A counting sort into `buckets`, the last of which takes the entries whose rows are out of range.
template <class I>
int row_order(Model& model, const I* rows, int64_t* order, int64_t count, int64_t buckets) {
  MSCC_TRY(model.reserve_scratch(checked_bytes(sizeof(int64_t), &buckets, 1)));
  int64_t* const next = model.scratch_at<int64_t>(0);
  mscc::row_starts(model, rows, next, count, buckets - 1);
  for (int64_t at = 0; at < count; ++at) order[next[is_below(rows[at], buckets - 1) ? rows[at] : buckets - 1]++] = at;
  return kOk;
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
