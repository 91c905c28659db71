"""Functions without effects, and objects whose state can be guarded, are safe to use at compile time.

Both are allowlists. A function that is on neither is interpreted if it has source, and is otherwise left to a callback.
"""

from __future__ import annotations

import contextvars
import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import re
import threading
import types
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from mscc.ir import DType
from mscc.staging.objects.source import is_compiled, is_mscc, is_python_class, is_user_function
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Watched


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# All that these modules and their submodules define is pure, apart from what `_EXCEPTED` names.
_PURE_MODULES = _names(
    """_abc _bisect _collections _decimal _functools _hashlib _heapq _operator _struct abc array base64 binascii bisect
    cmath collections colorsys copy dataclasses datetime decimal enum fractions functools hashlib heapq itertools json
    keyword math ml_dtypes mscc numbers numpy operator re statistics string struct textwrap types typing unicodedata
    zlib scipy._lib scipy.constants scipy.fft scipy.fftpack scipy.integrate scipy.interpolate scipy.linalg
    scipy.ndimage scipy.signal scipy.sparse scipy.spatial scipy.special scipy.stats._continuous_distns
    scipy.stats._discrete_distns scipy.stats._distn_infrastructure"""
)
_IMPURE_SUBMODULES = _names(
    """collections.abc numpy.ctypeslib numpy.f2py numpy.lib._datasource numpy.lib._format_impl numpy.lib._npyio_impl
    numpy.lib.format numpy.lib.npyio numpy.matlib numpy.random numpy.testing
    mscc.aot mscc.checkpoints mscc.cli mscc.compat.devices mscc.dataset mscc.formats mscc.graphs mscc.runtime
    mscc.nn.metrics mscc.toolchain mscc.train"""
)
# By top-level module: the functions and classes that have effects, or keep state where no guard would look.
_EXCEPTED = {
    "array": _names("fromfile tofile"),
    "collections": _names("ChainMap UserDict UserList UserString"),
    "datetime": _names("now today utcnow"),
    "decimal": _names("getcontext localcontext setcontext"),
    "functools": _names("cache_clear cache_info"),
    "json": _names("dump load"),
    "mscc": _names(
        """_init_random_normal _init_random_uniform _make_directory init install keep_summary load release
        reset_auto_parallel_context seed set_auto_parallel_context set_context set_device set_seed"""
    ),
    "numpy": _names(
        """datetime64 dump fromfile fromregex genfromtxt info load loadtxt memmap printoptions save savetxt savez
        savez_compressed set_printoptions setbufsize setflags seterr seterrcall show_config show_runtime tofile"""
    ),
    "scipy": _names("_rvs fit load_npz rand random random_array random_state rvs save_npz"),
    "statistics": _names("samples"),
}
_PATH_FUNCTIONS = _names("basename commonpath dirname isabs join normcase normpath split splitdrive splitext")
# Of these modules, only the named functions and classes are pure.
_PURE_NAMES = {
    "argparse": _names("Namespace _AttributeHolder"),
    "ast": _names("literal_eval"),
    "builtins": _names(
        """abs all any ascii bin callable chr dir divmod enumerate filter format getattr hasattr hash hex id isinstance
        issubclass iter len map max min next oct ord pow range repr reversed round sorted sum vars zip
        NoneType bool bytearray bytes classmethod complex dict dict_items dict_keys dict_values float frozenset function
        generator int list mappingproxy member_descriptor method object odict_items odict_keys odict_values property
        set slice wrapper_descriptor staticmethod str super tuple type"""
    ),
    "inspect": _names(
        """BoundArguments Parameter Signature getattr_static getfullargspec getmro isbuiltin isclass isfunction
        isgenerator isgeneratorfunction ismethod ismodule isroutine signature unwrap"""
    ),
    "ntpath": _PATH_FUNCTIONS,
    "os": _names("fspath"),
    "pathlib": _names("PurePath PurePosixPath PureWindowsPath __init__ __new__"),
    "posix": _names("fspath"),
    "posixpath": _PATH_FUNCTIONS,
    "sys": _names("getsizeof intern"),
}
# What these define keeps or inspects a function that it is given, unless that is its `key`.
_ONLY_HOLD = _names("abc builtins collections copy dataclasses enum inspect operator types typing")
# These only read a setting. A guard calls them again.
_GETTERS = {
    "_contextvars": _names("get"),
    "functools": _names("dispatch"),
    "mscc": _names("get_auto_parallel_context get_context get_seed"),
    "posix": _names("cpu_count"),
    "sys": _names("getrecursionlimit"),
}
# What these define nearly always ends in an effect, so that interpreting it would only waste time.
_EFFECTFUL_MODULES = _names(
    """asyncio concurrent csv io logging multiprocessing queue random secrets shutil socket sqlite3 subprocess tempfile
    threading time tqdm uuid warnings"""
)

