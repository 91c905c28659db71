"""Saves Parameters to a `.ckpt` or safetensors file, and loads them again."""

from __future__ import annotations

import io
import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.formats import files
from mscc.formats.matching import listing, match_buffers, match_names
from mscc.ir import TensorType
from mscc.ir.dtypes import Array
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, kind_order, to_array
from mscc.tensors.trace import current

if TYPE_CHECKING:
    from concurrent.futures import Future

__all__ = ["load_checkpoint", "load_checkpoint_async", "load_param_into_net", "save_checkpoint"]

_Path = str | os.PathLike[str]
_Prefixes = str | Sequence[str] | None
# The attribute in which a loaded Parameter has its `_Origin`.
_ORIGIN = "_checkpoint_origin"


@dataclass(eq=False)
class _Origin:
    """Holds the file that a value came from, and every name in that, loaded or not."""

    file: str
    names: list[str]
    is_from_package: bool = False


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: _Path,
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str | None = None,
) -> None:
    """Writes a Cell, a dict of tensors, or a list of Parameters or of `{"name": ..., "data": ...}`.

    `choice_func` picks among them by name, `append_dict` adds numbers, strings and tensors, and `crc_check` adds a
    checksum. `format` is "ckpt" or "safetensors", by default after the suffix, which is appended if it is missing.
    The file is complete when this returns, also with `async_save`.
    """
    name = _path_of(ckpt_file_name)
    _check_flags(integrated_save=integrated_save, crc_check=crc_check)
    if not isinstance(async_save, bool | str):
        raise TypeError(f"async_save is a bool or a str, not {type(async_save).__name__}")
    if async_save not in (False, True, "process", "thread"):
        raise ValueError(f'async_save cannot be {async_save!r}; choose a bool, "process" or "thread"')
    if not isinstance(append_dict, Mapping | None):
        raise TypeError(f"append_dict is a dict, not {type(append_dict).__name__}")
    _refuse_key(enc_key)
    if os.path.isdir(name):
        raise IsADirectoryError(f"{name} is a folder; give the name of a file")
    format = files.format_of(name, format)
    chosen = [(key, value) for key, value in _entries_of(save_obj) if choice_func is None or choice_func(key)]
    values: dict[str, Array | str] = {}
    for key, value in [*chosen, *(append_dict or {}).items()]:
        if key in values:
            raise ValueError(f"two of the values to save are named `{key}`; give each a name of its own")
        values[key] = _contents_of(key, value)
    files.write(name if name.endswith(f".{format}") else f"{name}.{format}", format, values, with_checksum=crc_check)


