"""An assignment binds or deletes a name, an attribute, an item or a tuple of those."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from mscc.staging.objects.stand_ins import UNBOUND
from mscc.staging.state.stage import Stage
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts


class Assignments:
    stage: Stage
    attributes: Attributes
    expressions: Expressions
    heap: Heap
    iteration: Iteration
    paths: Paths
    stack: CallStack
    subscripts: Subscripts

    def assign(self, target: ast.expr, value: Any) -> None:
        """Assign to the target, or delete it if the value is UNBOUND."""
        if isinstance(target, ast.Name):
            self.assign_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.attributes.set(self.expressions.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self.subscripts.set(self.expressions.evaluate(target.value), self.expressions.evaluate(target.slice), value)
        elif value is UNBOUND:
            assert isinstance(target, ast.Tuple | ast.List)
            for each in target.elts:
                self.assign(each, UNBOUND)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self.paths.specialize([value], lambda items: self._unpack(target.elts, items))

    def assign_name(self, name: str, value: Any) -> None:
        if (
            isinstance(value, Tensor)
            and value._value is not None
            and not value._value.name
            and value._value.data is None
        ):
            value._value.name = name.strip("_")
        self.heap.store(self.stack.frame.slot(name), value, name)

    def _unpack(self, targets: list[ast.expr], iterable: Any) -> None:
        # Its callbacks need a site of their own, or a replay would take them for those of the loop around it.
        outer, self.stack.frame.node = self.stack.frame.node, targets[0] if targets else self.stack.frame.node
        items = list(self.iteration.iterate(iterable, takes_all=True))
        self.stack.frame.node = outer
        star = next((position for position, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        least = len(targets) if star is None else len(targets) - 1
        if len(items) < least:
            expected = least if star is None else f"at least {least}"
            raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
        if star is not None:
            end = star + len(items) - least
            items[star:end] = [self.stage.allocated(items[star:end])]
        elif len(items) > least:
            raise ValueError(f"too many values to unpack (expected {least})")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)
