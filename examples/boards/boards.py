"""Builds a C program with a freestanding library, and runs it on the host or on an emulated microcontroller."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
COMMON = ("-O2", "-ffunction-sections", "-fdata-sections", "-Wall", "-Wextra")
_QEMU = "-nodefaults -display none -chardev stdio,id=console -icount shift=0 -kernel"


@dataclass(frozen=True)
class Board:
    name: str
    compiler: tuple[str, ...]
    link_flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()

    @property
    def tools(self) -> list[str]:
        return [self.compiler[0], *self.emulator[:1]]

    def compile_library(self, folder: Path, output: Path, *flags: str) -> Path:
        """Compiles the folder's one source, as a firmware project would."""
        own = ("-std=c++17", "-fno-exceptions", "-fno-rtti", "-fno-math-errno", f"-I{folder}/include", *flags)
        _run(*self.compiler, *COMMON, *own, "-c", folder / f"{folder.name}.cpp", "-o", output)
        return output

    def link(self, main: Path, folder: Path, library: Path, output: Path, *flags: str) -> Path:
        sources = ("-xc", main, "-xc", HERE / f"{self.name}.c", "-xnone", library)
        includes = (f"-I{folder}", f"-I{HERE}")
        _run(*self.compiler, *COMMON, *includes, *flags, *sources, *self.link_flags, "-lm", "-o", output)
        return output

    def run(self, image: Path) -> str:
        options = _QEMU.split() if self.emulator else ()
        return _run(*self.emulator, *options, image)


def _run(*command: object) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stdout[-1000:]}{done.stderr[:4000]}")
    return done.stdout


def _bare(flash: int, ram: int) -> tuple[str, ...]:
    origins = f"-Wl,--defsym=flash_origin={flash},--defsym=ram_origin={ram}"
    return "-nostartfiles", origins, "-Wl,--gc-sections", "-T", str(HERE / "image.ld")


BOARDS = {
    board.name: board
    for board in (
        Board("host", tuple(shlex.split(os.environ.get("CXX") or "c++"))),
        Board(
            "cortex_m4",
            ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
            ("--specs=nano.specs", *_bare(0, 0x20000000)),
            ("qemu-system-arm", "-M", "mps2-an386", "-semihosting-config", "enable=on,chardev=console"),
        ),
        Board(
            "rv32",
            ("riscv64-unknown-elf-gcc", "-march=rv32imafc", "-mabi=ilp32f", "--specs=picolibc.specs"),
            _bare(0x80000000, 0x80400000),
            ("qemu-system-riscv32", "-M", "virt", "-bios", "none", "-serial", "chardev:console"),
        ),
    )
}
