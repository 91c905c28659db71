"""Runs IR with NumPy. It is the oracle for generated code, and eager mode uses the same `evaluate` rules."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mscc.ir import Block, Function, Op, Value, substitute
from mscc.ir.dtypes import Array
from mscc.primitives.base import Primitive, known_data
from mscc.primitives.control import Call, cond, custom_gradient, loop, map_examples, map_tiles
from mscc.primitives.effects import Effect


def run_function(function: Function, arguments: Sequence[Array]) -> list[Array]:
    if function.runner is not None:
        return list(function.runner(function, arguments))
    return _Interpreter().block(function.body, arguments)


class _Interpreter:
    def __init__(self) -> None:
        self._arrays: dict[Value, Array] = {}

    def _read(self, value: Value) -> Array:
        return self._arrays[value] if value in self._arrays else known_data(value)

    def _size(self, value: Value) -> int:
        return int(self._read(value))

    def block(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        self._arrays.update(zip(block.params, arguments, strict=True))
        for op in block.ops:
            self._arrays.update(zip(op.results, self._op(op), strict=True))
        return [self._read(result) for result in block.results]

    def _op(self, op: Op) -> Sequence[Array]:
        operator, operands = op.operator, [self._read(operand) for operand in op.operands]
        if isinstance(operator, Primitive):
            return [operator.run(operands, {key: substitute(attr, self._size) for key, attr in op.attrs.items()})]
        if operator is cond:
            return self.block(op.regions[0 if operands[0] else 1], [])
        if operator is loop:
            return self._loop(op, operands)
        if operator in (map_examples, map_tiles):
            return self._map(op, operands)
        if isinstance(operator, Call):
            return run_function(op.attrs["callee"], operands)
        if operator is custom_gradient:
            return operands[len(operands) - len(op.results) :]
        assert isinstance(operator, Effect)
        return list(op.attrs["action"].run(operands))

    def _loop(self, op: Op, operands: list[Array]) -> list[Array]:
        limit, proceed, *carries = operands
        history: list[list[Array]] = []
        while proceed and len(history) < limit:
            proceed, *results = self.block(op.regions[0], [np.array(len(history), np.int64), *carries])
            carries, rows = results[: len(carries)], results[len(carries) :]
            history.append(rows)
        trip_count = self._arrays[op.results[0]] = np.array(len(history), np.int64)
        return [trip_count, *carries, *self._stacked(history, op.results[1 + len(carries) :])]

    def _map(self, op: Op, operands: list[Array]) -> list[Array]:
        pairs = list(zip(operands, op.attrs["mapped"], strict=True))
        examples = [
            run_function(op.attrs["callee"], [np.asarray(x[index]) if is_mapped else x for x, is_mapped in pairs])
            for index in range(substitute(op.attrs["size"], self._size))
        ]
        if op.operator is map_tiles:
            return [np.sum(windows, 0, windows[0].dtype) for windows in zip(*examples, strict=True)]
        return self._stacked(examples, op.results)

    def _stacked(self, history: list[list[Array]], stacks: Sequence[Value]) -> list[Array]:
        return [
            np.array([rows[at] for rows in history], stack.dtype.numpy).reshape(substitute(stack.shape, self._size))
            for at, stack in enumerate(stacks)
        ]
