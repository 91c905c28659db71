"""The `match` statement. A pattern may compare run-time values, and is then a condition like any other."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mscc.staging.errors import Refusal
from mscc.staging.interpreter.loop_statements import Looping
from mscc.staging.interpreter.native_calls import flag_of, python_type
from mscc.staging.objects.stand_ins import HostValue

# `int(x)` and its like bind the subject itself.
_SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


class Matching(Looping):
    def _Match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)

        def try_from(position: int) -> None:
            if position < len(node.cases):
                case = node.cases[position]
                tests = [partial(self._matches, case.pattern, subject)]
                if (guard := case.guard) is not None:
                    tests.append(partial(self._holds, guard))
                self.branch(self.truth(self._all(tests)), lambda: self.block(case.body), lambda: try_from(position + 1))

        try_from(0)

    def _holds(self, test: ast.expr) -> Any:
        return flag_of(self.condition(test))

    def _all(self, tests: Sequence[Callable[[], Any]]) -> Any:
        return not tests or self.branch(self.truth(tests[0]()), lambda: self._all(tests[1:]), lambda: False)

    def _each_matches(self, patterns: Sequence[ast.pattern], items: Sequence[Any]) -> Any:
        return self._all([partial(self._matches, *pair) for pair in zip(patterns, items, strict=True)])

    def _matches(self, pattern: ast.pattern, subject: Any) -> Any:
        if isinstance(subject, HostValue):
            raise Refusal("`match` cannot look at what a Python callback computes; use `if`")
        return self.specialize([subject], partial(getattr(self, f"_{type(pattern).__name__}"), pattern))

    def _MatchValue(self, node: ast.MatchValue, subject: Any) -> Any:
        return self.binary("eq", subject, self.evaluate(node.value))

    def _MatchSingleton(self, node: ast.MatchSingleton, subject: Any) -> Any:
        return self.is_same(subject, node.value)

    def _MatchStar(self, node: ast.MatchStar | ast.MatchAs, subject: Any) -> bool:
        if node.name:
            self.assign_name(node.name, subject)
        return True

    def _MatchAs(self, node: ast.MatchAs, subject: Any) -> Any:
        tests = [partial(self._matches, node.pattern, subject)] if node.pattern else []
        return self._all([*tests, partial(self._MatchStar, node, subject)])

    def _MatchOr(self, node: ast.MatchOr, subject: Any, position: int = 0) -> Any:
        if position == len(node.patterns):
            return False
        matches = self.truth(self._matches(node.patterns[position], subject))
        return self.branch(matches, lambda: True, lambda: self._MatchOr(node, subject, position + 1))

    def _MatchSequence(self, node: ast.MatchSequence, subject: Any) -> Any:
        if not isinstance(subject, Sequence) or isinstance(subject, str | bytes | bytearray):
            return False
        items, patterns = list(self.iterate(subject, takes_all=True)), node.patterns
        star = next((at for at, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
        if star is not None and (spare := len(items) - len(patterns) + 1) >= 0:
            items[star : star + spare] = [self.stage.allocated(items[star : star + spare])]
        return len(items) == len(patterns) and self._each_matches(patterns, items)

    def _MatchMapping(self, node: ast.MatchMapping, subject: Any) -> Any:
        self.guard_contents(subject)
        keys = [self.evaluate(key) for key in node.keys]
        if not isinstance(subject, Mapping) or not all(self.contains(subject, key) for key in keys):
            return False
        others = (key for key in self.iterate(subject) if key not in keys) if node.rest else ()
        rest = self.stage.allocated({key: self.item(subject, key) for key in others})
        patterns = [*node.patterns, ast.MatchAs(None, node.rest)]
        return self._each_matches(patterns, [*(self.item(subject, key) for key in keys), rest])

    def _MatchClass(self, node: ast.MatchClass, subject: Any) -> Any:
        kind = self.evaluate(node.cls)
        if not issubclass(python_type(subject), kind):
            return False
        names = getattr(kind, "__match_args__", (None,) if issubclass(kind, _SELF_MATCHING) else ())
        if len(node.patterns) > len(names):
            raise TypeError(f"{kind.__name__}() accepts {len(names)} positional sub-patterns")
        missing = object()
        items = [
            subject if name is None else self.call(getattr, (subject, name, missing))
            for name in (*names[: len(node.patterns)], *node.kwd_attrs)
        ]
        if any(item is missing for item in items):
            return False
        return self._each_matches([*node.patterns, *node.kwd_patterns], items)
