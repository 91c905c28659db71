"""Runs a batch of scripts, each in a process of its own. Most are interpreted, which is far cheaper than a build."""

import functools
import importlib
import os
import random
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from mscc.ir import Function
from mscc.jit_cache import program as jit_program
from mscc.passes.manager import optimize
from mscc.primitives.interpreter import run_function
from mscc.runtime import hosted
from mscc.targets.cpu.target import CpuTarget
from mscc.toolchain import compiler, lower_entries
from random_programs.harness import Configuration, Died, isolated
from random_programs.python_side.reducer import reduced
from random_programs.python_side.twins import Verdict, compare
from random_programs.python_side.writer import write_script
from random_programs.report import Row

# One script in so many is built natively.
_NATIVE_EVERY = 12
# An interpreted run costs this share of a build.
_RUNS_PER_BUILD = 5
# Only an interpreted script that is deadlocked comes near this.
_PATIENCE_SECONDS = 60


class _Interpreted:
    """Takes the place of a built library, so that guards, the fast call and the stores run as usual."""

    watched_weights = frozenset()

    def __init__(self, entry):
        self._entry, self._arrays, self._lock = (
            optimize([replace(entry, keeps_derived=False)], CpuTarget())[0],
            {},
            threading.RLock(),
        )

    def bind(self, weight, array):
        self._arrays[weight] = array

    def dict_guard(self, snapshots):
        def addresses(table):
            return [(id(key), id(value)) for key, value in table.items()]

        return lambda: all(addresses(live) == addresses(copy) for live, copy in snapshots)

    def call(self, *inputs):
        entry = self._entry
        if [(x.dtype, x.shape) for x in inputs] != [(x.dtype.numpy, x.shape) for x in entry.inputs]:
            return None
        with self._lock:
            arrays = [*inputs, *map(self._arrays.get, entry.weights)]
            results = [np.array(x) for x in run_function(Function(entry.name, entry.function.body), arrays)]
            for weight, value in zip(entry.updated, results[len(entry.outputs) :], strict=True):
                np.copyto(self._arrays[weight], value)
        return tuple(results[: len(entry.outputs)])


def _compare_on(source, configuration):
    if configuration is None:
        jit_program.build_executable = _Interpreted
        return compare(source)
    target, runtime = configuration.target(), hosted._shared_runtime(configuration.runtime_level())
    hosted._shared_runtime, compiler._MAX_PARTS = lambda cpu: runtime, 1
    jit_program.build_executable = lambda entry: hosted.Executable(lower_entries([entry], target).module, target)
    with tempfile.TemporaryDirectory(prefix="mscc-fuzz-") as os.environ["MSCC_CACHE_DIR"]:
        return compare(source)


def judge(source, configuration=None):
    """Without a configuration, the script is interpreted."""
    importlib.import_module("mscc.top_level")  # Once, and not in each child.
    if configuration:
        hosted._shared_runtime(configuration.runtime_level())
    try:
        patience = _PATIENCE_SECONDS * (_RUNS_PER_BUILD if configuration else 1)
        return isolated(functools.partial(_compare_on, source, configuration), patience)
    except Died as death:
        return Verdict("failed", str(death))


@dataclass(frozen=True)
class Script:
    theme: str
    source: str
    # None stands for the interpreter.
    configuration: Configuration | None

    def __str__(self):
        how = f"built for {self.configuration.level}" if self.configuration else "interpreted"
        return f"{self.source}# {self.theme}, {how}\n"


@dataclass(frozen=True)
class ScriptBatch:
    seed: int
    size: int
    themes: tuple
    # For those that are built natively.
    configuration: Configuration

    def __str__(self):
        return "the Python side"

    def run(self):
        """How many scripts ran, and each that failed with its problem."""
        chance, tally, failures = random.Random(self.seed), Counter(), []
        while tally.total() < self.size:
            is_native = tally.total() % _NATIVE_EVERY == _NATIVE_EVERY // 2
            theme = chance.choice(self.themes)
            script = Script(theme, write_script(chance, theme), self.configuration if is_native else None)
            outcome, detail = judge(script.source, script.configuration)
            if outcome != "void":
                tally[Row(theme, True, detail if outcome == "refused" else "")] += 1
            if outcome == "failed":
                failures.append((script, detail))
        return tally, failures

    def shrunk(self, script, problem, attempts):
        """The smallest script with the same kind of problem that the cost of so many builds finds, and its problem."""
        kind, configuration = problem.partition(":")[0], script.configuration
        if kind == "hang":
            return script, problem
        if configuration and judge(script.source).detail.startswith(kind):
            configuration = None
        problems, limit = {script.source: problem}, attempts * (1 if configuration else _RUNS_PER_BUILD)

        def still_fails(source):
            if source not in problems and len(problems) <= limit:
                outcome, detail = judge(source, configuration)
                problems[source] = detail if outcome == "failed" else ""
            return problems.get(source, "").startswith(f"{kind}:")

        source = reduced(script.source, still_fails)
        return Script(script.theme, source, configuration), problems[source]
