// The machine that builds it.
#include <stdio.h>

#include "board.h"

void board_write(const char* text) { fputs(text, stdout); }
uint32_t board_instructions(void) { return 0; }
uint32_t board_stack_bytes(void) { return 0; }
