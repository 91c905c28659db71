// Measures the math functions against a wider type, and prints the largest error of each in ulp.
// Usage: accuracy STRIDE SAMPLES [NAME...]. Every function gets the special values and SAMPLES random arguments. Those
// of one float32 also get every STRIDEth block of neighbouring bit patterns; 1 is all of them.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <limits>

#include "exact_math.h"
#include "mscc/math/special.h"

namespace {

constexpr int kBlock = 256;
constexpr int64_t kBlocks = (int64_t{1} << 32) / kBlock;
// What is handed to libm lane by lane, or has a slow reference, is swept no more densely than this.
constexpr int kSparseStride = 251;

template <class T>
using Wide = decltype(exact::wider(T{}));

template <class T>
struct Function {
  const char* name;
  void (*compute)(const T* x, const T* y, T* result);
  Wide<T> (*exact)(Wide<T> x, Wide<T> y);
  // Half of the random arguments lie within this of zero.
  double reach;
  // The sweep is sparse beyond this. NaN stands for a function of two arguments, which has no sweep.
  float dense_until;
  // An error is measured at no smaller a result than this.
  double floor = 0;
};

template <class T>
Wide<T> spacing(Wide<T> exact) {
  using Limits = std::numeric_limits<T>;
  return ldexp(Wide<T>{1}, (fabs(exact) < Limits::min() ? Limits::min_exponent : ilogb(exact) + 1) - Limits::digits);
}

// NaN, an infinity and the sign, even of zero, must be right.
template <class T>
double ulp_error(T got, Wide<T> exact, Wide<T> floor) {
  if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
  if (!signbit(got) != !signbit(exact) && fabs(exact) >= floor) return INFINITY;
  if (isinf(T(exact))) return isinf(got) ? 0 : INFINITY;
  return fabs(got - exact) / spacing<T>(fmax(fabs(exact), floor));
}

// Whether no error in the block can reach `bound`, judged by a parabola that five exact values agree on.
// This spares fifty calls to libm in fifty-one.
bool is_surely_within(const Function<float>& function, const float* x, const float* y, double bound) {
  constexpr int places[] = {0, 64, 128, 192, kBlock - 1};
  double exact[5], least = INFINITY;
  int nans = 0, infinities = 0, negatives = 0;
  for (int i = 0; i < 5; ++i) {
    exact[i] = function.exact(x[places[i]], 0);
    nans += isnan(exact[i]), infinities += isinf(float(exact[i])), negatives += signbit(exact[i]) != 0;
    least = fmin(least, fabs(exact[i]));
  }
  int got_nans = 0, got_infinities = 0, got_negatives = 0;
  for (int i = 0; i < kBlock; ++i) {
    got_nans += y[i] != y[i], got_infinities += fabsf(y[i]) == INFINITY, got_negatives += signbit(y[i]) != 0;
  }
  if (nans || got_nans) return nans == 5 && got_nans == kBlock;
  if (negatives * kBlock != got_negatives * 5) return false;
  if (infinities || got_infinities) return infinities == 5 && got_infinities == kBlock;

  const double slope = (exact[2] - exact[0]) / 128, bend = ((exact[4] - exact[2]) / 127 - slope) / 255;
  const auto parabola = [&](int i) { return exact[0] + i * (slope + (i - 128) * bend); };
  const double ulp = spacing<float>(least * (1 - 1e-6));
  if (fabs(parabola(64) - exact[1]) + fabs(parabola(192) - exact[3]) > 0.005 * ulp) return false;
  const double allowed = (bound - 0.01) * ulp;
  int64_t strays = 0;
  for (int i = 0; i < kBlock; ++i) strays += fabs(y[i] - parabola(i)) > allowed;
  return strays == 0;
}

template <class T>
struct Search {
  const Function<T>& function;
  double worst = 0, worst_x = 0, worst_y = 0;
  T x[kBlock] = {}, y[kBlock] = {}, got[kBlock] = {};
  uint64_t state = 1;