def load_checkpoint(
    ckpt_file_name: _Path | io.BytesIO,
    net: Any = None,
    strict_load: bool = False,
    filter_prefix: _Prefixes = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: _Prefixes = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str | None = None,
) -> dict[str, Any]:
    """Reads a file into a dict of Parameters and strings, and with `net` also calls `load_param_into_net`.

    It keeps the names that have `specify_prefix` and lack `filter_prefix`, or without those the ones that
    `choice_func` accepts. A checksum is always checked; `crc_check` also refuses a `.ckpt` that has none. `format`
    is "ckpt" or "safetensors", by default after the contents.
    """
    source = ckpt_file_name if isinstance(ckpt_file_name, io.BytesIO) else _path_of(ckpt_file_name)
    _check_flags(strict_load=strict_load, crc_check=crc_check)
    _refuse_key(dec_key)
    _refuse_redundancy(remove_redundancy)
    kept, dropped = _prefixes("specify_prefix", specify_prefix), _prefixes("filter_prefix", filter_prefix)

    origin = _Origin(source if isinstance(source, str) else "the BytesIO", [])

    def is_wanted(name: str) -> bool:
        origin.names.append(name)
        if kept or dropped:
            return name.startswith(kept or "") and not name.startswith(dropped)
        return choice_func is None or bool(choice_func(name))

    entries = files.read(source, format, is_wanted, expects_checksum=crc_check)
    origin.is_from_package = entries.is_from_package
    loaded: dict[str, Any] = dict(entries)
    if not loaded:
        raise ValueError(f"nothing was loaded from {source}: it has no entries, or none of them was chosen")
    for name, value in loaded.items():
        if not isinstance(value, str):
            loaded[name] = Parameter(value, name)
            vars(loaded[name])[_ORIGIN] = origin
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def load_checkpoint_async(ckpt_file_name: _Path, *args: Any, **kwargs: Any) -> Future[dict[str, Any]]:
    """Starts `load_checkpoint` in a thread. The `result()` of what it returns waits for the dict."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    future = pool.submit(load_checkpoint, ckpt_file_name, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


def load_param_into_net(
    net: Any, parameter_dict: Mapping[str, Any], strict_load: bool = False, remove_redundancy: bool = False
) -> tuple[list[str], list[str]]:
    """Fills a Cell's Parameters and buffers by name. Returns the Parameters left unfilled, and the unused names.

    Unless `strict_load`, a name may carry a prefix such as `network.`, and a value may be a float or an integer of
    another width. Any other misfit raises RuntimeError, and then nothing has changed.
    """
    if not _is_cell(net):
        raise TypeError(f"net is a Cell, not {type(net).__name__}")
    if not isinstance(parameter_dict, Mapping):
        raise TypeError(f"parameter_dict is a dict, not {type(parameter_dict).__name__}")
    _check_flags(strict_load=strict_load)
    _refuse_redundancy(remove_redundancy)
    for name, value in parameter_dict.items():
        if not (isinstance(name, str) and isinstance(value, Tensor | str)):
            raise TypeError(f"parameter_dict maps names to Parameters, but has {name!r}: {type(value).__name__}")
    tensors = named_tensors(net)
    if strict_load:
        keys = {name: name for name in tensors if name in parameter_dict}
    else:
        origins = filter(None, (getattr(value, _ORIGIN, None) for value in parameter_dict.values()))
        keys = match_tensors(tensors, parameter_dict, is_from_package=any(each.is_from_package for each in origins))
    updates, targets = [], set(map(id, tensors.values()))
    for name, key in keys.items():
        value = parameter_dict[key]
        file = origin.file if (origin := getattr(value, _ORIGIN, None)) else "the checkpoint"
        array = fitted(tensors[name], name, key, _contents_of(key, value), file, strict=strict_load)
        # One of the net's own tensors may be overwritten before its turn comes.
        updates.append((tensors[name], array.copy() if id(value) in targets else array))
    for tensor, array in updates:
        assign(tensor, array)
    missing = [name for name, tensor in tensors.items() if name not in keys and isinstance(tensor, Parameter)]
    used = set(keys.values())
    if missing:
        warnings.warn(f"the checkpoint leaves unfilled {listing(missing)}", stacklevel=2)
    return missing, [key for key in parameter_dict if key not in used]


def named_tensors(cell: Any) -> dict[str, Tensor]:
    """Returns what a checkpoint of the Cell holds: its Parameters, and then its persistent buffers."""
    tensors: dict[str, Tensor] = {parameter.name: parameter for parameter in cell.get_parameters()}
    seen = set(map(id, tensors.values()))
    prefixes: dict[int, str] = {}
    for path, buffer, is_persistent in cell._named_buffers("", True):
        if is_persistent and isinstance(buffer, Tensor) and id(buffer) not in seen:
            seen.add(id(buffer))
            # As for a Parameter, wrappers such as TrainOneStepCell add nothing to the name.
            outer, name = cell, path
            while "." in name and not outer._auto_prefix:
                child, _, name = name.partition(".")
                outer = outer._cells[child]
            if id(outer) not in prefixes:
                prefixes[id(outer)] = _prefix_of(outer)
            name = prefixes[id(outer)] + name
            tensors[path if name in tensors else name] = buffer
    return tensors


def _prefix_of(cell: Any) -> str:
    """Returns what the names of a Cell's Parameters have before their paths, once it has become part of a larger
    network.
    """
    prefixes = Counter(
        parameter.name.removesuffix(path) if parameter.name.endswith(f".{path}") else ""
        for path, parameter in cell.parameters_and_names()
    )
    return prefixes.most_common(1)[0][0] if prefixes else ""


def match_tensors(tensors: Mapping[str, Tensor], values: Mapping[str, Any], *, is_from_package: bool) -> dict[str, str]:
    """Returns the key in `values` of each of a Cell's `named_tensors` that is there."""
    left_out = _left_out(values)
    parameters = [name for name, tensor in tensors.items() if isinstance(tensor, Parameter)]
    buffers = [name for name, tensor in tensors.items() if not isinstance(tensor, Parameter)]
    # A package names a buffer for the way that its program reaches it, and so with a prefix of its own.
    if not parameters or is_from_package:
        return match_names([*parameters, *buffers], values, left_out)
    keys = match_names(parameters, dict.fromkeys(key for key in values if key not in buffers), left_out)
    return keys | match_buffers(buffers, keys, values, left_out)


