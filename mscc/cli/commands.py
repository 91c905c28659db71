"""The commands and their options."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import math
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mscc.aot import TargetChoice
from mscc.aot.quantized import Quantizing
from mscc.cli.bench import format_bench, run_bench
from mscc.cli.cache import clear_cache, show_cache
from mscc.cli.compile import compile_file
from mscc.cli.doctor import examine
from mscc.cli.inspection import STAGES, inspect_stage
from mscc.cli.page import write_page
from mscc.cli.run import run_program
from mscc.cli.samples import Samples
from mscc.cli.verify import Tolerance, format_verification, run_verify
from mscc.codegen import PackageOptions
from mscc.quantization import BITS
from mscc.tensors.context import set_context
from mscc.tensors.ranks import world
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
        except click.exceptions.Exit:
            raise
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
    help="A function or Cell to compile, as in 'predict(f32[B,48], i64[])'; B is a size given at run time, "
    "and B<=64 bounds it. Repeat it for more. Default: every @jit function with an input_signature or no arguments, "
    "or an ONNX file's `run`.",
)


def _turn_on_checks(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        set_context(check_finite=True)


_check_finite = click.option(
    "--check-finite",
    is_flag=True,
    expose_value=False,
    callback=_turn_on_checks,
    help="Stop at the first NaN or infinity, and say where it arose.",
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
    @click.option("--tf32", is_flag=True, help="Let float32 matmuls round to TF32, and use tensor cores.")
    @click.option(
        "--ranks",
        type=click.IntRange(1, 2**31 - 1),
        metavar="N",
        help="The size of the MPI job, for a file that needs it while it is compiled. Default: any, known at launch.",
    )
    @click.option(
        "--quantize",
        type=click.Choice(list(BITS)),
        help="Store the large weights that products, convolutions and embeddings only read in 8 or 4 bits.",
    )
    @click.option(
        "--quantize-exclude",
        multiple=True,
        metavar="PATTERN",
        help="Weights to leave whole, by names as in 'head.*'. Repeat it for more.",
    )
    @functools.wraps(command)
    def run(target: str | None, cpu: str, cuda_arch: tuple[str, ...], tf32: bool, **options: Any) -> None:
        quantizing = Quantizing(options.pop("quantize"), options.pop("quantize_exclude"))
        world.promised_size = options.pop("ranks")
        if target == "cpu" and (cuda_arch or tf32):
            raise click.UsageError("--cuda-arch and --tf32 are for --target cuda")
        choice = TargetChoice("cuda" if cuda_arch or tf32 else target, cpu, cuda_arch, tf32, quantizing)
        command(choice=choice, **options)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mscc")
@click.option("--debug", is_flag=True, help="Show a traceback with an error.")
def main(debug: bool) -> None:
    """Compiles Python that is written against MindSpore's API, and ONNX models, to fast, small C++."""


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
    help="A .ckpt or safetensors file, an index of shards, or their folder. It fills every Parameter that the entries "
    "use.",
)
@click.option(
    "--transient",
    multiple=True,
    metavar="PATTERN",
    help="State to leave out of the weights file, such as a cache, by names as in '*.keys'. Repeat it for more.",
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
    help="Make it an error for a `while` loop to need more iterations than this.",
)
@_check_finite
@click.option("--embed-weights", is_flag=True, help="Put the weights in the library, so that it needs no file.")
@click.option(
    "--freestanding",
    is_flag=True,
    help="Write a C library for a microcontroller: weights in flash, and no heap, files or threads.",
)
@click.option("--emit-only", is_flag=True, help="Write the sources, but do not build the library.")
@_reports_errors
def compile_command(
    file: Path,
    output: Path,
    entries: tuple[str, ...],
    weights: Path | None,
    transient: tuple[str, ...],
    choice: TargetChoice,
    freestanding: bool,
    emit_only: bool,
    **options: Any,
) -> None:
    """Compile FILE, in Python or ONNX, into a folder that is a Python package and a C library."""
    # As an exception, a request to stop also removes what is half written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.freeze()  # Collecting among mscc's own modules finds nothing, and takes a tenth of a second at exit.
    chosen = PackageOptions(**options)
    if freestanding and (choice.name == "cuda" or choice.cpu != "native" or (chosen.threads or 1) > 1):
        raise ValueError("--freestanding is for one core of any processor; leave out --cpu, --threads and --target")
    kind = {"emit_only": emit_only, "freestanding": freestanding}
    click.echo(compile_file(file, output, entries, choice, chosen, weights_path=weights, transient=transient, **kind))
    gc.freeze()  # Nor need a large program's IR be freed piece by piece at exit.


