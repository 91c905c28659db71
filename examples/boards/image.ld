/* QEMU loads each section where it runs, and clears the rest of RAM. The command line gives the two origins. */
MEMORY { FLASH : ORIGIN = flash_origin, LENGTH = 4M  RAM : ORIGIN = ram_origin, LENGTH = 4M }
ENTRY(start)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.srodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { *(.data*) *(.sdata*) } > RAM
  .bss : { *(.sbss*) *(.bss*) *(COMMON) } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM) - 64;
}
