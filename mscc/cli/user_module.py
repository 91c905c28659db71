"""Imports the user's file as Python would, with `mindspore` standing for mscc."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from mscc import compat
from mscc.frontend.staging.source import is_user_module


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a Python file" if path.is_dir() else f"{path} does not exist")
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


def _describe(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        place = f"{Path(error.filename or '').name}:{error.lineno}"
        return f"SyntaxError: {error.msg}\n  {place}\n    {(error.text or '').strip()}".rstrip()
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [
        f"\n  {Path(summary.filename).name}:{summary.lineno}, in {summary.name}\n    {summary.line}"
        for frame, summary in zip(frames, traceback.extract_tb(error.__traceback__), strict=True)
        if is_user_module(summary.filename, frame.f_globals)
    ]
    return f"{type(error).__name__}: {error}{''.join(reversed(places[-3:]))}"
