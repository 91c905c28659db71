// Checks the matrix product against a naive loop, for the element types listed in the macro TYPES.
// Usage: gemm_checks CHECK THREADS. The shape checks try each of 1, 2, 3, 5 and 32 threads up to THREADS.
#include <stdio.h>

#include "mscc/cpu/gemm/gemm.h"
#include "mscc/cpu/pool.h"

using namespace mscc;

namespace {

char current_case[200];

#define REQUIRE(condition) \
  if (!(condition)) printf("line %d: %s fails for %s\n", __LINE__, #condition, current_case), exit(1)

uint64_t random_bits() {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state ^ state >> 32;
}

template <class T, int N>
T pick(const T (&choices)[N]) {
  return choices[random_bits() % N];
}

// Exactly `size` elements, so that AddressSanitizer sees any overrun.
template <class T>
struct Array {
  explicit Array(int64_t size) : size(size), data(size ? static_cast<T*>(calloc(size, sizeof(T))) : nullptr) {}
  Array(const Array&) = delete;
  ~Array() { free(data); }
  T& operator[](int64_t index) const { return data[index]; }

  int64_t size;
  T* data;
};

// Floats are small whole numbers, whose sums are exact in any order. Integers are large enough to wrap.
template <class T>
void fill_exact(const Array<T>& array) {
  for (int64_t i = 0; i < array.size; ++i) {
    array[i] = detail::kIsFloat<T> ? T(int(random_bits() % 15) - 7) : T(random_bits());
  }
}

template <class T>
void fill_fractions(const Array<T>& array) {
  for (int64_t i = 0; i < array.size; ++i) array[i] = T(random_bits() % 100003) / 50000 - 1;
}

enum Layout { kRowMajor, kColMajor, kPadded, kStrided, kReversed, kColsReversed, kOneRow, kOneCol, kPacked };
enum Sharing { kDistinct, kShareA, kShareB, kCrossed };

struct Case {
  int64_t m, k, n;
  Layout a, b;
  int64_t outer = 1, inner = 1;
  Sharing sharing = kDistinct;
};

template <class T>
struct Operand {
  Operand(int64_t rows, int64_t cols, Layout layout, int64_t copies)
      : matrix(strides(rows, cols, layout)),
        span(rows && cols ? (rows - 1) * labs(matrix.row_stride) + (cols - 1) * labs(matrix.col_stride) + 1 : 0),
        elements(span * copies) {
    fill_exact(elements);
    if (elements.size == 0) return;
    matrix.data = elements.data - min(0, (rows - 1) * matrix.row_stride) - min(0, (cols - 1) * matrix.col_stride);
  }

  static Matrix<T> strides(int64_t rows, int64_t cols, Layout layout) {
    switch (layout) {
      case kColMajor: return {nullptr, 1, rows};
      case kPadded: return {nullptr, cols + 37, 1};
      case kStrided: return {nullptr, 2 * cols + 1, 2};
      case kReversed: return {nullptr, -cols, 1};
      case kColsReversed: return {nullptr, 1, -rows};
      case kOneRow: return {nullptr, 0, 1};
      case kOneCol: return {nullptr, 1, 0};
      default: return {nullptr, cols, 1};
    }
  }

  Matrix<T> matrix;
  int64_t span;
  Array<T> elements;
};

template <class T>
void multiply_naively(const Matmul<T>& p, T* c) {
  using W = decltype(detail::wrapping(T{}));
  for (int64_t batch = 0; batch < p.batch[0].size * p.batch[1].size; ++batch) {
    const int64_t outer = batch / p.batch[1].size, inner = batch % p.batch[1].size;
    const int64_t a = outer * p.batch[0].a_stride + inner * p.batch[1].a_stride;
    const int64_t b = outer * p.batch[0].b_stride + inner * p.batch[1].b_stride;
    for (int64_t i = 0; i < p.m; ++i) {
      for (int64_t j = 0; j < p.n; ++j) {
        W sum = 0;
        for (int64_t step = 0; step < p.k; ++step) {
          sum += W(p.a.data[a + i * p.a.row_stride + step * p.a.col_stride]) *
                 W(p.b.data[b + step * p.b.row_stride + j * p.b.col_stride]);
        }
        *c++ = T(sum);
      }
    }
  }
}

template <class T>
bool same(T x, T y) {
  return x == y || (x != x && y != y);
}

template <class T>
void require_result(const Threads& threads, const Matmul<T>& product, const Array<T>& expected) {
  Memory scratch, tile_scratch;
  Array<T> c(expected.size);
  for (int64_t i = 0; i < c.size; ++i) c[i] = 12345;
  REQUIRE(gemm(threads, scratch, product, c.data));
  for (int64_t i = 0; i < c.size; ++i) REQUIRE(same(c[i], expected[i]));

  Array<char> visits(expected.size);
  REQUIRE(gemm_tiles(threads, tile_scratch, product, [&](const Tile<T>& tile) {
    REQUIRE(tile.cols.begin % 16 == 0 && tile.cols.begin < tile.cols.end && tile.cols.end <= product.n);
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      for (int64_t col = tile.cols.begin; col < tile.cols.end; ++col) {
        const T value = tile.data[(row - tile.rows.begin) * tile.stride + (col - tile.cols.begin)];
        REQUIRE(same(value, expected[row * product.n + col]));
        ++visits[row * product.n + col];
      }
    }
  }));
  for (int64_t i = 0; i < visits.size; ++i) REQUIRE(visits[i] == 1);
}

template <class T>
void check_case(int most_threads, Case x, bool special_values = false) {
  const int64_t batches = x.outer * x.inner;
  Operand<T> a(x.m, x.k, x.a, batches), b(x.k, x.n, x.b == kPacked ? pick({kRowMajor, kColMajor, kStrided}) : x.b,
                                          max(batches, 1));
  if (special_values) {
    a.elements[random_bits() % a.elements.size] = T(not_a_number<double>);
    b.elements[random_bits() % b.elements.size] = T(infinity<double>);
  }
  BatchAxis axes[] = {{x.outer, x.inner * a.span, x.inner * b.span}, {x.inner, a.span, b.span}};
  if (x.sharing == kShareA) axes[0].a_stride = axes[1].a_stride = 0;
  if (x.sharing == kShareB || x.b == kPacked) axes[0].b_stride = axes[1].b_stride = 0;
  if (x.sharing == kCrossed) axes[0].a_stride = axes[1].b_stride = 0;
  Matmul<T> product = {x.m, x.n, x.k, a.matrix, b.matrix, nullptr, axes, 2};
  Array<T> expected(batches * x.m * x.n), packed(x.b == kPacked ? packed_size<T>(x.k, x.n) : 0);
  multiply_naively(product, expected.data);
  if (x.b == kPacked) {
    pack(b.matrix, x.k, x.n, packed.data);
    product.packed_b = packed.data;
    product.b = {};
  }
  if (batches == 1 && random_bits() % 4) product.batch_rank = 0;
  const int counts[] = {1, 2, 3, 5, 32};
  for (int count : counts) {
    if (count > most_threads) break;
    snprintf(current_case, sizeof current_case, "%zu-byte %ldx%ldx(%ldx%ldx%ld), layouts %d %d, sharing %d, %d threads",
             sizeof(T), long(x.outer), long(x.inner), long(x.m), long(x.k), long(x.n), x.a, x.b, x.sharing, count);
    require_result({count, shared_threads().run}, product, expected);
  }
}

Layout any_a() { return pick({kRowMajor, kRowMajor, kColMajor, kColMajor, Layout(random_bits() % kPacked)}); }
Layout any_b() { return pick({kRowMajor, kColMajor, kPacked, Layout(random_bits() % kPacked)}); }

template <class T>
void check_small_shapes(int threads) {
  const int sizes[] = {0, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 16, 17, 25, 32, 33, 64, 70, 131};
  for (int trial = 0; trial < 500; ++trial) {
    check_case<T>(threads, {pick(sizes), pick(sizes), pick(sizes), any_a(), any_b()});
  }
}

template <class T>
void check_batches(int threads) {
  const int sizes[] = {0, 1, 1, 1, 2, 5, 7, 16, 19, 40}, counts[] = {0, 1, 1, 2, 2, 3, 5};
  for (int trial = 0; trial < 300; ++trial) {
    const Sharing sharing = pick({kDistinct, kShareA, kShareB, kCrossed});
    const int m = pick(sizes), k = pick(sizes), n = pick(sizes);
    check_case<T>(threads, {m, k, n, any_a(), any_b(), pick(counts), pick(counts), sharing});
  }
}

// Each shape is past some limit on a block, a pass or a thread's share.
template <class T>
void check_large_shapes(int threads) {
  const int shapes[][3] = {{31, 530, 270}, {1100, 9, 70}, {1, 4200, 90},  {3, 300, 1100}, {600, 700, 1},
                           {1, 90000, 1},  {9, 9000, 11}, {96, 130, 128}, {2, 20, 2100},  {1030, 520, 3}};
  for (const auto& [m, k, n] : shapes) {
    check_case<T>(threads, {m, k, n, kRowMajor, kColMajor});
    check_case<T>(threads, {m, k, n, kColMajor, kRowMajor});
    check_case<T>(threads, {m, k, n, any_a(), kPacked});
  }
  check_case<T>(threads, {50, 40, 130, kRowMajor, kColMajor, 1, 3});
}

template <class T>
void check_special_values(int threads) {
  const int sizes[] = {1, 3, 7, 20, 45};
  for (int trial = 0; detail::kIsFloat<T> && trial < 100; ++trial) {
    check_case<T>(threads, {pick(sizes), pick(sizes), pick(sizes), any_a(), any_b()}, true);
  }
}

// Adding these terms one by one in float is off by 1%.
template <class T>
void check_long_sums(int threads) {
  if constexpr (detail::kIsFloat<T>) {
    const int64_t k = 1 << 20;
    const T one = 1, tenth = 0.1;
    T c[5 * 3];
    Memory scratch;
    REQUIRE(gemm({threads, shared_threads().run}, scratch, Matmul<T>{5, 3, k, {&one, 0, 0}, {&tenth, 0, 0}}, c));
    for (T sum : c) REQUIRE(__builtin_fabs(sum / (0.1 * k) - 1) < 1e-4);
  }
}

void run_backwards(Task task, void* closure, int tasks) {
  for (int index = tasks - 1; index >= 0; --index) task(closure, index, tasks);
}

// The first shape is large enough for blocks to be claimed, and the second has its sums shared between threads.
// Neither the order of the tasks nor the size of the cache may change a bit.
template <class T>
void check_repeatable(int threads) {
  const int shapes[][3] = {{700, 600, 800}, {20, 5000, 20}};
  for (const auto& [m, k, n] : shapes) {
    Array<T> a(m * k), b(k * n), first(m * n), again(m * n);
    fill_fractions(a);
    fill_fractions(b);
    const Matmul<T> product = {m, n, k, {a.data, k, 1}, {b.data, n, 1}};
    Memory scratch;
    REQUIRE(gemm({threads, run_backwards, 2 << 20}, scratch, product, first.data));
    const T* const grown = scratch.as<T>();
    REQUIRE(gemm({threads, shared_threads().run, 128 << 10}, scratch, product, again.data));
    REQUIRE(memcmp(first.data, again.data, first.size * sizeof(T)) == 0 && scratch.as<T>() == grown);
    for (int64_t at = 0; at < first.size; at += 97) {
      double sum = 0;
      for (int64_t step = 0; step < k; ++step) sum += double(a[at / n * k + step]) * b[step * n + at % n];
      REQUIRE(__builtin_fabs(first[at] - sum) < 1e-3);
    }
  }
}

template <class... T>
bool run_check(const char* name, int threads) {
  if (!strcmp(name, "small_shapes")) return (check_small_shapes<T>(threads), ...), true;
  if (!strcmp(name, "batches")) return (check_batches<T>(threads), ...), true;
  if (!strcmp(name, "large_shapes")) return (check_large_shapes<T>(threads), ...), true;
  if (!strcmp(name, "special_values")) return (check_special_values<T>(threads), ...), true;
  if (!strcmp(name, "long_sums")) return (check_long_sums<T>(threads), ...), true;
  if (!strcmp(name, "repeatable")) return (check_repeatable<T>(threads), ...), true;
  return false;
}

}  // namespace

int main(int argc, char** argv) { return argc == 3 && run_check<TYPES>(argv[1], atoi(argv[2])) ? 0 : 2; }
