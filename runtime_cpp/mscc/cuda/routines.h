// The routines of ../core/routines.h as kernels over device memory.
#pragma once

#include "../core/routines.h"
#include "device.h"

namespace mscc {
namespace {
namespace gpu {

template <class T>
__global__ void wrap_few_kernel(Guard guard, const T* index, int64_t* wrapped, int64_t count, int64_t size, int site) {
  if (has_failed(guard)) return;
  guard->wrap_index(index, wrapped, count, size, site);
}

template <class T>
__global__ void wrap_many_kernel(Guard guard, const T* index, int64_t* wrapped, int64_t count, int64_t size) {
  if (has_failed(guard)) return;
  const int64_t first = wrap_some(index, wrapped, count, size, thread_in_grid(), threads_in_grid());
  if (first < count) atomicMin(&guard->first_bad, first);
}

template <class T>
__global__ void first_bad_index_kernel(Guard guard, const T* index, int64_t size, int site) {
  if (has_failed(guard)) return;
  if (guard->first_bad != kNoFailure) guard->bad_index(index[guard->first_bad], size, site);
}

template <class T>
int wrap_index(Model& model, const T* index, int64_t* wrapped, int64_t count, int64_t size, int site) {
  MSCC_TRY(begin_check(model));
  if (count <= 16 * kBlock) return launch(model, wrap_few_kernel<T>, {1, kBlock}, index, wrapped, count, size, site);
  MSCC_TRY(launch(model, wrap_many_kernel<T>, grid_of(count), index, wrapped, count, size));
  return launch(model, first_bad_index_kernel<T>, {1, 1}, index, size, site);
}

// Scans. A warp takes one segment of a row, and starts from the totals of the segments before it.
struct Segments {
  int64_t count, length;

  MSCC_MATH Segments(int64_t rows, int64_t cols)
      : count(max(1, min(cols / 1024, 4096 / max(rows, 1)))), length(round_up(ceil_div(cols, count), kWarp)) {}
};

template <class Sum>
MSCC_DEVICE Sum empty_sum() { return Sum(-0.0); }

template <class T, class Sum>
__global__ void segment_totals_kernel(Guard guard, const T* x, Sum* totals, int64_t rows, int64_t cols) {
  if (has_failed(guard)) return;
  const Segments segments(rows, cols);
  for (int64_t warp = thread_in_grid() / kWarp; warp < rows * segments.count; warp += threads_in_grid() / kWarp) {
    const int64_t row = warp / segments.count, begin = warp % segments.count * segments.length;
    Sum total = empty_sum<Sum>();
    for (int64_t col = begin + threadIdx.x % kWarp; col < min(begin + segments.length, cols); col += kWarp) {
      total = add(total, Sum(x[row * cols + col]));
    }
    total = team_add<kWarp>(total);
    if (threadIdx.x % kWarp == 0) totals[warp] = total;
  }
}

// Gives the running sums, or with `Positions` the columns of the first `width` true elements of each row.
template <bool Positions, class T, class Sum, class Out>
__global__ void scan_kernel(Guard guard, const T* x, const Sum* totals, Out* out, int64_t rows, int64_t cols, int64_t width) {
  if (has_failed(guard)) return;
  const Segments segments(rows, cols);
  const int lane = threadIdx.x % kWarp;
  for (int64_t warp = thread_in_grid() / kWarp; warp < rows * segments.count; warp += threads_in_grid() / kWarp) {
    const int64_t row = warp / segments.count, segment = warp % segments.count, begin = segment * segments.length;
    Sum before = empty_sum<Sum>();
    for (int64_t i = lane; i < segment; i += kWarp) before = add(before, totals[warp - segment + i]);
    if (segment) before = team_add<kWarp>(before);
    for (int64_t first = begin; first < min(begin + segments.length, cols); first += kWarp) {
      const int64_t col = first + lane;
      const Sum own = col < cols ? Sum(x[row * cols + col]) : empty_sum<Sum>();
      Sum sum = own;
      MSCC_UNROLL
      for (int distance = 1; distance < kWarp; distance *= 2) {
        const Sum earlier = __shfl_up_sync(~0u, sum, distance);
        if (lane >= distance) sum = add(earlier, sum);
      }
      sum = add(before, sum);
      if constexpr (Positions) {
        if (own && sum <= width) out[row * width + sum - 1] = col;
      } else {
        if (col < cols) out[row * width + col] = Out(sum);
      }
      before = __shfl_sync(~0u, sum, kWarp - 1);
    }
  }
}

template <bool Positions, class Sum, class T, class Out>
int scan(Model& model, const T* x, Out* out, int64_t rows, int64_t cols, int64_t width) {
  const int64_t warps = rows * Segments(rows, cols).count;
  Sum* totals = nullptr;
  if (warps > rows) {
    MSCC_TRY(reserve_scratch(model, warps * sizeof(Sum)));
    totals = scratch_at<Sum>(model, 0);
    MSCC_TRY((launch(model, segment_totals_kernel<T, Sum>, grid_of(warps * kWarp), x, totals, rows, cols)));
  }
  return launch(model, scan_kernel<Positions, T, Sum, Out>, grid_of(warps * kWarp), x, totals, out, rows, cols, width);
}

template <template <class> class Step, class T>
__global__ void scan_lines_kernel(Guard guard, const T* x, const T* y, T* out, int64_t outer, int64_t length, int64_t inner) {
  if (has_failed(guard)) return;
  for (int64_t line = thread_in_grid(); line < outer * inner; line += threads_in_grid()) {
    const int64_t at = line / inner * length * inner + line % inner;
    scan_line<Step>(x + at, y + at, out + at, length, inner);
  }
}

// A thread takes one line.
template <template <class> class Step, class T>
int prefix_scan(Model& model, const T* x, const T* y, T* out, int64_t outer, int64_t length, int64_t inner) {
  return launch(model, scan_lines_kernel<Step, T>, grid_of(outer * inner), x, y, out, outer, length, inner);
}

// Warps share the lines of a sum along the last axis.
template <template <class> class Step, class T>
int prefix_scan(Model& model, const T* x, T* out, int64_t outer, int64_t length, int64_t inner) {
  if constexpr (std::is_same_v<Step<T>, steps::Sum<T>>) {
    using Sum = std::conditional_t<detail::kIsFloat<T>, double, int64_t>;
    if (inner == 1) return scan<false, Sum>(model, x, out, outer, length, length);
  }
  return gpu::prefix_scan<Step>(model, x, x, out, outer, length, inner);
}

template <class T>
int true_positions(Model& model, const T* mask, int64_t* positions, int64_t rows, int64_t cols, int64_t count) {
  return scan<true, int64_t>(model, mask, positions, rows, cols, count);
}

template <class T>
__global__ void search_kernel(Guard guard, const T* wanted, const T* sorted, int64_t* places, int64_t rows, int64_t count, int64_t size, bool right) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < rows * count; i += threads_in_grid()) {
    places[i] = insertion_point(sorted + i / count * size, size, wanted[i], right);
  }
}

template <class T>
int search_sorted(Model& model, const T* wanted, const T* sorted, int64_t* places, int64_t rows, int64_t count, int64_t size, bool right) {
  return launch(model, search_kernel<T>, grid_of(rows * count), wanted, sorted, places, rows, count, size, right);
}

// A merge sort in which each element finds its own place. In a first run, it counts those that go before it.
constexpr int64_t kFirstRun = 128;

template <class T>
__global__ void sort_runs_kernel(Guard guard, const T* x, int64_t* order, int64_t rows, int64_t cols) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < rows * cols; i += threads_in_grid()) {
    const int64_t col = i % cols, begin = round_down(col, kFirstRun);
    const T *const row = x + (i - col), own = x[i];
    int64_t place = begin;
    for (int64_t other = begin; other < min(begin + kFirstRun, cols); ++other) {
      place += other < col ? !precedes(own, row[other]) : precedes(row[other], own);
    }
    order[i - col + place] = col;
  }
}

