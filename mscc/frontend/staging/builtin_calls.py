"""The built-in functions that must know about run-time values. All others are simply called."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from mscc import primitives as p
from mscc.frontend.numbers import is_finite, to_int
from mscc.frontend.promotion import operand_value
from mscc.frontend.staging.effects import formatted, join_text, mark_deliberate, print_at_run_time
from mscc.frontend.staging.frames import new_variable
from mscc.frontend.staging.host import host_number
from mscc.frontend.staging.lists import RunTimeList, has_rows
from mscc.frontend.staging.objects import UNBOUND, Choice, HostValue, Refusal, Shown, StandIn, Text
from mscc.frontend.staging.operations import MAX_NESTING, contained, flag_of, negated, python_type, user_method
from mscc.frontend.staging.patterns import is_plain_object
from mscc.frontend.staging.protocols import Protocols
from mscc.frontend.staging.sequences import (
    Consumer,
    Generated,
    Indexed,
    as_indexed,
    counting,
    known_filter,
    reverse,
    run_time_range,
    zipped,
)
from mscc.frontend.tensor import Number, Tensor, as_number, number_of_dim, only_element, wrap
from mscc.frontend.trace import NeedsRunTime
from mscc.ir import DType, Value
from mscc.ir.dtypes import bool_, float64, int64

F = TypeVar("F", bound=Callable[..., Any])
# Each takes the interpreter, then the call's arguments. It gives NotImplemented to have the real function called.
HANDLERS: dict[Any, Callable[..., Any]] = {}


def _handles(*functions: Any) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


@_handles(len)
def _len(self: Protocols, thing: Any) -> Any:
    if method := user_method(thing, "__len__"):
        return self.call(method, (thing,))
    if isinstance(thing, HostValue):
        return host_number(self.stage, thing, int64, len)
    if isinstance(thing, Tensor) and thing.ndim:
        return thing.shape[0]
    if type(thing) is Indexed and thing.length is not None:
        return number_of_dim(thing.length)
    if not isinstance(thing, list | tuple | dict):
        return NotImplemented
    self.look_into(thing)
    return (
        number_of_dim(RunTimeList(self.stage, thing).count)
        if isinstance(thing, list | tuple) and has_rows(thing)
        else len(thing)
    )


@_handles(isinstance)
def _isinstance(self: Protocols, thing: Any, classes: Any) -> Any:
    if isinstance(thing, HostValue):
        return host_number(self.stage, thing, bool_, lambda value: isinstance(value, classes))
    return isinstance(thing, classes) if python_type(thing) is type(thing) else issubclass(python_type(thing), classes)


@_handles(type)
def _type(self: Protocols, *args: Any) -> Any:
    return python_type(args[0]) if len(args) == 1 and not isinstance(args[0], HostValue) else NotImplemented


@_handles(bool)
def _bool(self: Protocols, thing: Any = False) -> Any:
    return flag_of(self.truth(thing))


def _conversion(convert: Any, dtype: DType, rounding: p.Primitive | None = None) -> Callable[..., Any]:
    def handler(self: Protocols, *args: Any, **kwargs: Any) -> Any:
        thing = args[0] if len(args) == 1 and not kwargs else None
        if isinstance(thing, HostValue):
            return host_number(self.stage, thing, dtype, convert)
        if method := user_method(thing, f"__{convert.__name__}__"):
            return self.call(method, args)
        if not isinstance(thing, Tensor) or (value := only_element(self.stage.read(thing))).data is not None:
            return NotImplemented
        if dtype is int64 and value.dtype.is_float:
            return to_int(value, rounding)
        if dtype is int64 and not value.dtype.is_bool:
            return as_number(value, bits=getattr(thing, "_bits", 63))
        return as_number(p.cast(value, dtype=dtype), bits=1)

    return handler


HANDLERS[int] = _conversion(int, int64)
HANDLERS[float] = _conversion(float, float64)
HANDLERS[math.floor] = _conversion(math.floor, int64, p.floor)
HANDLERS[math.ceil] = _conversion(math.ceil, int64, p.ceil)
HANDLERS[math.trunc] = _conversion(math.trunc, int64)


def _math_function(primitive: p.Primitive) -> Callable[..., Any]:
    def handler(self: Protocols, *args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], Tensor):
            return NotImplemented
        x = only_element(operand_value(args[0], float64))
        if x.data is not None:
            return NotImplemented
        if primitive in (p.sqrt, p.log):
            outside = (p.less if primitive is p.sqrt else p.less_equal)(x, p.scalar(0, float64))
            p.require(p.logical_not(outside), ValueError, "math domain error")
        if primitive in (p.sin, p.cos, p.tan):
            p.require(p.not_equal(p.absolute(x), p.scalar(math.inf, float64)), ValueError, "math domain error")
        result = primitive(x)
        if primitive is p.exp:
            p.require(p.logical_or(is_finite(result), p.logical_not(is_finite(x))), OverflowError, "math range error")
        return as_number(result)

    return handler


HANDLERS.update(
    {
        getattr(math, each.name): _math_function(each)
        for each in (p.sqrt, p.exp, p.log, p.sin, p.cos, p.tan, p.tanh, p.erf)
    }
)


def _math_test(test: Callable[[Any], Any]) -> Callable[..., Any]:
    def handler(self: Protocols, thing: Any) -> Any:
        return test(self.call(float, (thing,))) if isinstance(thing, Tensor) else NotImplemented

    return handler


HANDLERS[math.isnan] = _math_test(lambda x: x != x)
HANDLERS[math.isinf] = _math_test(lambda x: abs(x) == math.inf)
HANDLERS[math.isfinite] = _math_test(lambda x: abs(x) < math.inf)


@_handles(abs)
def _abs(self: Protocols, thing: Any) -> Any:
    return self.unary("abs", thing)


@_handles(pow)
def _pow(self: Protocols, *args: Any, **kwargs: Any) -> Any:
    return self.binary("pow", *args) if len(args) == 2 and not kwargs else NotImplemented


def _operator(name: str, *, in_place: bool = False) -> Callable[..., Any]:
    return lambda self, left, right: self.binary(name, left, right, in_place=in_place)


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift eq ne lt le gt ge".split():
    HANDLERS[getattr(operator, f"__{_name}__")] = _operator(_name)
    if hasattr(operator, f"__i{_name}__"):
        HANDLERS[getattr(operator, f"__i{_name}__")] = _operator(_name, in_place=True)
HANDLERS[operator.getitem] = Protocols.item
HANDLERS[operator.setitem] = Protocols.set_item
HANDLERS[operator.contains] = Protocols.contains


@_handles(range)
def _range(self: Protocols, *bounds: Any) -> Any:
    bounds = tuple(
        host_number(self.stage, each, int64, int) if isinstance(each, HostValue) else each for each in bounds
    )
    return (
        run_time_range(*bounds)
        if 1 <= len(bounds) <= 3 and any(isinstance(each, Tensor) for each in bounds)
        else range(*bounds)
    )


@_handles(zip)
def _zip(self: Protocols, *iterables: Any, strict: bool = False) -> Any:
    for iterable in iterables:
        self.look_into(iterable)
    parts = [part for iterable in iterables if (part := as_indexed(self.stage, iterable))]
    are_distinct = len({id(part) for part in parts}) == len(iterables) > 0
    if are_distinct and (not strict or len({part.length for part in parts}) == 1):
        return self.stage.born(zipped(parts, lambda: zip(*map(self.iterate, iterables), strict=strict)))
    return self.stage.born(zip(*map(self.iterate, iterables), strict=strict))


@_handles(enumerate)
def _enumerate(self: Protocols, iterable: Any, start: Any = 0) -> Any:
    return _zip(self, self.stage.born(counting(start)), iterable)


@_handles(itertools.count)
def _count(self: Protocols, start: Any = 0, step: Any = 1) -> Any:
    return (
        self.stage.born(counting(start, step)) if isinstance(start, int) and isinstance(step, int) else NotImplemented
    )


@_handles(reversed)
def _reversed(self: Protocols, sequence: Any) -> Any:
    self.look_into(sequence)
    indexed = as_indexed(self.stage, sequence)
    if indexed is None and not isinstance(sequence, list | tuple):
        return NotImplemented
    return self.stage.born(reverse(indexed, sequence) if indexed else reversed(sequence))


@_handles(iter)
def _iter(self: Protocols, *args: Any) -> Any:
    return self.stage.born(self.iterate(args[0])) if len(args) == 1 else NotImplemented


@_handles(next)
def _next(self: Protocols, iterator: Any, *default: Any) -> Any:
    if not isinstance(iterator, HostValue) and id(iterator) not in self.stage.guards.known:
        return next(self.iterate(iterator), *default) if hasattr(iterator, "__next__") else next(iterator)
    return self.at_run_time(
        next, (iterator, *default), {}, "an iterator from outside the compiled function is advanced", is_effect=True
    )


@_handles(map)
def _map(self: Protocols, function: Any, *iterables: Any) -> Any:
    if not iterables or any(isinstance(each, HostValue) for each in iterables):
        return NotImplemented
    arguments = _zip(self, *iterables)

    def feed(consume: Consumer) -> None:
        self.feed_each(arguments, lambda items: consume(self.call(function, items)))

    return self.stage.born(Generated((self.call(function, items) for items in arguments), feed))


@_handles(filter)
def _filter(self: Protocols, function: Any, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented

    def keeps(item: Any) -> bool | Value:
        return self.truth(item if function is None else self.call(function, (item,)))

    def feed(consume: Consumer) -> None:
        self.feed_each(iterable, lambda item: self.branch(keeps(item), lambda: consume(item), lambda: False))

    def lazily() -> Iterator[Any]:
        yield from (item for item in self.iterate(iterable) if known_filter(keeps(item)))

    return self.stage.born(Generated(lazily(), feed))


def _all_items(self: Protocols, iterable: Any) -> list[Any]:
    """A new list of the items, which may hold Rows."""
    items: list[Any] = self.stage.born([])

    def append(item: Any) -> bool:
        self.call(items.append, (item,))
        return False

    if isinstance(iterable, Generated):
        self.require_own(iterable)
        if iterable.feed(append):
            return items
    self.look_into(iterable)
    return list(iterable if isinstance(iterable, list | tuple) else self.iterate(iterable))


def _collector(kind: type) -> Callable[..., Any]:
    def handler(self: Protocols, iterable: Any = ()) -> Any:
        return (
            NotImplemented
            if isinstance(iterable, HostValue)
            else self.decide([_all_items(self, iterable)], lambda items: self.made(kind(items)))
        )

    return handler


HANDLERS[list], HANDLERS[tuple] = _collector(list), _collector(tuple)


@_handles(sum)
def _sum(self: Protocols, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    items = iterable if isinstance(iterable, Tensor) else _all_items(self, iterable)
    if isinstance(items, Tensor) and items.ndim and items.dtype.is_float:
        return start + wrap(p.reduce_sum(self.stage.read(items), axes=(0,)))
    if not any(isinstance(item, Tensor | StandIn) or user_method(item, "__add__") for item in items):
        return self.native(sum, (items, start))
    total = self.stage.born([start])
    self.for_each(items, lambda item: self.set_item(total, 0, self.binary("add", total[0], item)))
    return total[0]


def _finds(self: Protocols, iterable: Any, wanted: bool) -> Any:
    """Whether an item has the truth `wanted`. A generator is not run beyond that item."""
    found = new_variable(self.stage, "found", False)

    def look(item: Any) -> Any:
        self.stage.store(found, flag_of(self.truth(item) if wanted else negated(self.truth(item))))
        return found.get()

    if isinstance(iterable, Generated):
        self.require_own(iterable)
        if iterable.feed(look):
            return found.get()
    return self.first_true(self.iterate(iterable), wanted)


@_handles(any)
def _any(self: Protocols, iterable: Any) -> Any:
    return NotImplemented if isinstance(iterable, HostValue) else _finds(self, iterable, True)


@_handles(all)
def _all(self: Protocols, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    return flag_of(negated(self.condition_of(_finds(self, iterable, False))))


def _extremum(function: Any, comparison: str, reduction: p.Reduction) -> Callable[..., Any]:
    def handler(self: Protocols, *args: Any, key: Any = None, **options: Any) -> Any:
        if not args or any(isinstance(each, HostValue) for each in args):
            return NotImplemented
        if len(args) == 1 and isinstance(args[0], Tensor) and args[0].ndim and args[0]._type.size != 0 and key is None:
            value = self.stage.read(args[0])
            if value.dtype.is_float and value.rank == 1:
                # Python passes over a NaN unless it comes first.
                first = p.broadcast_to(self.stage.read(args[0][0]), value.shape)
                value = p.select(p.equal(value, value), value, first)
            return wrap(reduction(value, axes=tuple(range(value.rank))))
        items = list(args if len(args) > 1 else self.iterate(args[0]))
        if not items:
            return function(items, **options)
        best = items[0], items[0] if key is None else self.call(key, (items[0],))
        for item in items[1:]:
            rival = item, item if key is None else self.call(key, (item,))
            wins = self.truth(self.binary(comparison, rival[1], best[1]))
            best = self.branch(wins, lambda rival=rival: rival, lambda best=best: best)  # type: ignore[misc]
        return best[0]

    return handler


HANDLERS[max], HANDLERS[min] = _extremum(max, "gt", p.reduce_max), _extremum(min, "lt", p.reduce_min)


def as_text(self: Protocols, thing: Any, render: Callable[[Any], str] = str, special: str = "") -> Any:
    """`render(thing)`: a str, or a Text. `special` names the method of the user's that would do it."""

    def apply(thing: Any) -> Any:
        if isinstance(thing, Text) and render is str:
            return thing
        if any(isinstance(each, HostValue | Text) or has_rows(each) for each in contained(thing)):
            return Text((Shown(thing, render),))
        if method := special and user_method(thing, special):
            return self.call(method, (thing,))
        for each in contained(thing):
            self.look_into(each)
            self.stage.guards.everything_in(each)
        return formatted(self.stage, lambda: render(thing))

    return self.decide([thing], apply, MAX_NESTING)


