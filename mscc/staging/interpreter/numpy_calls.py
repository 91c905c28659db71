"""A call of NumPy on run-time values becomes tensor operations, through the tables of `tensors/ndarrays.py`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir.tree import Sparse
from mscc.staging.errors import Reason, Refusal, places_of
from mscc.staging.interpreter.introspection import name_of, python_type
from mscc.staging.objects.nesting import contained, replaced
from mscc.staging.objects.purity import only_holds_arguments, owner_of
from mscc.staging.objects.stand_ins import HostValue, Rows, Text
from mscc.staging.state.stage import Stage
from mscc.tensors.ndarrays import (
    FUNCTIONS,
    METHODS,
    PROPERTIES,
    TAKE_COMPLEX,
    UFUNC_METHODS,
    StagedArray,
    StagedScalar,
    UnsupportedArguments,
    beside_tensor,
    call_method,
    is_numeric_array,
    is_plain_tensor,
    load_tables,
)
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import NeedsRunTime

if TYPE_CHECKING:
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap

# The functions of these packages compute tensors, and hand their arguments to no code of the user's.
_OPERATOR_PACKAGES = ("mscc.mint", "mscc.numpy", "mscc.ops", "mscc.scipy", "mscc.tensors")
_INDEX_TRICKS = tuple(map(type, (np.r_, np.c_, np.mgrid, np.ogrid)))
# These tell where an array lies in memory, or change that. A callback could answer only for its own copy.
_MEMORY_ATTRIBUTES = frozenset({"base", "ctypes", "data", "flags", "resize", "setflags", "strides"})
_MEMORY_FUNCTIONS = (np.may_share_memory, np.shares_memory)
_signature = functools.cache(inspect.signature)


def _is_numpy_value(thing: Any) -> bool:
    return isinstance(thing, (StagedArray, np.ndarray, np.generic, *_INDEX_TRICKS))


def _is_complex(thing: Any) -> bool:
    """Return whether it is complex, holds such numbers, or names their dtype."""
    if isinstance(thing, Tensor):
        return thing.dtype.is_complex
    if isinstance(thing, np.ndarray | np.dtype):
        return np.result_type(thing).kind == "c"
    if isinstance(thing, str):
        return thing.startswith("complex")
    return issubclass(thing if isinstance(thing, type) else type(thing), complex | np.complexfloating)


def _has_staged_array(things: Any) -> bool:
    return any(isinstance(each, StagedArray) for each in contained(things))


class NumpyCalls:
    stage: Stage
    fallback: Fallback
    heap: Heap

    def attribute(self, array: StagedArray, name: str) -> Any:
        load_tables()
        kind = python_type(array)
        if name == "__class__":
            return kind
        if not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute '{name}'", name=name, obj=array)
        if name in _MEMORY_ATTRIBUTES:
            raise _memory_refusal(f".{name}")
        if name in PROPERTIES:
            return PROPERTIES[name](array)
        if callable(getattr(kind, name)):
            return self.stage.allocated(functools.partial(call_method, array, name))
        return self.fallback.at_run_time(getattr, (array, name), {}, f"`.{name}` of an array is read at run time")

    def is_numpy_operation(self, left: Any, right: Any) -> bool:
        """Return whether NumPy would apply an operator to these, of which one is known only at run time."""
        sides = left, right
        if not self.stage.arrays.are_staged or any(is_plain_tensor(side) or isinstance(side, Sparse) for side in sides):
            return False
        return any(map(_is_numpy_value, sides)) and any(isinstance(each, Tensor) for each in contained(sides))

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str) -> Any:
        """Stage the call, or return NotImplemented if it has nothing to do with run-time arrays."""
        stage, things = self.stage, list(contained((*args, *kwargs.values())))
        if not stage.arrays.are_staged or not any(map(self._is_run_time, things)):
            return NotImplemented
        if any(function is each for each in _MEMORY_FUNCTIONS) and _has_staged_array(args):
            raise _memory_refusal(name_of(function))
        is_hosted = any(isinstance(stage.stand_in(each), HostValue | Text) for each in things)
        implementation, operands = (None, args) if is_hosted else self._implementation(function, args)
        failure: NeedsRunTime | None = None
        if implementation and implementation not in TAKE_COMPLEX and any(map(_is_complex, (*things, *operands[:1]))):
            failure = UnsupportedArguments()
        elif implementation is not None and _accepts(implementation, operands, kwargs):
            stage.arrays.were_used = True
            try:
                return self.heap.track_result(implementation(*operands, **kwargs))
            except NeedsRunTime as error:
                if places_of(error):
                    raise  # It comes from the user's own code further in, which has already had its chance.
                failure = error
        is_numpys = function is call_method or _is_numpy_function(function)
        if is_numpys and not is_hosted:
            reason = _why_not_compiled(function, args, kwargs, implementation, failure)
        elif function is call_method:
            reason = f"`.{args[1]}` uses a value that is known only at run time"
        if function is call_method:
            return self.fallback.at_run_time(function, args, kwargs, reason)
        if not _has_staged_array((args, kwargs)) or _is_library(function) or only_holds_arguments(function, args):
            return NotImplemented
        # Other code would take a staged array for a tensor.
        return self.fallback.at_run_time(function, args, kwargs, reason)

    def _is_run_time(self, thing: Any) -> bool:
        if not is_plain_tensor(thing):
            return isinstance(thing, StagedArray | Number | Rows)
        value, capture = self.stage.read(thing), self.stage.inputs.captures.get(id(thing))
        is_fixed_capture = capture is not None and value is capture.param and not thing._is_parameter
        return value.data is None and not is_fixed_capture

    def _implementation(self, function: Any, args: Sequence[Any]) -> tuple[Callable[..., Any] | None, Sequence[Any]]:
        owner, name = owner_of(function), name_of(function)
        module = str(getattr(function, "__module__", None) or "")
        if module in ("_operator", "builtins"):
            subjects = args[:1] if function in (operator.getitem, operator.setitem) else args
            if not any(map(_is_numpy_value, subjects)) or any(map(is_plain_tensor, subjects)):
                return None, args
        elif module == "math":
            if any(map(is_plain_tensor, args)):
                return None, args
        elif not (module.startswith("numpy") or _is_numpy_value(owner) or function is call_method):
            if not any(isinstance(each, np.ufunc) for each in (function, owner)):
                return None, args
        if _traps_float_errors():
            return None, args  # Compiled code sets no floating-point flags.
        load_tables()
        if function is call_method:
            return METHODS.get(args[1]), (args[0], *args[2:])
        if _is_numpy_value(owner) or isinstance(owner, np.ufunc):
            return (UFUNC_METHODS if isinstance(owner, np.ufunc) else METHODS).get(name), (owner, *args)
        return FUNCTIONS.get(function), args

    def adopt(self, function: Any, result: Any) -> Any:
        """Return the result of a call at compile time, with those arrays staged that turned out to need it."""
        arrays = self.stage.arrays
        if not arrays.are_staged or not any(map(is_numeric_array, contained(result, 1))):
            return result
        if isinstance(result, list | dict) and not str(getattr(function, "__module__", "")).startswith("numpy"):
            return result  # It may be a container that has other names.
        return replaced(
            result,
            lambda each: arrays.made(each, function) if is_numeric_array(each) else each,
            1,
            self.stage.allocated,
        )

    def for_library(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Return the arguments, with staged arrays as the tensors and numbers that an operator makes of real ones."""
        if not _has_staged_array((args, kwargs)) or isinstance(function, type):
            return args, kwargs
        module = str(getattr(function, "__module__", ""))
        if not module.startswith(_OPERATOR_PACKAGES) or function is Tensor.__init__:
            return args, kwargs
        if function is Tensor.from_numpy:
            raise Refusal("`from_numpy` cannot share the memory of a run-time array; use `Tensor(array)`")
        has_tensor = any(map(is_plain_tensor, (owner_of(function), *args, *kwargs.values())))

        def convert(thing: Any) -> Any:
            is_tensor = isinstance(thing, StagedScalar) and not has_tensor
            return Tensor(thing) if is_tensor else beside_tensor(thing)

        return replaced((tuple(args), kwargs), convert, 3)  # type: ignore[no-any-return]


