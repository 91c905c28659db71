"""A view remembers the tensors that it was taken from, so that a write to it can reach each of them.

A view does not keep them alive. The steps through those that have died are joined, so a loop that takes a view of a
view for ever holds a bounded number of steps.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mscc import primitives as p
from mscc.ir import Shape, Value
from mscc.ir.dtypes import Array
from mscc.tensors.tensor import Tensor, value_of, wrap
from mscc.tensors.trace import current, eagerly

# Takes the whole and a new part, and gives the new whole. It works for any dtype.
Put = Callable[[Value, Value], Value]
# Beyond this many steps, an eager view notes the position of each element instead.
_LONG_PATH = 32
# How many links a chain gains before it is searched for dead ones, besides as many as it had.
_SLACK = 4


class Step:
    """This addresses a part of a tensor."""

    def read(self, whole: Value, /) -> Value:
        raise NotImplementedError

    def put(self, whole: Value, part: Value, /) -> Value:
        raise NotImplementedError

    def then(self, inner: Step, /) -> Step | None:
        """Return one step that does both, if there is one."""
        return None

    def is_strided(self) -> bool | None:
        """Return whether the part is anything but the whole's first elements in their order, if that is known."""
        return False


Path = tuple[Step, ...]


@dataclass(frozen=True)
class Rearrangement(Step):
    """This is a step that is given by its two functions."""

    reader: Callable[[Value], Value]
    writer: Put
    reorders: bool

    def read(self, whole: Value, /) -> Value:
        return self.reader(whole)

    def put(self, whole: Value, part: Value, /) -> Value:
        return self.writer(whole, part)

    def is_strided(self) -> bool:
        return self.reorders


def reshaping(shape: Shape) -> Step:
    return Rearrangement(lambda x: p.reshape(x, shape=shape), lambda x, new: p.reshape(new, shape=x.shape), False)


class Whole(Step):
    def read(self, whole: Value, /) -> Value:
        return whole

    def put(self, whole: Value, part: Value, /) -> Value:
        return part

    def then(self, inner: Step, /) -> Step:
        return inner


@dataclass(frozen=True)
class Positions(Step):
    """This is the elements at these positions in row-major order."""

    positions: Value

    def read(self, whole: Value, /) -> Value:
        return p.gather(p.reshape(whole, shape=(whole.type.size,)), self.positions)

    def put(self, whole: Value, part: Value, /) -> Value:
        flat = p.reshape(whole, shape=(whole.type.size,))
        return p.reshape(p.scatter(flat, part, self.positions, accumulate=False), shape=whole.shape)


@dataclass(frozen=True, eq=False)
class _Link:
    source: weakref.ref[Tensor]
    # From the source to the view.
    path: Path
    # The source's own link.
    outer: _Link | None
    # How many more views of views may be taken before the dead links are dropped.
    credit: int


def take_view(source: Tensor, step: Step) -> Tensor:
    """Return that part of `source`, such that a write to it reaches `source` too."""
    return view_with(step.read(value_of(source)), source, step)


def view_with(value: Value, source: Tensor, step: Step) -> Tensor:
    """Return a view of that part of `source` whose contents are `value`."""
    view = _linked(wrap(value), source, step)
    view._traits = source._traits.of_part(step.is_strided())
    return view


def stand_in_for(source: Tensor, value: Value) -> Tensor:
    """Return a view of all of `source`. `value` has its contents, but may be another variable."""
    current.trace.note_variable(view := view_with(value, source, Whole()))
    return view


def link_by_positions(view: Tensor, source: Tensor, positions: Array) -> None:
    """Make a tensor the view of the elements of `source` at these positions in row-major order."""
    with eagerly():
        _linked(view, source, Positions(p.literal(positions)))
    either = source._traits.merged(view._traits)
    view._traits = either._replace(is_strided=view._traits.is_strided, is_weight=source._traits.is_weight)


def _linked(view: Tensor, source: Tensor, step: Step) -> Tensor:
    outer = _link_of(source)
    if outer is not None and outer.credit == 0:
        outer = source._view = _without_dead(outer)
    view._view = _Link(weakref.ref(source), (step,), outer, _SLACK if outer is None else outer.credit - 1)
    return view


