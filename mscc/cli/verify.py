"""`mscc verify`: calls a built folder and the Python that it came from with the same inputs and state."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import mscc
from mscc.aot.entries import find_requests, parse_entries
from mscc.aot.user_module import import_file, is_onnx
from mscc.aot.weights import WeightsFile
from mscc.cli.onnx_reference import onnx_runtime
from mscc.cli.progress import progress
from mscc.cli.samples import Input, Samples, format_sizes
from mscc.cli.time_limit import TimeLimit, time_limit
from mscc.cli.units import counted, format_table
from mscc.cli.verify_quantized import Deviation, QuantizedWeights, format_deviations, in_double
from mscc.cli.verify_sizes import Outcome, find_minimums, usual_size
from mscc.ir import dtypes
from mscc.ir.dtypes import Array
from mscc.ir.tree import map_tree
from mscc.staging.export import Exported, Request, export
from mscc.tensors.context import ahead_of_time, eager_only, set_context
from mscc.tensors.mutation import assign
from mscc.tensors.tensor import Tensor
from mscc.toolchain.package import manifest_in

FORMAT_VERSION = 1
# A package refuses a size that its entry's declaration rules out in these words. Python knows nothing of that.
_BEYOND_DECLARATION = re.compile(r"`\w+` is \d+, but (may be \d+ at most|must leave \d+ when divided)")
_DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}
# Relative and absolute, and then the spacing of numbers just above 1. Integers and bools must be equal.
_TOLERANCES = {
    "float64": (1e-9, 1e-12, 2**-52),
    "float32": (1e-4, 1e-6, 2**-23),
    "float16": (1e-2, 1e-4, 2**-10),
    "bfloat16": (5e-2, 1e-3, 2**-7),
}
_TOLERANCES |= {dtype.name: _TOLERANCES[dtype.real.name] for dtype in dtypes.COMPLEX}
# A step is small beside its weight, so it is checked too, with this many times the relative tolerance.
_STEP_FACTOR = 100


class _Reference(NamedTuple):
    """Holds the words for what the library is compared with."""

    title: str
    subject: str
    adverb: str


_EAGER = _Reference("eager execution", "Python", "eagerly")
_ONNX_RUNTIME = _Reference("ONNX Runtime", "ONNX Runtime", "in ONNX Runtime")


@dataclass
class Tolerance:
    """None leaves it to the dtype."""

    relative: float | None = None
    absolute: float | None = None
    # Eager execution rounds decoded weights to their Parameters' dtypes, so it is no more precise than those.
    weight_dtypes: Sequence[str] = ()

    def allowed_error(self, dtype: str, want: Array, step: Array | None) -> Array:
        rtol, atol, spacing = max(_TOLERANCES[each] for each in (dtype, *self.weight_dtypes))
        rtol = rtol if self.relative is None else self.relative
        allowed = rtol * _scale(want)
        if step is not None:
            allowed = np.fmin(allowed, _STEP_FACTOR * rtol * _scale(step) + 2 * spacing * np.abs(want))
        return allowed + (atol if self.absolute is None else self.absolute)


def _scale(values: Array) -> Array:
    """Where terms cancel, the rounding error is that of the terms, for which a typical element stands in."""
    sizes: Array = np.abs(values)
    usable = sizes[np.isfinite(sizes) & (sizes > 0)]
    return sizes + float(np.median(usable) if usable.size else 0)


@dataclass
class Comparison:
    """Accumulates the errors of one output or weight over all the calls."""

    name: str
    kind: str
    dtype: str
    elements: int = 0
    # Those that are NaN or infinite on both sides alike, and so show little.
    not_finite: int = 0
    wrong: int = 0
    absolute_error: float = 0.0
    relative_error: float = 0.0
    # The worst element of the first call that differed.
    example: str = ""

    def add(
        self, built: Array, eager: Array, tolerance: Tolerance, where: str, there: str, before: Array | None = None
    ) -> None:
        self.elements += eager.size
        if built.shape != eager.shape:
            self.wrong += max(eager.size, 1)
            self.example = self.example or f"its shape{where} is {list(built.shape)}, and {there} {list(eager.shape)}"
            return
        got, want = in_double(built).ravel(), in_double(eager).ravel()
        finite = np.isfinite(got) & np.isfinite(want)
        with np.errstate(all="ignore"):
            error = np.where(finite, np.abs(got - want), 0)
            scale = _scale(want)
            relative = np.where(finite & (scale > 0), error / scale, 0)
            if self.dtype in _TOLERANCES:
                step = None if before is None else want - before.ravel()
                alike = (got == want) | (np.isnan(got) & np.isnan(want))
                wrong = ~alike & ~(finite & (error <= tolerance.allowed_error(self.dtype, want, step)))
            else:
                wrong = (built != eager).ravel()
        self.not_finite += int((~finite & ~wrong).sum())
        self.wrong += int(wrong.sum())
        self.absolute_error = max(self.absolute_error, min(float(error.max(initial=0)), sys.float_info.max))
        self.relative_error = max(self.relative_error, min(float(relative.max(initial=0)), sys.float_info.max))
        if wrong.any() and not self.example:
            worst = int(np.where(wrong, np.where(finite, error, np.inf), -1).argmax())
            index = [int(each) for each in np.unravel_index(worst, eager.shape)]
            place = f"element {index}" if index else "it"
            self.example = f"{place}{where} is {built.flat[worst]!s}, and {there} {eager.flat[worst]!s}"


@dataclass
class _Findings:
    reference: _Reference
    # How long one call may take.
    seconds: float
    # Whether verify has chosen a size itself, which may be too small for the program.
    guesses_sizes: bool
    sizes: list[dict[str, int]] = field(default_factory=list)
    comparisons: dict[tuple[str, str], Comparison] = field(default_factory=dict)
    # Differences that are not numbers, and calls that both sides refused.
    problems: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    deviations: dict[str, Deviation] = field(default_factory=dict)

    def of(self, name: str, kind: str, dtype: str) -> Comparison:
        return self.comparisons.setdefault((kind, name), Comparison(name, kind, dtype))

    def limit(self, side: str, sizes: dict[str, int]) -> contextlib.AbstractContextManager[None]:
        message = (
            f"{side}{format_sizes(sizes)} did not return within {self.seconds:g} s. Random inputs may keep a loop from "
            "ending: give real ones with --inputs FILE.npz, or else smaller sizes with --size, or a longer --timeout"
        )
        return time_limit(self.seconds, message)

    @property
    def shows_nothing(self) -> bool:
        compared = self.comparisons.values()
        is_blank = bool(compared) and all(each.elements == each.not_finite and not each.wrong for each in compared)
        return not self.sizes or is_blank

    def report(self, name: str) -> dict[str, Any]:
        problems = list(dict.fromkeys(self.problems))
        compared = self.comparisons.values()
        if self.shows_nothing and not problems:
            reason = "no result has a finite number" if self.sizes else "every call raised an error"
            problems.append(f"nothing was compared, since {reason}; give --inputs or --size that suit it")
        return {
            "name": name,
            "reference": self.reference.title,
            "agrees": not problems and not any(each.wrong for each in compared),
            "sizes": self.sizes,
            "comparisons": list(map(asdict, compared)),
            "problems": problems,
            "refusals": list(dict.fromkeys(self.refusals)),
            "against_full_model": [each.report() for each in self.deviations.values()],
        }


def run_verify(
    file: Path,
    folder: Path,
    names: Sequence[str],
    samples: Samples,
    calls: int,
    tolerance: Tolerance,
    seconds: float,
    weights: Path | None = None,
) -> dict[str, Any]:
    """Returns what `--json` prints."""
    manifest = _manifest_of(folder)
    inputs = {
        entry["name"]: [Input(each["name"], _DTYPES[each["dtype"]], each["shape"]) for each in entry["inputs"]]
        for entry in manifest["entries"]
    }
    chosen = [name.replace(".", "_") for name in names] or list(inputs)
    if unknown := [name for name in chosen if name not in inputs]:
        raise ValueError(f"{folder} has no entry `{unknown[0]}`; it has {', '.join(inputs)}")
    samples.check_names({name: inputs[name] for name in chosen})
    package = _import_package(folder)
    state = package.Model().state_dict()
    quantized = QuantizedWeights(manifest, state)
    if weights and not quantized.decoded:
        raise ValueError(f"--weights gives the full model of a quantized folder, and {folder} has all its own weights")
    with eager_only():
        requests, tensors = _stage(file, folder, manifest, quantized, quantized.unfolded(state), weights)
        quantized.take_full(tensors)
        tolerance = replace(tolerance, weight_dtypes=[tensors[name].dtype.name for name in quantized.decoded])
        reports, reference = [], _onnx_reference(file, state) if is_onnx(file) and not quantized.decoded else None
        for request in (request for request in requests if request.name in chosen):
            request.function = reference or request.function
            entry = _EntryCheck(request, inputs[request.name], package, samples, tensors, quantized, tolerance)
            with progress(f"comparing {request.name}"):
                findings = entry.run(calls, _ONNX_RUNTIME if reference else _EAGER, seconds)
            reports.append(findings.report(request.name))
    return {"format_version": FORMAT_VERSION, "agrees": all(each["agrees"] for each in reports), "entries": reports}


@dataclass
class _EntryCheck:
    """Compares the calls of one entry. If the usual sizes show nothing, it looks for larger ones."""

    request: Request
    inputs: list[Input]
    package: ModuleType
    samples: Samples
    tensors: dict[str, Tensor]
    quantized: QuantizedWeights
    tolerance: Tolerance

    def run(self, calls: int, reference: _Reference, seconds: float) -> _Findings:
        guessed = self.samples.open_sizes(self.request.name, self.inputs)
        findings = _Findings(reference, seconds, bool(guessed))
        try:
            self._compare(calls, {}, findings)
            if guessed and findings.shows_nothing:
                probe = partial(self._probe, self.package.Model(), findings)
                if minimums := find_minimums(self.inputs, self._draw(0, {})[1], guessed, probe):
                    note = "the usual sizes showed nothing, so it took larger ones"
                    findings = _Findings(reference, seconds, True, refusals=[*findings.problems, note])
                    self._compare(calls, minimums, findings)
        except TimeLimit as error:
            findings.problems.append(str(error))
        return findings

    def _draw(self, call: int, minimums: Mapping[int, int]) -> tuple[list[Array], dict[str, int]]:
        return self.samples.draw(self.request.name, self.inputs, partial(usual_size, call, minimums))

    def _compare(self, calls: int, minimums: Mapping[int, int], findings: _Findings) -> None:
        model = self.package.Model()
        for call in range(calls):
            arrays, sizes = self._draw(call, minimums)
            _compare_call(self.request, model, self.tensors, self.quantized, arrays, sizes, self.tolerance, findings)

    def _probe(self, model: Any, findings: _Findings, minimums: dict[int, int]) -> Outcome:
        arrays, sizes = self.samples.draw(
            self.request.name, self.inputs, lambda position: minimums.get(position) or usual_size(0, {}, position)
        )
        with findings.limit("the library", sizes):
            return _what_it_shows(*_outcome(getattr(model, self.request.name), self.request, arrays))


def _what_it_shows(result: Any, error: Exception | None) -> Outcome:
    arrays = [_array_of(leaf) for _, leaf in _named_leaves(result) if _dtype_of(leaf)]
    if error is not None or (arrays and not any(array.size for array in arrays)):
        return Outcome.NOTHING
    has_numbers = not arrays or any(np.isfinite(in_double(array)).any() for array in arrays)
    return Outcome.SHOWS_NUMBERS if has_numbers else Outcome.ONLY_NAN


def _onnx_reference(file: Path, state: Mapping[str, Array]) -> Callable[..., Any] | None:
    own = {name: tensor.asnumpy() for name, tensor in mscc.onnx.load(file).state_dict().items()}
    return onnx_runtime(file, state, own)


def _manifest_of(folder: Path) -> dict[str, Any]:
    if (manifest := manifest_in(folder)) is None:
        raise ValueError(f"{folder} is not a folder that `mscc compile` wrote: it has no manifest.json of mscc's")
    if manifest.get("target") == "freestanding":
        raise ValueError(f"{folder} is a freestanding library, which Python cannot import; call it from a C program")
    return manifest


def _import_package(folder: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("_mscc_verified", folder.absolute() / "__init__.py")
    assert spec is not None and spec.loader is not None
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(package)
    return package


def _path_to(thing: Any, name: str) -> str | None:
    """The package calls `net.encode` `net_encode`."""
    if hasattr(thing, name):
        return name
    for cut in (found.start() for found in re.finditer("_", name)):
        if hasattr(thing, name[:cut]) and (rest := _path_to(getattr(thing, name[:cut]), name[cut + 1 :])):
            return f"{name[:cut]}.{rest}"
    return None


def _entry_text(module: ModuleType, entry: dict[str, Any]) -> str:
    """Formats a manifest's entry as `--entry` takes it. Only the signature shows how the inputs nest."""
    inputs = iter(entry["inputs"])
    dims = {dim: dim if dim.isidentifier() and dim != "None" else f"_size{at}" for at, dim in enumerate(entry["dims"])}

    def next_type(found: re.Match[str]) -> str:
        each = next(inputs)
        return f"{each['dtype']}[{','.join(str(dims.get(size, size)) for size in each['shape'])}]"

    arguments = re.sub(r"\w+: ", "", entry["signature"].removeprefix(entry["name"]).partition(" -> ")[0])
    return (_path_to(module, entry["name"]) or entry["name"]) + re.sub(r"\w+\[[^\]]*\]", next_type, arguments)


