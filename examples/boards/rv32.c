// QEMU's 32-bit RISC-V `virt` machine. It offers no system call, so `malloc` would not link.
#include "stack.h"

enum { kUart = 0x10000000, kFinisher = 0x100000, kPass = 0x5555, kFail = 0x13333 };

int main(void);

void board_write(const char* text) {
  while (*text) *(volatile char*)kUart = *text++;
}

uint32_t board_instructions(void) {
  uint32_t count;
  __asm__ volatile("rdinstret %0" : "=r"(count));
  return count;
}

__attribute__((used, aligned(4))) static void fault(void) { *(volatile uint32_t*)kFinisher = kFail; }

__attribute__((used)) static void run(void) {
  paint_stack();
  *(volatile uint32_t*)kFinisher = main() ? kFail : kPass;
}

// Sets the stack, the thread pointer for the C library's errno, and the handler of faults, and turns the FPU on.
__attribute__((naked, section(".vectors"))) void start(void) {
  __asm__("la sp, stack_top; mv tp, sp; la t0, fault; csrw mtvec, t0; li t0, 0x2000; csrs mstatus, t0; j run");
}
