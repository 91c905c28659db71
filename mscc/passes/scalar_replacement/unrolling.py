"""Unrolls operations on tiny tensors, into a formula for each element."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Op, Value, symbols_of
from mscc.ir.dtypes import Array
from mscc.passes.scalar_replacement.formulas import Formulas
from mscc.transforms.dataflow import controls, flows, reach

# These bound the time that unrolling takes where it cannot pay. A tensor has at most so many elements.
_MAX_SIZE = 1024
# An operand of arithmetic has at most so many that are not constants, and a matmul so many terms. In a Jacobian, most
# of the work folds away.
_MAX_UNKNOWN, _MAX_UNKNOWN_IN_DERIVATIVE = 36, 256
_MAX_TERMS, _MAX_TERMS_IN_DERIVATIVE = 256, 4096


def is_tiny(value: Value) -> bool:
    size = value.type.size
    return isinstance(size, int) and 0 < size <= _MAX_SIZE


def values_in_jacobians(body: Block) -> set[Value]:
    """Finds the values that come from a Jacobian's seed, and that the program sees only through a Jacobian's result.

    A derivative of a Jacobian reads its tangents and passes no marker, so coming from a seed is not enough.
    """
    ops = list(body.walk())
    seeds = [op.result for op in ops if op.operator is p.jacobian_seed]
    if not seeds:
        return set()
    finished = {op.result for op in ops if op.operator is p.jacobian_end}
    edges = [(sources, targets) for sources, targets in flows(body.ops) if finished.isdisjoint(targets)]
    seen = [*body.results]
    for op in ops:
        seen += op.operands if op.effectful and not op.regions else controls(op)
    return reach(seeds, edges) - reach(seen, ((targets, sources) for sources, targets in edges))


class Unroller:
    def __init__(self, formulas: Formulas, derivatives: set[Value]) -> None:
        self.formulas = formulas
        self.derivatives = derivatives
        # These have the formulas of the tensors that have been unrolled or read, and the contents of constant ones.
        self.tensors: dict[Value, Array] = {}
        self.constants: dict[Value, Array] = {}

    def read(self, value: Value) -> Array:
        if value not in self.tensors:
            data = self.constants.get(value)
            self.tensors[value] = self.formulas.elements(value) if data is None else self.formulas.constants(data)
        return self.tensors[value]

    def count_unknown(self, value: Value) -> int:
        if value in self.tensors:
            return self.formulas.count_unknown(self.tensors[value])
        return 0 if value in self.constants else math.prod(value.shape)  # type: ignore[arg-type]

    def evaluate(self, op: Op) -> bool:
        """Computes the result of an operation on tiny constants, and tells whether it is one."""
        operator = op.operator
        if not (operator in (p.constant, p.iota) or _moves(op) or _computes(op)) or not _is_static_and_tiny(op):
            return False
        if any(x not in self.constants for x in op.operands):
            return False
        assert isinstance(operator, p.Primitive)
        try:
            self.constants[op.result] = operator.run([self.constants[x] for x in op.operands], op.attrs)
        except IndexError:
            return False
        return True

    def can_unroll(self, op: Op) -> bool:
        if not (_moves(op) or _computes(op)) or not _is_static_and_tiny(op):
            return False
        if op.result.dtype.is_integer:
            return False  # It may be a size or an index, whose range passes rely on.
        if indices := _indices(op):
            return all(
                index in self.constants and ((0 <= self.constants[index]) & (self.constants[index] < size)).all()
                for index, size in zip(indices, (op.operands[0].shape[axis] for axis in op.attrs["axes"]), strict=True)
            )
        if _moves(op):
            return True
        is_derivative = op.result in self.derivatives
        if op.operator is p.matmul:
            terms = op.result.type.size * op.operands[0].shape[-1]
            if op.attrs or terms > (_MAX_TERMS_IN_DERIVATIVE if is_derivative else _MAX_TERMS):  # type: ignore[operator]
                return False
        return max(map(self.count_unknown, op.operands)) <= (
            _MAX_UNKNOWN_IN_DERIVATIVE if is_derivative else _MAX_UNKNOWN
        )

    def unroll(self, op: Op) -> None:
        self.tensors[op.result] = np.asarray(self._unrolled(op), np.int64).reshape(op.result.shape)  # type: ignore[arg-type]

    def _unrolled(self, op: Op) -> Array | list[int]:
        operator, is_derivative = op.operator, op.result in self.derivatives
        assert isinstance(operator, p.Primitive)
        indices = [self.constants[index] for index in _indices(op)]
        operands = list(map(self.read, op.operands[: len(op.operands) - len(indices)]))

        def apply(primitive: p.Elementwise, *arguments: int) -> int:
            return self.formulas.apply(primitive, arguments, op, is_derivative=is_derivative)

        def total(reduction: p.Reduction, terms: list[int]) -> int:
            if reduction is p.reduce_sum:  # A sum of negative zeros is positive.
                terms = [self.formulas.number(0, op.result.dtype), *terms]
            return reduce(lambda a, b: apply(reduction.combine, a, b), terms)

        if isinstance(operator, p.Elementwise):
            return [apply(operator, *each) for each in zip(*(x.ravel().tolist() for x in operands), strict=True)]
        if isinstance(operator, p.Reduction):
            (x,), axes = operands, op.attrs["axes"]
            rows = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
            return [total(operator, row) for row in rows.reshape(-1, math.prod(x.shape[at] for at in axes)).tolist()]
        if operator is p.matmul:
            a, b = np.broadcast_arrays(operands[0][..., None, :], operands[1].swapaxes(-1, -2)[..., None, :, :])
            pairs = np.stack([a, b], -1).reshape(-1, a.shape[-1], 2).tolist()
            return [total(p.reduce_sum, [apply(p.multiply, *pair) for pair in terms]) for terms in pairs]
        if not op.attrs.get("accumulate"):
            return operator.run([*operands, *indices], op.attrs)
        x, update = operands
        places = np.arange(x.size).reshape(x.shape)
        if operator is p.scatter:
            places = p.gather.run([places, *indices], {"axes": op.attrs["axes"]})
        else:
            window = {"starts": op.attrs["starts"], "sizes": update.shape, "steps": op.attrs["steps"]}
            places = p.strided_slice.run([places], window)
        result: list[int] = x.ravel().tolist()
        for place, term in zip(places.ravel().tolist(), update.ravel().tolist(), strict=True):
            result[place] = apply(p.add, result[place], term)
        return result


def _indices(op: Op) -> tuple[Value, ...]:
    return op.operands[-len(op.attrs["axes"]) :] if op.operator in (p.gather, p.scatter) else ()


def _moves(op: Op) -> bool:
    return isinstance(op.operator, p.View) or op.operator in (p.concat, p.write_slice, p.gather, p.scatter)


def _computes(op: Op) -> bool:
    return isinstance(op.operator, p.Elementwise | p.Reduction) or op.operator is p.matmul


def _is_static_and_tiny(op: Op) -> bool:
    return all(map(is_tiny, (op.result, *op.operands))) and not any(symbols_of(tuple(op.attrs.values())))