def _stage(
    file: Path,
    folder: Path,
    manifest: dict[str, Any],
    quantized: QuantizedWeights,
    state: Mapping[str, Array],
    weights: Path | None,
) -> tuple[list[Request], dict[str, Tensor]]:
    """Staging serves only to find the tensor behind each of the folder's weights."""

    def load() -> tuple[ModuleType, list[Request]]:
        # A program with collectives must really join its job. Any other may name a device that its folder does not use.
        with contextlib.nullcontext() if manifest.get("uses_mpi") else ahead_of_time():
            module = import_file(file)
        return module, find_requests(module, parse_entries([_entry_text(module, each) for each in manifest["entries"]]))

    def stage(requests: Sequence[Request]) -> Exported:
        with progress("staging"):
            return export(requests)

    if weights or (folder / "weights.safetensors").exists():
        given = WeightsFile(weights or folder / "weights.safetensors", is_strict=False)
        for name in () if weights else quantized.decoded:
            given.values.pop(name, None)  # The program's own values are the full model.
        requests, exported = given.export(load, stage)
    else:
        exported = stage(requests := load()[1])
    tensors = {weight.name: tensor for weight, tensor in exported.tensors.items()}
    set_context(device_target="CPU")
    for name, array in state.items():
        if name not in tensors or tuple(tensors[name].shape) != array.shape:
            raise ValueError(
                f"{folder} has a weight `{name}` of shape {list(array.shape)}, and {file} has none; "
                "was it compiled from another file, or from an earlier form of this one?"
            )
    return requests, {name: tensors[name] for name in state}