def fitted(tensor: Tensor, name: str, key: str, value: Array | str, origin: str, *, strict: bool = False) -> Array:
    """Returns a checkpoint's value in the shape and dtype of the tensor `name`."""
    wanted, what = tensor._type, f"the {'Parameter' if isinstance(tensor, Parameter) else 'buffer'} `{name}`"
    if isinstance(value, str):
        raise RuntimeError(f"`{key}` in {origin} is a string, but {what} is {wanted}")
    given = TensorType.of(value)
    misfit = f"`{key}` in {origin} is {given}, but {what} is {wanted}"
    is_same_kind = kind_order(given.dtype) == kind_order(wanted.dtype)
    is_same_shape = given.shape == wanted.shape or {given.shape, wanted.shape} == {(), (1,)}
    if not is_same_shape or not is_same_kind or (strict and given.dtype is not wanted.dtype):
        raise RuntimeError(misfit)
    if given.dtype is not wanted.dtype:
        narrowed = to_array(value, wanted.dtype)
        if (np.isinf(narrowed) != np.isinf(value) if wanted.dtype.is_inexact else narrowed != value).any():
            raise RuntimeError(f"{misfit}, which cannot hold its values")
        value = narrowed
    return value.reshape(tensor.shape)


def _left_out(values: Mapping[str, Any]) -> list[str]:
    """Returns the names in the files behind `values` that were filtered out or deleted.

    A renamed value says nothing.
    """
    origins = dict.fromkeys(
        origin for key, value in values.items() if (origin := getattr(value, _ORIGIN, None)) and value.name == key
    )
    return [name for origin in origins for name in origin.names if name not in values]


def _is_cell(thing: Any) -> bool:
    """Tests for a Cell without importing `mscc.nn`."""
    return hasattr(type(thing), "get_parameters")


def _entries_of(save_obj: Any) -> Iterator[tuple[str, Any]]:
    if _is_cell(save_obj) or isinstance(save_obj, Mapping):
        yield from (named_tensors(save_obj) if _is_cell(save_obj) else save_obj).items()
        return
    if not isinstance(save_obj, list | tuple):
        raise TypeError(f"save_checkpoint takes a Cell, a list or a dict, not {type(save_obj).__name__}")
    for item in save_obj:
        if isinstance(item, Parameter):
            yield item.name, item
        elif isinstance(item, Mapping) and {"name", "data"} <= item.keys():
            yield item["name"], item["data"]
        else:
            raise TypeError(f'a list to save holds Parameters or dicts of "name" and "data", not {type(item).__name__}')


def _contents_of(name: Any, value: Any) -> Array | str:
    if not isinstance(name, str):
        raise TypeError(f"a name in a checkpoint is a str, not {type(name).__name__}")
    if isinstance(value, str):
        return value
    if isinstance(value, Tensor):
        return current.trace.contents(value)
    if not isinstance(value, int | float | np.ndarray | np.generic):
        raise TypeError(f"a checkpoint holds tensors, numbers and strings, but `{name}` is a {type(value).__name__}")
    array = to_array(value)
    # A Python float is a float32, as in MindSpore, unless that would change it.
    return np.array(value) if isinstance(value, float) and not math.isnan(value) and array.item() != value else array


def _path_of(name: Any) -> str:
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"a checkpoint's file name is a str or a Path, not {type(name).__name__}")
    return os.fsdecode(name)


def _prefixes(argument: str, given: Any) -> tuple[str, ...]:
    prefixes = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(prefix, str) for prefix in prefixes):
        raise TypeError(f"{argument} is a str, or a list or tuple of them, not {given!r}")
    if given is not None and not (prefixes and all(prefixes)):
        raise ValueError(f"{argument} cannot be empty")
    return prefixes


def _check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise TypeError(f"{name} is a bool, not {type(value).__name__}")


def _refuse_key(key: bytes | None) -> None:
    if key is not None:
        raise NotImplementedError("mscc does not read or write encrypted checkpoints")


def _refuse_redundancy(remove_redundancy: bool) -> None:
    if remove_redundancy:
        raise NotImplementedError("mscc does not load a checkpoint that is split among ranks; merge its files first")
