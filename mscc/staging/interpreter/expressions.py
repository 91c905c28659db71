"""Evaluates expressions, with a method for each kind of syntax node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from mscc.ir import Value
from mscc.staging.callbacks.messages import join_text
from mscc.staging.errors import Refusal
from mscc.staging.interpreter.attributes import set_attribute
from mscc.staging.interpreter.builtins.text import as_text, format_value
from mscc.staging.interpreter.calls import Calls
from mscc.staging.interpreter.native_calls import flag_of, negated, user_method
from mscc.staging.objects.slots import GlobalSlot
from mscc.staging.objects.source import FunctionNode
from mscc.staging.objects.stand_ins import UNBOUND, HostValue, Unusable
from mscc.staging.state.frames import Frame, new_variable
from mscc.staging.values.iterators import Consumer, Generated, known_filter
from mscc.tensors.tensor import Tensor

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
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(Calls):
    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Refusal(f"`{ast.unparse(node)}` cannot be compiled")
        frame = self.frame
        outer, frame.node = frame.node, node
        try:
            return self.stage.stand_in(method(node))
        finally:
            frame.node = outer

    def point_at(self, node: ast.expr | ast.stmt) -> None:
        frame = self.frame
        frame.node = node
        if not frame.keeps_location:
            self.stage.builder.location = frame.source.location(node.lineno)

    def condition(self, node: ast.expr) -> bool | Value:
        """The truth of an expression. The operands of `and` and `or` then need not be alike."""
        if isinstance(node, ast.BoolOp):
            return self._joint_condition(node.values, isinstance(node.op, ast.Or))
        return self.truth(self.evaluate(node))

    def _joint_condition(self, operands: list[ast.expr], decisive: bool) -> bool | Value:
        first = self.condition(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: decisive, lambda: flag_of(self._joint_condition(operands[1:], decisive))]
        return self.condition_of(self.branch(first, *(arms if decisive else arms[::-1])))

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        name, slot = node.id, self.frame.slot(node.id)
        if isinstance(slot, GlobalSlot) and name not in slot.holder and name in self.frame.builtins():
            self.stage.guards.add(slot, name)  # A later global would hide it.
            return self.frame.builtins()[name]
        if not self.stage.is_local(slot.holder):
            self.stage.guards.add(slot, name)
        value = slot.get()
        if isinstance(value, Unusable):
            raise Refusal(f"`{name}` cannot be read here: {value.reason}")
        if name in self.frame.source.locals:
            return self.bound(
                value, lambda: UnboundLocalError(f"local variable '{name}' is read before it is assigned")
            )
        return self.bound(value, lambda: NameError(f"name '{name}' is not defined"))

    def _Yield(self, node: ast.Yield) -> None:
        assert self.frame.on_yield is not None
        self.frame.on_yield(node.value and self.evaluate(node.value))

    def _YieldFrom(self, node: ast.YieldFrom) -> None:
        assert self.frame.on_yield is not None
        self.for_each(self.evaluate(node.value), self.frame.on_yield)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.evaluate(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _with_items(self, nodes: Sequence[ast.expr], action: Callable[[list[Any]], Any]) -> Any:
        """`action` on the values of `nodes`, with each `*items` spread out."""
        values = [
            self._starred_items(node, nodes[-1]) if isinstance(node, ast.Starred) else self.evaluate(node)
            for node in nodes
        ]
        starred = [position for position, node in enumerate(nodes) if isinstance(node, ast.Starred)]

        def spread(*sequences: Any) -> Any:
            by_position = dict(zip(starred, sequences, strict=True))
            groups = (
                self.iterate(by_position[at], takes_all=True) if at in by_position else [value]
                for at, value in enumerate(values)
            )
            return action([item for group in groups for item in group])

        return self.specialize([values[position] for position in starred], spread) if starred else action(values)

    def _starred_items(self, node: ast.Starred, last: ast.expr) -> Any:
        """What follows it may change the items."""
        items = self.evaluate(node.value)
        return (
            items if node is last else self.specialize([items], lambda each: tuple(self.iterate(each, takes_all=True)))
        )

    def _Tuple(self, node: ast.Tuple) -> Any:
        return self._with_items(node.elts, tuple)

    def _List(self, node: ast.List) -> Any:
        return self._with_items(node.elts, self.stage.allocated)

    def _Set(self, node: ast.Set) -> Any:
        return self._with_items(node.elts, lambda items: self.native(set, (tuple(items),)))

    def _mapping(self, node: ast.expr) -> dict[Any, Any]:
        mapping = self.evaluate(node)
        if isinstance(mapping, HostValue):
            raise Refusal("`**` needs keys that are known at compile time; pass the items one by one")
        self.guard_contents(mapping)
        if user_method(mapping, "__getitem__") or user_method(mapping, "keys"):
            return {key: self.item(mapping, key) for key in self.iterate(self.call(self.attribute(mapping, "keys")))}
        return dict(mapping)

    def _Dict(self, node: ast.Dict) -> Any:
        result = self.stage.allocated({})
        for key, value in zip(node.keys, node.values, strict=True):
            pairs = self._mapping(value).items() if key is None else [(self.evaluate(key), self.evaluate(value))]
            for pair in pairs:
                self.set_item(result, *pair)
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
            self.point_at(node)
            self.frame.callee = function
            return self.call(function, args, kwargs)

        return self._with_items(node.args, finish)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.point_at(node)
        return self.binary(BINARY_OPERATORS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return flag_of(negated(self.condition(node.operand)))
        return self.unary(_UNARY_OPERATORS[type(node.op)], self.evaluate(node.operand))

    def _BoolOp(self, node: ast.BoolOp, position: int = 0) -> Any:
        first = self.evaluate(node.values[position])
        if position + 1 == len(node.values):
            return first
        arms = [lambda: self._BoolOp(node, position + 1), lambda: first]
        return self.branch(self.truth(first), *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.branch(
            self.condition(node.test), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            result = self._compare(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return result
            return self.branch(self.truth(result), lambda: chain(right, position + 1), lambda: result)

        return chain(self.evaluate(node.left), 0)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in _COMPARISONS:
            return self.binary(_COMPARISONS[type(op)], left, right)
        result = self.is_same(left, right) if isinstance(op, ast.Is | ast.IsNot) else self.contains(right, left)
        return flag_of(negated(self.truth(result))) if isinstance(op, ast.IsNot | ast.NotIn) else result

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return self.specialize([self.evaluate(part) for part in node.values], lambda *parts: join_text(parts))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if node.conversion != -1:
            render: Any = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)]
            value = as_text(self, value, render, f"__{render.__name__}__")
        return format_value(self, value, self.evaluate(node.format_spec) if node.format_spec else "")

    def make_function(self, node: FunctionNode | ast.ClassDef) -> FunctionType:
        frame = self.frame
        code = frame.source.nested_code(node, [name for name in frame.variables if name not in frame.source.globals])
        closure = tuple(frame.variables[name].holder for name in code.co_freevars)
        function = FunctionType(code, frame.function.__globals__, code.co_name, None, closure)
        if not isinstance(node, ast.ClassDef):
            keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            function.__defaults__ = tuple(map(self.evaluate, node.args.defaults))
            function.__kwdefaults__ = {arg.arg: self.evaluate(default) for arg, default in keywords if default}
        self.stage.allocated(function)
        return function

    _Lambda = make_function

    # Comprehensions.

    def _comprehension_frame(self, node: _Comprehension) -> Frame:
        targets = (each for generator in node.generators for each in ast.walk(generator.target))
        own = {each.id: new_variable(self.stage, each.id) for each in targets if isinstance(each, ast.Name)}
        # Its `returned` only ends the comprehension, and `cleanups` keeps the function's variables alive past that.
        exits = new_variable(self.stage, "returned", False)
        return replace(self.frame, variables={**self.frame.variables, **own}, loops=[], returned=exits, cleanups=1)

    def _comprehend(self, node: _Comprehension, frame: Frame, first: Any, add: Callable[[], Any]) -> None:
        def clauses(position: int, tests: Sequence[ast.expr]) -> None:
            if tests:
                self.branch(self.condition(tests[0]), lambda: clauses(position, tests[1:]), lambda: None)
            elif position == len(node.generators):
                add()
            else:
                generator = node.generators[position]

                def each(item: Any) -> None:
                    self.assign(generator.target, item)
                    clauses(position + 1, generator.ifs)

                self.for_each(self.evaluate(generator.iter) if position else first, each)

        self.in_frame(frame, lambda: clauses(0, ()))

    def _ListComp(self, node: ast.ListComp | ast.SetComp) -> list[Any]:
        first, items = self.evaluate(node.generators[0].iter), list[Any]()
        self.stage.allocated(items)
        frame = self._comprehension_frame(node)
        self._comprehend(node, frame, first, lambda: self.call(items.append, (self.evaluate(node.elt),)))
        return items

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self.native(set, (self._ListComp(node),))

    def _DictComp(self, node: ast.DictComp) -> Any:
        first, result = self.evaluate(node.generators[0].iter), self.stage.allocated({})
        frame = self._comprehension_frame(node)
        self._comprehend(
            node, frame, first, lambda: self.set_item(result, self.evaluate(node.key), self.evaluate(node.value))
        )
        return result

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        first, frame = self.evaluate(node.generators[0].iter), self._comprehension_frame(node)

        def is_kept(generator: ast.comprehension, item: Any) -> bool:
            self.assign(generator.target, item)
            return all(known_filter(self.condition(test)) for test in generator.ifs)

        def items(position: int) -> Iterator[Any]:
            generator = node.generators[position]
            for item in self.iterate(
                self.in_frame(frame, lambda: self.evaluate(generator.iter)) if position else first
            ):
                if self.in_frame(frame, lambda: is_kept(generator, item)):  # noqa: B023
                    if position + 1 < len(node.generators):
                        yield from items(position + 1)
                    else:
                        yield self.in_frame(frame, lambda: self.evaluate(node.elt))

        def feed(consume: Consumer) -> None:
            depth = len(self.frames)

            def step() -> None:
                item = self.evaluate(node.elt)
                with self.back_in(depth):
                    stops = consume(item)
                self.stage.store(frame.returned, stops)

            self._comprehend(node, frame, first, step)

        return self.stage.allocated(Generated(items(0), feed))

    # Assignment.

    def assign(self, target: ast.expr, value: Any) -> None:
        """UNBOUND deletes the target."""
        if isinstance(target, ast.Name):
            self.assign_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            set_attribute(self, self.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        elif value is UNBOUND:
            assert isinstance(target, ast.Tuple | ast.List)
            for each in target.elts:
                self.assign(each, UNBOUND)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self.specialize([value], lambda items: self._unpack(target.elts, items))

    def assign_name(self, name: str, value: Any) -> None:
        if (
            isinstance(value, Tensor)
            and value._value is not None
            and not value._value.name
            and value._value.data is None
        ):
            value._value.name = name.strip("_")
        self.store(self.frame.slot(name), value, name)

    def _unpack(self, targets: list[ast.expr], iterable: Any) -> None:
        # Its callbacks need a site of their own, or a replay would take them for those of the loop around it.
        outer, self.frame.node = self.frame.node, targets[0] if targets else self.frame.node
        items = list(self.iterate(iterable, takes_all=True))
        self.frame.node = outer
        star = next((position for position, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        least = len(targets) - (star is not None)
        if len(items) < least:
            raise ValueError(
                f"not enough values to unpack (expected {'at least ' * (star is not None)}{least}, got {len(items)})"
            )
        if star is not None:
            end = star + len(items) - least
            items[star:end] = [self.stage.allocated(items[star:end])]
        elif len(items) > least:
            raise ValueError(f"too many values to unpack (expected {least})")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)
