"""Saves Parameters to a `.ckpt` or safetensors file, and loads them again."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.formats import files
from mscc.frontend.parameter import Parameter
from mscc.frontend.tensor import Tensor, to_array
from mscc.frontend.trace import current
from mscc.ir import TensorType
from mscc.ir.dtypes import Array

if TYPE_CHECKING:
    from concurrent.futures import Future

__all__ = ["load_checkpoint", "load_checkpoint_async", "load_param_into_net", "save_checkpoint"]

_Path = str | os.PathLike[str]
_Prefixes = str | Sequence[str] | None
# The attribute in which a loaded Parameter remembers its file, for error messages.
_ORIGIN = "_checkpoint"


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
    `choice_func` accepts. A checksum is always checked; `crc_check` also warns if there is none. `format` is "ckpt"
    or "safetensors", by default after the suffix.
    """
    source = ckpt_file_name if isinstance(ckpt_file_name, io.BytesIO) else _path_of(ckpt_file_name)
    _check_flags(strict_load=strict_load, crc_check=crc_check)
    _refuse_key(dec_key)
    _refuse_redundancy(remove_redundancy)
    kept, dropped = _prefixes("specify_prefix", specify_prefix), _prefixes("filter_prefix", filter_prefix)

    def is_wanted(name: str) -> bool:
        if kept or dropped:
            return name.startswith(kept or "") and not name.startswith(dropped)
        return choice_func is None or bool(choice_func(name))

    loaded: dict[str, Any] = files.read(source, format, is_wanted, expects_checksum=crc_check)
    if not loaded:
        raise ValueError(f"nothing was loaded from {source}: it has no entries, or none of them was chosen")
    for name, value in loaded.items():
        if not isinstance(value, str):
            loaded[name] = Parameter(value, name)
            vars(loaded[name])[_ORIGIN] = str(source)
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
    """Copies values into a Cell's Parameters by name. Returns the Parameters left unfilled, and the unused names.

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
    parameters = list(net.get_parameters())
    keys = match_names([each.name for each in parameters], parameter_dict, allows_prefix=not strict_load)
    updates = []
    for parameter in parameters:
        if (key := keys.get(parameter.name)) is not None:
            value = parameter_dict[key]
            origin = getattr(value, _ORIGIN, "the checkpoint")
            updates.append((parameter, fitted(parameter, key, _contents_of(key, value), origin, strict=strict_load)))
    for parameter, array in updates:
        parameter.set_data(array)
    missing, used = [each.name for each in parameters if each.name not in keys], set(keys.values())
    if missing:
        warnings.warn(f"the checkpoint leaves unfilled {listing(missing)}", stacklevel=2)
    return missing, [key for key in parameter_dict if key not in used]


def match_names(names: Sequence[str], keys: Collection[str], *, allows_prefix: bool = True) -> dict[str, str]:
    """For each of the names that a checkpoint has, its key there: the name itself, or else the name after a prefix."""
    matched = {name: name for name in names if name in keys}
    missing = set(names) - matched.keys() if allows_prefix else set()
    offers: dict[str, dict[str, str]] = {}
    for key in keys:
        splits = [(key[: at + 1], key[at + 1 :]) for at, letter in enumerate(key) if letter == "."]
        # `moment1.fc.weight` beside `fc.weight` is an optimizer's state, and no weight under a longer name.
        if key not in matched and not any(tail in keys for _, tail in splits):
            for prefix, tail in splits:
                if tail in missing:
                    offers.setdefault(prefix, {})[tail] = key
    for prefix, offer in sorted(offers.items(), key=lambda item: -len(item[1])):
        taken = set(matched.values())
        offer = {name: key for name, key in offer.items() if name not in matched and key not in taken}
        rivals = [other for other in offers if other != prefix and offers[other].keys() == offers[prefix].keys()]
        if offer and rivals:
            raise RuntimeError(
                f"the checkpoint has {listing(list(offer))} after both `{prefix}` and `{rivals[0]}`; "
                "choose one, as `load_checkpoint(..., specify_prefix=...)` does"
            )
        matched |= offer
    return matched


def fitted(parameter: Parameter, key: str, value: Array | str, origin: str, *, strict: bool = False) -> Array:
    """A checkpoint's value in the Parameter's shape and dtype."""
    wanted = parameter._type
    if isinstance(value, str):
        raise RuntimeError(f"`{key}` in {origin} is a string, but the Parameter `{parameter.name}` is {wanted}")
    given = TensorType.of(value)
    misfit = f"`{key}` in {origin} is {given}, but the Parameter `{parameter.name}` is {wanted}"
    is_same_kind = (given.dtype.is_float, given.dtype.is_bool) == (wanted.dtype.is_float, wanted.dtype.is_bool)
    is_same_shape = given.shape == wanted.shape or {given.shape, wanted.shape} == {(), (1,)}
    if not is_same_shape or not is_same_kind or (strict and given.dtype is not wanted.dtype):
        raise RuntimeError(misfit)
    if given.dtype is not wanted.dtype:
        narrowed = to_array(value, wanted.dtype)
        if (np.isinf(narrowed) != np.isinf(value) if wanted.dtype.is_float else narrowed != value).any():
            raise RuntimeError(f"{misfit}, which cannot hold its values")
        value = narrowed
    return value.reshape(parameter.shape)


def listing(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + rest


def _is_cell(thing: Any) -> bool:
    """`mscc.nn` is not loaded just to ask this."""
    return hasattr(type(thing), "get_parameters")


def _entries_of(save_obj: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(save_obj, Mapping):
        yield from save_obj.items()
        return
    if not (_is_cell(save_obj) or isinstance(save_obj, list | tuple)):
        raise TypeError(f"save_checkpoint takes a Cell, a list or a dict, not {type(save_obj).__name__}")
    for item in save_obj.get_parameters() if _is_cell(save_obj) else save_obj:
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
    return to_array(value)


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