# Nothing can change one of these.
VALUES = (
    *(type(None), type(...), type(NotImplemented), int, float, complex, str, bytes, range, enum.Enum),
    *(np.number, np.bool_, np.datetime64, np.dtype, DType, fractions.Fraction, decimal.Decimal, re.Pattern, re.Match),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.timezone, pathlib.PurePath),
)
_GUARDED_BY_READING = (threading.local, contextvars.ContextVar, weakref.ref, ModuleType, BaseException)
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType, types.CodeType, types.CellType)
_FUNCTIONS = (
    *(BuiltinMethodType, MethodWrapperType),
    *(types.ClassMethodDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
)
# An ONNX graph never changes once it is read, and its Cell holds all its Parameters.
_MACHINERY = ("mscc.staging.", "mscc.ir.", "mscc.onnx.graph")
_BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)


def is_value(thing: Any) -> bool:
    """Return whether nothing about it can change.

    A member of an enum, or an instance of a subclass, may have attributes.
    """
    return isinstance(thing, VALUES) and (not type(thing).__dictoffset__ or is_mscc(type(thing)))


def owner_of(function: Any) -> Any:
    """Return what a method is bound to, or None."""
    is_bound = isinstance(function, _BOUND)
    return None if not is_bound or isinstance(function.__self__, ModuleType) else function.__self__


