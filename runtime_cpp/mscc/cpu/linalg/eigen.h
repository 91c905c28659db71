// Eigenvalues and vectors of symmetric matrices: reduction to tridiagonal form, then the implicit QR iteration.
#pragma once

#include "spectrum.h"

namespace mscc {
namespace {
namespace linalg {

constexpr int kRowGroup = 4;
// Only the upper triangle is kept, but with whole squares of this size on its diagonal, so that no vector needs a mask.
constexpr int kDiagonalBlock = max(kDoubles, kRowGroup);

// Subtracts outer(v, w) + outer(w, v) from a group of rows, and adds their part of `a @ u` to `y`, in one pass.
MSCC_INLINE void update_and_multiply(Rows a, int64_t first, const double* v, const double* w, const double* u, double* y) {
  constexpr int L = kDoubles;
  Register<double> own_v[kRowGroup], own_w[kRowGroup], own_u[kRowGroup], dots[kRowGroup] = {};
  MSCC_UNROLL for (int i = 0; i < kRowGroup; ++i) {
    own_v[i] = splat<L>(v[first + i]);
    own_w[i] = splat<L>(w[first + i]);
    own_u[i] = splat<L>(u[first + i]);
  }
  const int64_t begin = round_down(first, kDiagonalBlock);
  MSCC_ROLLED for (int64_t col = begin; col < a.end; col += L) {
    const Register<double> vs = load<L>(v + col), ws = load<L>(w + col), us = load<L>(u + col);
    Register<double> mirrored = load<L>(y + col);
    MSCC_UNROLL for (int i = 0; i < kRowGroup; ++i) {
      const Register<double> x = fma(-own_w[i], vs, fma(-own_v[i], ws, load<L>(a[first + i] + col)));
      store(a[first + i] + col, x);
      dots[i] = fma(x, us, dots[i]);
      mirrored = fma(x, own_u[i], mirrored);
    }
    if (col >= begin + kDiagonalBlock) store(y + col, mirrored);
  }
  const auto sum = [&](int i) MSCC_LAMBDA { return reduce_add(dots[i]); };
  store(y + first, load<kRowGroup>(y + first) + detail::generate<Vec<double, kRowGroup>>(sum));
}

// Leaves the normal of reflection `k` in row `k`. Each step's update waits for the next step's pass over the matrix.
inline void tridiagonalize(Rows a, int64_t n, double* d, double* e, double* scales, Arena arena) {
  constexpr int L = kDoubles;
  double *const v = arena.take(a.end), *const w = arena.take(a.end), *const y = arena.take(a.end);
  fill(v, arena.next - v);
  for (int64_t k = 0; k < n; ++k) {
    double* const u = a[k];
    const int64_t begin = round_down(k, kDiagonalBlock), length = a.end - begin;
    axpy(-v[k], w + begin, u + begin, length);
    axpy(-w[k], v + begin, u + begin, length);
    d[k] = u[k];
    if (k == n - 1) break;
    v[k] = w[k] = 0;  // So the normals in a group of rows stay as they are.
    const Reflection found = make_normal(u, k + 1, a.end);
    e[k] = found.image;
    scales[k] = found.scale;
    for (int64_t row = round_down(k + 1, kRowGroup); row < n; row += kRowGroup) update_and_multiply(a, row, v, w, u, y);
    fill(y + begin, k + 1 - begin);
    const double along = found.scale / 2 * dot(y + begin, u + begin, length);
    MSCC_ROLLED for (int64_t col = begin; col < a.end; col += L) {
      store(v + col, load<L>(u + col));
      store(w + col, (load<L>(y + col) - along * load<L>(u + col)) * found.scale);
      store(y + col, Register<double>{});
    }
  }
}

MSCC_INLINE void tridiagonal_sweep(double* d, double* e, int64_t first, int64_t last, RotationLog& log) {
  log.begin_sweep(first, last);
  double upper = d[first], coupling = e[first];
  double x = upper - wilkinson_shift(d[last - 1], d[last], e[last - 1] * e[last - 1]), bulge = coupling;
  for (int64_t k = first; k < last; ++k) {
    const Rotation turn = Rotation::of(x, bulge);
    log.add(turn);
    if (k > first) e[k - 1] = turn.length;
    const double t = fma(d[k + 1] - upper, turn.sin, 2 * coupling * turn.cos), next = k + 1 < last ? e[k + 1] : 0;
    d[k] = fma(turn.sin, t, upper);
    upper = fma(-turn.sin, t, d[k + 1]);
    x = fma(turn.cos, t, -coupling);
    bulge = turn.sin * next;
    coupling = turn.cos * next;
  }
  d[last] = upper;
  e[last - 1] = x;
}

// The same on the squares of `e`, without square roots (Pal, Walker and Kahan). No division of a step waits for another.
MSCC_INLINE void root_free_sweep(double* d, double* squares, int64_t first, int64_t last) {
  const double shift = wilkinson_shift(d[last - 1], d[last], squares[last - 1]);
  double gamma = d[first] - shift, p = gamma * gamma, sin_squared = 0, old_p = 1, old_r = 1;
  for (int64_t k = first; k < last; ++k) {
    const double coupling = squares[k], r = p + coupling, old_gamma = gamma;
    const double mixed = fma(p, d[k + 1] - shift, -coupling * gamma);
    gamma = mixed / r;
    const double next_p = __builtin_expect(p > 0x1p-800, 1) ? gamma * (mixed / p) : old_p / old_r * coupling;
    if (k > first) squares[k - 1] = sin_squared * r;
    sin_squared = coupling / r;
    d[k] = old_gamma + (d[k + 1] - gamma);
    old_p = p;
    old_r = r;
    p = next_p;
  }
  squares[last - 1] = sin_squared * p;
  d[last] = shift + gamma;
}

template <bool Vectors>
bool find_eigenvalues(const Team& team, const double* given, int64_t n, double* result, Arena arena) {
  const double scale = unit_scale(given, n * n);
  if (scale != scale) return false;
  const int64_t size = round_up(n, kDiagonalBlock);
  const Rows a = arena.rows(size, size), vectors = arena.rows(Vectors ? n : 0, n);
  double *const d = arena.take(n), *const e = arena.take(n), *const scales = arena.take(n);
  take_scaled(given, n, n, scale, a);
  tridiagonalize(a, n, d, e, scales, arena);
  if constexpr (Vectors) {
    form_columns(team, vectors, a.part(0, n - 1), 1, scales, arena.next);
    RotationLog log(team, vectors, arena.next);
    if (!deflate<false>(d, e, n, [&](int64_t first, int64_t last, int) { tridiagonal_sweep(d, e, first, last, log); })) return false;
    log.apply();
  } else {
    for (int64_t k = 0; k + 1 < n; ++k) e[k] *= e[k];
    if (!deflate<true>(d, e, n, [&](int64_t first, int64_t last, int) { root_free_sweep(d, e, first, last); })) return false;
  }
  write_spectrum(d, n, 1, scale, vectors, e, result);
  return true;
}

}  // namespace linalg

template <bool Vectors>
int tridiagonal_eigen(Model& model, const double* a, double* results, int64_t batch, int64_t, int64_t n) {
  using namespace linalg;
  if (n == 0) return kOk;
  const int64_t each = Vectors ? (n + 1) * n : n;
  const auto one = [=](const Team& team, int64_t at, double* workspace) {
    double* const result = results + at * each;
    if (!find_eigenvalues<Vectors>(team, a + at * n * n, n, result, {workspace})) fill(result, each, not_a_number<double>);
  };
  const int64_t rows = n + kDiagonalBlock + 6 + (Vectors ? n : 0);
  const int64_t elements = rows * padded(n) + (Vectors ? block_elements(n) : 0);
  return for_each_matrix<double>(model, batch, double(n) * n * (n + 500), elements, one);
}

}  // namespace
}  // namespace mscc