def _outcome(function: Callable[..., Any], request: Request, arguments: list[Any]) -> tuple[Any, Exception | None]:
    flat = iter(arguments)
    try:
        return function(*map_tree(lambda placeholder: next(flat), tuple(request.arguments))), None
    except Exception as error:
        return None, error


def _reference_outcome(
    request: Request, tensors: dict[str, Tensor], state: Mapping[str, Array], arrays: list[Array]
) -> tuple[Any, Exception | None]:
    for name, tensor in tensors.items():
        assign(tensor, Tensor(state[name].astype(tensor.dtype.numpy)))
    if request.takes_arrays:
        result, error = _outcome(request.function, request, [array.copy()[()] for array in arrays])
        # As in staging, a function that asks for a tensor's methods is given tensors.
        if not isinstance(error, AttributeError):
            return result, error
    return _outcome(request.function, request, [Tensor(array.copy()) for array in arrays])


def _array_of(leaf: Any) -> Array:
    return leaf.asnumpy() if isinstance(leaf, Tensor) else np.asarray(leaf)


def _compare_call(
    request: Request,
    model: Any,
    tensors: dict[str, Tensor],
    quantized: QuantizedWeights,
    arrays: list[Array],
    sizes: dict[str, int],
    tolerance: Tolerance,
    findings: _Findings,
) -> None:
    """Both sides start from the folder's state, so that an error belongs to one call and does not grow."""
    before, where, reference = quantized.unfolded(model.state_dict()), format_sizes(sizes), findings.reference
    with findings.limit("the library", sizes):
        built, built_error = _outcome(getattr(model, request.name), request, arrays)
    if isinstance(built_error, ValueError) and _BEYOND_DECLARATION.match(str(built_error)):
        findings.refusals.append(f"the library{where} {_raised(built_error)}")
        return
    if quantized.full and built_error is None:
        with findings.limit(reference.subject, sizes):
            full = dict(_named_leaves(_reference_outcome(request, tensors, before | quantized.full, arrays)[0]))
        for name, got in _named_leaves(built):
            if (dtype := _dtype_of(full.get(name))) and _dtype_of(got):
                deviation = findings.deviations.setdefault(name, Deviation(name, dtype in _TOLERANCES))
                deviation.add(np.asarray(got), _array_of(full[name]))
    with findings.limit(reference.subject, sizes):
        eager, eager_error = _reference_outcome(request, tensors, before, arrays)
    if built_error is not None or eager_error is not None:
        # A package raises the built-in type that is nearest to the user's own.
        if built_error is not None and isinstance(eager_error, type(built_error) if reference is _EAGER else Exception):
            findings.refusals.append(f"both sides{where} {_raised(eager_error)}")
        else:
            # Below a program's minimum size, the two sides may fail in different ways.
            outcomes = _what_it_shows(built, built_error), _what_it_shows(eager, eager_error)
            is_too_small = findings.guesses_sizes and Outcome.SHOWS_NUMBERS not in outcomes
            (findings.refusals if is_too_small else findings.problems).append(
                f"the library{where} {_raised(built_error)}, and {reference.subject} {_raised(eager_error)}"
            )
        return
    findings.sizes.append(sizes)
    results, expected = dict(_named_leaves(built)), dict(_named_leaves(eager))
    if results.keys() != expected.keys():
        findings.problems.append(
            f"the library returns {', '.join(results)}, and {reference.subject} {', '.join(expected)}"
        )
        return
    for name, want in expected.items():
        got, dtype = results[name], _dtype_of(want)
        # A package gives bfloat16 as float32.
        if dtype is not None and _dtype_of(got) == ("float32" if dtype == "bfloat16" else dtype):
            findings.of(name, "output", dtype).add(np.asarray(got), _array_of(want), tolerance, where, reference.adverb)
        elif dtype is not None or _dtype_of(got) is not None or got != want:
            findings.problems.append(
                f"{name} is {_dtype_of(got) or repr(got)}, and {reference.adverb} {dtype or repr(want)}"
            )
    after = model.state_dict()
    for name in (name for name in tensors if name in after):
        got, want = after[name], tensors[name].asnumpy()
        if any(each.astype(got.dtype).tobytes() != before[name].tobytes() for each in (got, want)):
            findings.of(name, "weight", tensors[name].dtype.name).add(
                got, want, tolerance, where, reference.adverb, before[name]
            )


