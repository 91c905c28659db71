"""`@jit` compiles a function at its first call, and again only when something that it relied on has changed."""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

from mscc import primitives as p
from mscc.ir import Device, Location
from mscc.ir.tree import leaves, map_tree
from mscc.jit_cache.fast_call import MISS
from mscc.jit_cache.program import Program
from mscc.jit_cache.restaging import call_with_callbacks
from mscc.jit_cache.variant import Variant
from mscc.names import is_pytorch_module, pytorch_advice
from mscc.staging.arguments import Constant, Container, SparseInput, Spec, Symbol, TensorInput
from mscc.staging.entry import StagedCall, stage_call
from mscc.staging.objects.source import CompiledFunction
from mscc.staging.objects.stand_ins import same_constant
from mscc.staging.state.guards import CACHE_ATTRIBUTE
from mscc.staging.state.hints import RestartHints
from mscc.tensors import transactions
from mscc.tensors.borrowing import Borrower, is_foreign_array, like_arguments
from mscc.tensors.context import STRICT, may_compile, settings, wanted_target
from mscc.tensors.ndarrays import is_numeric_array
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import EAGER, Watched, current, epoch, invoke

_MAX_VARIANTS = 64
# How often one value may cause a new compile before the user hears of it.
_RECOMPILES_BEFORE_WARNING = 3
_RECOMPILES_FOR_SHAPES_BEFORE_WARNING = 8
_OPTIONS = {
    "capture_mode": ("ast", "bytecode", "trace"),
    "jit_level": ("O0", "O1"),
    "backend": ("", "ms_backend", "GE"),
}
_WITHOUT_EFFECT = """auto_offload compile_once disable_format_transform exec_order fullgraph ge_options hash_args
    infer_boost jit_config mode""".split()


class CallbackWarning(UserWarning):
    """A compiled function calls back into Python at run time."""


class RecompileWarning(UserWarning):
    """A function keeps being compiled again."""


class _Variants(list[Variant]):
    """This lists a function's variants, the latest used first."""

    def __init__(self) -> None:
        self.recompiles: Counter[str] = Counter()

    def call_fast(self, args: tuple[Any, ...]) -> Any:
        for variant in self[:4] if current.trace is EAGER else ():
            if (result := variant.fast(args)) is not MISS:
                return result
        return MISS

    def put_first(self, variant: Variant) -> None:
        self[:] = [variant, *(other for other in list(self) if other is not variant)][:_MAX_VARIANTS]


class DeclaresInputs(Watched):
    """Holds the placeholders for the arguments of its `construct`. Every Cell is one."""

    _declared_inputs: tuple[Any, ...] | None = None


class _CellCache(dict[Any, _Variants]):
    """A Cell holds its methods' variants, so that they die with it. A copy of the Cell starts without any."""

    def __reduce__(self) -> Any:
        return _CellCache, ()