template <class T>
__global__ void merge_runs_kernel(Guard guard, const T* x, const int64_t* from, int64_t* to, int64_t rows, int64_t cols, int64_t run) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < rows * cols; i += threads_in_grid()) {
    const int64_t col = i % cols, row = i - col, begin = round_down(col, 2 * run), middle = min(begin + run, cols);
    const bool is_left = col < middle;
    const T own = x[row + from[i]];
    int64_t low = is_left ? middle : begin, high = is_left ? min(middle + run, cols) : middle;
    while (low < high) {
      const int64_t probe = low + (high - low) / 2;
      const T other = x[row + from[row + probe]];
      const bool goes_before = is_left ? precedes(other, own) : !precedes(own, other);
      (goes_before ? low : high) = probe + goes_before;
    }
    to[row + col + low - middle] = from[i];
  }
}

// `spare` is as large as `order`.
template <class T>
int sort_with(Model& model, const T* x, int64_t* order, int64_t* spare, int64_t rows, int64_t cols) {
  bool odd = false;
  for (int64_t run = kFirstRun; run < cols; run *= 2) odd = !odd;
  const Grid grid = grid_of(rows * cols);
  MSCC_TRY(launch(model, sort_runs_kernel<T>, grid, x, odd ? spare : order, rows, cols));
  for (int64_t run = kFirstRun; run < cols; run *= 2, odd = !odd) {
    MSCC_TRY(launch(model, merge_runs_kernel<T>, grid, x, odd ? spare : order, odd ? order : spare, rows, cols, run));
  }
  return kOk;
}

template <class T>
int sort_order(Model& model, const T* x, int64_t* order, int64_t rows, int64_t cols) {
  if (cols > kFirstRun) MSCC_TRY(reserve_scratch(model, rows * cols * sizeof(int64_t)));
  return sort_with(model, x, order, scratch_at<int64_t>(model, 0), rows, cols);
}

// For a scatter whose updates are sorted by their places: where the updates to one place end, for the first of
// them, and `slot` itself for the others. So one thread applies them all, in their own order.
MSCC_DEVICE int64_t end_of_run(const int64_t* places, const int64_t* order, int64_t slot, int64_t count) {
  const int64_t place = places[order[slot]];
  if (slot && places[order[slot - 1]] == place) return slot;
  do ++slot;
  while (slot < count && places[order[slot]] == place);
  return slot;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
