// Measures the stack: it is painted at the start, and what is no longer painted has been used.
#include "board.h"

extern uint32_t stack_top[];
enum { kStackWords = 16384 };
static const uint32_t kPaint = 0xDEADBEEF;

static inline void paint_stack(void) {
  for (volatile uint32_t* at = stack_top - kStackWords; at < stack_top - 64; ++at) *at = kPaint;
}

uint32_t board_stack_bytes(void) {
  const uint32_t* at = stack_top - kStackWords;
  while (*at == kPaint) ++at;
  return (stack_top - at) * sizeof *at;
}
