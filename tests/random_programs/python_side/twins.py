"""Runs a script twice, in twin worlds: as plain Python and compiled. Compares them after each top-level statement."""

import ast
import contextlib
import io
import os
import random
import re
import signal
import sys
import tempfile
import traceback
import types
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mscc as ms
from mscc.jit_cache.restaging import call_with_callbacks
from mscc.staging.entry import stage_call
from random_programs.python_side.state import ABSENT, agree, observe

_FILE = "script.py"
_CITES_LINE = re.compile(rf"{re.escape(_FILE)}:\d+")
_CITES_FUNCTION = re.compile(r"`[\w.]*(program|other|construct)`", re.IGNORECASE)
# In plain Python these show a mistake in the script, such as the reducer makes.
_MISTAKES = (NameError, AttributeError, TypeError, NotImplementedError, RecursionError, TimeoutError)
_PLAIN_SECONDS, _COMPILED_SECONDS = 2, 30


class Verdict(NamedTuple):
    # "same", "refused", "failed", or "void" if plain Python has no answer.
    outcome: str
    # For a failure, its kind comes before the first colon.
    detail: str = ""


class _Step(NamedTuple):
    line: int
    error: BaseException | None
    state: dict


class _AsPlainPython(ast.NodeTransformer):
    """Takes away `@ms.jit` and the threads, and has the function's ints pass through `__seen`."""

    def __init__(self):
        self._in_function = False

    def visit_FunctionDef(self, node):
        node.decorator_list = [each for each in node.decorator_list if ast.unparse(each) != "ms.jit"]
        outer, self._in_function = self._in_function, True
        self.generic_visit(node)
        self._in_function = outer
        return node

    def _watched(self, node):
        self.generic_visit(node)
        if not self._in_function or re.search(r"\bexact\b", ast.unparse(node)):
            return node
        return ast.Call(ast.Name("__seen__", ast.Load()), [node], [])

    visit_BinOp = visit_UnaryOp = _watched

    def visit_Call(self, node):
        if ast.unparse(node.func).endswith("ThreadPoolExecutor"):
            node.args = [ast.Constant(1)]
        return self._watched(node)


def _out_of_time(*_):
    raise TimeoutError("the script does not end")


def _steps(tree, path, seconds, **given):
    """Runs the statements in a new folder, and yields what follows each."""
    module = sys.modules["script"] = types.ModuleType("script")
    vars(module).update(given, __file__=str(path))
    os.chdir(tempfile.mkdtemp(dir=path.parent))
    for name in [name for name in os.environ if name.startswith("MSCC_TESTER_")]:
        del os.environ[name]
    random.seed(0)
    ms.set_seed(0)
    np.random.seed(0)
    printed = io.StringIO()
    signal.signal(signal.SIGVTALRM, _out_of_time)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    for statement in tree.body:
        raised = None
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(ast.Module([statement], []), str(path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raised = error
        yield _Step(statement.lineno, raised, observe(vars(module), printed.getvalue()))


def _difference(got, wanted, before=None):
    """In words, or None. With `before`, what is not an effect may also be as it was."""
    for name in {**wanted, **got}:
        found, right = got.get(name, ABSENT), wanted.get(name, ABSENT)
        may_be_undone = before is not None and not (found.is_effect or right.is_effect)
        if not agree(found.value, right.value):
            if not (may_be_undone and agree(found.value, before.get(name, ABSENT).value)):
                return f"{name} is {found}, not {right}"
    return None


def _message(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def _is_refusal(error, has_wide_int):
    return has_wide_int if isinstance(error, OverflowError) else isinstance(error, NotImplementedError)


def _judge_refusal(step, before, is_threaded):
    error = step.error
    frames = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
    # A call that stops to learn what a callback gives has had its effects up to there, as Python's would have.
    is_compiling, has_begun = stage_call.__name__ in frames, call_with_callbacks.__name__ in frames
    # A refusal of a call's arguments has no line but the call's own, so it names the function.
    if not (_CITES_LINE.search(_message(error)) or (not is_compiling and _CITES_FUNCTION.search(str(error)))):
        return Verdict("failed", f"refusal without a line: at line {step.line}, {error!r}")
    if is_compiling and not (has_begun or is_threaded) and (change := _difference(step.state, before)):
        return Verdict("failed", f"compiling changed the world: at line {step.line}, {change}")
    # Without their names and numbers, refusals for one reason are counted together.
    return Verdict("refused", re.sub(r"`[^`]*`|\d+", "_", str(error).splitlines()[0]))


def _judge_error(step, wanted):
    error = step.error
    if error is None:
        return Verdict("failed", f"missing {type(wanted.error).__name__}: at line {step.line}, {wanted.error}")
    frames = "".join(traceback.format_tb(error.__traceback__)[-3:])
    python = f"raises {wanted.error!r}" if wanted.error else "raises nothing"
    problem = f"unexpected {type(error).__name__}: at line {step.line}, where Python {python}, {_message(error)}"
    return Verdict("failed", f"{problem}\n{frames}")


def compare(source):
    """Changes the working folder and the random state, so it needs a process of its own."""
    warnings.simplefilter("ignore")
    wide_ints = []

    def seen(value):
        if type(value) is int and not -(2**63) <= value < 2**63:
            wide_ints.append(value)
        return value

    with tempfile.TemporaryDirectory(prefix="mscc-fuzz-") as folder:
        (path := Path(folder, _FILE)).write_text(source)
        plain = ast.fix_missing_locations(_AsPlainPython().visit(ast.parse(source)))
        expected = []
        for statement, step in zip(plain.body, _steps(plain, path, _PLAIN_SECONDS, __seen__=seen), strict=True):
            is_call = "program(" in ast.unparse(statement) and isinstance(statement, ast.Assign | ast.Expr)
            if step.error and (isinstance(step.error, _MISTAKES) or not is_call):
                return Verdict("void", f"at line {step.line}, {step.error!r}")
            expected.append(step)

        before = {}
        for step, wanted in zip(_steps(ast.parse(source), path, _COMPILED_SECONDS), expected, strict=True):
            if type(step.error) is not type(wanted.error):
                if _is_refusal(step.error, bool(wide_ints)):
                    return _judge_refusal(step, before, "ThreadPoolExecutor" in source)
                return _judge_error(step, wanted)
            if change := _difference(step.state, wanted.state, before if step.error else None):
                kind = "wrong result" if change.startswith("result") else "wrong state"
                return Verdict("failed", f"{kind}{' after an error' * bool(step.error)}: at line {step.line}, {change}")
            if step.error and _difference(step.state, wanted.state):
                break  # The failed call was undone, as documented, so the worlds are twins no more.
            before = step.state
    return Verdict("same")
