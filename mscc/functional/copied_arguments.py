"""A transform calls the user's function on stand-ins, in copies of its lists and dicts. No change to those is lost."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mscc.ir.tree import leaves, map_tree
from mscc.staging.errors import Refusal
from mscc.tensors.borrowing import Borrower, is_dlpack_array
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current, invoke


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _containers(original: Any, copy: Any) -> Iterator[tuple[Any, Any]]:
    if original is copy or not isinstance(original, tuple | list | dict):
        return
    if not isinstance(original, tuple):
        yield original, copy
    for pair in zip(_contents(original), _contents(copy), strict=True):
        yield from _containers(*pair)


class CopiedContainers:
    """This tracks the copies. Make it before the call. `copy` is what `map_tree` made of `original`."""

    def __init__(self, original: Any, copy: Any) -> None:
        self._pairs = [(theirs, own, _contents(own)) for theirs, own in _containers(original, copy)]

    def changed(self) -> list[tuple[Any, Any]]:
        """Return each of the caller's containers whose copy has changed, with that copy."""
        return [
            (theirs, own)
            for theirs, own, before in self._pairs
            if len(now := _contents(own)) != len(before) or not all(map(operator.is_, before, now))
        ]

    def pass_changes_on(self, tensors: Mapping[int, Any]) -> None:
        """Change the caller's containers likewise. `tensors` has the caller's tensor for the id of each stand-in."""
        originals = {**tensors, **{id(own): theirs for theirs, own, _ in self._pairs}}
        for theirs, own in self.changed():
            if sum(theirs is other for other, _, _ in self._pairs) > 1:
                raise Refusal(f"a differentiated function changes a {type(own).__name__} that it is given twice")
            invoke(theirs.clear)
            if isinstance(own, dict):
                invoke(theirs.update, {key: originals.get(id(item), item) for key, item in own.items()})
            else:
                invoke(theirs.extend, [originals.get(id(item), item) for item in own])


def call_with_tensors(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call the function eagerly with a tensor in place of each other library's array, as compiled code has."""
    given = tuple(args), dict(kwargs)
    are_tensors = not kwargs and all(type(each) is Tensor for each in args)
    if are_tensors or current.trace.is_staging or not any(map(is_dlpack_array, leaves(given))):
        return function(*args, **kwargs)
    borrow = Borrower()
    own = map_tree(lambda each: borrow(each) if is_dlpack_array(each) else each, given)
    borrow.forbid_unseen_writes()
    containers = CopiedContainers(given, own)
    originals = dict(zip(map(id, leaves(own)), leaves(given), strict=True))
    result = function(*own[0], **own[1])
    containers.pass_changes_on(originals)
    return result
