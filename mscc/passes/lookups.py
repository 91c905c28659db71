"""Takes rows of a narrow table before they are decoded, so that the whole table never is.

decode(codes, scales)[ids]        decode(codes[ids], scales[ids])
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from mscc import primitives as p
from mscc.ir import Dim, Entry, Op, Value
from mscc.machine.target import Target
from mscc.passes.rematerialize import inflating_formula, is_widening
from mscc.passes.tiling.chunks import cut_along, extents_of
from mscc.primitives.views import windowed_axes
from mscc.transforms.rewriter import Rewriter, rewrite


def look_up_first(unit: Entry, target: Target) -> bool:
    formulas = {op: formula for op in unit.function.body.walk() if (formula := _formula_under(op, target))}
    return bool(formulas) and rewrite(unit.function, _Lookups(formulas))


def _axis_of(op: Op) -> int | None:
    axes: Sequence[int] = ()
    if op.operator is p.gather:
        axes = op.attrs["axes"]
    elif op.operator is p.strided_slice:
        axes = windowed_axes(op.operands[0].shape, **op.attrs)
    return axes[0] if len(axes) == 1 else None


def _formula_under(op: Op, target: Target) -> list[Op]:
    """Finds the formula that widens a table, as a conversion or a decoding does."""
    formula = [] if _axis_of(op) is None else inflating_formula(op.operands[0], target)
    return formula if any(map(is_widening, formula)) else []


class _Lookups(Rewriter):
    def __init__(self, formulas: dict[Op, list[Op]]) -> None:
        super().__init__()
        self._formulas = formulas

    def op(self, op: Op) -> Sequence[Value]:
        axis = _axis_of(op)
        if op not in self._formulas or axis is None:
            return super().op(op)
        attrs, formula = self.attrs(op), set(self._formulas[op])
        if op.operator is p.strided_slice:
            start, size, step = (attrs[key][axis] for key in ("starts", "sizes", "steps"))
            return [
                self._rows(op.operands[0], axis, size, formula, lambda x, at: p.slice_axis(x, at, start, size, step))
            ]
        index = self.read(op.operands[1])
        flat = p.reshape(index, shape=(index.type.size,))
        rows = self._rows(op.operands[0], axis, flat.shape[0], formula, lambda x, at: p.gather(x, flat, axes=(at,)))
        return [p.reshape(rows, shape=self.type(op.result).shape)]

    def _rows(
        self, x: Value, axis: int | None, count: Dim, formula: Collection[Op], take: Callable[[Value, int], Value]
    ) -> Value:
        op = x.op
        if axis is None:
            return self.read(x)
        cut = cut_along(op, axis) if op is not None and op in formula else None
        if op is None or cut is None or len(set(extents_of(op, cut))) > 1:
            return take(self.read(x), axis)
        assert isinstance(op.operator, p.Primitive)
        operands = (
            self._rows(each, at, count, formula, take) for each, at in zip(op.operands, cut.operands, strict=True)
        )
        return op.operator(*operands, **op.operator.resized_attrs(self.attrs(op), axis, count))
