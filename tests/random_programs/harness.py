"""Compiles a batch of programs into one library, runs it in processes that may crash, and compares the results."""

import contextlib
import functools
import gc
import os
import pickle
import signal
import sys
import tempfile
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import mscc as ms
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import is_bfloat16
from mscc.runtime import hosted, hosted_cuda
from mscc.staging.entry import stage_call
from mscc.staging.export import Request
from mscc.staging.values.packing import unpack
from mscc.toolchain import compiler, lower_entries, resolve_cpu
from mscc.toolchain.cache import cached_library
from mscc.toolchain.compiler import CPU_LEVELS, find_compiler
from mscc.toolchain.cuda import CudaPlatform
from mscc.transforms.quantization import with_derived_codes
from random_programs import freestanding
from random_programs.programs import BLOWN, FUSE
from random_programs.reference import FORMATS, MARGIN
from random_programs.thresholds import lower_thresholds
from random_programs.writer import OPEN

# The same source builds several times faster when the runtime's functions are called, and not inlined.
_QUICK_FLAGS = ("-O0", "-Dalways_inline=")
SANITIZERS = {"address": "address,undefined,float-cast-overflow", "thread": "thread"}
# Only a program that never ends comes near this.
_PATIENCE_SECONDS = 600
# This begins the problem of a program whose memory the freestanding target cannot bound, which is no failure.
REFUSED = "refused: "
# No loop of a program has more iterations than this, or than its open size.
_MAX_TRIPS = 16


def runnable_levels():
    return [name for name, level in CPU_LEVELS.items() if find_compiler().macros.issuperset(level.macros)]


def all_targets():
    """Each level that this machine can run, one for each vector width that those lack, and the other two."""
    widths = {CPU_LEVELS[name].vector_bytes for name in runnable_levels()}
    lacking = [name for name, level in CPU_LEVELS.items() if level.vector_bytes not in widths]
    return [*runnable_levels(), *lacking, "cuda", "freestanding"]


@dataclass(frozen=True)
class Configuration:
    # A level of `--cpu`, "cuda" for emulated CUDA, or "freestanding".
    level: str
    # Whether small programs meet lowered thresholds, or large ones meet the real thresholds.
    is_lowered: bool = True
    is_optimized: bool = False
    threads: tuple = (1, 3)
    sanitizer: str = ""

    def __str__(self):
        if self.is_cuda or self.is_freestanding:
            target = "emulated CUDA" if self.is_cuda else self.level
        else:
            target = f"{self.cpu.name} with {self.target().vector_bytes}-byte vectors"
        build = f"{self.sanitizer} sanitizer" if self.sanitizer else "optimized" if self.is_optimized else "quick build"
        threads = " and ".join(map(str, self.threads))
        return f"{target}, {'lowered' if self.is_lowered else 'real'} thresholds, {build}, threads {threads}"

    @property
    def is_cuda(self):
        return self.level == "cuda"

    @property
    def is_freestanding(self):
        return self.level == "freestanding"

    @property
    def cpu(self):
        """Where the machine lacks the level, its own runs vectors of that width, which is right, if slow."""
        return resolve_cpu(self.level if self.level in runnable_levels() else "native")

    @property
    def sanitizer_flags(self):
        return (f"-fsanitize={SANITIZERS[self.sanitizer]}", "-fno-sanitize-recover=all") if self.sanitizer else ()

    def runtime_level(self):
        cpu = self.cpu
        return replace(cpu, flags=(*cpu.flags, *self.sanitizer_flags, *_QUICK_FLAGS * bool(self.sanitizer)))

    def target(self):
        flags = () if self.is_optimized else _QUICK_FLAGS
        if self.is_cuda:
            return _Emulation(is_emulated=True, flags=flags)
        cpu = self.runtime_level()
        return replace(cpu, vector_bytes=CPU_LEVELS[self.level].vector_bytes, flags=(*cpu.flags, *flags))


@dataclass(frozen=True)
class _Emulation(CudaPlatform):
    flags: tuple = ()

    def recipe(self):
        recipe = super().recipe()
        return replace(recipe, flags=(*recipe.flags, *self.flags))


class Died(Exception):
    """A child process raised, or was ended."""


