/* Tunes the policy and asks it for a force, with neither Python nor PyTorch. */
#include <stdio.h>
#include <stdlib.h>

#include "cart.h"

enum { CARTS = 32, STATE_SIZE = 4, TUNING_STEPS = 400 };

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", cart_last_error());
    exit(1);
  }
}

static void draw(float starts[CARTS * STATE_SIZE]) {
  static const float spread[STATE_SIZE] = {0.5f, 0.2f, 0.15f, 0.2f};
  for (int i = 0; i < CARTS * STATE_SIZE; ++i) {
    starts[i] = spread[i % STATE_SIZE] * (float)(2.0 * rand() / RAND_MAX - 1);
  }
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s WEIGHTS\n", argv[0]);
    return 2;
  }
  cart_model* model;
  check(cart_create(argv[1], &model));

  float held_out[CARTS * STATE_SIZE], starts[CARTS * STATE_SIZE], cost, force;
  draw(held_out);
  check(cart_cost(model, CARTS, held_out, &cost));
  printf("cost as exported: %.3f\n", cost);
  for (int step = 0; step < TUNING_STEPS; ++step) {
    draw(starts);
    check(cart_train_step(model, CARTS, starts, &cost));
  }
  check(cart_cost(model, CARTS, held_out, &cost));
  printf("cost after tuning: %.3f\n", cost);

  const float leaning[STATE_SIZE] = {0, 0, 0.1f, 0};
  check(cart_policy(model, leaning, &force));
  printf("force for a pole that leans by 0.1: %.1f\n", force);
  cart_destroy(model);
  return 0;
}