class JitFunction(CompiledFunction):
    is_native = True
    allows_callbacks = True

    def __init__(self, function: Callable[..., Any], input_signature: Any = None, *, dynamic: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.python_function = function
        signature = (input_signature,) if isinstance(input_signature, Tensor) else input_signature
        self.input_signature = None if signature is None else tuple(signature)
        self._generalizes = dynamic
        self._variants = _Variants()
        self._fast: Callable[[Any], Any] = lambda args: MISS
        self._warned: set[Location] = set()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current.trace is EAGER and not kwargs and (result := self._fast(args)) is not MISS:
            return result
        if current.trace.is_staging:
            return invoke(self.python_function, *args, **kwargs)
        if self.is_native and not may_compile():
            return self.python_function(*args, **kwargs)
        variants = self.variants(args)
        if not kwargs and (result := variants.call_fast(args)) is not MISS:
            return result
        if not any(map(is_foreign_array, leaves((args, kwargs)))):
            return self._call_or_compile(variants, args, kwargs)
        # A fast call changes no container, so it may be given copies of them.
        if kwargs or (result := variants.call_fast(map_tree(Borrower(), args))) is MISS:
            result = self._call_or_compile(variants, args, kwargs)
        return like_arguments(result, (args, kwargs))

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Build the code for such a call, without making it."""
        if may_compile():
            variants = self.variants(args)
            transactions.run(transactions.for_staging(), self._add_variant, variants, list(variants), args, kwargs)

    def _call_or_compile(self, variants: _Variants, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def restage(old: Variant, hints: RestartHints) -> Variant:
            new: Variant = transactions.run(
                transactions.for_staging(), self._compile, args, kwargs, old.staged.declared, hints
            )
            if not hints.raised:  # It would raise this call's error in every call.
                variants[:] = [new, *(other for other in list(variants) if other is not old)]
            return new

        fresh, stores = None, epoch.stores
        while True:
            tried = list(variants)
            for variant in tried:
                if variant.staged.stage.calls_back:
                    result = call_with_callbacks(variant, restage, args, kwargs)
                else:
                    result = variant.call(args, kwargs)
                if result is not MISS:
                    if variant is not tried[0] and variant in variants:
                        variants.put_first(variant)
                    self._fast = variant.fast
                    return result
            # Another thread's call may have changed what the new variant relies on.
            if fresh is not None and fresh in tried and stores == epoch.stores:
                raise RuntimeError(
                    f"`{fresh.miss_reason}` changed while `{fresh.staged.entry.name}` was being compiled, in a "
                    "library or a function without source; change it outside the compiled function"
                )
            stores = epoch.stores
            fresh = transactions.run(transactions.for_staging(), self._add_variant, variants, tried, args, kwargs)

    def _add_variant(self, variants: _Variants, tried: list[Variant], args: Any, kwargs: Any) -> Variant | None:
        """Compile a variant, unless another thread has just added one."""
        if not set(variants).issubset(tried):
            return None
        declared = self.declared(args)
        if self._generalizes and variants:
            declared = _varying_sizes(variants, map_tree(Borrower(), args)) | declared
        hints = RestartHints(keeps_floats_as_inputs=any(_has_seen_floats_vary(each, args, kwargs) for each in variants))
        variant = self._compile(args, kwargs, declared, hints)
        if variants:
            _count_recompile(variants, variant.staged)
        variants.put_first(variant)
        return variant

    def variants(self, args: tuple[Any, ...] = ()) -> _Variants:
        if not (args and isinstance(args[0], Watched)):
            return self._variants
        cache: _CellCache = vars(args[0]).setdefault(CACHE_ATTRIBUTE, _CellCache())
        return cache.setdefault(self, _Variants())

    def declared(self, args: tuple[Any, ...]) -> dict[int | str, Any]:
        """Return the placeholders for a call's arguments, by position or by name."""
        function = self.python_function
        is_method = bool(args) and isinstance(args[0], Watched)
        is_construct = is_method and getattr(function, "__name__", "") == "construct"
        signature = self.input_signature
        if signature is None and is_construct and isinstance(args[0], DeclaresInputs):
            signature = args[0]._declared_inputs
        elif signature is None and isinstance(function, DeclaresInputs):
            signature, is_method = function._declared_inputs, False
        declared: dict[int | str, Any] = dict(enumerate(signature or (), 1 if is_method else 0))
        for holder in (function, self):
            declared |= getattr(holder, "_declared_by_name", {})
        return declared

    def _compile(self, args: Any, kwargs: Any, declared: Mapping[int | str, Any], hints: RestartHints) -> Variant:
        device, allows_callbacks = wanted_target()[0], self.allows_callbacks and settings["jit_syntax_level"] != STRICT
        staged = stage_call(
            self.python_function, args, kwargs, declared, allows_callbacks=allows_callbacks, hints=hints
        )
        for location, reason in staged.stage.callbacks.reasons:
            if location is not None and location not in self._warned:
                message = f"{reason}, so `{staged.entry.name}` calls back into Python; `mscc compile` would refuse it"
                warnings.warn_explicit(f"{location}: {message}", CallbackWarning, location.file, location.line)
                self._warned.add(location)
        # A program that only runs as far as a callback, and only once, is not worth the C++ compiler's time.
        is_probe = staged.always_stops and not any(op.operator is p.loop for op in staged.entry.function.body.walk())
        if is_probe or not self.is_native:
            return Variant(Program(staged), is_native=False)
        if device is Device.CPU:
            return Variant(Program(staged))
        # Eager code never needs the compiler's back end, which is slow to import.
        from mscc.jit_cache.gpu_program import GpuProgram

        return Variant(GpuProgram(staged))


def _count_recompile(variants: _Variants, staged: StagedCall) -> None:
    """Count the compile against the value that caused it, and warn when one has caused too many."""
    miss_reason, limit = variants[0].miss_reason, _RECOMPILES_BEFORE_WARNING
    advice = "make it a Tensor or a Parameter, or pass it as `mutable(...)`"
    if not miss_reason and not (miss_reason := _changed_argument(variants[0].staged, staged, _differ_as_constants)):
        name = _changed_argument(variants[0].staged, staged, _differ_in_shape)
        miss_reason, limit = name and f"{name}.shape", _RECOMPILES_FOR_SHAPES_BEFORE_WARNING
        advice = "leave that size open with `input_signature`, `set_inputs` or `dynamic=1`"
    variants.recompiles[miss_reason] += 1
    if miss_reason and variants.recompiles[miss_reason] == limit:
        message = f"`{staged.entry.name}` keeps compiling again because `{miss_reason}` keeps changing; {advice}"
        warnings.warn(message, RecompileWarning, stacklevel=6)


def _has_seen_floats_vary(variant: Variant, args: Any, kwargs: Any) -> bool:
    """Return whether an array of floats that the variant took for a constant has other contents now, or had before."""

    def varies(spec: Spec, argument: Any) -> bool:
        if isinstance(spec, Container):
            items = argument.values() if isinstance(argument, dict) else argument
            return type(argument) is spec.kind and any(map(varies, spec.items, items))
        is_float_array = is_numeric_array(argument) and argument.dtype.kind in "fc"
        return is_float_array and isinstance(spec, Constant) and not same_constant(spec.value, argument)

    return variant.staged.stage.hints.keeps_floats_as_inputs or varies(variant.staged.arguments, (args, kwargs))


def _differ_as_constants(a: Spec, b: Spec) -> bool:
    return isinstance(a, Constant) and isinstance(b, Constant) and not same_constant(a.value, b.value)


def _differ_in_shape(a: Spec, b: Spec) -> bool:
    if isinstance(a, SparseInput) and isinstance(b, SparseInput):
        return a.items[1:] != b.items[1:]
    return isinstance(a, TensorInput) and isinstance(b, TensorInput) and a.type.shape != b.type.shape


def _changed_argument(old: StagedCall, new: StagedCall, differ: Callable[[Spec, Spec], bool]) -> str:
    def differs(a: Spec, b: Spec) -> bool:
        return (
            any(map(differs, a.items, b.items))
            if isinstance(a, Container) and isinstance(b, Container)
            else differ(a, b)
        )

    before, after = ([*call.arguments.items[0].items, *call.arguments.items[1].items] for call in (old, new))
    return next((name for name, a, b in zip(new.argument_names, before, after, strict=False) if differs(a, b)), "")


def _varying_sizes(variants: _Variants, args: tuple[Any, ...]) -> dict[int | str, Any]:
    """Return placeholders that leave open each size that has been seen to vary."""
    declared: dict[int | str, Any] = {}
    for position, (spec, argument) in enumerate(zip(variants[0].staged.arguments.items[0].items, args, strict=False)):
        is_alike = isinstance(spec, TensorInput) and type(argument) is spec.kind
        if is_alike and (spec.kind is Tensor or is_numeric_array(argument)) and spec.type.rank == argument.ndim:
            declared[position] = _left_open(spec, argument)
        elif isinstance(spec, SparseInput) and type(argument) is spec.kind and len(argument._parts) == len(spec.items):
            declared[position] = spec.kind._of(list(map(_left_open, spec.items, argument._parts)))
    return declared


def _left_open(spec: Spec, argument: Any) -> Any:
    """Return a placeholder for a tensor, or a Symbol for a sparse tensor's size, that covers it and the earlier one."""
    if isinstance(argument, int):
        return argument if isinstance(spec, Constant) and spec.value == argument else Symbol()
    if not isinstance(spec, TensorInput) or spec.type.rank != argument.ndim:
        return argument
    # A size of 1 broadcasts and is squeezed, so it gets a variant of its own.
    pairs = zip(argument.shape, spec.type.shape, strict=True)
    return Tensor(shape=[size if size in (0, 1, old) else Symbol(min=2) for size, old in pairs], dtype=argument.dtype)


def jit(
    function: Callable[..., Any] | None = None, input_signature: Any = None, *, dynamic: int = 0, **options: Any
) -> Any:
    """Compiles a function, a method or a Cell to native code when it is first called.

    `input_signature` has a placeholder for each argument, such as `Tensor(shape=[None, 3], dtype=float32)`. With
    `dynamic=1`, sizes that have been seen to vary are left open. MindSpore's other options change nothing.
    """
    function = options.pop("fn", function)
    if unknown := [name for name in options if name not in (*_OPTIONS, *_WITHOUT_EFFECT)]:
        raise TypeError(f"jit has no option `{unknown[0]}`; those with an effect are input_signature and dynamic")
    for name, allowed in _OPTIONS.items():
        if options.get(name, allowed[0]) not in allowed:
            raise ValueError(f"{name} cannot be {options[name]!r}; choose from {', '.join(map(repr, allowed))}")
    if function is None:
        return functools.partial(jit, input_signature=input_signature, dynamic=dynamic, **options)
    if not callable(function):
        raise TypeError(f"jit takes a function or a Cell, not {type(function).__name__}")
    if is_pytorch_module(getattr(function, "__self__", function)):
        raise TypeError(f"jit takes a function or a Cell, not a PyTorch module; {pytorch_advice()}")
    return JitFunction(function, input_signature, dynamic=bool(dynamic))


def compiled_method(method: Any) -> Any:
    """Return a Cell's `construct` as `jit` would make it."""
    function = getattr(method, "__func__", method)
    if isinstance(function, JitFunction):
        return method
    compiled = vars(function).get("_mscc_jit") or vars(function).setdefault("_mscc_jit", JitFunction(function))
    return compiled if function is method else MethodType(compiled, method.__self__)


def warn_unless_compiled(method: Any) -> None:
    """Warn if a Cell runs eagerly with the GPU as the target."""
    if not isinstance(getattr(method, "__func__", method), JitFunction):
        message = "the target is the GPU, but a Cell is running eagerly, in NumPy on the CPU; use @jit or GRAPH_MODE"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def enable_dynamic(**placeholders: Any) -> Callable[[Any], Any]:
    """A decorator that gives `jit` placeholders for arguments, by name."""

    def declare(function: Any) -> Any:
        if not hasattr(function, "__dict__"):
            raise TypeError(f"enable_dynamic takes a Python function or a Cell, not {type(function).__name__}")
        getattr(function, "__func__", function)._declared_by_name = placeholders
        return function

    return declare


def jit_class(cls: type) -> type:
    """Compiled code can use any class, so this only checks its argument."""
    if not isinstance(cls, type):
        raise TypeError(f"jit_class takes a class, not {type(cls).__name__}")
    return cls
