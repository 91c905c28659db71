/* Both sides are timed alike. Each line of their output is a name and a number, which run.py reads. */
#pragma once

#include <stdio.h>
#include <time.h>

enum { ILQR_CALLS = 200, LINEARIZE_CALLS = 100000, EKF_CALLS = 50000 };

/* Prints the CPU seconds that `statement` takes on average. */
#define TIME(name, count, statement)                                               \
  do {                                                                             \
    const clock_t start = clock();                                                 \
    for (int call = 0; call < count; ++call) statement;                            \
    printf("%s %.6e\n", name, (double)(clock() - start) / CLOCKS_PER_SEC / count); \
  } while (0)
