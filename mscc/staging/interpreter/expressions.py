"""Expressions are evaluated by a method for each kind of syntax node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mscc.ir import Value
from mscc.staging.callbacks.messages import join_text
from mscc.staging.errors import Refusal
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.interpreter.paths import flag_of, negated
from mscc.staging.objects.slots import GlobalSlot
from mscc.staging.objects.stand_ins import HostValue, Unusable
from mscc.staging.state.stage import Stage

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.comprehensions import Comprehensions
    from mscc.staging.interpreter.formatting import Formatting
    from mscc.staging.interpreter.functions import Functions
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.loop_statements import LoopStatements
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.operators import Operators
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

BINARY_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_UNARY_OPERATORS: dict[type, str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


class Expressions:
    stage: Stage
    assignments: Assignments
    attributes: Attributes
    calls: Calls
    comprehensions: Comprehensions
    formatting: Formatting
    functions: Functions
    heap: Heap
    iteration: Iteration
    loops: LoopStatements
    native: NativeCalls
    operators: Operators
    paths: Paths
    stack: CallStack
    subscripts: Subscripts

    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Refusal(f"`{ast.unparse(node)}` cannot be compiled")
        frame = self.stack.frame
        outer, frame.node = frame.node, node
        try:
            return self.stage.stand_in(method(node))
        finally:
            frame.node = outer

    def condition(self, node: ast.expr) -> bool | Value:
        """Return the truth of an expression. The operands of `and` and `or` then need not be alike."""
        if isinstance(node, ast.BoolOp):
            return self._joint_condition(node.values, isinstance(node.op, ast.Or))
        return self.paths.truth(self.evaluate(node))

    def _joint_condition(self, operands: list[ast.expr], decisive: bool) -> bool | Value:
        first = self.condition(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: decisive, lambda: flag_of(self._joint_condition(operands[1:], decisive))]
        return self.paths.condition_of(self.paths.branch(first, *(arms if decisive else arms[::-1])))

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        name, slot = node.id, self.stack.frame.slot(node.id)
        if isinstance(slot, GlobalSlot) and name not in slot.holder and name in self.stack.frame.builtins():
            self.stage.guards.add(slot, name)  # A later global would hide it.
            return self.stack.frame.builtins()[name]
        if not self.stage.is_local(slot.holder):
            self.stage.guards.add(slot, name)
        value = slot.get()
        if isinstance(value, Unusable):
            raise Refusal(f"`{name}` cannot be read here: {value.reason}")
        if name in self.stack.frame.source.locals:
            return self.paths.bound(
                value, lambda: UnboundLocalError(f"local variable '{name}' is read before it is assigned")
            )
        return self.paths.bound(value, lambda: NameError(f"name '{name}' is not defined"))

    def _Yield(self, node: ast.Yield) -> None:
        assert self.stack.frame.on_yield is not None
        self.stack.frame.on_yield(node.value and self.evaluate(node.value))

    def _YieldFrom(self, node: ast.YieldFrom) -> None:
        assert self.stack.frame.on_yield is not None
        self.loops.for_each(self.evaluate(node.value), self.stack.frame.on_yield)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.assignments.assign(node.target, value)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.attributes.get(self.evaluate(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.subscripts.get(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _with_items(self, nodes: Sequence[ast.expr], action: Callable[[list[Any]], Any]) -> Any:
        """Call `action` on the values of `nodes`, with each `*items` unpacked."""
        values = [
            self._starred_items(node, nodes[-1]) if isinstance(node, ast.Starred) else self.evaluate(node)
            for node in nodes
        ]
        starred = [position for position, node in enumerate(nodes) if isinstance(node, ast.Starred)]

        def spread(*sequences: Any) -> Any:
            by_position = dict(zip(starred, sequences, strict=True))
            groups = (
                self.iteration.iterate(by_position[at], takes_all=True) if at in by_position else [value]
                for at, value in enumerate(values)
            )
            return action([item for group in groups for item in group])

        return self.paths.specialize([values[position] for position in starred], spread) if starred else action(values)

    def _starred_items(self, node: ast.Starred, last: ast.expr) -> Any:
        """Take the items now, since what follows may change them."""
        items = self.evaluate(node.value)
        return (
            items
            if node is last
            else self.paths.specialize([items], lambda each: tuple(self.iteration.iterate(each, takes_all=True)))
        )

    def _Tuple(self, node: ast.Tuple) -> Any:
        return self._with_items(node.elts, tuple)

    def _List(self, node: ast.List) -> Any:
        return self._with_items(node.elts, self.stage.allocated)

    def _Set(self, node: ast.Set) -> Any:
        return self._with_items(node.elts, lambda items: self.native.call(set, (tuple(items),)))

    def _mapping(self, node: ast.expr) -> dict[Any, Any]:
        mapping = self.evaluate(node)
        if isinstance(mapping, HostValue):
            raise Refusal("`**` needs keys that are known at compile time; pass the items one by one")
        self.heap.guard_contents(mapping)
        if user_method(mapping, "__getitem__") or user_method(mapping, "keys"):
            return {
                key: self.subscripts.get(mapping, key)
                for key in self.iteration.iterate(self.calls.call(self.attributes.get(mapping, "keys")))
            }
        return dict(mapping)

    def _Dict(self, node: ast.Dict) -> Any:
        result = self.stage.allocated({})
        for key, value in zip(node.keys, node.values, strict=True):
            pairs = self._mapping(value).items() if key is None else [(self.evaluate(key), self.evaluate(value))]
            for pair in pairs:
                self.subscripts.set(result, *pair)
        return result

    def _Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)

        def finish(args: list[Any]) -> Any:
            kwargs: dict[str, Any] = {}
            for keyword in node.keywords:
                more = (
                    self._mapping(keyword.value) if keyword.arg is None else {keyword.arg: self.evaluate(keyword.value)}
                )
                if repeated := kwargs.keys() & more:
                    raise TypeError(f"got multiple values for keyword argument '{repeated.pop()}'")
                kwargs.update(more)
            self.stack.point_at(node)
            self.stack.frame.callee = function
            return self.calls.call(function, args, kwargs)

        return self._with_items(node.args, finish)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.stack.point_at(node)
        return self.operators.binary(BINARY_OPERATORS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return flag_of(negated(self.condition(node.operand)))
        return self.operators.unary(_UNARY_OPERATORS[type(node.op)], self.evaluate(node.operand))

    def _BoolOp(self, node: ast.BoolOp, position: int = 0) -> Any:
        first = self.evaluate(node.values[position])
        if position + 1 == len(node.values):
            return first
        arms = [lambda: self._BoolOp(node, position + 1), lambda: first]
        return self.paths.branch(self.paths.truth(first), *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.paths.branch(
            self.condition(node.test), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            result = self._compare(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return result
            return self.paths.branch(self.paths.truth(result), lambda: chain(right, position + 1), lambda: result)

        return chain(self.evaluate(node.left), 0)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in _COMPARISONS:
            return self.operators.binary(_COMPARISONS[type(op)], left, right)
        result = (
            self.operators.is_same(left, right)
            if isinstance(op, ast.Is | ast.IsNot)
            else self.operators.contains(right, left)
        )
        return flag_of(negated(self.paths.truth(result))) if isinstance(op, ast.IsNot | ast.NotIn) else result

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return self.paths.specialize([self.evaluate(part) for part in node.values], lambda *parts: join_text(parts))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if node.conversion != -1:
            render: Any = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)]
            value = self.formatting.as_text(value, render, f"__{render.__name__}__")
        return self.formatting.format_value(value, self.evaluate(node.format_spec) if node.format_spec else "")

    def _Lambda(self, node: ast.Lambda) -> Any:
        return self.functions.make(node)

    def _ListComp(self, node: ast.ListComp) -> Any:
        return self.comprehensions.make_list(node)

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self.comprehensions.make_set(node)

    def _DictComp(self, node: ast.DictComp) -> Any:
        return self.comprehensions.make_dict(node)

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return self.comprehensions.make_generator(node)
