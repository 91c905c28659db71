/* Times each entry of the package `quad`, through its C API. */
#include <stdlib.h>

#include "quad.h"
#include "timing.h"

static void check(int status) {
  if (status) {
    fprintf(stderr, "%s\n", quad_last_error());
    exit(1);
  }
}

int main(void) {
  const double x0[12] = {1, 1, -0.5, 0.1, -0.1, 0.3}, z[10] = {2.29, 2.29, 4.82, 4.82};
  double us[120], out[120], cost, a[144], b[48], x[12];
  quad_model* model;
  for (int i = 0; i < 120; ++i) us[i] = 9.81 / 4;
  check(quad_create(NULL, &model));
  check(quad_ilqr_reserve(model));
  TIME("ilqr", ILQR_CALLS, check(quad_ilqr(model, x0, us, out, &cost)));
  TIME("linearize", LINEARIZE_CALLS, check(quad_linearize(model, x0, us, a, b)));
  TIME("ekf", EKF_CALLS, check(quad_ekf(model, us, z, x)));
  printf("cost %.17g\n", cost);
  quad_destroy(model);
  return 0;
}
