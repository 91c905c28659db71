"""Emits a copy of some IR through the current builder, which folds constants and does CSE as it goes.

Transforms and passes subclass this, and override what they change.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Attrs, Block, Builder, Function, Op, TensorType, Value, building, current_builder, substitute
from mscc.primitives.control import results_for
from mscc.primitives.score_reductions import reduce_scores


class Rewriter:
    def __init__(self, outer: Rewriter | None = None) -> None:
        self.values: MutableMapping[Value, Value] = {} if outer is None else ChainMap({}, outer.values)

    def read(self, value: Value) -> Value:
        """Returns the copy of `value`. What was not copied stands for itself."""
        return self.values.get(value, value)

    def read_all(self, values: Iterable[Value]) -> list[Value]:
        return [self.read(value) for value in values]

    def dims(self, item: Any) -> Any:
        return substitute(item, lambda size: p.as_dim(self.read(size)))

    def attrs(self, op: Op) -> Attrs:
        return {key: self.dims(attr) for key, attr in op.attrs.items()} if op.attrs else {}

    def type(self, value: Value) -> TensorType:
        """Returns the type that the copy of `value` must have."""
        return value.type.with_shape(self.dims(value.shape))

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.values.update(zip(old, new, strict=True))
        for original, copy in zip(old, new, strict=True):
            if not (original.type.is_static and copy.type.is_static):
                # Sizes that were written alike must stay so, even where the copy knows more about one of them.
                copy = self.values[original] = conform(copy, self.type(original))
            if not copy.name and copy.data is None:
                copy.name = original.name

    def fresh_params(self, params: Sequence[Value]) -> list[Value]:
        copies = [Value(param.type, param.name) for param in params]
        self.values.update(zip(params, copies, strict=True))
        for param, copy in zip(params, copies, strict=True):
            copy.type, copy.range = self.type(param), param.range
        return copies

    def ops(self, ops: Iterable[Op]) -> None:
        builder = current_builder()
        with builder.at(builder.location):
            for op in ops:
                builder.location = op.location
                self.bind(op.results, self.op(op))

    def inline(self, block: Block) -> list[Value]:
        """Copies a block whose parameters are bound, and returns its results."""
        self.ops(block.ops)
        return self.read_all(block.results)

    def region(self, block: Block) -> Block:
        copy = Block(self.fresh_params(block.params))
        with current_builder().inside(copy):
            copy.results = self.inline(block)
        return copy

    def op(self, op: Op) -> Sequence[Value]:
        operator, operands = op.operator, self.read_all(op.operands)
        if isinstance(operator, p.Primitive):
            return [operator(*operands, **self.attrs(op))]
        if operator is p.cond:
            return self.cond(op)
        if operator is p.loop:
            return self.loop(op)
        if isinstance(operator, p.Call):
            return self.call(op)
        if operator is p.custom_gradient:
            inputs, outputs = p.custom_gradient.split(op)
            return p.custom_gradient(self.read_all(inputs), self.read_all(outputs), op.attrs["rule"])
        if operator is reduce_scores:
            return reduce_scores(operands, [self.type(result) for result in op.results], **op.attrs)
        assert isinstance(operator, p.Effect)
        return operator(op.attrs["action"], operands, [self.type(result) for result in op.results])

    def cond(self, op: Op) -> Sequence[Value]:
        if_true, if_false = op.regions
        return p.branch(self.read(op.operands[0]), lambda: self.inline(if_true), lambda: self.inline(if_false))

    def loop(self, op: Op) -> Sequence[Value]:
        limit, proceed, *initials = self.read_all(op.operands)
        return p.loop(limit, proceed, initials, self.region(op.regions[0])).results[:]

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        assert isinstance(op.operator, p.Call)
        attrs = self.attrs(op)
        original = attrs.pop("callee")
        return op.operator(callee or original, self.read_all(op.operands), **attrs)


def rewrite(function: Function, rewriter: Rewriter) -> bool:
    """Replaces a function's body by what the rewriter makes of it."""
    with building(Builder(body := Block())):
        body.params = rewriter.fresh_params(function.body.params)
        body.results = rewriter.inline(function.body)
    function.body = body
    return True


def conform(value: Value, type: TensorType) -> Value:
    """Returns `value` with its shape written in another, equal form."""
    return value if value.shape == type.shape else p.reshape(value, shape=type.shape)


def derive(
    source: Function,
    key: Hashable,
    name: str,
    signature: Callable[[], tuple[list[Value], list[Value]]],
    fill: Callable[[list[Value]], Sequence[Value]],
) -> Function:
    """Returns the function that a transform, named by `key`, makes of `source`.

    `signature` gives its parameters and stand-in results first, so that the body which `fill` emits can call it.
    """
    if key not in source.derived:
        function = source.derived[key] = Function(name, runner=source.runner)
        try:
            with building(Builder(function.body)):
                function.body.params, function.body.results = signature()
                function.body.results = list(fill(function.body.params))
        except BaseException:
            del source.derived[key]
            raise
    return source.derived[key]


class Replay(Rewriter):
    """Computes values again, for a derivative that needs them. Effects have happened, and are left out."""

    def __init__(self, outer: Replay | None = None) -> None:
        super().__init__(outer)
        self.loops: dict[Op, Op] = {}

    def op(self, op: Op) -> Sequence[Value]:
        if not isinstance(op.operator, p.Effect):
            return super().op(op)
        if op.results:
            raise NotImplementedError(
                f"the derivative needs the result of the Python callback at {op.location}, which cannot run twice; "
                "move the callback out of the differentiated function"
            )
        return []

    def loop(self, op: Op) -> Sequence[Value]:
        results = super().loop(op)
        assert results[0].op is not None
        self.loops[op] = results[0].op
        return results

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        if op.operator is not p.effectful_call:
            return super().call(op)
        return call_again(op)(copy_function(op.attrs["callee"], "pure", Replay()), self.read_all(op.operands))

    def as_replayed(self, op: Op) -> Op:
        """Returns a primitive's operation, as its derivative rules should see it."""
        return Op(op.operator, tuple(self.read_all(op.operands)), self.attrs(op), self.read_all(op.results))


def call_again(op: Op) -> p.Call:
    """Returns the operator that calls a function derived from `op`'s. Of its effects, only the collectives are left."""
    return p.effectful_call if op.effectful and p.needs_job(op) else p.call


def copy_function(source: Function, key: Hashable, rewriter: Rewriter) -> Function:
    body = source.body

    def signature() -> tuple[list[Value], list[Value]]:
        params = rewriter.fresh_params(body.params)
        return params, results_for(body, params)

    return derive(source, key, source.name, signature, lambda params: rewriter.inline(body))
