"""Uses mscc as a person at a shell does, and imports what it wrote."""

import importlib.util
import itertools
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

CXX = shlex.split(os.environ.get("CXX") or "c++")
PRELUDE = "import mindspore as ms\nimport numpy as np\nfrom mindspore import nn, ops\n"

_imports = itertools.count()


def run(*command, cwd=None, **environment):
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, encoding="utf-8")


def mscc(*arguments, **options):
    return run(sys.executable, "-m", "mscc", *arguments, **options)


def output_of(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def error_of(done):
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr


def write_program(path, text):
    """`text` starts on line 4, after the usual imports."""
    path.write_text(PRELUDE + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def compile_to(folder, program, *entries, flags=(), **options):
    output_of(mscc("compile", program, "-o", folder, *(f"--entry={entry}" for entry in entries), *flags, **options))
    return folder


def load(folder):
    name = f"generated_{next(_imports)}"
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def fake_compiler(path, on_build, flag="-shared"):
    """A compiler that answers questions as the real one does, and runs this shell text when it gets `flag`."""
    real = shlex.join([shutil.which(CXX[0]), *CXX[1:]])
    path.write_text(f'#!/bin/sh\ncase " $* " in *" {flag} "*) {on_build};; esac\nexec {real} "$@"\n')
    path.chmod(0o755)
    return path
