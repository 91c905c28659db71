"""These functions ask what an object or a callee is, without running any of its code."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.staging.objects.purity import class_member, is_python_code
from mscc.staging.objects.source import is_compiled, is_python_class
from mscc.staging.objects.stand_ins import Text, unhosted
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import Indexed
from mscc.tensors.ndarrays import StagedArray, StagedScalar
from mscc.tensors.tensor import Number
from mscc.tensors.trace import current


def python_type(thing: Any) -> type:
    """Return what `type` would give without the compiler."""
    if isinstance(thing := unhosted(thing), Number):
        return thing.python_type
    if isinstance(thing, StagedArray):
        return np.dtype(thing.dtype.numpy).type if isinstance(thing, StagedScalar) else np.ndarray
    return str if isinstance(thing, Text) else range if type(thing) is Indexed else type(thing)


def user_method(thing: Any, name: str) -> Any:
    """Return the function for a special method, if the object's class has one that must be interpreted."""
    method = class_member(type(thing), name)
    if not (is_python_code(method) or is_compiled(method)):
        return None
    current.trace.rely_on(type(thing), name)
    if isinstance(current.trace, Stage):
        current.trace.guards.class_of(thing)
    return method


def name_of(function: Any) -> str:
    has_name = isinstance(function, type) or not is_python_class(type(function))
    return str(getattr(function, "__name__", "") if has_name else "") or type(function).__name__
