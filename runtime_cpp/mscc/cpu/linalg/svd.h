// Singular values and right singular vectors: reduction to bidiagonal form, then the implicit QR iteration or dqds.
#pragma once

#include "dqds.h"

namespace mscc {
namespace {
namespace linalg {

constexpr int kSvdRowGroup = 4;

// Reflects from the left and the right in turn, and leaves the normal of right reflection `k` in row `k`.
// One pass applies both, and multiplies the next column into the rows for the next step. `a` ends with a group of zeros.
inline void bidiagonalize(Rows a, int64_t rows, int64_t n, double* d, double* e, double* scales, Arena arena) {
  constexpr int L = kDoubles, R = kSvdRowGroup;
  double *const sums = arena.take(a.end), *const y = arena.take(a.end), squares = 0;
  fill(sums, a.end);
  for (int64_t row = 1; row < rows; ++row) {
    axpy(a[row][0], a[row], sums, a.end);
    squares = fma(a[row][0], a[row][0], squares);
  }
  for (int64_t k = 0; k < min(rows, n); ++k) {
    double* const v = a[k];
    const bool is_clear = squares < 0x1p-800;
    const Reflection left = is_clear ? Reflection{0, v[k]} : Reflection::of(v[k], squares);
    const double to_normal = is_clear ? 0 : 1 / (v[k] - left.image);
    d[k] = left.image;
    if (k == n - 1) break;
    const int64_t begin = round_down(k + 1, L);
    MSCC_ROLLED for (int64_t col = begin; col < a.end; col += L) {
      const Register<double> head = load<L>(v + col), change = (head + load<L>(sums + col) * to_normal) * left.scale;
      store(y + col, change);
      store(v + col, head - change);
      store(sums + col, Register<double>{});
    }
    const Reflection right = make_normal(v, k + 1, a.end);
    e[k] = right.image;
    scales[k] = right.scale;
    const double overlap = dot(y + begin, v + begin, a.end - begin);
    squares = 0;
    for (int64_t first = k + 1; first < rows; first += R) {
      double u[R], x[R], next[R];
      dot_rows(a, first, v, begin, x);
      MSCC_UNROLL for (int i = 0; i < R; ++i) {
        u[i] = a[first + i][k] * to_normal;
        x[i] = fma(-u[i], overlap, x[i]) * right.scale;
        next[i] = first + i > k + 1 ? fma(-u[i], y[k + 1], a[first + i][k + 1]) - x[i] : 0;
        squares = fma(next[i], next[i], squares);
      }
      MSCC_ROLLED for (int64_t col = begin; col < a.end; col += L) {
        const Register<double> ys = load<L>(y + col), vs = load<L>(v + col);
        Register<double> sum = load<L>(sums + col);
        MSCC_UNROLL for (int i = 0; i < R; ++i) {
          const Register<double> z = fma(-splat<L>(x[i]), vs, fma(-splat<L>(u[i]), ys, load<L>(a[first + i] + col)));
          store(a[first + i] + col, z);
          sum = fma(splat<L>(next[i]), z, sum);
        }
        store(sums + col, sum);
      }
    }
  }
}

// Demmel and Kahan's sweep. It subtracts nothing, so tiny values keep their precision, and it moves a zero to the end.
MSCC_INLINE void unshifted_sweep(double* d, double* e, int64_t first, int64_t last, RotationLog& log) {
  Rotation right = {1, 0, 0}, left = {1, 0, 0};
  for (int64_t k = first; k < last; ++k) {
    right = Rotation::of(d[k] * right.cos, e[k]);
    log.add(right);
    if (k > first) e[k - 1] = left.sin * right.length;
    left = Rotation::of(left.cos * right.length, d[k + 1] * right.sin);
    d[k] = left.length;
  }
  const double end = d[last] * right.cos;
  d[last] = end * left.cos;
  e[last - 1] = end * left.sin;
}

// Golub and Kahan's sweep.
MSCC_INLINE void shifted_sweep(double* d, double* e, int64_t first, int64_t last, RotationLog& log) {
  const double above = last - 1 > first ? e[last - 2] : 0, p = d[last - 1], q = e[last - 1];
  const double shift = wilkinson_shift(p * p + above * above, d[last] * d[last] + q * q, p * q * p * q);
  double diagonal = d[first], coupling = e[first], x = diagonal * diagonal - shift, bulge = diagonal * coupling;
  for (int64_t k = first; k < last; ++k) {
    const Rotation right = Rotation::of(x, bulge);
    log.add(right);
    if (k > first) e[k - 1] = right.length;
    const double beside = fma(right.cos, coupling, -right.sin * diagonal), below = right.cos * d[k + 1];
    const Rotation left = Rotation::of(fma(right.cos, diagonal, right.sin * coupling), right.sin * d[k + 1]);
    const double next = k + 1 < last ? e[k + 1] : 0;
    d[k] = left.length;
    x = fma(left.cos, beside, left.sin * below);
    diagonal = fma(left.cos, below, -left.sin * beside);
    bulge = left.sin * next;
    coupling = left.cos * next;
  }
  d[last] = diagonal;
  e[last - 1] = x;
}

template <bool Vectors>
bool diagonalize(double* d, double* e, int64_t n, RotationLog& log, Arena arena) {
  constexpr int kUnshiftedTries = 3;
  return deflate<false>(d, e, n, [&](int64_t first, int64_t last, int tries) {
    if (!Vectors && tries == 0 && try_dqds(d + first, e + first, last - first + 1, arena)) return;
    double smallest = abs(d[last]), largest = smallest;
    for (int64_t k = first; k < last; ++k) {
      smallest = abs(d[k]) < smallest ? abs(d[k]) : smallest;
      largest = abs(d[k]) + abs(e[k]) > largest ? abs(d[k]) + abs(e[k]) : largest;
    }
    log.begin_sweep(first, last);
    // A shift would not get past an element of the diagonal that is lost in the rounding of the others.
    if (smallest > kEpsilon * largest) return shifted_sweep(d, e, first, last, log);
    for (int64_t k = first; tries >= kUnshiftedTries && k <= last; ++k) d[k] = abs(d[k]) == smallest ? 0 : d[k];
    unshifted_sweep(d, e, first, last, log);
  });
}

// The triangle of such a matrix's QR has the same values and vectors, and is quicker to reduce.
constexpr bool is_tall(int64_t rows, int64_t n) { return rows >= 2 * n && rows >= 32; }

template <bool Vectors>
bool find_singular_values(const Team& team, const double* given, int64_t rows, int64_t n, double* result, Arena arena) {
  const double scale = unit_scale(given, rows * n);
  if (scale != scale) return false;
  const int64_t height = is_tall(rows, n) ? n : rows;
  const Rows a = arena.rows(height + kSvdRowGroup, n), vectors = arena.rows(Vectors ? n : 0, n);
  double *const d = arena.take(n), *const e = arena.take(n), *const scales = arena.take(n);
  take_scaled(given, is_tall(rows, n) ? 0 : rows, n, scale, a);
  if (is_tall(rows, n)) {
    const Rows columns = arena.rows(n, rows);
    take_columns(given, n, rows, n, columns.data, columns.stride);
    for (int64_t col = 0; col < n; ++col) take_scaled(columns[col], 1, rows, scale, columns.part(col, 1));
    factor_columns(team, columns, n, scales, a, arena.next);
  }
  fill(d, n);
  fill(e, n);
  bidiagonalize(a, height, n, d, e, scales, arena);
  if constexpr (Vectors) form_columns(team, vectors, a.part(0, min(height, n - 1)), 1, scales, arena.next);
  RotationLog log(team, vectors, arena.take(RotationLog::elements(n)));
  if (!diagonalize<Vectors>(d, e, n, log, arena)) return false;
  log.apply();
  for (int64_t k = 0; k < n; ++k) d[k] = abs(d[k]);
  write_spectrum(d, n, -1, scale, vectors, e, result);
  return true;
}

}  // namespace linalg

// A wide matrix has `n` values too, of which the last are zeros.
template <bool Vectors>
int bidiagonal_svd(Model& model, const double* a, double* results, int64_t batch, int64_t rows, int64_t n) {
  using namespace linalg;
  if (n == 0) return kOk;
  const int64_t each = Vectors ? (n + 1) * n : n;
  const auto one = [=](const Team& team, int64_t at, double* workspace) {
    double* const result = results + at * each;
    if (!find_singular_values<Vectors>(team, a + at * rows * n, rows, n, result, {workspace})) fill(result, each, not_a_number<double>);
  };
  const int64_t matrix = is_tall(rows, n) ? n * (padded(n) + padded(rows)) : rows * padded(n);
  const int64_t elements = matrix + (kSvdRowGroup + 7 + (Vectors ? n : 0)) * padded(n) + block_elements(n);
  return for_each_matrix<double>(model, batch, double(n) * n * (rows + 500), elements, one);
}

}  // namespace
}  // namespace mscc
