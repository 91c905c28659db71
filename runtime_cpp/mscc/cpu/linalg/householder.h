// Householder reflections with LAPACK's signs, and the QR factorization.
//
// Everything here acts on working rows: aligned, and with zeros up to a whole vector. So QR takes a transposed matrix.
#pragma once

#include "blas.h"

namespace mscc {
namespace {
namespace linalg {

constexpr int kDoubles = kLanes<double>;
constexpr int kReflectionBlock = 32;  // So many reflections are applied together, as matrix products.
constexpr int kFewestBlockRows = 48;  // Fewer rows do not repay preparing a block.

struct Rows {
  double* data;
  int64_t count, stride, end;  // `end` is a whole number of vectors.

  double* operator[](int64_t row) const { return data + row * stride; }
  Rows part(int64_t first, int64_t rows) const { return {data + first * stride, rows, stride, end}; }
};

// Hands out aligned parts of a workspace.
struct Arena {
  double* next;

  double* take(int64_t count) {
    next += round_up(count, kRowGrain);
    return next - round_up(count, kRowGrain);
  }

  Rows rows(int64_t count, int64_t length) {
    return {take(count * padded(length)), count, padded(length), round_up(length, kDoubles)};
  }
};

// I - scale * outer(normal, normal) takes a vector to `image` times the first axis.
struct Reflection {
  double scale, image;

