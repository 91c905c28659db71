"""Statements are executed by a method for each kind of syntax node."""

from __future__ import annotations

import ast
import importlib
import sys
from collections.abc import Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.staging.errors import Refusal, is_from_program, mark_deliberate, places_of
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.interpreter.expressions import BINARY_OPERATORS
from mscc.staging.objects.stand_ins import UNBOUND
from mscc.staging.state.regions import note_region
from mscc.staging.state.stage import Stage
from mscc.tensors.trace import NeedsRunTime, eagerly

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.exceptions import Exceptions
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.functions import Functions
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.loop_statements import LoopStatements
    from mscc.staging.interpreter.matching import Matching
    from mscc.staging.interpreter.operators import Operators
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

# A library that runs more than this in one call is computing, and Python does that faster than staging.
_MAX_FOREIGN_STATEMENTS = 50_000
_HARMLESS_IMPORTS = {*sys.stdlib_module_names, "mindspore", "mscc", "numpy", "scipy"} - {"antigravity", "this"}


class Statements:
    stage: Stage
    assignments: Assignments
    attributes: Attributes
    calls: Calls
    exceptions: Exceptions
    expressions: Expressions
    fallback: Fallback
    functions: Functions
    heap: Heap
    loops: LoopStatements
    matching: Matching
    operators: Operators
    paths: Paths
    stack: CallStack
    subscripts: Subscripts

    def block(self, statements: Sequence[ast.stmt]) -> None:
        frame, outer = self.stack.frame, self.stack.frame.node
        for position, statement in enumerate(statements):
            if any(flag.get() is True for flag in frame.exits()):
                return
            self.stack.point_at(statement)
            if frame.inlining is not None:
                frame.inlining.statements += 1
                if frame.inlining.statements > _MAX_FOREIGN_STATEMENTS:
                    self.stage.abandon_inlining()
            try:
                if any(flag.get() is not False for flag in frame.exits()):
                    self.paths.unless(frame.exits(), lambda: self.block(statements[position:]))  # noqa: B023
                    return
                self._execute(statement)
            except BaseException as error:
                if not is_from_program(error):
                    raise
                places, here = places_of(error), self.stage.builder.location
                if isinstance(error, Refusal | NeedsRunTime) and not places:
                    self.stage.abandon_inlining()
                note_region(error, self.stage.region)
                if here is not None and vars(error).get("_mscc_frame") != id(frame):
                    vars(error)["_mscc_frame"] = id(frame)
                    places.append(here)
                raise
            finally:
                frame.node = outer

    def _execute(self, node: ast.stmt) -> None:
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Refusal(f"a `{type(node).__name__}` statement cannot be compiled")
        method(node)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr) -> None:
        self.expressions.evaluate(node.value)

    def _Return(self, node: ast.Return) -> None:
        self.stage.store(self.stack.frame.result, node.value and self.expressions.evaluate(node.value))
        self.stage.store(self.stack.frame.returned, True)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.expressions.evaluate(node.value)
        for target in node.targets:
            self.assignments.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assignments.assign(node.target, self.expressions.evaluate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            return self.operators.binary(
                BINARY_OPERATORS[type(node.op)], old, self.expressions.evaluate(node.value), in_place=True
            )

        target = node.target
        if isinstance(target, ast.Name):
            self.assignments.assign(target, updated(self.expressions.evaluate(target)))
        elif isinstance(target, ast.Attribute):
            holder = self.expressions.evaluate(target.value)
            self.attributes.set(holder, target.attr, updated(self.attributes.get(holder, target.attr)))
        else:
            holder, index = self.expressions.evaluate(target.value), self.expressions.evaluate(target.slice)
            self.subscripts.set(holder, index, updated(self.subscripts.get(holder, index)))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.expressions.evaluate(target)
            self.assignments.assign(target, UNBOUND)

    def _If(self, node: ast.If) -> None:
        self.paths.branch(
            self.expressions.condition(node.test), lambda: self.block(node.body), lambda: self.block(node.orelse)
        )

    def _Break(self, node: ast.Break) -> None:
        self.stage.store(self.stack.frame.loops[-1].broke, True)

    def _Continue(self, node: ast.Continue) -> None:
        self.stage.store(self.stack.frame.loops[-1].continued, True)

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            raise mark_deliberate(AssertionError(*([self.expressions.evaluate(node.msg)] if node.msg else ())))

        if __debug__:
            self.paths.branch(self.expressions.condition(node.test), lambda: None, fail)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.expressions.evaluate(decorator) for decorator in node.decorator_list]
        function: Any = self.functions.make(node)
        for decorator in reversed(decorators):
            function = self.calls.call(decorator, (function,))
        self.assignments.assign_name(node.name, function)

    def _ClassDef(self, node: ast.ClassDef) -> None:
        maker = self.functions.make(node)
        # Only its body runs now, and not its methods.
        body = [maker.__code__, *(each for each in maker.__code__.co_consts if isinstance(each, CodeType))]
        analysis = EffectAnalysis(self.stage)
        if not analysis.is_safe(callees=[maker], code=body):
            raise Refusal("the body of this class is not known to be free of effects; define the class outside")
        self.assignments.assign_name(node.name, self.stage.allocated(self.heap.journalled(analysis.objects(), maker)))

    def _import(self, name: str, names: Sequence[str] = (), level: int = 0) -> Any:
        """Do what `__import__` does. A first import may have any effect, so an arm that is not taken makes none."""
        whole = importlib.util.resolve_name(
            "." * level + name, self.stack.frame.function.__globals__.get("__package__")
        )
        stage = self.stage
        is_certain = whole in sys.modules or (
            stage.region is stage.root and not any(op.operator is p.fail for op in stage.root.block.walk())
        )
        if not (is_certain or whole.partition(".")[0] in _HARMLESS_IMPORTS):
            reason = f"`{whole}` is first imported under a run-time condition"
            return self.fallback.at_run_time(__import__, (whole, None, None, tuple(names)), {}, reason, is_effect=True)
        with eagerly():  # What a module makes at its first import is no part of this function.
            return __import__(whole, None, None, names)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top, *rest = alias.name.split(".")
            self.assignments.assign_name(
                alias.asname or top, self._import(alias.name, ["__name__"] if alias.asname and rest else ())
            )

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._import(node.module or "", [each.name for each in node.names], node.level)
        for alias in node.names:
            self.assignments.assign_name(alias.asname or alias.name, self.attributes.get(module, alias.name))

    def _For(self, node: ast.For) -> None:
        self.loops.execute_for(node)

    def _While(self, node: ast.While) -> None:
        self.loops.execute_while(node)

    def _Match(self, node: ast.Match) -> None:
        self.matching.execute_match(node)

    def _Raise(self, node: ast.Raise) -> None:
        self.exceptions.execute_raise(node)

    def _Try(self, node: ast.Try) -> None:
        self.exceptions.execute_try(node)

    def _With(self, node: ast.With) -> None:
        self.exceptions.execute_with(node)

    def return_none(self) -> None:
        self._Return(ast.Return(None))