def _raised(error: Exception | None) -> str:
    return "returned" if error is None else f"raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _dtype_of(thing: Any) -> str | None:
    if isinstance(thing, Tensor | np.ndarray | np.generic):
        return str(thing.dtype.name)
    # A Python float has often been a float32 on its way.
    return {bool: "bool", int: "int64", float: "float32", complex: "complex64"}.get(type(thing))


def _named_leaves(tree: Any, name: str = "result") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, tuple | list | dict) and tree:
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _named_leaves(item, f"{name}[{key!r}]")
    else:
        yield name, tree


def format_verification(report: dict[str, Any]) -> str:
    return "\n".join(line for entry in report["entries"] for line in _format_entry(entry))


def _format_entry(entry: dict[str, Any]) -> list[str]:
    dims = dict.fromkeys(name for sizes in entry["sizes"] for name in sizes)
    sizes = "".join(f", {dim}={'/'.join(dict.fromkeys(str(each[dim]) for each in entry['sizes']))}" for dim in dims)
    verdict = "agrees with" if entry["agrees"] else "FAILED against"
    lines = [f"{entry['name']} {verdict} {entry['reference']} ({counted(len(entry['sizes']), 'call')}{sizes})"]
    # Of many weights that agree, the worst speaks for all.
    sound = [each for each in entry["comparisons"] if each["kind"] == "weight" and not each["wrong"]]
    worst = max(sound, key=lambda each: each["absolute_error"], default=None)
    rows = [["", "dtype", "max error", "relative", ""]]
    for each in entry["comparisons"]:
        if each["kind"] == "output" or each["wrong"] or each is worst:
            name = each["name"] if each["kind"] == "output" else f"weight {each['name']}"
            remark = "ok"
            if each is worst and len(sound) > 1:
                remark += f", and the worst of {len(sound)} changed weights"
            if each["wrong"]:
                remark = f"{each['wrong']} of {each['elements']} WRONG: {each['example']}"
            elif each["not_finite"]:
                remark += f"; {each['not_finite']} of {each['elements']} are NaN or infinite on both sides"
            rows.append([name, each["dtype"], f"{each['absolute_error']:.1e}", f"{each['relative_error']:.1e}", remark])
    table = format_table(rows, left=(0, 1, 4)) if len(rows) > 1 else []
    table += format_deviations(entry["against_full_model"])
    return [*lines, *table, *(f"  {text}" for text in (*entry["problems"], *entry["refusals"]))]
