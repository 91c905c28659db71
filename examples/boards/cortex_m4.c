// QEMU's mps2-an386, with semihosting for its console. It offers no system call, so `malloc` would not link.
#include "stack.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))

enum { kWriteString = 4, kExit = 0x18, kApplicationExit = 0x20026 };
// The timer counts down at 25 MHz, and QEMU then runs an instruction in each nanosecond.
enum { kTimer = 0x40000000, kInstructionsPerTick = 40 };

int main(void);

static void semihost(int operation, const void* argument) {
  register int r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_write(const char* text) { semihost(kWriteString, text); }

uint32_t board_instructions(void) { return ~REGISTER(kTimer + 4) * kInstructionsPerTick; }

static void fault(void) { semihost(kExit, 0); }

void start(void) {
  REGISTER(0xE000ED88) |= 15 << 20;  // Turns the FPU on.
  REGISTER(kTimer + 8) = REGISTER(kTimer + 4) = ~0u, REGISTER(kTimer) = 1;
  paint_stack();
  semihost(kExit, main() ? 0 : (void*)kApplicationExit);
}

__attribute__((section(".vectors"), used)) static const void* const kVectors[] = {stack_top, start, fault, fault};
