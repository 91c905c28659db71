"""The interpreter runs a function's syntax tree over real Python objects. It is made of parts that have one job each.

A part declares the others that it needs as annotations of its class, and `Interpreter` fills those in:

    class Assignments:
        stage: Stage
        expressions: Expressions

The parts call one another in cycles, as Python's own semantics do: an operator may call a method, whose body has
operators. Only the stand-ins for built-in functions get the whole interpreter.
"""

from __future__ import annotations

import functools
import inspect

from mscc.staging.control_flow.cleanup import stage_landing_pad
from mscc.staging.interpreter.assignments import Assignments
from mscc.staging.interpreter.attributes import Attributes
from mscc.staging.interpreter.call_stack import CallStack
from mscc.staging.interpreter.calls import Calls
from mscc.staging.interpreter.classes import Classes
from mscc.staging.interpreter.comprehensions import Comprehensions
from mscc.staging.interpreter.container_methods import ContainerMethods
from mscc.staging.interpreter.exceptions import Exceptions
from mscc.staging.interpreter.expressions import Expressions
from mscc.staging.interpreter.fallback import Fallback
from mscc.staging.interpreter.formatting import Formatting
from mscc.staging.interpreter.functions import Functions
from mscc.staging.interpreter.generators import Generators
from mscc.staging.interpreter.heap import Heap
from mscc.staging.interpreter.iteration import Iteration
from mscc.staging.interpreter.loop_statements import LoopStatements
from mscc.staging.interpreter.matching import Matching
from mscc.staging.interpreter.memoization import Memoization
from mscc.staging.interpreter.native_calls import NativeCalls
from mscc.staging.interpreter.numpy_calls import NumpyCalls
from mscc.staging.interpreter.operators import Operators
from mscc.staging.interpreter.paths import Paths
from mscc.staging.interpreter.statements import Statements
from mscc.staging.interpreter.subscripts import Subscripts
from mscc.staging.state.stage import Stage


class Interpreter:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        # These handle syntax nodes.
        self.statements = Statements()
        self.expressions = Expressions()
        self.assignments = Assignments()
        self.comprehensions = Comprehensions()
        self.loops = LoopStatements()
        self.matching = Matching()
        self.exceptions = Exceptions()
        self.generators = Generators()
        # These implement Python's object protocols.
        self.attributes = Attributes()
        self.subscripts = Subscripts()
        self.operators = Operators()
        self.iteration = Iteration()
        self.formatting = Formatting()
        # `calls` dispatches each call to one of the others.
        self.calls = Calls()
        self.functions = Functions()
        self.classes = Classes()
        self.containers = ContainerMethods()
        self.memoization = Memoization()
        self.native = NativeCalls()
        self.numpy = NumpyCalls()
        self.fallback = Fallback()
        # All the rest build on these.
        self.stack = CallStack()
        self.paths = Paths()
        self.heap = Heap()

        parts = {type(part).__name__: part for part in (self, *vars(self).values())}
        for part in parts.values():
            for name, kind in inspect.get_annotations(type(part)).items():
                setattr(part, name, parts[kind])
        stage.interpret = self.calls.call_from_library
        stage.before_raise = functools.partial(stage_landing_pad, stage)
