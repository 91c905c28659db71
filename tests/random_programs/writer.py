"""Writes a well-typed program as Python source, from the types that it wants down to its inputs.

Every choice is a draw from Hypothesis, in which the first option is the simplest, so a failing program shrinks.
"""

import functools
import math
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from hypothesis import strategies as st

# The size that is given at run time.
OPEN = "n"


class Type(NamedTuple):
    dtype: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return "float" in self.dtype

    @property
    def is_wide_float(self):
        return self.dtype in ("float32", "float64")

    def shaped(self, *shape):
        return Type(self.dtype, shape)

    def of(self, dtype):
        return Type(dtype, self.shape)

    def resized(self, axis, *sizes):
        return self.shaped(*self.shape[:axis], *sizes, *self.shape[axis + 1 :])

    def inserted(self, axis, size):
        return self.shaped(*self.shape[:axis], size, *self.shape[axis:])

    def __str__(self):
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def spelled(items):
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


@dataclass
class Function:
    """One that is being written. A value that it lacks may become another of its parameters."""

    params: dict = field(default_factory=dict)
    result: Type | None = None
    may_grow: bool = True
    # How many times each new parameter will be repeated by `vmap`.
    examples: int = 1


_draws = functools.cache(lambda count: st.integers(0, count - 1))


class Writer:
    def __init__(self, draw):
        self._draw, self._focus = draw, None
        self.lines, self.indent, self.names = [], 1, 0
        self.functions, self.parameters = [Function()], {}
        # For each open block, its variables and the function that it belongs to.
        self.blocks = [({}, self.functions[0])]
        self.unused, self.counters = {}, []
        # These are no variables, so nothing writes them.
        self.quantized = {}
        self.has_derivative = self.has_call = self.in_loop = False
        # How often the current line may run, which bounds the oracle's time.
        self.repeats = 1
        # These are set by the program's theme.
        self.forms = self.statements = self.cores = self.dtypes = self.sizes = ()
        self.shapes = []
        self.fuel = self.largest = self.open_size = 0

    def pick(self, options):
        return options[self._draw(_draws(len(options)))] if len(options) > 1 else options[0]

    def chance(self, tenths):
        return self.pick(range(10)) >= 10 - tenths

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.pick(range(len(items)))) for _ in range(len(items))]

    def count(self, shape):
        return math.prod(self.open_size if size == OPEN else max(size, 1) for size in shape)

    def fits(self, *types):
        examples = math.prod(function.examples for function in self.functions)
        return all(t.rank <= 5 and self.count(t.shape) * examples <= self.largest for t in types)

    def some_type(self):
        t = Type(self.pick(self.dtypes), self.pick(self.shapes))
        while t.shape and not self.fits(t):
            t = t.shaped(*t.shape[1:])
        return t

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def declare(self, t, name=None):
        name = name or self.fresh("v")
        self.blocks[-1][0][name] = t
        self.unused[name] = None
        return name

    def let(self, t, expression):
        name = self.declare(t)
        self.line(f"{name} = {expression}")
        return name

    def variables(self, *, own=False):
        """The latest first. Only its `own` may be assigned by a function."""
        found = {} if own else self.parameters | {k: t for each in self.functions for k, t in each.params.items()}
        for names, function in self.blocks:
            found |= names if function is self.functions[-1] or not own else {}
        return dict(reversed(found.items()))

    def use(self, name):
        self.unused.pop(name, None)
        return name

    def leaf(self, t):
        known = self.variables()
        if known.get(self._focus) == t:
            name, self._focus = self._focus, None
            return self.use(name)
        if (same := [name for name, other in known.items() if other == t]) and not self.chance(2):
            return self.use(self.pick(same[:6]))
        if (alike := [name for name, other in known.items() if other.shape == t.shape]) and self.chance(3):
            if known[name := self.pick(alike[:6])] != t:
                return self.use(self.let(t, f"{self.use(name)}.astype(ms.{t.dtype})"))
        return self.given(t)

    def given(self, t):
        """A new input, Parameter, or parameter of the function that is being written."""
        if self.functions[-1].may_grow and len(self.functions) > 1 and not self.chance(3):
            holder, prefix = self.functions[-1].params, "a"
        elif OPEN not in t.shape and self.chance(3):
            holder, prefix = self.parameters, "p"
        else:
            holder, prefix = self.functions[0].params, "x"
        holder[name := self.fresh(prefix)] = t
        return name

    def value(self, t):
        """The name of a variable of this type, which may take some lines to compute."""
        return self.computed(t) if self.fuel > 0 and not self.chance(2) else self.leaf(t)

    def computed(self, t, forms=None):
        self.fuel -= 1
        for _ in range(6):
            if expression := self.pick(forms or self.forms)(self, t):
                return self.use(self.let(t, expression))
        return self.leaf(t)

    def following(self, name, t, forms=None):
        """A variable that is computed from this one, if some form has use for it."""
        self._focus = name
        return self.computed(t, forms)

    def values(self, *types):
        """Any of them may be the one that takes most of the fuel."""
        names = {at: self.value(types[at]) for at in self.shuffled(range(len(types)))}
        return [names[at] for at in range(len(types))]

    @contextmanager
    def spending(self, most):
        """Keeps the rest of the fuel for later."""
        kept = max(self.fuel - most, 0)
        self.fuel -= kept
        yield
        self.fuel = max(self.fuel, 0) + kept

    @contextmanager
    def block(self, header, *, trips=1, counter=None):
        self.line(header)
        saved = self.indent, self.repeats, self.counters, self.in_loop
        self.indent, self.repeats = self.indent + 1, self.repeats * max(trips, 1)
        if counter:
            self.counters, self.in_loop = [*self.counters, counter], True
        self.blocks.append(({}, self.functions[-1]))
        yield
        self.blocks.pop()
        self.indent, self.repeats, self.counters, self.in_loop = saved

    @contextmanager
    def function(self, function, *, trips=1):
        name, position = self.fresh("f"), len(self.lines)
        self.functions.append(function)
        with self.block("", trips=trips), self.spending(max(self.fuel - 1, 2)):
            self.in_loop = False
            yield name
        self.functions.pop()
        self.lines[position] += f"def {name}({', '.join(function.params)}):"

    def statement(self):
        """Writes one that changes a variable of the current function, of which there must be some."""
        with self.spending(self.pick((1, 2, 3, 5))):
            while not self.pick(self.statements)(self):
                pass
