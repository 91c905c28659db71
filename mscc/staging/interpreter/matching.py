"""A pattern of a `match` statement may compare run-time values, and is then a condition like any other."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mscc.staging.errors import Refusal
from mscc.staging.interpreter.introspection import python_type
from mscc.staging.interpreter.paths import flag_of
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.stage import Stage

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.operators import Operators
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.statements import Statements
    from mscc.staging.interpreter.subscripts import Subscripts

# `int(x)` and its like bind the subject itself.
_SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


class Matching:
    stage: Stage
    assignments: Assignments
    calls: Calls
    expressions: Expressions
    heap: Heap
    iteration: Iteration
    operators: Operators
    paths: Paths
    statements: Statements
    subscripts: Subscripts

    def execute_match(self, node: ast.Match) -> None:
        subject = self.expressions.evaluate(node.subject)

        def try_from(position: int) -> None:
            if position < len(node.cases):
                case = node.cases[position]
                tests = [partial(self._matches, case.pattern, subject)]
                if (guard := case.guard) is not None:
                    tests.append(partial(self._holds, guard))
                self.paths.branch(
                    self.paths.truth(self._all(tests)),
                    lambda: self.statements.block(case.body),
                    lambda: try_from(position + 1),
                )

        try_from(0)

    def _holds(self, test: ast.expr) -> Any:
        return flag_of(self.expressions.condition(test))

    def _all(self, tests: Sequence[Callable[[], Any]]) -> Any:
        return not tests or self.paths.branch(self.paths.truth(tests[0]()), lambda: self._all(tests[1:]), lambda: False)

    def _each_matches(self, patterns: Sequence[ast.pattern], items: Sequence[Any]) -> Any:
        return self._all([partial(self._matches, *pair) for pair in zip(patterns, items, strict=True)])

    def _matches(self, pattern: ast.pattern, subject: Any) -> Any:
        if isinstance(subject, HostValue):
            raise Refusal("`match` cannot look at what a Python callback computes; use `if`")
        return self.paths.specialize([subject], partial(getattr(self, f"_{type(pattern).__name__}"), pattern))

    def _MatchValue(self, node: ast.MatchValue, subject: Any) -> Any:
        return self.operators.binary("eq", subject, self.expressions.evaluate(node.value))

    def _MatchSingleton(self, node: ast.MatchSingleton, subject: Any) -> Any:
        return self.operators.is_same(subject, node.value)

    def _MatchStar(self, node: ast.MatchStar | ast.MatchAs, subject: Any) -> bool:
        if node.name:
            self.assignments.assign_name(node.name, subject)
        return True

    def _MatchAs(self, node: ast.MatchAs, subject: Any) -> Any:
        tests = [partial(self._matches, node.pattern, subject)] if node.pattern else []
        return self._all([*tests, partial(self._MatchStar, node, subject)])

    def _MatchOr(self, node: ast.MatchOr, subject: Any, position: int = 0) -> Any:
        if position == len(node.patterns):
            return False
        matches = self.paths.truth(self._matches(node.patterns[position], subject))
        return self.paths.branch(matches, lambda: True, lambda: self._MatchOr(node, subject, position + 1))

    def _MatchSequence(self, node: ast.MatchSequence, subject: Any) -> Any:
        if not isinstance(subject, Sequence) or isinstance(subject, str | bytes | bytearray):
            return False
        items, patterns = list(self.iteration.iterate(subject, takes_all=True)), node.patterns
        star = next((at for at, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
        if star is not None and (spare := len(items) - len(patterns) + 1) >= 0:
            items[star : star + spare] = [self.stage.allocated(items[star : star + spare])]
        return len(items) == len(patterns) and self._each_matches(patterns, items)

    def _MatchMapping(self, node: ast.MatchMapping, subject: Any) -> Any:
        self.heap.guard_contents(subject)
        keys = [self.expressions.evaluate(key) for key in node.keys]
        if not isinstance(subject, Mapping) or not all(self.operators.contains(subject, key) for key in keys):
            return False
        others = (key for key in self.iteration.iterate(subject) if key not in keys) if node.rest else ()
        rest = self.stage.allocated({key: self.subscripts.get(subject, key) for key in others})
        patterns = [*node.patterns, ast.MatchAs(None, node.rest)]
        return self._each_matches(patterns, [*(self.subscripts.get(subject, key) for key in keys), rest])

    def _MatchClass(self, node: ast.MatchClass, subject: Any) -> Any:
        kind = self.expressions.evaluate(node.cls)
        if not issubclass(python_type(subject), kind):
            return False
        names = getattr(kind, "__match_args__", (None,) if issubclass(kind, _SELF_MATCHING) else ())
        if len(node.patterns) > len(names):
            raise TypeError(f"{kind.__name__}() accepts {len(names)} positional sub-patterns")
        missing = object()
        items = [
            subject if name is None else self.calls.call(getattr, (subject, name, missing))
            for name in (*names[: len(node.patterns)], *node.kwd_attrs)
        ]
        if any(item is missing for item in items):
            return False
        return self._each_matches([*node.patterns, *node.kwd_patterns], items)