@main.command("inspect")
@_file
@_entries
@click.option("--stage", type=click.Choice(STAGES), help="Which form to print. Default: kernels.")
@click.option(
    "--html",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="PAGE.html",
    help="Write one page that shows the source beside its kernels, their graph and the memory plan.",
)
@_chooses_target
@_reports_errors
def inspect_command(
    file: Path, entries: tuple[str, ...], stage: str | None, html: Path | None, choice: TargetChoice
) -> None:
    """Show what the compiler makes of FILE."""
    if html is None:
        click.echo(inspect_stage(file, entries, stage or "kernels", choice))
    elif stage is not None:
        raise ValueError("the page holds every stage; give --stage or --html, not both")
    else:
        write_page(file, entries, choice, html)
        click.echo(f"Wrote {html}")


def _takes_samples(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--inputs",
        type=click.Path(path_type=Path),
        metavar="FILE.npz",
        help="Arrays for the inputs, named NAME or ENTRY.NAME. The other inputs are random.",
    )
    @click.option("--size", multiple=True, metavar="NAME=N", help="A size that is given at run time, as in B=64.")
    @click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the random inputs.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(command)
    def run(inputs: Path | None, size: tuple[str, ...], seed: int, **options: Any) -> None:
        command(samples=functools.partial(Samples, inputs, size, seed), **options)

    return run


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter("it must be a finite number, and not negative")
    return value


@main.command("bench")
@_file
@_entries
@click.option(
    "--weights", type=click.Path(path_type=Path), metavar="FILE", help="A checkpoint that fills the Parameters."
)
@_chooses_target
@_takes_samples
@click.option(
    "--seconds",
    default=1.0,
    callback=_finite,
    show_default=True,
    help="How long to time each of an entry's two builds.",
)
@click.option("--all", "shows_all", is_flag=True, help="List every kernel and layer, and not only the slowest.")
@_reports_errors
def bench_command(
    file: Path,
    entries: tuple[str, ...],
    weights: Path | None,
    choice: TargetChoice,
    samples: Callable[[], Samples],
    as_json: bool,
    seconds: float,
    shows_all: bool,
) -> None:
    """Time each entry of FILE, and each of its kernels and layers."""
    with contextlib.redirect_stdout(sys.stderr):
        report = run_bench(file, entries, choice, samples(), seconds, weights)
    click.echo(json.dumps(report, indent=2) if as_json else format_bench(report, shows_all=shows_all))


@main.command("verify")
@_file
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--entry", "names", multiple=True, metavar="NAME", help="An entry to compare. Default: all.")
@click.option(
    "--weights",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The checkpoint that a quantized DIR was compiled with, for its error against the full model.",
)
@_takes_samples
@click.option("--calls", type=click.IntRange(1), default=3, show_default=True, help="How often to call each entry.")
@click.option("--rtol", type=float, callback=_finite, help="The relative tolerance. Default: 1e-4 for float32.")
@click.option("--atol", type=float, callback=_finite, help="The absolute tolerance. Default: 1e-6 for float32.")
@click.option(
    "--timeout",
    default=60.0,
    callback=_finite,
    show_default=True,
    metavar="SECONDS",
    help="How long one call may take, on either side. With 0 there is no limit.",
)
@_reports_errors
def verify_command(
    file: Path,
    folder: Path,
    names: tuple[str, ...],
    weights: Path | None,
    samples: Callable[[], Samples],
    as_json: bool,
    calls: int,
    rtol: float | None,
    atol: float | None,
    timeout: float,
) -> None:
    """Compare the folder DIR, which was compiled from FILE, with FILE run eagerly or by ONNX Runtime."""
    with contextlib.redirect_stdout(sys.stderr):
        report = run_verify(file, folder, names, samples(), calls, Tolerance(rtol, atol), timeout, weights)
    click.echo(json.dumps(report, indent=2) if as_json else format_verification(report))
    if not report["agrees"]:
        click.get_current_context().exit(1)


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
@_check_finite
@click.option("--debug", is_flag=True, help="Keep mscc's own frames in a traceback.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="(SCRIPT.py | -m MODULE) [ARG]...")
def run_command(strict: bool, debug: bool, arguments: tuple[str, ...]) -> None:
    """Run a Python program in which `import mindspore` gives mscc."""
    run_program(arguments, strict=strict, debug=debug or _wants_debug())
