"""Rewrites a function so that the chosen tensors are scalars, and are joined only where a tensor is needed."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, TensorType, Value, current_builder
from mscc.ir.dtypes import Array
from mscc.machine.cost import likely_shape
from mscc.machine.target import Target
from mscc.passes.fold_weights import unchanging_values
from mscc.passes.scalar_replacement.choice import choose_scalars
from mscc.passes.scalar_replacement.formulas import Application, Element, Formulas
from mscc.passes.scalar_replacement.short_loops import unroll_short_loops
from mscc.passes.scalar_replacement.unrolling import Unroller, values_in_jacobians
from mscc.transforms.rewriter import Rewriter, rewrite

# So many equal elements in a row are stored by a loop.
_MIN_FILL = 16


def replace_by_scalars(unit: Entry, target: Target) -> bool:
    unroll_short_loops(unit.function)
    body = unit.function.body
    trial = Unroller(Formulas(), values_in_jacobians(body))
    chosen = choose_scalars(body, trial, unchanging_values(unit, target) if unit.keeps_derived else set(), target)
    has_markers = any(isinstance(op.operator, p.JacobianMarker) for op in body.walk())
    return (bool(chosen) or has_markers) and rewrite(unit.function, _Replacer(chosen, trial))


class _Replacer(Rewriter):
    def __init__(self, chosen: set[Value], trial: Unroller) -> None:
        """`trial` has unrolled all that can be, and so knows which elements are constants in either form."""
        super().__init__()
        self._chosen = chosen
        self._trial = trial
        self._formulas = Formulas()
        self._unroller = Unroller(self._formulas, trial.derivatives)
        self._unroller.constants = trial.constants
        self._replaced: set[Value] = set()
        self._names: dict[int, str] = {}
        # This has the formulas that have been emitted in the current block, or around it.
        self._scalars: ChainMap[int, Value] = ChainMap()

    def read(self, value: Value) -> Value:
        if value in self._replaced and value not in self.values:
            self.values[value] = self._as_tensor(value)
        return super().read(value)

    def inline(self, block: Block) -> list[Value]:
        outer, self._scalars = self._scalars, self._scalars.new_child()
        results = super().inline(block)
        self._scalars = outer
        return results

    def ops(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if op.results and op.results[0] in self._chosen:
                self._unroll(op)
                continue
            # What a region reads is computed ahead of it, in both forms. The form that nothing needs is dead code.
            self.read_all(value for region in op.regions for value in region.captures())
            if op.operator is p.loop:
                with current_builder().at(op.location):
                    self._loop(op)
            else:
                super().ops([op])

    def op(self, op: Op) -> Sequence[Value]:
        return self.read_all(op.operands) if isinstance(op.operator, p.JacobianMarker) else super().op(op)

    def _unroll(self, op: Op) -> None:
        for operand in op.operands:
            self._formulas_of(operand)
        self._unroller.unroll(op)
        self._replaced.add(op.result)
        if name := op.result.name:
            formulas = self._unroller.tensors[op.result].ravel().tolist()
            for position, formula in enumerate(formulas):
                self._names.setdefault(formula, f"{name}_{position}" if len(formulas) > 1 else name)

    def _formulas_of(self, value: Value) -> Array:
        """Returns the formulas of a value in either form. An element that is known to be a constant is not loaded."""
        is_new, trial = value not in self._unroller.tensors, self._trial.formulas
        formulas = self._unroller.read(value)
        if is_new and value in self._trial.tensors:
            for position, formula in enumerate(self._trial.tensors[value].ravel().tolist()):
                if formula in trial.numbers:
                    formulas.flat[position] = self._formulas.constant(trial.data(formula))
        return formulas

    def _as_scalars(self, value: Value) -> list[Value]:
        wanted = self._formulas_of(value).ravel().tolist()
        needed: dict[int, Element | Application | Array] = {}
        pending = wanted[:]
        while pending:
            if (formula := pending.pop()) not in needed and formula not in self._scalars:
                item = needed[formula] = self._contracted(self._formulas.items[formula])
                pending += item.arguments if isinstance(item, Application) else ()
        # In the program's own order, independent elements are neighbours, and their latencies overlap.
        for formula in sorted(needed):
            scalar = self._scalars[formula] = self._emit(needed[formula])
            if not scalar.name and scalar.data is None:
                scalar.name = self._names.get(formula, "")
        return [self._scalars[formula] for formula in wanted]

    def _contracted(self, item: Element | Application | Array) -> Element | Application | Array:
        """Fuses a sum with a product in it, in a matmul or a Jacobian. The user's own formulas round as written."""
        if not isinstance(item, Application) or item.primitive is not p.add:
            return item
        origin = item.origin
        is_free_form = origin.operator is p.matmul or origin.result in self._trial.derivatives
        if is_free_form and origin.result.dtype in p.multiply_add.dtypes:
            for rest, term in (item.arguments, item.arguments[::-1]):
                product = self._formulas.items[term]
                if isinstance(product, Application) and product.primitive is p.multiply and term not in self._scalars:
                    if product.origin is origin or product.origin.result in self._trial.derivatives:
                        return Application(p.multiply_add, (*product.arguments, rest), origin)
        return item

    def _emit(self, item: Element | Application | Array) -> Value:
        if isinstance(item, Application):
            attrs = item.origin.attrs if item.primitive is p.cast else {}
            with current_builder().at(item.origin.location):
                return item.primitive(*(self._scalars[argument] for argument in item.arguments), **attrs)
        if not isinstance(item, Element):
            return p.literal(item)
        tensor = self.read(item.tensor)
        starts, ones = tuple(map(int, np.unravel_index(item.position, likely_shape(tensor)))), (1,) * tensor.rank
        return p.reshape(p.strided_slice(tensor, starts=starts, sizes=ones, steps=ones), shape=())

    def _as_tensor(self, value: Value) -> Value:
        with current_builder().at(value.op.location if value.op else current_builder().location):
            scalars = self._as_scalars(value)
            if len(set(scalars)) == 1:
                return p.broadcast_to(scalars[0], value.shape)
            parts: list[Value] = []
            for scalar, run in groupby(scalars):
                count = len(list(run))
                lengths = [count] if count >= _MIN_FILL else [1] * count
                parts += (p.broadcast_to(scalar, (length,)) for length in lengths)
            tensor = p.concat(*parts, axis=0)
            if tensor.data is None:
                tensor.name = tensor.name or value.name
            return p.reshape(tensor, shape=value.shape)

    def _loop(self, op: Op) -> None:
        """Emits a loop in which the scalars of the chosen carries follow the other carries."""
        (body,) = op.regions
        end = len(body.params)
        split = [at for at in range(end) if body.params[at] in self._chosen]
        kept = [at for at in range(end) if at not in split]
        limit, *initials = self.read_all([op.operands[0], *(op.operands[1 + at] for at in kept)])
        initials += (scalar for at in split for scalar in self._as_scalars(op.operands[1 + at]))
        copy = Block(self.fresh_params([body.params[at] for at in kept]))
        outer, self._scalars = self._scalars, self._scalars.new_child()
        with current_builder().inside(copy):
            for carry in (body.params[at] for at in split):
                names = (carry.name and f"{carry.name}_{at}" for at in range(math.prod(likely_shape(carry))))
                scalars = [Value(TensorType(carry.dtype), name) for name in names]
                copy.params += scalars
                self._define(carry, scalars)
            self.ops(body.ops)
            copy.results = self.read_all(body.results[at] for at in kept)
            copy.results += (scalar for at in split for scalar in self._as_scalars(body.results[at]))
            copy.results += self.read_all(body.results[end:])
        self._scalars = outer
        results = iter(p.loop(limit, initials[0], initials[1:], copy).results)
        finals = [next(results) for _ in kept]
        for final in (op.results[at] for at in split):
            self._define(final, [next(results) for _ in range(math.prod(likely_shape(final)))])
        self.bind([*(op.results[at] for at in kept), *op.results[end:]], [*finals, *results])

    def _define(self, value: Value, scalars: list[Value]) -> None:
        """Says that `value` consists of these new scalars."""
        formulas = [self._formulas.elements(scalar) for scalar in scalars]
        self._unroller.tensors[value] = np.reshape(formulas, likely_shape(value))
        self._replaced.add(value)
