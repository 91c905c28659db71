"""A comprehension is a nest of loops with variables of its own."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mscc.staging.state.frames import Frame, new_variable
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import Consumer, Generated, known_filter

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.loop_statements import LoopStatements
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Comprehensions:
    stage: Stage
    assignments: Assignments
    calls: Calls
    expressions: Expressions
    iteration: Iteration
    loops: LoopStatements
    native: NativeCalls
    paths: Paths
    stack: CallStack
    subscripts: Subscripts

    def make_list(self, node: ast.ListComp | ast.SetComp) -> list[Any]:
        first, items = self.expressions.evaluate(node.generators[0].iter), list[Any]()
        self.stage.allocated(items)
        frame = self._comprehension_frame(node)
        self._comprehend(
            node, frame, first, lambda: self.calls.call(items.append, (self.expressions.evaluate(node.elt),))
        )
        return items

    def make_set(self, node: ast.SetComp) -> Any:
        return self.native.call(set, (self.make_list(node),))

    def make_dict(self, node: ast.DictComp) -> Any:
        first, result = self.expressions.evaluate(node.generators[0].iter), self.stage.allocated({})
        frame = self._comprehension_frame(node)
        self._comprehend(
            node,
            frame,
            first,
            lambda: self.subscripts.set(
                result, self.expressions.evaluate(node.key), self.expressions.evaluate(node.value)
            ),
        )
        return result

    def make_generator(self, node: ast.GeneratorExp) -> Any:
        first, frame = self.expressions.evaluate(node.generators[0].iter), self._comprehension_frame(node)

        def is_kept(generator: ast.comprehension, item: Any) -> bool:
            self.assignments.assign(generator.target, item)
            return all(known_filter(self.expressions.condition(test)) for test in generator.ifs)

        def items(position: int) -> Iterator[Any]:
            generator = node.generators[position]
            for item in self.iteration.iterate(
                self.stack.in_frame(frame, lambda: self.expressions.evaluate(generator.iter)) if position else first
            ):
                if self.stack.in_frame(frame, lambda: is_kept(generator, item)):  # noqa: B023
                    if position + 1 < len(node.generators):
                        yield from items(position + 1)
                    else:
                        yield self.stack.in_frame(frame, lambda: self.expressions.evaluate(node.elt))

        def feed(consume: Consumer) -> None:
            depth = len(self.stack.frames)

            def step() -> None:
                item = self.expressions.evaluate(node.elt)
                with self.stack.back_in(depth):
                    stops = consume(item)
                self.stage.store(frame.returned, stops)

            self._comprehend(node, frame, first, step)

        return self.stage.allocated(Generated(items(0), feed))

    def _comprehension_frame(self, node: _Comprehension) -> Frame:
        targets = (each for generator in node.generators for each in ast.walk(generator.target))
        own = {each.id: new_variable(self.stage, each.id) for each in targets if isinstance(each, ast.Name)}
        # Its `returned` only ends the comprehension, and `cleanups` keeps the function's variables alive past that.
        exits = new_variable(self.stage, "returned", False)
        return replace(
            self.stack.frame, variables={**self.stack.frame.variables, **own}, loops=[], returned=exits, cleanups=1
        )

    def _comprehend(self, node: _Comprehension, frame: Frame, first: Any, add: Callable[[], Any]) -> None:
        def clauses(position: int, tests: Sequence[ast.expr]) -> None:
            if tests:
                self.paths.branch(
                    self.expressions.condition(tests[0]), lambda: clauses(position, tests[1:]), lambda: None
                )
            elif position == len(node.generators):
                add()
            else:
                generator = node.generators[position]

                def each(item: Any) -> None:
                    self.assignments.assign(generator.target, item)
                    clauses(position + 1, generator.ifs)

                self.loops.for_each(self.expressions.evaluate(generator.iter) if position else first, each)

        self.stack.in_frame(frame, lambda: clauses(0, ()))
