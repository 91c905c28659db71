// Compares the CPU's sorts, selections, searches, scans and index routines with the standard library and plain loops.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "mscc/cpu/indices.h"
#include "mscc/cpu/order/distinct.h"
#include "mscc/cpu/order/search.h"
#include "mscc/cpu/order/select.h"
#include "mscc/cpu/pool.h"
#include "mscc/cpu/scan.h"

using namespace mscc;
using Positions = std::vector<int64_t>;

namespace {

char context[100];
std::mt19937_64 generator;

#define REQUIRE(condition) \
  if (!(condition)) printf("line %d, %s: %s fails\n", __LINE__, context, #condition), exit(1)

// Each call has a fresh one, so that a sanitizer sees where its scratch ends.
struct FreshModel : Model {
  FreshModel() { threads = shared_threads(); }
  Model& operator*() { return *this; }
};

enum Kind { kAnyBits, kFewValues, kAscending, kClustered, kConstant, kKinds };

template <class T>
std::vector<T> sample(int64_t size, int kind) {
  using Limits = std::numeric_limits<T>;
  const T special[] = {T(0), T(-T(0)), T(1), Limits::lowest(), Limits::max(), Limits::infinity(), T(-Limits::infinity()), Limits::quiet_NaN()};
  std::vector<T> x(size, T(3));
  for (int64_t i = 0; i < size && kind != kConstant; ++i) {
    // Clusters differ in their leading bits, and their members only in the last ones.
    const uint64_t bits = generator() & (kind == kClustered ? 0xc0000000400003ff : ~uint64_t{0});
    memcpy(&x[i], &bits, sizeof(T));
    if (kind == kFewValues) x[i] = special[bits % 8];
    if (kind == kAscending) x[i] = T(i / 2);
  }
  return x;
}

template <class T>
bool before(T a, T b) {
  return std::isnan(double(b)) ? !std::isnan(double(a)) : a < b;
}

template <class T>
Positions stable_order(const std::vector<T>& x, int64_t cols, bool descending) {
  Positions order(x.size());
  for (size_t at = 0; at < x.size(); at += cols) {
    std::iota(&order[at], &order[at] + cols, 0);
    std::stable_sort(&order[at], &order[at] + cols, [&](int64_t a, int64_t b) { return before(x[at + (descending ? b : a)], x[at + (descending ? a : b)]); });
  }
  return order;
}

template <class T>
void check_order(const std::vector<T>& x, int64_t rows, int64_t cols) {
  const Positions orders[] = {stable_order(x, cols, false), stable_order(x, cols, true)};
  Positions all(x.size());
  REQUIRE(cpu::sort_order(*FreshModel(), x.data(), all.data(), rows, cols) == kOk && all == orders[0]);
  for (const int64_t count : {min(1, cols), min(5, cols), cols / 8, cols}) {
    Positions got(rows * count), ranks(rows * count);
    for (const bool descending : {false, true}) {
      cpu::top_positions(*FreshModel(), x.data(), got.data(), rows, cols, count, descending);
      for (int64_t i = 0; i < rows * count; ++i) REQUIRE(got[i] == orders[descending][i / count * cols + i % count]);
    }
    for (int64_t& rank : ranks) rank = generator() % cols;
    cpu::rank_positions(*FreshModel(), x.data(), ranks.data(), got.data(), rows, cols, count);
    for (int64_t i = 0; i < rows * count; ++i) REQUIRE(got[i] == orders[0][i / count * cols + ranks[i]]);
  }

  cpu::first_positions(*FreshModel(), x.data(), all.data(), rows, cols);
  for (size_t at = 0; at < x.size(); at += cols) {
    std::map<T, int64_t> seen;
    for (int64_t i = 0; i < cols; ++i) REQUIRE(all[at + i] == (std::isnan(double(x[at + i])) ? i : seen.emplace(x[at + i], i).first->second));
  }

  std::vector<T> sorted(x.size());
  for (size_t i = 0; i < x.size(); ++i) sorted[i] = x[i / cols * cols + orders[0][i]];
  for (const bool right : {false, true}) {
    cpu::search_sorted(*FreshModel(), x.data(), sorted.data(), all.data(), rows, cols, cols, right);
    for (size_t i = 0; i < x.size(); ++i) {
      const T* const row = &sorted[i / cols * cols];
      REQUIRE(all[i] == (right ? std::upper_bound(row, row + cols, x[i], before<T>) : std::lower_bound(row, row + cols, x[i], before<T>)) - row);
    }
  }
}

template <template <class> class Step, class Total, class T, class Combine>
void check_scan(const std::vector<T>& x, int64_t outer, int64_t length, int64_t inner, Combine combine) {
  std::vector<T> got(x.size());
  std::vector<Total> totals(x.size());
  cpu::prefix_scan<Step>(*FreshModel(), x.data(), got.data(), outer, length, inner);
  for (size_t i = 0; i < x.size(); ++i) {
    const T expected = totals[i] = i / inner % length ? combine(totals[i - inner], Total(x[i])) : Total(x[i]);
    REQUIRE(memcmp(&got[i], &expected, sizeof(T)) == 0 || (std::isnan(double(got[i])) && std::isnan(double(expected))));
  }
}

template <class T>
void check_scans(const std::vector<T>& x, int64_t outer, int64_t length, int64_t inner) {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  check_scan<steps::Sum, Total>(x, outer, length, inner, std::plus<>());
  check_scan<steps::Product, Total>(x, outer, length, inner, std::multiplies<>());
  check_scan<steps::Max, T>(x, outer, length, inner, [](T a, T b) { return before(b, a) ? a : b; });
  check_scan<steps::Min, T>(x, outer, length, inner, [](T a, T b) { return !std::isnan(double(b)) && !(b <= a) ? a : b; });
}

template <class T>
void check_indices(const std::vector<T>& x, int64_t rows, int64_t cols) {
  constexpr int64_t size = 100;
  const auto is_bin = [](T index) { return double(index) >= 0 && double(index) < size; };
  const auto fits = [](T index) { return double(index) >= -size && double(index) < size; };
  Positions counts(rows * size), expected(rows * size), wrapped(x.size());
  cpu::count_bins(*FreshModel(), x.data(), counts.data(), rows, cols, size);
  for (size_t i = 0; i < x.size(); ++i) {
    if (is_bin(x[i])) ++expected[i / cols * size + x[i]];
  }
  REQUIRE(counts == expected);

  std::vector<T> index = x;
  for (T& each : index) each %= size;
  REQUIRE(cpu::wrap_index(*FreshModel(), index.data(), wrapped.data(), x.size(), size, "") == kOk);
  for (size_t i = 0; i < x.size(); ++i) REQUIRE(wrapped[i] == (int64_t(index[i]) + size) % size);
  for (const T odd : {T(size), T(-size), T(-size - 1), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}) {
    if (x.empty()) break;
    std::vector<T> spoiled = index;
    spoiled[generator() % x.size()] = odd;
    REQUIRE(cpu::wrap_index(*FreshModel(), spoiled.data(), wrapped.data(), x.size(), size, "") == (fits(odd) ? kOk : kBadIndex));
  }
}

void check_mask(int64_t cols, int one_in) {
  std::vector<uint8_t> mask(cols);
  Positions expected;
  for (int64_t i = 0; i < cols; ++i) {
    if ((mask[i] = generator() % one_in == 0)) expected.push_back(i);
  }
  for (const size_t count : {expected.size(), expected.size() / 3}) {
    Positions got(count);
    expected.resize(count);
    cpu::true_positions(*FreshModel(), reinterpret_cast<const bool*>(mask.data()), got.data(), 1, cols, count);
    REQUIRE(got == expected);
  }
}

// These all hash to the first slot.
void check_colliding_values() {
  uint64_t inverse = 1;
  for (int bit = 0; bit < 6; ++bit) inverse *= 2 - inverse * 0x9e3779b97f4a7c15;
  std::vector<uint64_t> x(600);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i % 400 * inverse ^ i % 400 * inverse >> 32;
  Positions firsts(x.size());
  std::vector<uint64_t> table(4 * x.size());
  REQUIRE(!cpu::ordering::first_by_hashing(x.data(), x.size(), table.data(), firsts.data()));
  cpu::first_positions(*FreshModel(), x.data(), firsts.data(), 1, x.size());
  for (size_t i = 0; i < x.size(); ++i) REQUIRE(firsts[i] == int64_t(i % 400));
}

template <class T>
void check_dtype() {
  const int64_t shapes[][2] = {{0, 5}, {3, 0}, {1, 1}, {9, 1}, {9, 2}, {1, 7}, {21, 13}, {2, 33}, {1, 97}, {11, 130}, {33, 257}, {5, 1025}, {2, 4099}, {1, 140001}};
  for (const auto& [rows, cols] : shapes) {
    for (int kind = 0; kind < kKinds; ++kind) {
      if (cols > 5000 && kind != kClustered) continue;
      snprintf(context, sizeof context, "%d-byte elements of kind %d, %d by %d", int{sizeof(T)}, kind, int(rows), int(cols));
      const std::vector<T> x = sample<T>(rows * cols, kind);
      check_order(x, rows, cols);
      check_scans(x, rows, cols, 1);
      check_scans(x, 1, rows, cols);
      if (rows % 3 == 0) check_scans(x, 3, cols, rows / 3);
      if constexpr (std::is_integral_v<T>) check_indices(x, rows, cols);
    }
  }
}

template <class... T>
void check_dtypes() {
  (check_dtype<T>(), ...);
}

}  // namespace

int main() {
  check_dtypes<TYPES>();
  check_colliding_values();
  for (const int64_t cols : {0, 1, 7, 8, 100, 200003}) {
    for (const int one_in : {1, 2, 1000}) check_mask(cols, one_in);
  }
}