  static Reflection of(double head, double tail_squares) {
    const double length = sqrt(fma(head, head, tail_squares)), image = head < 0 ? length : -length;
    return {(image - head) / image, image};
  }
};

// Finds the reflection for the elements from `head` on. The row becomes its normal: zeros, a 1 at `head`, and the rest.
inline Reflection make_normal(double* row, int64_t head, int64_t end) {
  const int64_t begin = round_down(head, kDoubles);
  double first = row[head], peak = 1;
  fill(row, head + 1);
  double squares = dot(row + begin, row + begin, end - begin);
  if (!(squares > 0x1p-900 && squares + first * first < 0x1p900)) {
    peak = 0;
    MSCC_ROLLED for (int64_t at = head; at < end; ++at) peak = maximum(peak, abs(row[at]));
    if (peak == 0) {
      row[head] = 1;
      return {0, first};
    }
    peak = maximum(peak, abs(first));
    first /= peak;
    MSCC_ROLLED for (int64_t at = head; at < end; ++at) row[at] /= peak;
    squares = dot(row + begin, row + begin, end - begin);
  }
  const Reflection found = Reflection::of(first, squares);
  const double factor = 1 / (first - found.image);
  MSCC_ROLLED for (int64_t at = begin; at < end; at += kDoubles) store(row + at, load<kDoubles>(row + at) * factor);
  row[head] = 1;
  return {found.scale, found.image * peak};
}

template <int Count>
MSCC_INLINE void dot_rows(const Rows& rows, int64_t first, const double* x, int64_t begin, double (&dots)[Count]) {
  Register<double> sums[Count] = {};
  MSCC_ROLLED for (int64_t at = begin; at < rows.end; at += kDoubles) {
    const Register<double> shared = load<kDoubles>(x + at);
    MSCC_UNROLL for (int i = 0; i < Count; ++i) sums[i] = fma(load<kDoubles>(rows[first + i] + at), shared, sums[i]);
  }
  MSCC_UNROLL for (int i = 0; i < Count; ++i) dots[i] = reduce_add(sums[i]);
}

template <int Count>
MSCC_INLINE void reflect_some(const Rows& rows, int64_t first, const double* normal, int64_t begin, double scale) {
  constexpr int L = kDoubles;
  double dots[Count];
  dot_rows(rows, first, normal, begin, dots);
  MSCC_ROLLED for (int64_t at = begin; at < rows.end; at += L) {
    const Register<double> shared = load<L>(normal + at);
    MSCC_UNROLL for (int i = 0; i < Count; ++i) {
      store(rows[first + i] + at, fma(splat<L>(-scale * dots[i]), shared, load<L>(rows[first + i] + at)));
    }
  }
}

inline void reflect(Rows rows, const double* normal, int64_t head, double scale) {
  const int64_t begin = round_down(head, kDoubles);
  int64_t row = 0;
  for (; row + 4 <= rows.count; row += 4) reflect_some<4>(rows, row, normal, begin, scale);
  for (; row < rows.count; ++row) reflect_some<1>(rows, row, normal, begin, scale);
}

constexpr int64_t block_elements(int64_t rows) { return 2 * kReflectionBlock * (kReflectionBlock + rows); }

// Applies a block of reflections, the first of which has its 1 at `head`. Their product is I - normals.T @ t @ normals.
inline void reflect_block(const Team& team, Rows rows, Rows normals, int64_t head, const double* scales, bool backwards,
                          double* work) {
  constexpr int64_t B = kReflectionBlock;
  const int64_t count = normals.count, begin = round_down(head, kDoubles), length = rows.end - begin;
  if (rows.count < kFewestBlockRows || count < B / 4) {
    for (int64_t step = 0; step < count; ++step) {
      const int64_t k = backwards ? count - 1 - step : step;
      reflect(rows, normals[k], head + k, scales[k]);
    }
    return;
  }
  fill(work, block_elements(rows.count));
  double *const gram = work, *const t = gram + B * B, *const dots = t + B * B, *const weights = dots + B * rows.count;
  const Matrix<double> across = {normals.data + begin, normals.stride, 1}, down = {across.data, 1, normals.stride};
  subtract_product<double>(team, {count, count, length, across, down, gram, B, true});
  for (int64_t k = 0; k < count; ++k) {  // This is the transpose of `t`, and `gram` is negated.
    for (int64_t earlier = 0; earlier < k; ++earlier) axpy(scales[k] * gram[k * B + earlier], t + earlier * B, t + k * B, B);
    t[k * B + k] = scales[k];
  }
  subtract_product<double>(team, {rows.count, count, length, {rows.data + begin, rows.stride, 1}, down, dots, B});
  subtract_product<double>(team, {rows.count, count, count, {dots, B, 1}, {t, backwards ? B : 1, backwards ? 1 : B}, weights, B});
  subtract_product<double>(team, {rows.count, length, count, {weights, B, 1}, across, rows.data + begin, rows.stride});
}

// Replaces `depth` columns by the normals of their QR, and reflects the rest. R's triangle goes to `r`, if that has rows.
inline void factor_columns(const Team& team, Rows columns, int64_t depth, double* scales, Rows r, double* work) {
  for (int64_t first = 0; first < depth; first += kReflectionBlock) {
    const int64_t last = min(first + kReflectionBlock, depth);
    for (int64_t k = first; k < last; ++k) {
      for (int64_t row = 0; r.count && row < k; ++row) r[row][k] = columns[k][row];
      const Reflection found = make_normal(columns[k], k, columns.end);
      if (r.count) r[k][k] = found.image;
      scales[k] = found.scale;
      reflect(columns.part(k + 1, last - k - 1), columns[k], k, found.scale);
    }
    const Rows later = columns.part(last, columns.count - last);
    reflect_block(team, later, columns.part(first, last - first), first, scales + first, false, work);
  }
}

// Fills `q` with the first columns of the product of the reflections. Normal `k` has its 1 at `k + offset`.
inline void form_columns(const Team& team, Rows q, Rows normals, int64_t offset, const double* scales, double* work) {
  for (int64_t col = 0; col < q.count; ++col) {
    fill(q[col], q.end);
    q[col][col] = 1;
  }
  // A reflection leaves the axes before its own alone.
  for (int64_t last = normals.count, first; last > 0; last = first) {
    first = round_down(last - 1, kReflectionBlock);
    const int64_t head = first + offset;
    if (q.count - head >= kFewestBlockRows) {
      reflect_block(team, q.part(head, q.count - head), normals.part(first, last - first), head, scales + first, true, work);
      continue;
    }
    for (int64_t k = last - 1; k >= first; --k) reflect(q.part(k + offset, q.count - k - offset), normals[k], k + offset, scales[k]);
  }
}

}  // namespace linalg

// Gives LAPACK's packed form after `depth` reflections, and then a row with their scales.
inline int householder_qr(Model& model, const double* a, double* result, int64_t batch, int64_t rows, int64_t cols,
                          int64_t depth) {
  using namespace linalg;
  if (cols == 0) return kOk;
  depth = min(depth, rows - 1);  // The last row has nothing below it to clear.
  const auto one = [=](const Team& team, int64_t at, double* workspace) {
    const Rows out = {result + at * (rows + 1) * cols, rows + 1, cols, cols};
    fill(out[rows], cols);
    if (rows == 0) return;
    Arena arena = {workspace};
    const Rows columns = arena.rows(cols, rows);
    take_columns(a + at * rows * cols, cols, rows, cols, columns.data, columns.stride);
    factor_columns(team, columns, depth, out[rows], out, arena.next);
    for (int64_t row = 0; row < depth; ++row) {
      MSCC_ROLLED for (int64_t col = 0; col < row; ++col) out[row][col] = columns[col][row];
    }
    transpose(columns[depth], columns.stride, cols - depth, depth, out.data + depth, cols);
    transpose(columns.data + depth, columns.stride, cols, rows - depth, out[depth], cols);
  };
  return for_each_matrix<double>(model, batch, double(rows) * cols * (depth + 10), cols * padded(rows) + block_elements(cols), one);
}

// Gives `width` columns of Q for matrices of `rows` by `cols`, where cols <= width <= rows.
inline int householder_q(Model& model, const double* a, double* result, int64_t batch, int64_t rows, int64_t cols,
                         int64_t width) {
  using namespace linalg;
  if (width == 0) return kOk;
  const int64_t depth = min(cols, rows - 1);  // The last column of a square has no say in Q, even if it is not finite.
  const auto one = [=](const Team& team, int64_t at, double* workspace) {
    Arena arena = {workspace};
    const Rows columns = arena.rows(depth, rows), q = arena.rows(width, rows);
    double *const scales = arena.take(depth), *const out = result + at * rows * width;
    take_columns(a + at * rows * cols, cols, rows, depth, columns.data, columns.stride);
    factor_columns(team, columns, depth, scales, {}, arena.next);
    if (__builtin_isnan(dot(scales, scales, depth))) return fill(out, rows * width, not_a_number<double>);
    form_columns(team, q, columns, 0, scales, arena.next);
    transpose(q.data, q.stride, width, rows, out, width);
  };
  const int64_t elements = (cols + width) * padded(rows) + padded(cols) + block_elements(width);
  return for_each_matrix<double>(model, batch, 2.0 * rows * width * (cols + 10), elements, one);
}

}  // namespace
}  // namespace mscc