def _traps_float_errors() -> bool:
    return not {"raise", "call", "log"}.isdisjoint(np.geterr().values())


def _is_numpy_function(function: Any) -> bool:
    owner = owner_of(function)
    is_ufunc = isinstance(function, np.ufunc) or isinstance(owner, np.ufunc)
    return is_ufunc or _is_numpy_value(owner) or str(getattr(function, "__module__", "")).startswith("numpy")


def _spelling(function: Any, args: Sequence[Any]) -> str:
    """Return the function's name as a program would write it."""
    owner, name = owner_of(function), name_of(function)
    if function is call_method or _is_numpy_value(owner):
        return f"`.{args[1] if function is call_method else name}`"
    if isinstance(owner, np.ufunc):
        return f"`{owner.__name__}.{name}`"
    module = str(getattr(function, "__module__", ""))
    is_public = module.startswith("numpy") and "._" not in module
    return f"`np{module.removeprefix('numpy')}.{name}`" if is_public else f"`{name}`"


def _why_not_compiled(
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    implementation: Callable[..., Any] | None,
    failure: NeedsRunTime | None,
) -> Reason:
    name, rewrite = _spelling(function, args), "write it with the NumPy functions that docs/numpy.md lists"
    if _traps_float_errors():
        return Reason(f"{name} is called while `np.errstate` traps errors", "test the result with `np.isfinite`")
    if implementation is None:
        return Reason(f"mscc lacks {name} for run-time values", rewrite)
    if failure is None:
        unknown = [f"`{key}`" for key in kwargs if key not in _signature(implementation).parameters]
        if unknown:
            return Reason(f"mscc lacks the keyword {' and '.join(unknown)} of {name}", "do without that keyword")
        return Reason(f"mscc lacks {name} with these positional arguments", "pass its options by keyword")
    given = list(contained((*args, *kwargs.values())))
    if implementation not in TAKE_COMPLEX and any(map(_is_complex, given)):
        return Reason(f"mscc lacks {name} for complex numbers", "write it with the functions of docs/complex.md")
    if isinstance(failure, UnsupportedArguments):
        own = args[2:] if function is call_method else args
        options = "".join(f" {each!r}" for each in (*own, *kwargs.values()) if isinstance(each, str))
        which = f"the option{options}, or with these dtypes or ranks" if options else "these options, dtypes or ranks"
        return Reason(f"mscc lacks {name} with {which}", rewrite)
    tensors = [each for each in given if isinstance(each, Tensor)]
    has_open_size = any(not isinstance(size, int) for each in tensors for size in each._type.shape)
    if not (has_open_size or any(isinstance(each, Rows) for each in given)):
        return Reason(f"{name} needs a constant for an argument that is known only at run time", "pass a constant")
    sizes = "give the sizes as numbers, as in `f64[8]` for `f64[N]`"
    if any(not each.ndim for each in tensors):
        return Reason(f"{name} needs fixed sizes, or a constant for a run-time number", f"pass a constant, or {sizes}")
    return Reason(f"{name} needs fixed sizes, but is given one that is known only at run time", sizes)


def _memory_refusal(name: str) -> Refusal:
    return Refusal(f"`{name}` depends on how an array lies in memory, which the compiler chooses; use it outside")


def _is_library(function: Any) -> bool:
    modules = (getattr(each, "__module__", "") for each in (function, type(function), type(owner_of(function))))
    return any(str(module).partition(".")[0] == "mscc" for module in modules)


def _accepts(implementation: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        _signature(implementation).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
