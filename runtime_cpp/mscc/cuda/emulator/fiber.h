// Switches between stacks. `swapcontext` makes a system call each time, which is forty times slower.
#pragma once

#include <stdint.h>

// Stores this stack's pointer in `*from`, and goes on where `to` left off. The label keeps Mach-O from adding
// an underscore to the name.
extern "C" __attribute__((visibility("hidden"))) void mscc_switch_stack(void** from, void* to) asm("mscc_switch_stack");

// One instruction to a line, since a semicolon starts a comment for Apple's AArch64.
#ifdef __APPLE__
#define MSCC_FIBER_SECTION ".pushsection __TEXT,__text,regular,pure_instructions"
#else
#define MSCC_FIBER_SECTION ".pushsection .text"
#endif

#if defined(__x86_64__)
asm(MSCC_FIBER_SECTION R"(
mscc_switch_stack:
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  pop %rax
  jmp *%rax
.popsection
)");
#elif defined(__aarch64__)
asm(MSCC_FIBER_SECTION R"(
.balign 4
mscc_switch_stack:
  sub sp, sp, #160
  stp x19, x20, [sp, #0]
  stp x21, x22, [sp, #16]
  stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]
  stp x27, x28, [sp, #64]
  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]
  stp d10, d11, [sp, #112]
  stp d12, d13, [sp, #128]
  stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #0]
  ldp x21, x22, [sp, #16]
  ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48]
  ldp x27, x28, [sp, #64]
  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]
  ldp d10, d11, [sp, #112]
  ldp d12, d13, [sp, #128]
  ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
.popsection
)");
#else
#error "the CUDA emulator runs on x86-64 and AArch64"
#endif

namespace mscc {
namespace {
namespace emulator {

// Returns a stack pointer that starts `function` when it is switched to. `top` is aligned to 16 bytes.
inline void* fresh_stack(char* top, void (*function)()) {
#ifdef __x86_64__
  constexpr int words = 8, return_address = 6;
#else
  constexpr int words = 20, return_address = 11;
#endif
  void** const saved = reinterpret_cast<void**>(top) - words;
  saved[return_address] = reinterpret_cast<void*>(function);
  return saved;
}

}  // namespace emulator
}  // namespace
}  // namespace mscc