def class_member(kind: type, name: str) -> Any:
    """Return the member as the class holds it, so that looking runs no code."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _origin(function: Any) -> tuple[str, list[str]]:
    """Return the module that defines it, and the parts of its qualified name."""
    if isinstance(function, MethodType):
        return _origin(function.__func__)
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__")), function.__qualname__.split(".")
    if isinstance(function, _FUNCTIONS):
        owner, name = owner_of(function), function.__name__
        kind = getattr(function, "__objclass__", None)
        if kind is None and owner is not None:
            bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
            kind = next((base for base in bases if name in vars(base)), type(owner))
        if kind is None:
            static_owner = function.__qualname__.rpartition(".")[0]
            return str(getattr(function, "__module__", None) or "builtins"), [static_owner or name]
        return kind.__module__, ["object" if issubclass(kind, BaseException) else kind.__name__, name]
    if isinstance(function, type):
        return ("builtins", ["object"]) if _is_builtin_error(function) else (function.__module__, [function.__name__])
    if is_python_class(type(function)):
        return _origin(class_member(type(function), "__call__"))
    module = getattr(function, "__module__", None) or type(function).__module__
    return str(module), [str(getattr(function, "__name__", type(function).__name__))]


def _is_builtin_error(kind: type) -> bool:
    return issubclass(kind, BaseException) and kind.__module__ == "builtins"


@functools.cache
def _is_within(module: str, packages: frozenset[str]) -> bool:
    parts = module.split(".")
    return any(".".join(parts[:end]) in packages for end in range(1, len(parts) + 1))


def is_pure(function: Any) -> bool:
    """Return whether calling it can change nothing but its arguments, and depends on nothing else."""
    if isinstance(function, np.ufunc):
        return any("O" not in loop for loop in function.types)  # Otherwise it wraps a Python function.
    if isinstance(owner_of(function), np.ufunc):
        return is_pure(function.__self__)
    module, names = _origin(function)
    top = module.partition(".")[0]
    if top in _PURE_NAMES:
        return names[0] in _PURE_NAMES[top] or (top == "pathlib" and names[-1] in _PURE_NAMES[top])
    if not _is_within(module, _PURE_MODULES) or _is_within(module, _IMPURE_SUBMODULES):
        return module.startswith("namedtuple_")
    return _EXCEPTED.get(top, frozenset()).isdisjoint(names)


def is_getter(function: Any) -> bool:
    if isinstance(function, weakref.ref):
        return True
    module, names = _origin(function)
    return names[-1] in _GETTERS.get(module.partition(".")[0], ())


def is_effectful(function: Any) -> bool:
    """Return whether it is no use to look at its source."""
    module, _ = _origin(function)
    if _is_within(module, _PURE_MODULES):
        return not module.startswith("collections") and not is_pure(function)
    return _is_within(module, _EFFECTFUL_MODULES)


def is_python_code(function: Any) -> bool:
    """Return whether it is a function that staging must look into before it may run."""
    return isinstance(function, FunctionType) and (is_user_function(function) or not is_pure(function))


def is_transparent(kind: type) -> bool:
    """Return whether guards can see all the state of its instances."""
    if issubclass(kind, (type, *VALUES, *_GUARDED_BY_READING, *_DESCRIPTORS, *_FUNCTIONS)):
        return True
    if issubclass(kind, Iterator) and not is_python_code(class_member(kind, "__next__")):
        return False
    return all(not is_effectful(base) if is_python_class(base) else _is_pure_data(base) for base in kind.__mro__)


def _is_pure_data(kind: type) -> bool:
    return is_pure(kind) and not kind.__module__.endswith(("hashlib", "zlib"))


def is_foreign(kind: type) -> bool:
    """Return whether it has methods from a library other than mscc, which are not known to be pure."""
    methods = (member for base in kind.__mro__ for member in vars(base).values() if isinstance(member, FunctionType))
    return any(not is_user_function(each) and not is_pure(each) for each in methods)


def is_foreign_object(thing: Any) -> bool:
    """Return whether it is an instance whose state another library's methods keep."""
    kind = type(thing)
    return is_python_class(kind) and not isinstance(thing, (*VALUES, type, Tensor, Watched, tuple)) and is_foreign(kind)


def calls_its_arguments(function: Any) -> bool:
    """Return whether a pure function may call a function that it is given by position."""
    module, names = _origin(function)
    return names[-1] == "iter" or (
        module.partition(".")[0].lstrip("_") not in _ONLY_HOLD and names[-1] not in ("update_wrapper", "wraps")
    )


def only_holds_arguments(function: Any, args: Sequence[Any]) -> bool:
    """Return whether a pure function applies no operator or method of an argument, apart from iterating over it."""
    module, names = _origin(function)
    top = module.partition(".")[0].lstrip("_")
    if top == "operator":
        is_container = [isinstance(each, list | tuple | dict | deque) for each in args]
        if names[-1] in ("mul", "imul", "or_", "ior"):
            return all(holds or type(each) is int for holds, each in zip(is_container, args, strict=True))
        return is_container[0] and names[-1].endswith("item")
    is_holder = top in _ONLY_HOLD or top in ("functools", "itertools") or top.startswith("namedtuple_")
    return is_holder and names[0] not in ("accumulate", "divmod", "pow", "round", "sum")


def is_lock(thing: Any) -> bool:
    return all(hasattr(type(thing), name) or name in getattr(thing, "__dict__", ()) for name in ("acquire", "release"))


def is_machinery(thing: Any) -> bool:
    """Return whether it is a part of staging or of the IR, or a compiled function. Whatever it runs is interpreted."""
    kind = type(thing)
    return is_mscc(kind) and (kind.__module__.startswith(_MACHINERY) or is_compiled(thing))