def isolated(function, patience=_PATIENCE_SECONDS):
    """Calls it in a child process."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            gc.disable()
            signal.alarm(patience)
            try:
                outcome = function()
            except Exception as error:
                outcome = error if isinstance(error, Died) else Died(_described(error))
            with open(writing, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        raise Died(f"hang: the process had not ended after {patience} seconds")
    outcome = pickle.loads(data) if data and not status else Died(f"crash: the process ended with status {status}")
    if isinstance(outcome, Died):
        raise outcome
    return outcome


def _described(error):
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_tb(error.__traceback__)[-3:])}"


def _defined(program, path, most=0):
    """Returns the function and placeholders for its arguments. `most` bounds the open size."""
    path.write_text(program.source)
    parameters = {name: ms.Parameter(ms.Tensor(x), name=name) for name, x in program.initial_parameters().items()}
    for name, (width, full, _) in program.quantized_weights().items():
        parameters[name] = ms.quantize(ms.Parameter(ms.Tensor(full), name=name), width)
    names = {"ms": ms, "ops": ms.ops, "__name__": path.stem, **parameters}
    exec(compile(program.source, str(path), "exec"), names)
    size = ms.Symbol(most, min=0, unique=True)
    arguments = [
        ms.Tensor(shape=[size if each == OPEN else each for each in t.shape], dtype=getattr(ms, t.dtype))
        if OPEN in t.shape
        else ms.Tensor(np.zeros(t.shape), getattr(ms, t.dtype))
        for _, t in program.inputs
    ]
    return names["program"], arguments


def mismatch(got, wanted):
    """In words, or None."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    got = got.astype(wanted.data.dtype)
    right = (got == wanted.data) | np.isinf(wanted.error)
    if wanted.dtype in FORMATS:
        with np.errstate(invalid="ignore"):
            right |= (np.abs(got - wanted.data) <= MARGIN * wanted.error) | (np.isnan(got) & np.isnan(wanted.data))
    if right.all():
        return None
    at = tuple(np.argwhere(~right)[0].tolist())
    allowed = MARGIN * wanted.error[at]
    return f"has {got[at]} at {at}, not {wanted.data[at]} ± {allowed:.2g}; {np.sum(~right)} of {got.size} are wrong"


def _run(executable, module, number, staged, program, calls):
    outputs = module.drivers[number].outputs
    call = executable._handle.builtin(number, [(output.var.dtype.numpy, output.shape) for output in outputs])
    call = hosted._with_published(call, executable._handle.effects)
    state, on_gpu = program.initial_parameters(), {}
    arrays_by_name = state | {name: full for name, (_, full, _) in program.quantized_weights().items()}
    for weight in staged.weights:
        if weight in module.gpu_weights:
            on_gpu[weight.name] = executable.gpu.empty(weight.type.shape, weight.type.dtype.numpy)
            on_gpu[weight.name].set(arrays_by_name[weight.name])
            executable.bind_on_gpu(weight, on_gpu[weight.name])
        else:
            executable.bind(weight, arrays_by_name[weight.name])

    def parameters():
        return state | {name: x.get() for name, x in on_gpu.items() if name in state}

    def results(inputs, _):
        arrays = call(*(x.view(np.uint16) if is_bfloat16(x.dtype) else x for x in inputs))
        return [x.asnumpy() for x in unpack(staged.outcome, (Value(TensorType.of(x), data=x) for x in arrays))[0]]

    return _first_problem(program, calls, results, parameters)


def _run_freestanding(model, entry, program, calls):
    initial = program.initial_parameters()

    def results(inputs, expected):
        return model.call(entry, inputs, [x.shape for x in expected[: len(expected) - len(initial)]])

    def parameters():
        return {name: model.state(entry, name, x) for name, x in initial.items()}

    return _first_problem(program, calls, results, parameters)


