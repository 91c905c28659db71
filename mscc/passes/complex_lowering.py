"""Replaces complex tensors by real ones, so that no other pass and no target knows of them.

    w = exp(z) * z[::-1]            a, b = z[..., 0], z[..., 1]
                                    w = stack((exp(a) * cos(b) * a[::-1] - ..., ...), -1)

A complex value becomes its interleaved form, with a last axis of two, which is how it lies in the caller's memory, in
a weight and in a loop's carry. Arithmetic works on the two parts and remembers them, so the interleaved form between
two operations is dead code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, DType, Entry, Function, Op, TensorType, Value
from mscc.ir.ranges import likely
from mscc.primitives.base import LinearPrimitive
from mscc.primitives.complex_formulas import FORMULAS, Pair
from mscc.primitives.control import results_for
from mscc.primitives.term import Term
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Rewriter, conform, derive

# These attributes have an item for each axis. The axis of the parts gets this one.
_ON_LAST_AXIS = {"shape": 2, "sizes": 2, "starts": 0, "steps": 1}


def lower_complex(entry: Entry) -> Entry:
    if not _has_complex(entry.function):
        return entry
    interleaved = _complex_positions([*entry.inputs, *entry.outputs])
    return replace(entry, function=remove_dead_code(_lowered(entry.function)), interleaved=interleaved)


def _complex_positions(values: Sequence[Value]) -> frozenset[int]:
    return frozenset(position for position, value in enumerate(values) if value.dtype.is_complex)


def _has_complex(function: Function) -> bool:
    bodies = [each.body for each in function.reachable()]
    made = (result for body in bodies for op in body.walk() for result in op.results)
    return any(value.dtype.is_complex for value in (*function.body.params, *made))


def _lowered(source: Function) -> Function:
    lowering, body = _Lowering(), source.body

    def signature() -> tuple[list[Value], list[Value]]:
        params = lowering.fresh_params(body.params)
        results = results_for(body, params)
        for result in results:
            result.type = p.interleaved_type(result.type)
        return params, results

    return derive(source, lower_complex, source.name, signature, lambda params: lowering.inline(body))


def _interleave(parts: Pair) -> Value:
    """Chooses rather than joins, so that one kernel computes both parts, and stores whole vectors."""
    shape = (*parts.real.value.shape, 2)
    real, imaginary = (p.repeat_along(part.value, shape, (len(shape) - 1,)) for part in parts)
    return p.select(p.broadcast_to(p.literal(np.array([True, False])), shape), real, imaginary)


def _parts_of(whole: Value) -> Pair:
    return Pair.of(*(p.reshape(p.slice_axis(whole, whole.rank - 1, at, 1), shape=whole.shape[:-1]) for at in (0, 1)))


def _interleaved_times(left: Value, right: Pair) -> Value:
    """Each `a + bi` on the right becomes the block [[a, b], [-b, a]]."""
    (*batch, m, k, _), n = left.shape, right.real.value.shape[-1]
    rows = (p.reshape(_interleave(each), shape=(*batch, k, 1, 2 * n)) for each in (right, right.times_i()))
    blocks = p.reshape(p.concat(*rows, axis=len(batch) + 1), shape=(*batch, 2 * k, 2 * n))
    return p.reshape(p.matmul(p.reshape(left, shape=(*batch, m, 2 * k)), blocks), shape=(*batch, m, n, 2))


def _times_interleaved(left: Pair, right: Value) -> Pair:
    """The left's real parts lie above its imaginary parts, and both meet the right's rows as they are."""
    (*batch, k, n, _), m = right.shape, left.real.value.shape[-2]
    stacked = p.concat(left.real.value, left.imag.value, axis=len(batch))
    both = p.reshape(p.matmul(stacked, p.reshape(right, shape=(*batch, k, 2 * n))), shape=(*batch, 2 * m, n, 2))
    by_real, by_imaginary = (_parts_of(p.slice_axis(both, len(batch), start, m)) for start in (0, m))
    return Pair(by_real.real - by_imaginary.imag, by_real.imag + by_imaginary.real)


class _Lowering(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        # These complex values have been computed as two tensors.
        self._computed: dict[Value, Pair] = {}

    def type(self, value: Value) -> TensorType:
        return p.interleaved_type(super().type(value))

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        callee = op.attrs["callee"]
        return super().call(op, _lowered(callee) if _has_complex(callee) else callee)

    def op(self, op: Op) -> Sequence[Value]:
        operator, positions = op.operator, _complex_positions([*op.operands, *op.results])
        if positions and isinstance(operator, p.Effect):
            action = replace(op.attrs["action"], interleaved=positions)
            return operator(action, self.read_all(op.operands), [self.type(result) for result in op.results])
        if not (positions and isinstance(operator, p.Primitive)):
            return super().op(op)
        result = self._primitive(operator, op)
        if not isinstance(result, Pair):
            return [result]
        wanted = super().type(op.result).with_dtype(op.result.dtype.real)
        parts = self._computed[op.result] = Pair.of(*(conform(part.value, wanted) for part in result))
        for part, suffix in zip(parts, ("re", "im"), strict=True):
            if op.result.name and not part.value.name and part.value.data is None:
                part.value.name = f"{op.result.name}_{suffix}"
        if operator is p.constant:
            return [p.literal(p.as_real.evaluate(op.attrs["value"].array))]
        return [_interleave(parts)]

    def _parts(self, z: Value) -> Pair:
        return self._computed[z] if z in self._computed else _parts_of(self.read(z))

    def _primitive(self, operator: p.Primitive, op: Op) -> Pair | Value:
        operands, attrs = op.operands, self.attrs(op)
        if operator is p.constant:
            array = attrs["value"].array
            return Pair.of(*(p.literal(np.asarray(part)) for part in (array.real, array.imag)))
        if operator is p.iota:
            return self._promoted(p.iota(size=attrs["size"], dtype=attrs["dtype"].real))
        if operator in (p.as_real, p.as_complex):
            return self.read(operands[0])
        if operator is p.make_complex:
            return Pair.of(*self.read_all(operands))
        if isinstance(operator, p.Part):
            return self._parts(operands[0])[operator.position].value
        if operator is p.cast:
            return self._cast(operands[0], attrs["dtype"])
        if isinstance(operator, p.Elementwise):
            terms = (self._parts(x) if x.dtype.is_complex else Term(self.read(x)) for x in operands)
            result = FORMULAS[operator.name](*terms)
            return result if isinstance(result, Pair) else result.value
        if operator is p.matmul:
            larger = max(operands, key=lambda x: likely(x.type.size))
            if larger not in self._computed:
                return self._matmul(operands, operands.index(larger))
        if isinstance(operator, p.Contraction):
            (a, b), (c, d) = map(self._parts, operands)
            product = partial(operator, **attrs)
            return Pair(a.apply(product, c) - b.apply(product, d), a.apply(product, d) + b.apply(product, c))
        return self._linear(operator, operands, attrs)

    def _matmul(self, operands: Sequence[Value], position: int) -> Pair | Value:
        """Emits one real matmul, which reads the interleaved operand at `position` once, in its own order."""
        whole, other = self.read(operands[position]), self._parts(operands[1 - position])
        if not p.is_transposed(operands[position]):
            return _times_interleaved(other, whole) if position else _interleaved_times(whole, other)
        rank = operands[0].rank
        whole, other = p.move_axis(whole, rank - 1, rank - 2), Pair(*(part.apply(p.swap_last) for part in other))
        parts = _parts_of(_interleaved_times(whole, other)) if position else _times_interleaved(other, whole)
        return Pair(*(part.apply(p.swap_last) for part in parts))

    def _promoted(self, real: Value) -> Pair:
        return Pair.of(real, p.zeros(real.type))

    def _cast(self, x: Value, dtype: DType) -> Pair | Value:
        if not x.dtype.is_complex:
            return self._promoted(p.cast(self.read(x), dtype=dtype.real))
        parts = [p.cast(part.value, dtype=dtype.real) for part in self._parts(x)]
        return p.logical_or(*parts) if dtype.is_bool else Pair.of(*parts)

    def _linear(self, operator: p.Primitive, operands: Sequence[Value], attrs: Attrs) -> Pair | Value:
        """Emits an operation that only moves or adds elements. What is interleaved mostly stays so."""
        assert isinstance(operator, LinearPrimitive) or operator in (p.reduce_sum, p.running_sum), operator
        is_interleaved = any(x.dtype.is_complex and x not in self._computed for x in operands)
        if isinstance(operator, p.Collective) or (is_interleaved and operator not in (p.broadcast, p.reduce_sum)):
            longer = {key: (*attrs[key], item) for key, item in _ON_LAST_AXIS.items() if key in attrs}
            if operator is p.permute:
                longer["axes"] = (*attrs["axes"], operands[0].rank)
            return operator(*self.read_all(operands), **attrs | longer)
        given = [self._parts(x) if x.dtype.is_complex else (Term(self.read(x)),) * 2 for x in operands]
        return Pair.of(*(operator(*(each[at].value for each in given), **attrs) for at in (0, 1)))
