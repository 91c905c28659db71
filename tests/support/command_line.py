"""Uses mscc as a person at a shell does, and imports what it wrote."""

import atexit
import functools
import importlib.util
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest

CXX = shlex.split(os.environ.get("CXX") or "c++")
PRELUDE = "import mindspore as ms\nimport numpy as np\nfrom mindspore import nn, ops\n"

_FIRST_ENVIRONMENT = dict(os.environ)
_imports = itertools.count()
_server_lock = threading.Lock()


def run(*command, cwd=None, **environment):
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, encoding="utf-8")


def _start_up_settings(environment):
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))}


@functools.cache
def _fork_server():
    command = [sys.executable, Path(__file__).with_name("fork_server.py")]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=_FIRST_ENVIRONMENT)
    atexit.register(server.communicate)
    return server


def mscc(*arguments, cwd=None, **settings):
    """A command is forked from a warm process, unless it needs other start-up settings or that process is busy."""
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    is_usual = _start_up_settings(environment) == _start_up_settings(_FIRST_ENVIRONMENT)
    if not (is_usual and _server_lock.acquire(blocking=False)):
        return run(sys.executable, "-m", "mscc", *arguments, cwd=cwd, **settings)
    try:
        with NamedTemporaryFile("r", encoding="utf-8") as out, NamedTemporaryFile("r", encoding="utf-8") as error:
            request = [list(map(str, arguments)), os.path.abspath(cwd or "."), environment, [out.name, error.name]]
            print(json.dumps(request), file=_fork_server().stdin, flush=True)
            status = int(_fork_server().stdout.readline())
            return subprocess.CompletedProcess(arguments, status, out.read(), error.read())
    finally:
        _server_lock.release()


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
