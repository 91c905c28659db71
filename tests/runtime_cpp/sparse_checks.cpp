// Compares the CPU's sparse products with plain loops. The numbers are small integers, so every order of sums is exact.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "mscc/cpu/pool.h"
#include "mscc/cpu/sparse.h"

using namespace mscc;

#define REQUIRE(condition) \
  if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(1)

namespace {

std::mt19937 random_bits;
int64_t below(int64_t limit) { return random_bits() % limit; }

template <class T>
std::vector<T> small_numbers(int64_t count) {
  std::vector<T> numbers(count);
  for (T& each : numbers) each = static_cast<T>(below(9) - 4);
  return numbers;
}

// Most rows of a band continue the one before, and the others have up to `longest` entries anywhere.
template <class T, class P, class I>
void check(Model& model, int64_t size, int64_t longest, bool is_band, int64_t width) {
  std::vector<P> indptr = {0};
  std::vector<I> cols, rows;
  for (int64_t row = 0, length = 0; row < size; ++row) {
    const bool continues = is_band && row && below(40);
    if (!continues) length = below(longest + 1);
    for (int64_t i = 0; i < length; ++i) cols.push_back(continues ? (cols[cols.size() - length] + 1) % size : below(size));
    rows.resize(cols.size(), row);
    indptr.push_back(cols.size());
  }
  cols.shrink_to_fit();
  const int64_t count = cols.size();
  const auto values = small_numbers<T>(count), dense = small_numbers<T>(size * width), left = small_numbers<T>(size * width);
  std::vector<T> expected(size * width), got(size * width, 7), sampled(count), got_sampled(count, 7);
  for (int64_t at = 0; at < count; ++at) {
    for (int64_t col = 0; col < width; ++col) {
      expected[rows[at] * width + col] += values[at] * dense[cols[at] * width + col];
      sampled[at] += left[rows[at] * width + col] * dense[cols[at] * width + col];
    }
  }
  cpu::csr_product(model, values.data(), dense.data(), indptr.data(), cols.data(), got.data(), size, count, width);
  REQUIRE(got == expected);
  cpu::coo_product(model, values.data(), dense.data(), rows.data(), cols.data(), got.data(), count, size, width);
  REQUIRE(got == expected);
  cpu::sampled_product(model, left.data(), dense.data(), rows.data(), cols.data(), got_sampled.data(), count, width);
  REQUIRE(got_sampled == sampled);

  std::vector<I> got_rows(count);
  entry_rows(model, indptr.data(), cols.data(), got_rows.data(), size + 1, count);
  REQUIRE(got_rows == rows);
  std::vector<int64_t> order(count), stable(count);
  std::iota(stable.begin(), stable.end(), 0);
  std::stable_sort(stable.begin(), stable.end(), [&](int64_t a, int64_t b) { return cols[a] < cols[b]; });
  REQUIRE(cpu::row_order(model, cols.data(), order.data(), count, size + 1) == kOk && order == stable);
}

template <class T, class P, class I>
void check_all(Model& model) {
  for (const bool is_band : {false, true}) {
    for (const int64_t size : {0, 1, 9, 300}) {
      for (const int64_t longest : {0, 3, 9, 30, 90, 1200}) check<T, P, I>(model, size, longest, is_band, 1);
    }
    check<T, P, I>(model, 20000, 12, is_band, 1);
  }
  for (int64_t width = 0; width < 210; ++width) check<T, P, I>(model, 7, 5, false, width);
  check<T, P, I>(model, 2000, 20, false, 100);
}

}  // namespace

int main() {
  Model model;
  model.threads = shared_threads();
  check_all<float, int32_t, int32_t>(model);
  check_all<double, int64_t, int32_t>(model);
  check_all<int64_t, int32_t, int64_t>(model);
}