  void compare() {
    for (int i = 0; i < kBlock; ++i) {
      const double error = ulp_error(got[i], function.exact(x[i], y[i]), function.floor);
      if (error > worst) worst = error, worst_x = x[i], worst_y = y[i];
    }
  }

  // Each pair of them, with every sign.
  void try_special_values() {
    using Limits = std::numeric_limits<T>;
    const T values[] = {0, Limits::denorm_min(), Limits::min(), T(0.1), 0.5, 1 - Limits::epsilon() / 2, 1,
                        1 + Limits::epsilon(), 2, 3, 8, 1 / Limits::epsilon() + 1, Limits::max() / 3, Limits::max(),
                        INFINITY, NAN};
    for (int signs = 0; signs < 4; ++signs) {
      for (int i = 0; i < kBlock; ++i) {
        x[i] = values[i % 16] * (signs & 1 ? -1 : 1), y[i] = values[i / 16] * (signs & 2 ? -1 : 1);
      }
      function.compute(x, y, got), compare();
    }
  }

  // Between -1 and 1, by xorshift.
  double uniform() {
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return int64_t(state) * 0x1p-63;
  }

  T random_argument(int kind) {
    constexpr int digits = std::numeric_limits<T>::digits, exponents = std::numeric_limits<T>::max_exponent;
    const double u = uniform(), v = uniform();
    switch (kind % 8) {
      case 0: return ldexp(u, v * (exponents + digits));
      case 1: return ldexp(u, v * 35);
      case 2: return 1 + ldexp(u, -fabs(v) * digits);
      case 3: return round(ldexp(u, fabs(v) * 33)) * 1.57079632679489661923L;
      case 4: case 5: return u * function.reach;
      default: return u * function.reach * v * v;
    }
  }

  void sample(int64_t count) {
    const bool is_power = !strcmp(function.name, "power");
    for (int64_t done = 0; done < count; done += kBlock) {
      for (int i = 0; i < kBlock; ++i) {
        x[i] = random_argument(i), y[i] = random_argument(i / 8);
        // A power is hardest where it is about to overflow or underflow.
        if (is_power && i >= kBlock / 2) {
          x[i] = fabs(x[i]), y[i] = uniform() * 1.2 * std::numeric_limits<T>::max_exponent / log2(x[i]);
        }
      }
      function.compute(x, y, got), compare();
    }
  }

  void visit(int64_t block, bool may_skip) {
    uint32_t bits[kBlock];
    for (int i = 0; i < kBlock; ++i) bits[i] = uint32_t(block * kBlock) + i;
    memcpy(x, bits, sizeof x);
    if (may_skip && fabsf(x[0]) > function.dense_until && block % kSparseStride) return;
    function.compute(x, y, got);
    if (!is_surely_within(function, x, got, worst)) compare();
  }

