// Checks that each factorization multiplies back, at sizes around every vector, panel and block. Exits with 1 if not.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "mscc/cpu/linalg/cholesky.h"
#include "mscc/cpu/linalg/eigen.h"
#include "mscc/cpu/linalg/lu.h"
#include "mscc/cpu/linalg/small.h"
#include "mscc/cpu/linalg/svd.h"
#include "mscc/cpu/pool.h"

namespace {

std::mt19937 generator;
int failures = 0;

template <class T>
struct Batch {
  int count, rows, cols;
  std::vector<T> all = std::vector<T>(size_t(count) * rows * cols, std::numeric_limits<T>::quiet_NaN());

  T* data() { return all.data(); }
  T& operator()(int at, int row, int col) { return all[(size_t(at) * rows + row) * cols + col]; }

  template <class Element>
  Batch& set(Element element) {
    for (size_t i = 0; i < all.size(); ++i) all[i] = element(i / cols / rows, i / cols % rows, i % cols);
    return *this;
  }

  Batch& randomize() {
    return set([](int, int, int) { return generator() * 0x1p-31 - 1; });
  }
};

// Each call gets new scratch memory, so that a sanitizer sees where it ends.
struct Fresh : mscc::Model {
  Fresh() { threads = mscc::shared_threads(); }
  mscc::Model& operator*() { return *this; }
};

template <class Term>
double sum(int count, Term term) {
  double total = 0;
  for (int k = 0; k < count; ++k) total += term(k);
  return total;
}

template <class T, class Error>
void expect_zero(const char* what, int count, int rows, int cols, Error error) {
  const double limit = 40 * (std::max(rows, cols) + 4) * std::numeric_limits<T>::epsilon();
  for (int i = 0; i < count * rows * cols; ++i) {
    const double found = error(i / cols / rows, i / cols % rows, i % cols);
    if (std::fabs(found) <= limit) continue;
    printf("%s, %d of %d by %d in %zu bytes: element %d is off by %g\n", what, count, rows, cols, sizeof(T), i, found);
    ++failures;
    return;
  }
}

template <class T, class Routine>
void check_cholesky(int count, int n, Routine routine) {
  Batch<T> a{count, n, n}, l = a;
  a.randomize().set([&](int at, int i, int j) { return i < j ? NAN : i == j ? 2 : a(at, i, j) / n; });
  routine(*Fresh(), a.data(), l.data());
  expect_zero<T>("cholesky", count, n, n, [&](int at, int i, int j) {
    return i < j ? l(at, i, j) : sum(n, [&](int k) { return l(at, i, k) * l(at, j, k); }) - a(at, i, j);
  });
}

template <class T, class Routine>
void check_lu(int count, int rows, int cols, Routine routine) {
  Batch<T> a{count, rows, cols}, lu{count, rows, cols + 2};
  routine(*Fresh(), a.randomize().data(), lu.data());
  expect_zero<T>("lu", count, rows, cols, [&](int at, int i, int j) {
    const auto term = [&](int k) { return (k == i ? 1 : lu(at, i, k)) * lu(at, k, j); };
    return j < i && std::fabs(lu(at, i, j)) > 1 ? 1 : sum(std::min(i, j) + 1, term) - a(at, lu(at, i, cols), j);
  });
}

template <class T, class Routine>
void check_solve(int count, int n, int width, Routine routine) {
  Batch<T> a{count, n, n}, b{count, n, width}, x = b;
  a.randomize().set([&](int at, int i, int j) { return a(at, i, j) / n + 2 * ((i + at) % n == j); });
  routine(*Fresh(), a.data(), b.set([](int, int i, int j) { return i == j; }).data(), x.data());
  expect_zero<T>("solve", count, n, width, [&](int at, int i, int j) {
    return sum(n, [&](int k) { return a(at, i, k) * x(at, k, j); }) - b(at, i, j);
  });
}

template <class T, class Routine>
void check_triangular(int count, int n, int width, bool lower, bool unit, bool transposed, Routine routine) {
  Batch<T> a{count, n, n + 2}, b{count, n, width}, x = b;
  const auto is_read = [=](int i, int j) { return j < n && (i == j ? !unit : (i > j) == (lower != transposed)); };
  a.randomize().set([&](int at, int i, int j) { return !is_read(i, j) ? NAN : i == j ? 2 : a(at, i, j) / n; });
  routine(*Fresh(), a.data(), b.randomize().data(), x.data());
  expect_zero<T>("triangular", count, n, width, [&](int at, int i, int j) {
    const auto element = [&](int row, int col) { return is_read(row, col) ? a(at, row, col) : T(row == col); };
    return sum(n, [&](int k) { return (transposed ? element(k, i) : element(i, k)) * x(at, k, j); }) - b(at, i, j);
  });
}

#define CALL(...) [=](mscc::Model& model, auto... arrays) { mscc::__VA_ARGS__; }

template <class T, bool InLanes, int N, int Width>
void check_small(int count) {
  check_cholesky<T>(count, N, CALL(small_cholesky<InLanes, N>(model, arrays..., count)));
  check_lu<T>(count, N, N, CALL(small_lu<InLanes, N>(model, arrays..., count)));
  check_solve<T>(count, N, Width, CALL(small_solve<InLanes, N, Width>(model, arrays..., count)));
  check_solve<T>(count, N, N, [=](mscc::Model& model, T* a, T*, T* x) { mscc::small_inverse<InLanes, N>(model, a, x, count); });
  constexpr bool kLower = N % 2, kUnit = N == 3, kTransposed = Width % 2;
  check_triangular<T>(count, N, Width, kLower, kUnit, kTransposed,
                      CALL(small_triangular_solve<InLanes, N, Width, N + 2, kLower, kUnit, kTransposed>(model, arrays..., count)));
}

template <class T>
void check_blocked(int count, int n) {
  check_cholesky<T>(count, n, CALL(blocked_cholesky(model, arrays..., count, n)));
  for (int cols : {n, n / 2, n + 21}) check_lu<T>(count, n, cols, CALL(blocked_lu(model, arrays..., count, n, cols)));
  for (int form = 0; form < 8; ++form) {
    const bool lower = form & 1, transposed = form & 2, unit = (form + n) % 3 == 0;
    const int width = form & 4 ? 1 : n / 2 + 3;
    check_triangular<T>(count, n, width, lower, unit, transposed,
                        CALL(blocked_triangular_solve(model, arrays..., count, n, width, n + 2, lower, unit, transposed)));
  }
}

// Random, of rank two, graded either way, with zeros on the diagonal, with close pairs of values, and zero.
Batch<double> hard_matrices(int rows, int cols, int count) {
  Batch<double> a{count, rows, cols};
  return a.randomize().set([&](int at, int i, int j) {
    const double grade = 150.0 / (rows + cols);
    const double kinds[] = {a(at, i, j), std::sin(i + j), a(at, i, j) * std::pow(10, -grade * (i + j)),
                            a(at, i, j) * std::pow(10, grade * (i + j) - 150), double(j == i + 1 || i == j + 1),
                            (i == j ? std::abs(i - cols / 2) : std::abs(i - j) == 1) / double(cols), double(j == i + 1), 0};
    return kinds[at];
  });
}

void check_orthonormal(const char* what, Batch<double>& packed) {
  expect_zero<double>(what, packed.count, packed.cols, packed.cols, [&](int at, int i, int j) {
    return sum(packed.cols, [&](int k) { return packed(at, i + 1, k) * packed(at, j + 1, k); }) - (i == j);
  });
}

void check_qr(int count, int rows, int cols, int width) {
  Batch<double> a = hard_matrices(rows, cols, count), q{count, rows, width};
  mscc::householder_q(*Fresh(), a.data(), q.data(), count, rows, cols, width);
  expect_zero<double>("q", count, width, width, [&](int at, int i, int j) {
    return sum(rows, [&](int k) { return q(at, k, i) * q(at, k, j); }) - (i == j);
  });
  expect_zero<double>("r", count, width, cols, [&](int at, int i, int j) {
    return i > j ? sum(rows, [&](int k) { return q(at, k, i) * a(at, k, j); }) : 0;
  });
}

// Reflecting each column again, by the packed normals, must give what lies above them, and zeros in their place.
void check_reflections(int count, int rows, int cols, int depth) {
  Batch<double> a = hard_matrices(rows, cols, count), packed{count, rows + 1, cols};
  mscc::householder_qr(*Fresh(), a.data(), packed.data(), count, rows, cols, depth);
  for (int at = 0; at < count; ++at) {
    for (int k = 0; k < depth; ++k) {
      const auto normal = [&](int i) { return i > k ? packed(at, i, k) : double(i == k); };
      for (int j = k; j < cols; ++j) {
        const double weight = packed(at, rows, k) * sum(rows, [&](int i) { return normal(i) * a(at, i, j); });
        for (int i = k; i < rows; ++i) a(at, i, j) -= weight * normal(i);
      }
    }
  }
  expect_zero<double>("reflections", count, rows, cols, [&](int at, int i, int j) {
    return a(at, i, j) - (i > j && j < depth ? 0 : packed(at, i, j));
  });
}

void check_eigen(int count, int n) {
  Batch<double> a = hard_matrices(n, n, count), packed{count, n + 1, n}, values{count, 1, n};
  a.set([&](int at, int i, int j) { return a(at, std::min(i, j), std::max(i, j)); });
  mscc::tridiagonal_eigen<true>(*Fresh(), a.data(), packed.data(), count, n, n);
  mscc::tridiagonal_eigen<false>(*Fresh(), a.data(), values.data(), count, n, n);
  check_orthonormal("eigenvectors", packed);
  expect_zero<double>("eigenvalues", count, n, n, [&](int at, int i, int j) {
    if (i && values(at, 0, i) < values(at, 0, i - 1)) return 1.0;
    return sum(n, [&](int k) { return a(at, j, k) * packed(at, i + 1, k); }) - values(at, 0, i) * packed(at, i + 1, j);
  });
}

void check_svd(int count, int rows, int n) {
  Batch<double> a = hard_matrices(rows, n, count), packed{count, n + 1, n}, values{count, 1, n}, image{count, n, rows};
  mscc::bidiagonal_svd<true>(*Fresh(), a.data(), packed.data(), count, rows, n);
  mscc::bidiagonal_svd<false>(*Fresh(), a.data(), values.data(), count, rows, n);
  check_orthonormal("singular vectors", packed);
  image.set([&](int at, int i, int row) { return sum(n, [&](int k) { return a(at, row, k) * packed(at, i + 1, k); }); });
  expect_zero<double>("singular values", count, n, n, [&](int at, int i, int j) {
    if (i && values(at, 0, i) > values(at, 0, i - 1)) return 1.0;
    const double product = sum(rows, [&](int k) { return image(at, i, k) * image(at, j, k); });
    return (i == j ? std::sqrt(product) - values(at, 0, i) : product / (1 + values(at, 0, 0))) / (1 + values(at, 0, 0));
  });
}

}  // namespace

int main() {
  for (int count : {0, 1, 16, 1003}) {
    check_small<float, true, 1, 2>(count);
    check_small<double, true, 3, 1>(count);
    check_small<float, true, 10, 3>(count);
  }
  check_small<float, false, 2, 1>(2);
  check_small<double, false, 5, 13>(1);
  for (int n : {0, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 64, 83, 150}) {
    check_blocked<float>(n < 40 ? 3 : 1, n);
    check_blocked<double>(1, n);
    const int count = n < 100 ? 8 : 1;
    check_eigen(count, n);
    for (int rows : {n, n / 2, n + 3, 2 * n + 31}) check_svd(count, rows, n);
    check_reflections(count, n, n + 5, n);
    check_reflections(count, n + 9, n, n / 2);
    check_qr(count, n, n, n);
    check_qr(count, n + 9, n / 2, n / 2);
    check_qr(count, n + 9, n, n + 9);
  }
  check_blocked<double>(1, 300);
  return failures > 0;
}
