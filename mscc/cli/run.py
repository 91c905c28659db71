"""`mscc run`: runs a script or a module as Python would, with `mindspore` standing for mscc."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path

import click

from mscc import compat
from mscc.aot.user_module import is_onnx
from mscc.tensors.context import STRICT, set_context


def run_program(arguments: tuple[str, ...], *, strict: bool, debug: bool) -> None:
    is_module = arguments[:1] == ("-m",)
    argv = list(arguments[1:] if is_module else arguments)
    if not argv:
        raise click.UsageError("give a script, or -m and a module")
    target = argv[0]
    compat.install()
    sys.path.insert(0, str(Path(compat.__file__).with_name("_workers")))
    if strict:
        set_context(jit_syntax_level=STRICT)
    sys.argv = argv
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.abspath(target)))
    if not (_module_exists(target) if is_module else os.path.exists(target)):
        raise click.ClickException(f"there is no module `{target}`" if is_module else f"{target} does not exist")
    if not is_module and is_onnx(Path(target)):
        raise click.ClickException(f"{target} is a model and no script; try `mscc compile` or `mscc bench` on it")
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except Exception as error:
        _show_failure(error, whole=debug)
        sys.last_value = error  # As Python does, for what runs at exit.
        sys.exit(1)
    except SystemExit as request:
        sys.last_value = request  # A rank of an MPI job needs its exit status before the process has one.
        raise


def _module_exists(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _show_failure(error: Exception, *, whole: bool) -> None:
    """Prints the error, and then the lines of the user's program that led to it."""
    if whole:
        traceback.print_exception(error)
        return
    own = (str(Path(__file__).parent.parent) + os.sep, "<frozen", "<mscc", runpy.__file__)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(own)]
    if isinstance(error, FloatingPointError):  # That of `check_finite` has the lines already.
        frames = [each for each in frames if f"  {Path(each.filename).name}:{each.lineno}, in " not in str(error)]
    click.echo("".join(traceback.format_exception_only(error)).rstrip(), err=True)
    for frame in reversed(frames[-8:]):
        click.echo(f"  {Path(frame.filename).name}:{frame.lineno}, in {frame.name}\n    {frame.line}", err=True)
