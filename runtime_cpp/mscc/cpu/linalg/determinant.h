// The determinant from the factors that lu.h and small.h give.
#pragma once

#include "../../core/model.h"

namespace mscc {
namespace {

// Numbers far from 1 give up their exponents, so that no partial product overflows or underflows.
inline int pivot_product(Model&, const double* packed, double* determinants, int64_t batch, int64_t n) {
  for (int64_t at = 0; at < batch; ++at) {
    int64_t exponent = 0;
    const auto near_one = [&exponent](double x) {
      const double size = __builtin_fabs(x);
      if ((size > 0x1p-500 && size < 0x1p500) || !__builtin_isfinite(x)) return x;
      int own;
      x = __builtin_frexp(x, &own);
      exponent += own;
      return x;
    };
    double product = 1;
    for (int64_t row = 0; row < n; ++row, packed += n + 2) {
      product = near_one(product * near_one(packed[row])) * (1 - 2 * (packed[n + 1] != row));
    }
    determinants[at] = exponent ? __builtin_ldexp(product, max(-4000, min(exponent, 4000))) : product;
  }
  return kOk;
}

}  // namespace
}  // namespace mscc
