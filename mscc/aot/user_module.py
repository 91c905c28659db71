"""Imports the user's file as Python would, with `mindspore` standing for mscc.

An ONNX file becomes a module too, whose one function is `run`.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import mscc
from mscc import compat
from mscc.jit_cache.jit import jit
from mscc.names import pytorch_advice
from mscc.staging.objects.source import is_user_module

_PYTORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".ptl")


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def import_file(path: Path) -> ModuleType:
    if path.suffix.lower() in _PYTORCH_SUFFIXES:
        raise NotImplementedError(f"mscc cannot read a PyTorch file such as {path}; {pytorch_advice()}")
    return _import_onnx(path) if is_onnx(path) else _import_python(path)


def _import_onnx(path: Path) -> ModuleType:
    model, module = mscc.onnx.load(path), ModuleType(path.stem)
    run = jit(model.as_function(), input_signature=model.input_types)
    vars(module).update(__file__=str(path), run=run, _model=model)
    return module


def _import_python(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a Python file" if path.is_dir() else f"{path} does not exist")
    with open(path, "rb") as stream:
        if b"\0" in stream.read(4096):
            raise ValueError(f"{path} is not Python source in UTF-8; if it is an ONNX model, end its name with .onnx")
    compat.install()
    # Within a package, relative imports need the package's own name.
    root, parts = path.resolve().parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = dict.fromkeys([str(path.resolve().parent), str(root)])
    name = ".".join(parts) if ".".join(parts) not in sys.modules else "__mscc_entry__"
    loader = importlib.machinery.SourceFileLoader(name, str(path.resolve()))
    spec = importlib.util.spec_from_file_location(name, path.resolve(), loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode, arguments, sys.argv = True, sys.argv, [str(path)]
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ImportError(f"{path} failed on import: {_describe(error)}") from error
    finally:
        sys.argv = arguments
    module.__file__ = str(path)
    return module


def forget_modules(names: Iterable[str]) -> None:
    """Makes the next import run again those of these modules that are the program's own, and not installed."""
    installed = Path(sysconfig.get_path("stdlib")), Path(mscc.__file__).parent
    for name in names:
        file = getattr(sys.modules[name], "__file__", None) or ""
        if file.endswith(".py") and not (any(map(Path(file).is_relative_to, installed)) or _is_in_site_packages(file)):
            module = sys.modules.pop(name)
            # `from package import module` would find it there.
            package, _, own = name.rpartition(".")
            if package in sys.modules and vars(sys.modules[package]).get(own) is module:
                delattr(sys.modules[package], own)


def _is_in_site_packages(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def _describe(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        place = f"{Path(error.filename or '').name}:{error.lineno}"
        return f"SyntaxError: {error.msg}\n  {place}\n    {(error.text or '').strip()}".rstrip()
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [
        f"\n  {Path(summary.filename).name}:{summary.lineno}, in {summary.name}\n    {summary.line}"
        for frame, summary in zip(frames, traceback.extract_tb(error.__traceback__), strict=True)
        if is_user_module(summary.filename, frame.f_globals)
    ]
    return f"{type(error).__name__}: {error}{''.join(reversed(places[-3:]))}"