def _first_problem(program, calls, results, parameters):
    """`results` makes a call, and `parameters` reads their present values."""
    for turn, each in enumerate(calls, 1):
        inputs = [x.copy() for x in each.inputs]
        if program.inputs and program.inputs[-1][0] == FUSE:
            before = {name: x.tobytes() for name, x in parameters().items()}
            with contextlib.suppress(AssertionError):
                results([*inputs[:-1], np.array(BLOWN, np.int32)], each.expected)
                return f"wrong number: call {turn} passed an assertion that does not hold"
            if changed := [name for name, x in parameters().items() if x.tobytes() != before[name]]:
                return f"wrong number: call {turn} failed, and changed {changed[0]}"
        found = {f"result {at}": x for at, x in enumerate(results(inputs, each.expected))}
        found |= parameters()
        for (name, got), wanted in zip(found.items(), each.expected, strict=True):
            if problem := mismatch(got, wanted):
                return f"wrong number: in call {turn}, {name} {problem}"
        if any(x.tobytes() != original.tobytes() for x, original in zip(inputs, each.inputs, strict=True)):
            return f"wrong number: call {turn} changed an input"
    return None


def _check_freestanding(cases, configuration, folder):
    if configuration.is_lowered:
        lower_thresholds()
    problems, exports = {}, {}
    for key, (program, _) in cases.items():
        most = max(program.open_sizes)
        try:
            request = Request(f"program{key}", *_defined(program, folder / f"program{key}.py", most))
            exports[key] = freestanding.exported_alone(request, max(most, _MAX_TRIPS))
        except freestanding.Unbounded as refusal:
            problems[key] = REFUSED + str(refusal)
        except Exception as error:
            problems[key] = _described(error)
    if not exports:
        return problems
    flags = (*configuration.sanitizer_flags, *(() if configuration.is_optimized else _QUICK_FLAGS))
    freestanding.build(exports.values(), folder, flags)
    model = freestanding.Model(folder)
    for key in exports:
        try:
            problems[key] = _run_freestanding(model, f"program{key}", *cases[key])
        except Exception as error:
            problems[key] = _described(error)
    return {key: problem for key, problem in problems.items() if problem}


def _check_together(cases, configuration, folder):
    os.environ["MSCC_CACHE_DIR"] = str(folder)
    # One runtime serves every batch.
    runtime = hosted._shared_runtime(configuration.runtime_level())
    hosted._shared_runtime = lambda cpu: runtime
    if configuration.is_lowered:
        lower_thresholds()
    if not configuration.is_optimized:
        compiler._MAX_PARTS = 1  # Each part would instantiate the runtime's templates again.
    if configuration.is_cuda:
        ms.set_context(device_target="GPU")
    problems, staged, target = {}, {}, configuration.target()
    for key, (program, _) in cases.items():
        try:
            staged[key] = stage_call(*_defined(program, folder / f"program{key}.py"), {}, {}, allows_callbacks=False)
        except Exception as error:
            problems[key] = _described(error)
    if not staged:
        return problems
    module = lower_entries([with_derived_codes(each.entry) for each in staged.values()], target).module
    generated = hosted.generate(module, target)
    cached_library(generated.files, generated.dependencies.added_to(target))
    hosted.generate = lambda module, target: generated

    def run_all(threads):
        os.environ["MSCC_NUM_THREADS"] = str(threads)
        executable = (hosted_cuda.CudaExecutable if module.is_cuda else hosted.Executable)(module, target)
        found = {}
        for number, key in enumerate(staged):
            try:
                found[key] = _run(executable, module, number, staged[key], *cases[key])
            except Exception as error:
                found[key] = _described(error)
        return {key: f"{problem} (threads: {threads})" for key, problem in found.items() if problem}

    for threads in configuration.threads:
        problems = isolated(functools.partial(run_all, threads)) | problems
    return problems


def check(cases, configuration):
    """`cases` maps numbers to (program, calls). Gives what is wrong with each that fails."""
    together = _check_freestanding if configuration.is_freestanding else _check_together
    if not configuration.is_freestanding:
        hosted._shared_runtime(configuration.runtime_level())
    if configuration.is_cuda:
        hosted_cuda.gpu_for(configuration.target())
    try:
        with tempfile.TemporaryDirectory(prefix="mscc-fuzz-") as folder:
            return isolated(lambda: together(cases, configuration, Path(folder)))
    except Died as death:
        if len(cases) == 1:
            return dict.fromkeys(cases, str(death))
        items, middle = list(cases.items()), len(cases) // 2
        problems = check(dict(items[:middle]), configuration) | check(dict(items[middle:]), configuration)
        has_failure = not all(problem.startswith(REFUSED) for problem in problems.values())
        return problems if has_failure else problems | {items[0][0]: f"only in its batch: {death}"}
