// Sweeps the float32 math functions against libm's float64 ones, and prints the largest error of each in ulp.
// Usage: accuracy STRIDE [NAME...]. It visits every STRIDEth block of neighbouring bit patterns; 1 is all of them.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mscc/math/elementwise.h"

namespace {

constexpr int kBlock = 256, kCount = mscc::kVectorBytes / 4;
constexpr int64_t kBlocks = (int64_t{1} << 32) / kBlock;
// What is handed to libm lane by lane is slow and not ours, so it is only ever sampled.
constexpr int kLibmStride = 251;
using Floats = mscc::Vec<float, kCount>;

struct Function {
  const char* name;
  void (*compute)(const float* x, float* y);
  double (*exact)(double);
  float libm_beyond;
};

double spacing(double exact) { return ldexp(1, (fabs(exact) < 0x1p-126 ? -126 : ilogb(exact)) - 23); }

// NaN, an infinity and the sign, even of zero, must be right.
double ulp_error(float got, double exact) {
  if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
  if (!signbit(got) != !signbit(exact)) return INFINITY;
  if (isinf(float(exact))) return isinf(got) ? 0 : INFINITY;
  return fabs(got - exact) / spacing(exact);
}

// Whether no error in the block can reach `bound`, judged by a parabola that five exact values agree on.
// This spares fifty calls to libm in fifty-one.
bool is_surely_within(const Function& function, const float* x, const float* y, double bound) {
  constexpr int places[] = {0, 64, 128, 192, kBlock - 1};
  double exact[5], least = INFINITY;
  int nans = 0, infinities = 0, negatives = 0;
  for (int i = 0; i < 5; ++i) {
    exact[i] = function.exact(x[places[i]]);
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
  const double ulp = spacing(least * (1 - 1e-6));
  if (fabs(parabola(64) - exact[1]) + fabs(parabola(192) - exact[3]) > 0.005 * ulp) return false;
  const double allowed = (bound - 0.01) * ulp;
  int64_t strays = 0;
  for (int i = 0; i < kBlock; ++i) strays += fabs(y[i] - parabola(i)) > allowed;
  return strays == 0;
}

struct Sweep {
  const Function& function;
  double worst = 0;
  float worst_at = 0;
  int64_t visited = 0;

  void visit(int64_t block, bool may_skip) {
    uint32_t bits[kBlock];
    float x[kBlock], y[kBlock];
    for (int i = 0; i < kBlock; ++i) bits[i] = uint32_t(block * kBlock) + i;
    memcpy(x, bits, sizeof x);
    if (may_skip && fabsf(x[0]) > function.libm_beyond && block % kLibmStride) return;
    function.compute(x, y);
    visited += kBlock;
    if (is_surely_within(function, x, y, worst)) return;
    for (int i = 0; i < kBlock; ++i) {
      const double error = ulp_error(y[i], function.exact(x[i]));
      if (error > worst) worst = error, worst_at = x[i];
    }
  }

  void run(int64_t stride) {
    // Both sides of every power of two come first: the zeros, the subnormals' end, the infinities and the NaNs.
    for (int64_t block = 0; block < kBlocks; block += (1 << 23) / kBlock) {
      visit(block, false), visit((block + kBlocks - 1) % kBlocks, false);
    }
    visited = 0;
    for (int64_t block = 0; block < kBlocks; block += stride) visit(block, stride < kLibmStride);
  }
};

double sigmoid(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }

#define FUNCTION(name, libm_beyond)                       \
  {#name,                                                 \
   [](const float* x, float* y) {                         \
     for (int i = 0; i < kBlock; i += kCount) {           \
       Floats lanes;                                      \
       memcpy(&lanes, x + i, sizeof lanes);               \
       lanes = mscc::name(lanes);                         \
       memcpy(y + i, &lanes, sizeof lanes);               \
     }                                                    \
   },                                                     \
   [](double x) { return name(x); }, libm_beyond}

constexpr float kAngle = mscc::detail::kLargestFastAngle;
const Function kFunctions[] = {
    FUNCTION(exp, INFINITY),  FUNCTION(expm1, INFINITY),   FUNCTION(log, INFINITY), FUNCTION(log1p, INFINITY),
    FUNCTION(tanh, INFINITY), FUNCTION(sigmoid, INFINITY), FUNCTION(erf, INFINITY), FUNCTION(sin, kAngle),
    FUNCTION(cos, kAngle),    FUNCTION(tan, -1),           FUNCTION(asin, -1),      FUNCTION(acos, -1),
    FUNCTION(atan, -1),       FUNCTION(sinh, -1),          FUNCTION(cosh, -1),      FUNCTION(erfc, -1),
};

}  // namespace

int main(int count, char** arguments) {
  const int64_t stride = count > 1 ? atoll(arguments[1]) : 0;
  if (stride < 1) return fprintf(stderr, "usage: accuracy STRIDE [NAME...]\n"), 2;
  bool is_accurate = true;
  for (const Function& function : kFunctions) {
    bool is_wanted = count == 2;
    for (int i = 2; i < count; ++i) is_wanted |= !strcmp(arguments[i], function.name);
    if (!is_wanted) continue;
    Sweep sweep{function};
    sweep.run(stride);
    printf("%-8s %.3f ulp at %a, of %lld arguments\n", function.name, sweep.worst, sweep.worst_at,
           static_cast<long long>(sweep.visited));
    fflush(stdout);
    is_accurate &= sweep.worst <= 4;
  }
  return !is_accurate;
}
