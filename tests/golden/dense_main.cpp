// Runs dense.py's library where there is no Python: main WEIGHTS X...
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "dense.h"

int main(int count, char** arguments) {
  const int batch = (count - 2) / 24;
  std::vector<float> x, out(batch * 20);
  for (int i = 2; i < count; ++i) x.push_back(strtof(arguments[i], nullptr));
  dense_model* model;
  if (dense_create(arguments[1], &model) || dense_dense(model, batch, x.data(), out.data())) {
    fprintf(stderr, "%s\n", dense_last_error());
    return 1;
  }
  for (float value : out) printf("%.9g\n", value);
  dense_destroy(model);
}