@_handles(str)
def _str(self: Protocols, *args: Any) -> Any:
    return as_text(self, args[0], str, "__str__") if len(args) == 1 else NotImplemented


@_handles(repr)
def _repr(self: Protocols, thing: Any) -> Any:
    return as_text(self, thing, repr, "__repr__")


@_handles(format)
def format_value(self: Protocols, thing: Any, spec: Any = "") -> Any:
    if not isinstance(spec, str):
        return self.native(format, (thing, spec))
    return (
        as_text(self, thing, lambda value: format(value, spec))
        if spec or user_method(thing, "__format__")
        else _str(self, thing)
    )


def format_string(self: Protocols, template: str, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(each, HostValue | Text | Choice) or has_rows(each) for each in contained((args, kwargs))):
        return NotImplemented
    self.stage.guards.everything_in((args, self.stage.born(kwargs)))
    try:
        return formatted(self.stage, lambda: template.format(*args, **kwargs))
    except NeedsRunTime:
        return NotImplemented


@_handles(print)
def _print(
    self: Protocols, *things: Any, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    pieces = [piece for thing in things for piece in (" " if sep is None else sep, _str(self, thing))][1:]
    options = {"flush": flush} if file is None or file is sys.stdout else {"flush": flush, "file": file}
    if "file" in options:
        self.stage.note_callback("`print` writes to a file")
    self.decide(
        pieces, lambda *parts: print_at_run_time(self.stage, join_text([*parts, "\n" if end is None else end]), options)
    )


@_handles(sys.exit)
def _exit(self: Protocols, *status: Any) -> None:
    raise mark_deliberate(self.call(SystemExit, status))


@_handles(getattr)
def _getattr(self: Protocols, thing: Any, name: Any, default: Any = UNBOUND) -> Any:
    if isinstance(thing, HostValue) or not isinstance(name, str):
        return NotImplemented
    try:
        return self.attribute(thing, name)
    except AttributeError:
        if default is UNBOUND:
            raise
        return default


@_handles(hasattr)
def _hasattr(self: Protocols, thing: Any, name: Any) -> Any:
    if isinstance(thing, Number | Text):
        return hasattr(python_type(thing), name)
    missing = object()
    found = _getattr(self, thing, name, missing)
    return found if found is NotImplemented else found is not missing


@_handles(setattr, delattr)
def _setattr(self: Protocols, thing: Any, name: str, value: Any = UNBOUND) -> None:
    self.set_attribute(thing, name, value)


def _copier(function: Any) -> Callable[..., Any]:
    def handler(self: Protocols, thing: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(thing, Tensor | StandIn) or not is_plain_object(thing):
            return NotImplemented
        result = self.native(function, (thing, *args), kwargs)
        return result if result is thing else self.decide([result], self.stage.born)

    return handler


HANDLERS.update({function: _copier(function) for function in (copy.copy, copy.deepcopy, dataclasses.replace)})


@_handles(super)
def _super(self: Protocols, *args: Any) -> Any:
    frame = self.frame
    if not args and ("__class__" not in frame.variables or not frame.source.parameters):
        raise RuntimeError("super(): no arguments")
    return super(*(args or (frame.variables["__class__"].get(), frame.arguments[0])))


@_handles(locals, globals, eval, exec)
def _reflection(self: Protocols, *args: Any) -> Any:
    raise Refusal("`locals`, `globals`, `eval` and `exec` cannot be compiled; name the variables directly")
