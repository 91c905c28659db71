"""The commands and their options."""

from __future__ import annotations

import functools
import importlib.util
import os
import runpy
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mscc import compat
from mscc.cli.build import STAGES, compile_package, inspect_stage
from mscc.cli.cache import clear_cache, show_cache
from mscc.cli.doctor import examine
from mscc.cli.targets import TargetChoice
from mscc.codegen import PackageOptions
from mscc.frontend.context import STRICT, set_context
from mscc.frontend.ranks import world
from mscc.toolchain import CPU_LEVELS, ToolchainError
from mscc.version import __version__

# Their messages stand alone; any other error is shown with its type.
_PLAIN_ERRORS = (ToolchainError, ImportError, OSError, NotImplementedError)


def _wants_debug() -> bool:
    return bool(click.get_current_context().find_root().params["debug"])


def _reports_errors(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--debug", is_flag=True, help="Show a traceback with an error.")
    @functools.wraps(command)
    def run(debug: bool, **options: Any) -> None:
        try:
            command(**options)
        except (Exception, SystemExit) as error:  # The user's code must not end a build in silence.
            if debug or _wants_debug() or isinstance(error, BrokenPipeError):
                raise
            text = str(error) if isinstance(error, _PLAIN_ERRORS) else f"{type(error).__name__}: {error}"
            raise click.ClickException("\n".join([text, *getattr(error, "__notes__", ())])) from None

    return run


_file = click.argument("file", type=click.Path(path_type=Path))
_entries = click.option(
    "--entry",
    "entries",
    multiple=True,
    metavar="'NAME(TYPE, ...)'",
    help="A function or Cell to compile, as in 'predict(f32[B,48], i64[])'; B is a size given at run time. "
    "Repeat it for more. Default: every @jit function with an input_signature or no arguments.",
)


def _chooses_target(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--target",
        type=click.Choice(["cpu", "cuda"]),
        help="The device to compile for. Default: what the file's set_context chose, or else cpu.",
    )
    @click.option(
        "--cpu",
        type=click.Choice(["native", "portable", *CPU_LEVELS]),
        default="native",
        show_default=True,
        help="The instruction set to tune for. A portable package carries several, and picks one when it runs.",
    )
    @click.option(
        "--cuda-arch",
        multiple=True,
        metavar="ARCH[,ARCH]",
        help="The GPUs to build machine code and PTX for, as in sm_90. Default: this machine's, or else sm_80,sm_90.",
    )
    @click.option("--tf32", is_flag=True, help="Let float32 matrix products round to TF32, and use tensor cores.")
    @click.option(
        "--ranks",
        type=click.IntRange(1, 2**31 - 1),
        metavar="N",
        help="The size of the MPI job, for a file that needs it while it is compiled. Default: any, known at launch.",
    )
    @functools.wraps(command)
    def run(target: str | None, cpu: str, cuda_arch: tuple[str, ...], tf32: bool, **options: Any) -> None:
        world.promised_size = options.pop("ranks")
        if target == "cpu" and (cuda_arch or tf32):
            raise click.UsageError("--cuda-arch and --tf32 are for --target cuda")
        command(choice=TargetChoice("cuda" if cuda_arch or tf32 else target, cpu, cuda_arch, tf32), **options)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mscc")
@click.option("--debug", is_flag=True, help="Show a traceback with an error.")
def main(debug: bool) -> None:
    """Compiles Python that is written against MindSpore's API to fast, small C++."""


@main.command("compile")
@_file
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder to write."
)
@_entries
@click.option(
    "--weights",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A .ckpt or .safetensors file that fills every Parameter that the entries use.",
)
@_chooses_target
@click.option(
    "--threads",
    type=click.IntRange(1, 256),
    metavar="N",
    help="The threads that the library uses; with 1 it starts none. Default: MSCC_NUM_THREADS when it runs, or all.",
)
@click.option(
    "--max-trips",
    type=click.IntRange(1, 2**53),
    metavar="N",
    help="Make it an error for a `while` loop to need more trips than this.",
)
@click.option("--embed-weights", is_flag=True, help="Put the weights in the library, so that it needs no file.")
@click.option("--emit-only", is_flag=True, help="Write the sources, but do not build the library.")
@_reports_errors
def compile_command(
    file: Path,
    output: Path,
    entries: tuple[str, ...],
    weights: Path | None,
    choice: TargetChoice,
    emit_only: bool,
    **options: Any,
) -> None:
    """Compile FILE into a folder that is a Python package and a C library."""
    # As an exception, a request to stop also removes what is half written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = PackageOptions(**options)
    click.echo(compile_package(file, output, entries, choice, chosen, emit_only=emit_only, weights_path=weights))


@main.command("inspect")
@_file
@_entries
@click.option("--stage", type=click.Choice(STAGES), default="kernels", show_default=True, help="Which form to print.")
@_chooses_target
@_reports_errors
def inspect_command(file: Path, entries: tuple[str, ...], stage: str, choice: TargetChoice) -> None:
    """Print what the compiler makes of FILE."""
    click.echo(inspect_stage(file, entries, stage, choice))


@main.command("doctor")
@_reports_errors
def doctor_command() -> None:
    """Check the compilers, the CPU, the GPUs and the cache."""
    if not examine(click.echo):
        raise click.ClickException("mscc cannot work as it should until what FAILED is mended")


@main.command("cache")
@click.option("--clear", is_flag=True, help="Remove every library. Builds that are under way go on.")
@_reports_errors
def cache_command(clear: bool) -> None:
    """Show where built libraries are kept, and how much room they take."""
    click.echo(clear_cache() if clear else show_cache())


@main.command("run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.option("--strict", is_flag=True, help="Refuse what would need a Python callback.")
@click.option("--debug", is_flag=True, help="Keep mscc's own frames in a traceback.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="(SCRIPT.py | -m MODULE) [ARG]...")
def run_command(strict: bool, debug: bool, arguments: tuple[str, ...]) -> None:
    """Run a Python program in which `import mindspore` gives mscc."""
    is_module = arguments[:1] == ("-m",)
    if len(arguments) <= is_module:
        raise click.UsageError("give a script, or -m and a module")
    target = arguments[is_module]
    compat.install()
    sys.path.insert(0, str(Path(compat.__file__).with_name("_workers")))
    if strict:
        set_context(jit_syntax_level=STRICT)
    sys.argv = list(arguments[is_module:])
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.abspath(target)))
    if not (_module_exists(target) if is_module else os.path.exists(target)):
        raise click.ClickException(f"there is no module `{target}`" if is_module else f"{target} does not exist")
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except Exception as error:
        _show_failure(error, whole=debug or _wants_debug())
        sys.last_value = error  # As Python does, for what runs at exit.
        sys.exit(1)


def _module_exists(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _show_failure(error: Exception, *, whole: bool) -> None:
    """The error, and then the lines of the user's program that led to it."""
    if whole:
        traceback.print_exception(error)
        return
    own = (str(Path(__file__).parent.parent) + os.sep, "<frozen", "<mscc", runpy.__file__)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(own)]
    click.echo("".join(traceback.format_exception_only(error)).rstrip(), err=True)
    for frame in reversed(frames[-8:]):
        click.echo(f"  {Path(frame.filename).name}:{frame.lineno}, in {frame.name}\n    {frame.line}", err=True)
