// Ends the program, with the line, unless something holds.
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (printf("line %d: %s; %s\n", __LINE__, #condition, robot_last_error()), exit(1)))
