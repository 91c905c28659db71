// The routines of ../core/sparse.h as kernels over device memory. No float is added atomically, so sums have one order.
#pragma once

#include "../core/sparse.h"
#include "routines.h"

namespace mscc {
namespace {
namespace gpu {

// Calls `launch_with` with a std::integral_constant: how many threads should share a sum of about so many terms.
template <class Launch>
int with_team_for(int64_t terms, Launch launch_with) {
  if (terms >= 32) return launch_with(std::integral_constant<int, kWarp>{});
  return terms >= 4 ? launch_with(std::integral_constant<int, 4>{}) : launch_with(std::integral_constant<int, 1>{});
}

template <int Team, class T, class P, class I>
MSCC_DEVICE void csr_rows(const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t width, int64_t own, int64_t threads) {
  const int lane = threadIdx.x % Team;
  for (int64_t i = own / Team; i < rows * width; i += threads / Team) {
    const int64_t row = i / width, begin = indptr[row];
    const T sum = team_add<Team>(sum_entries(values, dense + i % width, indices, begin + lane, indptr[row + 1], Team, width));
    if (lane == 0) out[i] = sum;
  }
}

template <int Team, class T, class P, class I>
__global__ void csr_product_kernel(Guard guard, const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t width) {
  if (has_failed(guard)) return;
  csr_rows<Team>(values, dense, indptr, indices, out, rows, width, thread_in_grid(), threads_in_grid());
}

// The same inside a persistent kernel, whose team is a block or the grid.
template <int Team, class Owner, class T, class P, class I>
MSCC_DEVICE int team_csr_product(Owner&, const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t count, int64_t width) {
  const int64_t terms = width >= 8 ? 1 : count / max(rows, 1), own = member_of<Team>(), threads = members_of<Team>();
  if (terms >= 32) csr_rows<kWarp>(values, dense, indptr, indices, out, rows, width, own, threads);
  else if (terms >= 8) csr_rows<4>(values, dense, indptr, indices, out, rows, width, own, threads);
  else csr_rows<1>(values, dense, indptr, indices, out, rows, width, own, threads);
  return kOk;
}

// Neighbouring threads read neighbouring columns of a wide dense matrix, and otherwise neighbouring entries of a row.
template <class T, class P, class I>
int csr_product(Model& model, const T* values, const T* dense, const P* indptr, const I* indices, T* out, int64_t rows, int64_t count, int64_t width) {
  return with_team_for(width >= 8 ? 1 : count / max(rows, 1), [&](auto team) {
    constexpr int kTeam = decltype(team)::value;
    return launch(model, csr_product_kernel<kTeam, T, P, I>, grid_of(rows * width * kTeam), values, dense, indptr, indices, out, rows, width);
  });
}

template <int Team, class T, class I>
__global__ void sampled_product_kernel(Guard guard, const T* left, const T* right, const I* rows, const I* cols, T* out, int64_t count, int64_t width) {
  if (has_failed(guard)) return;
  const int lane = threadIdx.x % Team;
  for (int64_t i = thread_in_grid() / Team; i < count; i += threads_in_grid() / Team) {
    const T sum = team_add<Team>(sum_pairs(left + rows[i] * width, right + cols[i] * width, lane, width, Team));
    if (lane == 0) out[i] = sum;
  }
}

template <class T, class I>
int sampled_product(Model& model, const T* left, const T* right, const I* rows, const I* cols, T* out, int64_t count, int64_t width) {
  return with_team_for(width, [&](auto team) {
    constexpr int kTeam = decltype(team)::value;
    return launch(model, sampled_product_kernel<kTeam, T, I>, grid_of(count * kTeam), left, right, rows, cols, out, count, width);
  });
}

template <class P, class I>
__global__ void entry_rows_kernel(Guard guard, const P* indptr, I* rows, int64_t length, int64_t count) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    rows[i] = static_cast<I>(insertion_point(indptr, length, static_cast<P>(i), true) - 1);
  }
}

template <class P, class I>
int entry_rows(Model& model, const P* indptr, const I*, I* rows, int64_t length, int64_t count) {
  return launch(model, entry_rows_kernel<P, I>, grid_of(count), indptr, rows, length, count);
}

template <class T>
__global__ void clear_kernel(Guard guard, T* to, int64_t count) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) to[i] = 0;
}

template <class I>
__global__ void count_rows_kernel(Guard guard, const I* rows, int64_t* counts, int64_t count, int64_t size) {
  if (has_failed(guard)) return;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    if (is_below(rows[i], size)) atomicAdd(reinterpret_cast<unsigned long long*>(counts + rows[i]), 1ull);
  }
}

template <class I>
int row_starts(Model& model, const I* rows, int64_t* starts, int64_t count, int64_t size) {
  MSCC_TRY(launch(model, clear_kernel<int64_t>, grid_of(size + 1), starts, size + 1));
  MSCC_TRY(launch(model, count_rows_kernel<I>, grid_of(count), rows, starts + 1, count, size));
  return scan<false, int64_t>(model, starts, starts, 1, size + 1, size + 1);
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
