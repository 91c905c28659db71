/* The loops of iLQR around the functions that casadi_functions.py generates, and the time of each entry. */
#include <string.h>

#include "timing.h"

typedef int entry(const double**, double**, long long*, double*, int);
entry linearize, ekf, backward, forward;

#define LIST(...) {__VA_ARGS__}
#define CALL(f, in, out) f((const double*[])LIST in, (double*[])LIST out, 0, 0, 0)

typedef struct {
  double x[31][12], u[30][4], cost;
} path;

/* These figures are those of plant.py. */
static const double x0[12] = {1, 1, -0.5, 0.1, -0.1, 0.3}, q[12] = {10, 10, 10, 1, 1, 1, 1, 1, 1, .1, .1, .1};
static double ks[30][4], gains[30][48];

static void rollout(const path* old, double alpha, path* p) {
  double cost;
  p->cost = 0;
  memcpy(p->x[0], x0, sizeof x0);
  for (int t = 0; t < 30; ++t) {
    CALL(forward, (p->x[t], old->x[t], old->u[t], ks[t], gains[t], &alpha), (p->x[t + 1], p->u[t], &cost));
    p->cost += cost;
  }
  for (int i = 0; i < 12; ++i) p->cost += 5 * q[i] * p->x[30][i] * p->x[30][i];
}

static double ilqr(void) {
  path now, next = {0};
  memset(gains, 0, sizeof gains);
  for (int i = 0; i < 120; ++i) next.u[i / 4][i % 4] = 9.81 / 4;
  rollout(&next, 0, &now);
  for (int n = 0; n < 10; ++n) {
    /* Each step reads one of two buffers, and writes the other. */
    double vx[2][12], vxx[2][144] = {{0}};
    for (int i = 0; i < 12; ++i) {
      vx[1][i] = 10 * q[i] * now.x[30][i];
      vxx[1][13 * i] = 10 * q[i];
    }
    for (int t = 29; t >= 0; --t) {
      CALL(backward, (now.x[t], now.u[t], vx[t & 1], vxx[t & 1]), (ks[t], gains[t], vx[~t & 1], vxx[~t & 1]));
    }
    for (double alpha = 1; alpha > 1e-3; alpha /= 2) {
      rollout(&now, alpha, &next);
      if (next.cost < now.cost + 1e-9) {
        now = next;
        break;
      }
    }
  }
  return now.cost;
}

int main(void) {
  double u[4] = {2.4525, 2.4525, 2.4525, 2.4525}, z[10] = {2.29, 2.29, 4.82, 4.82}, p[144] = {0}, a[144], b[48], cost;
  for (int i = 0; i < 12; ++i) p[13 * i] = 1;
  TIME("ilqr", ILQR_CALLS, cost = ilqr());
  TIME("linearize", LINEARIZE_CALLS, CALL(linearize, (x0, u), (a, b)));
  TIME("ekf", EKF_CALLS, CALL(ekf, (x0, p, u, z), (b, a)));
  printf("cost %.17g\n", cost);
  return 0;
}
