// What a test or an example needs of a board. Each board's file starts `main`, and ends the emulator when that returns.
#include <stdint.h>

void board_write(const char* text);

// Counts executed instructions, where QEMU has `-icount shift=0`. Elsewhere it means nothing.
uint32_t board_instructions(void);

// The most stack that has been in use so far.
uint32_t board_stack_bytes(void);