  void sweep(int64_t stride) {
    // Both sides of every power of two come first: the zeros, the subnormals' end, the infinities and the NaNs.
    for (int64_t block = 0; block < kBlocks; block += (1 << 23) / kBlock) {
      visit(block, false), visit((block + kBlocks - 1) % kBlocks, false);
    }
    for (int64_t block = 0; block < kBlocks; block += stride) visit(block, stride < kSparseStride);
  }
};

#define FORMULA(name, ours, theirs, ...)                                                   \
  {name,                                                                                   \
   [](const T* xs, const T* ys, T* results) {                                              \
     constexpr int lanes = mscc::kVectorBytes / sizeof(T);                                 \
     for (int i = 0; i < kBlock; i += lanes) {                                             \
       const auto x = mscc::load<lanes>(xs + i);                                           \
       [[maybe_unused]] const auto y = mscc::load<lanes>(ys + i);                          \
       mscc::store(results + i, mscc::ours);                                               \
     }                                                                                     \
   },                                                                                      \
   [](Wide<T> x, [[maybe_unused]] Wide<T> y) -> Wide<T> { return theirs; }, __VA_ARGS__}
#define UNARY(name, reach) FORMULA(#name, name(x), name(x), reach, INFINITY)
#define ANGULAR(name) FORMULA(#name, name(x), name(x), 10, mscc::detail::kLargestFastAngle<float>)
#define BINARY(name, theirs) FORMULA(#name, name(x, y), theirs(x, y), 10, NAN)
#define POWER(name, halves) FORMULA(name, constant_power<halves>(x), pow(x, Wide<T>{halves} / 2), 10, -1)

template <class T>
constexpr double kExpReach = sizeof(T) == 4 ? 105 : 750;

template <class T>
const Function<T> kFunctions[] = {
    UNARY(exp, kExpReach<T>), UNARY(exp2, 1.5 * kExpReach<T>), UNARY(expm1, kExpReach<T> / 10),
    UNARY(log, 4), UNARY(log2, 4), UNARY(log10, 4), UNARY(log1p, 2),
    ANGULAR(sin), ANGULAR(cos), ANGULAR(tan), UNARY(asin, 1), UNARY(acos, 1), UNARY(atan, 4), BINARY(atan2, atan2),
    UNARY(sinh, kExpReach<T>), UNARY(cosh, kExpReach<T>), UNARY(tanh, 20),
    UNARY(asinh, 4), UNARY(acosh, 4), UNARY(atanh, 1),
    FORMULA("sigmoid", sigmoid(x), exact::sigmoid(x), kExpReach<T>, INFINITY),
    BINARY(power, pow), POWER("x**6", 12), POWER("x**-13", -26), POWER("x**-0.5", -1),
    POWER("x**1.5", 3), POWER("x**-1.5", -3), POWER("x**2.5", 5), POWER("x**-2.5", -5),
    UNARY(cbrt, 10), BINARY(hypot, hypot), BINARY(fmod, fmod),
    UNARY(erf, 6), UNARY(erfc, sizeof(T) == 4 ? 11 : 28),
    FORMULA("erfinv", erfinv(x), exact::erfinv(x), 1, -1),
    FORMULA("lgamma", lgamma(mscc::abs(x)), lgamma(fabs(x)), 12, -1),
    FORMULA("digamma", digamma(mscc::abs(x)), exact::digamma(fabs(x)), 12, -1),
    // The terms of a reflection formula cancel near its roots.
    FORMULA("lgamma(-x)", lgamma(-mscc::abs(x)), lgamma(-fabs(x)), 12, -1, 1),
    FORMULA("digamma(-x)", digamma(-mscc::abs(x)), exact::digamma(-fabs(x)), 12, -1, 1),
};

template <class T>
bool measure(int count, char** arguments) {
  bool is_accurate = true;
  for (const Function<T>& function : kFunctions<T>) {
    bool is_wanted = count == 3;
    for (int i = 3; i < count; ++i) is_wanted |= !strcmp(arguments[i], function.name);
    if (!is_wanted) continue;
    Search<T> search{function};
    search.try_special_values();
    search.sample(atoll(arguments[2]));
    if constexpr (sizeof(T) == 4) {
      if (!isnan(function.dense_until)) search.sweep(atoll(arguments[1]));
    }
    printf("%-11s float%d %.3f ulp at %a", function.name, int{8 * sizeof(T)}, search.worst, search.worst_x);
    isnan(function.dense_until) ? printf(", %a\n", search.worst_y) : printf("\n");
    fflush(stdout);
    is_accurate &= search.worst <= (sizeof(T) == 4 ? 4 : function.floor ? 64 : 6);
  }
  return is_accurate;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3 || atoll(arguments[1]) < 1) return fprintf(stderr, "usage: accuracy STRIDE SAMPLES [NAME...]\n"), 2;
  const bool is_single_accurate = measure<float>(count, arguments);
  const bool has_wider_type = std::numeric_limits<long double>::digits >= 64;
  return (has_wider_type && !measure<double>(count, arguments)) || !is_single_accurate;
}