def view_of(source: Tensor, read: Callable[[Value], Value], put: Put, *, reorders: bool = True) -> Tensor:
    """Return `read(source)`, such that writing `new` to it makes the source `put(source, new)`."""
    return take_view(source, Rearrangement(read, put, reorders))


def _link_of(tensor: Tensor) -> _Link | None:
    if current.trace.is_staging and tensor._value is None:
        return None  # A view from outside passes its writes on when the call returns.
    link: _Link | None = tensor._view
    return link


def joined_paths(outer: Path, inner: Path) -> Path:
    if outer and inner and (both := outer[-1].then(inner[0])) is not None:
        return (*outer[:-1], both, *inner[1:])
    return (*outer, *inner)


def _living(link: _Link | None) -> Iterator[tuple[Tensor, Path]]:
    """Yield each source that is alive, nearest first, with the path from it to the one before."""
    path: Path = ()
    while link is not None:
        path = joined_paths(link.path, path)
        if (source := link.source()) is not None:
            yield source, path
            path = ()
        link = link.outer


def _without_dead(link: _Link) -> _Link | None:
    living, rebuilt = list(_living(link)), None
    for source, path in reversed(living):
        if len(path) > _LONG_PATH and not current.trace.is_staging:
            path = (_as_positions(source.shape, path),)
        rebuilt = _Link(weakref.ref(source), path, rebuilt, len(living) + _SLACK)
    return rebuilt


def _as_positions(shape: tuple[int, ...], path: Path) -> Positions:
    with eagerly():
        whole = p.literal(np.arange(math.prod(shape)).reshape(shape))
        return Positions(p.literal(np.array(read_along(path, whole).data)))


def living_sources(tensor: Tensor) -> list[Tensor]:
    """Return the tensors that it is a view of, at any depth."""
    return [source for source, _ in _living(tensor._view)]


def sources_of(tensor: Tensor) -> Iterator[tuple[Tensor, Path]]:
    """Yield the tensors that a write to this one reaches here and now, nearest first, each with the path from it."""
    whole_path: Path = ()
    for source, path in _living(_link_of(tensor)):
        whole_path = joined_paths(path, whole_path)
        if current.trace.can_reach(source):
            yield source, whole_path


def latest_from(tensor: Tensor, read_root: Callable[[Tensor], Value]) -> Value:
    """Return its part of what `read_root` gives for its outermost source, or for itself if it has none."""
    trace, chain, paths = current.trace, [tensor], list[Path]()
    path: Path = ()
    for source, nearer in _living(_link_of(tensor)):
        path = joined_paths(nearer, path)
        if trace.can_reach(source):
            chain.append(source)
            paths.append(path)
            path = ()
    value = read_root(chain[-1])
    for view, path in zip(reversed(chain), reversed([*paths, ()]), strict=True):
        value = read_along(path, value)
        if id(view) in trace.variables and value is not (own := value_of(view)):
            own = p.reshape(own, shape=value.shape)
            value = p.select(p.equal(value, own), own, value)
    return value


def overlap(first: Tensor, second: Tensor) -> bool:
    """Return whether two views have an element of some source in common."""
    with eagerly():
        (root, path), (other_root, other_path) = ([(view, ()), *sources_of(view)][-1] for view in (first, second))
        if root is not other_root:
            return False
        whole = p.literal(np.arange(root.size).reshape(root.shape))
        own, others = (np.asarray(read_along(each, whole).data) for each in (path, other_path))
    return bool(np.isin(own, others).any())


def read_along(path: Path, whole: Value) -> Value:
    return functools.reduce(lambda outer, step: step.read(outer), path, whole)


def put_along(path: Path, put: Put, whole: Value, new: Value) -> Value:
    """Return `whole`, with its part at `path` changed to `put(part, new)`."""
    parts = [whole]
    for step in path:
        parts.append(step.read(parts[-1]))
    changed = put(parts.pop(), new)
    for step in reversed(path):
        changed = step.put(parts.pop(), changed)
    return changed
