"""Whole programs: their themes, their inputs, and what the oracle says that they give."""

from dataclasses import dataclass

import numpy as np

from random_programs import control as c
from random_programs import expressions as e
from random_programs import library
from random_programs import quantized as q
from random_programs.library import FLOATS, INTEGERS
from random_programs.reference import FORMATS, MARGIN, Tensor, Undecided
from random_programs.writer import OPEN, Type, Writer, spelled

_ARITHMETIC = (e.unary, e.binary, e.binary, e.unary, e.binary, e.select, e.cast, e.outer, e.reduced, e.normalized)
_VIEWS = (e.transpose, e.reshape, e.sliced, e.indexed, e.broadcast, e.moved, e.joined, e.padded, e.stencil)
_OTHERS = (e.gathered, e.scattered, e.ordered, e.masked, e.made, e.product, e.product, e.applied, e.reduced)
_TRANSFORMS = (c.gradient, c.mapped, c.gradient, c.mapped, c.tangent, c.called, c.stacked, c.uneven)
_EVERYDAY = (*_ARITHMETIC, *_VIEWS, *_OTHERS)
_WRITES = (c.assignment, c.write, c.update, c.exchange, c.handover)
_CONTROL = (c.assignment, *_WRITES, c.branch, c.loop, c.loop, c.branch, c.loop, c.departure, c.departure, c.assertion)
# A program that has this input fails at its very end if the input has this value, which no random one has.
FUSE, BLOWN = "fuse", 77
_WIDE = ("float32", "float32", "float32", "float64")
_AWKWARD = (3, 2, 5, 8, 17, 4, 16, 33, 7, 12, 40, 70, 1)


@dataclass(frozen=True)
class Theme:
    """A program that could use everything would seldom use any one thing twice, which is when it goes wrong."""

    forms: tuple
    statements: tuple
    dtypes: tuple
    # Each of a program's few sizes comes from one of these, in order: at lowered thresholds, and at the real ones.
    sizes: tuple
    large_sizes: tuple
    ranks: tuple
    # One of these makes the first result, if it can.
    openings: tuple = ()
    # What its functions mostly consist of.
    cores: tuple = ()


_TALL = ((300, 1030, 2100, 4500), (3, 8, 17, 33), (2, 5, 64))
THEMES = {
    "tensors": Theme(_EVERYDAY, _WRITES, _WIDE, (_AWKWARD, _AWKWARD, (*_AWKWARD, 0)), _TALL, (2, 1, 3, 2, 3, 4, 0)),
    "dtypes": Theme(
        (*_EVERYDAY, *[e.cast] * 5, *[e.narrow_product] * 4, c.mapped),
        (*_WRITES, c.branch, c.loop),
        (*INTEGERS, *FLOATS, "bool_", "float16", "bfloat16"),
        (_AWKWARD, _AWKWARD, (*_AWKWARD, 0)),
        _TALL,
        (1, 2, 2, 3, 0),
    ),
    "control": Theme(
        (*_EVERYDAY, *_ARITHMETIC, e.stencil, c.called, c.stacked, c.uneven, c.uneven, *[c.delayed] * 3),
        _CONTROL,
        (*_WIDE, "int32"),
        (_AWKWARD[:7],) * 3,
        ((40, 64, 130), (33, 48), (3, 9)),
        (1, 2, 2, 0),
    ),
    "state": Theme(
        (*_ARITHMETIC, e.indexed, e.gathered, e.sliced, e.scattered, c.called),
        (*[c.cached] * 6, c.update, c.write, c.assignment, c.handover, c.branch, c.loop, c.loop, c.assertion),
        ("float32", "float32", "float64", "int32", "float16", "int8"),
        ((9, 17, 33), (2, 3, 8), (4, 5, 1)),
        ((70, 300), (3, 8), (16, 5)),
        (3, 2, 3, 1, 4),
    ),
    "transforms": Theme(
        (*_EVERYDAY, *_ARITHMETIC, *_TRANSFORMS),
        _CONTROL,
        _WIDE,
        ((3, 2, 5, 9, 17), (2, 3, 4, 8), (3, 4, 1, 0, 11)),
        ((3, 9, 70), (3, 64, 130), (2, 4)),
        (2, 1, 2, 3),
        _TRANSFORMS,
    ),
    "lanes": Theme(
        (*_ARITHMETIC, e.indexed, e.gathered, e.moved, c.gradient, c.called),
        _CONTROL,
        _WIDE,
        ((5, 9, 13), (2, 3), (1, 2)),
        ((33, 70), (2, 3), (1, 2)),
        (1, 2),
        (c.mapped,),
    ),
    "networks": Theme(
        (*_ARITHMETIC, *_ARITHMETIC, *_VIEWS, *_OTHERS, *[e.narrow_product] * 3, c.iterated, c.stacked, c.delayed),
        (c.assignment, c.update, c.update, c.loop, c.write),
        ("float32",) * 7 + ("float64", "float16", "bfloat16", "int32"),
        ((8, 12, 16, 6, 32), (4, 8, 16, 20, 5), (4, 6, 9, 16)),
        ((256, 384, 510, 192), (32, 48, 64), (10, 16, 40)),
        (2, 2, 2, 3),
        (c.layers, c.recurrent, c.iterated, c.mapped, *[c.gradient] * 5),
        (c.layers, c.layers, c.recurrent),
    ),
    "stacks": Theme(
        (*_EVERYDAY, *_ARITHMETIC, c.called),
        (c.assignment, c.write, c.cached, c.update, c.branch, c.loop, c.assertion),
        _WIDE,
        ((8, 3, 12, 6, 17), (4, 8, 16, 5), (4, 6, 9, 16)),
        ((64, 130), (32, 48), (10, 40)),
        (2, 2, 3),
        (*[c.repeated] * 6, c.gradient, c.mapped),
        (c.repeated,),
    ),
    "images": Theme(
        (*_ARITHMETIC, *[e.convolved] * 4, *[e.pooled] * 3, e.padded, e.joined, e.sliced, e.transpose, e.reshape),
        (c.assignment, c.update, c.write),
        ("float32",) * 5 + ("float64",),
        ((2, 1, 3, 4), (16, 3, 32, 8, 18, 16), (4, 3, 2, 2, 5), (4, 3, 2, 6, 1, 7)),
        ((2, 8, 4), (16, 32, 24), (8, 12), (8, 14)),
        (4,),
        (e.convolved, c.blocks, c.blocks, c.gradient, c.gradient),
        (c.blocks, e.convolved, e.pooled),
    ),
    "stencils": Theme(
        (*[e.neighbours] * 6, *[e.depthwise] * 4, e.unary, e.binary, e.cast, e.normalized, e.pooled, *_VIEWS),
        (c.assignment, c.update, c.write, c.branch, c.loop),
        (*_WIDE, *_WIDE, "float16", "bfloat16", "int8", "bool_"),
        ((1, 1, 2), (2, 3, 1), (70, 97, 64, 130), (5, 8, 4, 3, 17)),
        ((1, 2), (3, 2), (130, 47), (40, 67)),
        (4,),
        (e.neighbours, e.neighbours, e.depthwise, e.depthwise, c.gradient, c.iterated),
        (e.neighbours, e.depthwise, e.depthwise),
    ),
    "quantized": Theme(
        (
            *_ARITHMETIC,
            *_VIEWS,
            *[q.dense] * 14,
            *[q.looked_up] * 3,
            *[q.convolved] * 2,
            c.called,
            c.iterated,
            c.mapped,
        ),
        (c.assignment, c.update, c.branch, c.loop, c.loop),
        ("float32",),
        ((1, 2, 3, 5, 9, 14), (64, 96, 40, 67, 32, 3, 1), (32, 64, 17)),
        ((1, 3, 4, 14, 30), (512, 288, 200, 544), (64, 96)),
        (2, 2, 2, 3),
        (q.dense, q.dense, q.looked_up, q.convolved, c.gradient, c.gradient, c.mapped, c.called, c.iterated, c.uneven),
        (q.dense, q.dense, q.looked_up),
    ),
}


@dataclass(frozen=True)
class Call:
    inputs: list
    # What is returned, and then each Parameter.
    expected: list


@dataclass(frozen=True)
class Program:
    source: str
    inputs: tuple
    parameters: tuple
    open_sizes: tuple
    data_seed: int
    # "grid" makes sums exact and ties common, and "extreme" adds NaN, infinities and the ends of each integer type.
    data: str
    quantized: tuple = ()

    def __str__(self):
        types = ", ".join(f"{name}: {t}" for name, t in (*self.inputs, *self.parameters, *self.quantized))
        sizes = f"; {OPEN} = {self.open_sizes}" * any(OPEN in t.shape for _, t in self.inputs)
        return f"# {types}\n# {self.data} data, seed {self.data_seed}{sizes}\n{self.source}"

    def _array(self, random, t, open_size):
        dtype, shape = getattr(library.ms, t.dtype), [open_size if size == OPEN else size for size in t.shape]
        if t.dtype == "bool_":
            return np.asarray(random.random(shape) < 0.5)
        if not t.is_float:
            array, ends = random.integers(-5, 9, shape), [np.iinfo(dtype).min, np.iinfo(dtype).max]
        else:
            array = random.integers(-6, 7, shape) / 4 if self.data == "grid" else random.standard_normal(shape)
            ends = [np.nan, np.inf, -np.inf, -0.0]
        array = np.array(array).astype(dtype)
        if self.data == "extreme" and array.size > 2:
            array.flat[random.integers(array.size, size=2)] = random.choice(np.array(ends, dtype), 2)
        return array

    def initial_parameters(self):
        random = np.random.default_rng([self.data_seed, 0])
        return {name: self._array(random, t, 0) for name, t in self.parameters}

    def quantized_weights(self):
        """For each name: the weight's width, its full values, and those that its codes stand for."""
        random = np.random.default_rng([self.data_seed, 2])
        return {name: (f"int{each.bits}", *each.values(random)) for name, each in self.quantized}

    def calls(self):
        """Two in a row, as far as they have answers. The second finds the memory and Parameters that the first left."""
        parameters = {name: Tensor(x, x.dtype) for name, x in self.initial_parameters().items()}
        names = {"ms": library.ms, "ops": library.ops, **parameters}
        names |= {name: Tensor(x, x.dtype) for name, (_, _, x) in self.quantized_weights().items()}
        exec(self.source, names)
        random, calls = np.random.default_rng([self.data_seed, 1]), []
        for open_size in self.open_sizes:
            inputs = [self._array(random, t, open_size) for _, t in self.inputs]
            try:
                with np.errstate(all="ignore"):
                    results = names["program"](*(Tensor(x, x.dtype) for x in inputs))
            except Undecided:
                break
            expected = [Tensor(x.data, x.dtype, x.error) for x in (*results, *parameters.values())]
            if not calls and not all(map(_is_telling, expected)):
                break
            calls.append(Call(inputs, expected))
        return calls


def _is_telling(x):
    """Whether most elements are held to a small part of the tensor's scale."""
    scale = np.abs(x.data[np.isfinite(x.data)].astype(float)).max(initial=1e-3)
    share = 0.2 if x.dtype in FORMATS and x.dtype.itemsize == 2 else 0.01
    return 2 * np.count_nonzero(MARGIN * x.error <= share * scale) >= x.data.size


def _with_open_size(w):
    """The inputs, and the lines that define the open size: as that of an input, or from the data."""
    inputs = w.functions[0].params
    if not w.chance(3):
        return {"sized": Type("int32", (OPEN,)), **inputs}, [f"{OPEN} = sized.shape[0]"]
    lines = [f"{OPEN} = {w.open_size} - int(cut % {min(w.open_size + 1, 4)})"]
    for name, t in inputs.items():
        if OPEN in t.shape:
            cut = f"{name}[{', '.join(f':{OPEN}' if size == OPEN else ':' for size in t.shape)}]"
            # mscc cannot see that each slice has this size, and refuses a recursion whose result might vary in size.
            lines.append(f"{name} = {cut}" + f".reshape({spelled(t.shape)})" * w.has_call)
    fixed = {name: t.shaped(*(w.open_size if x == OPEN else x for x in t.shape)) for name, t in inputs.items()}
    return {"cut": Type("int32", ()), **fixed}, lines


def write_program(draw, themes, *, is_large):
    w = Writer(draw)
    data_seed = w.pick(range(99)) * 99 + w.pick(range(99))
    theme = THEMES[w.pick(themes)]
    w.forms, w.statements, w.largest = theme.forms, theme.statements, 70_000 if is_large else 3000
    w.cores = theme.cores
    w.dtypes = [w.pick(theme.dtypes) for _ in range(1 if theme.openings else 2)]
    w.sizes = [w.pick(sizes) for sizes in (theme.large_sizes if is_large else theme.sizes)]
    open_sizes = (0, 0)
    if w.chance(2 if theme.openings else 4):
        w.open_size, w.sizes[0] = w.sizes[0], OPEN
        open_sizes = (w.open_size, w.pick((w.open_size + 3, w.open_size // 2, 1, 0)))
    for _ in range(2):
        sizes = w.sizes if theme.openings else w.shuffled([*w.sizes, w.sizes[-1]])
        w.shapes.append(tuple(sizes[: w.pick(theme.ranks)]))

    w.fuel, t = w.pick(range(1, 10)), w.some_type()
    opening = w.pick(theme.openings)(w, t) if theme.openings else None
    w.let(t, opening or f"{w.computed(t)}.copy()")
    for _ in range(w.pick(range(3 if theme.openings else 4))):
        w.fuel = w.pick(range(1, 5))
        if w.chance(4):
            w.unused[w.computed(w.some_type())] = None
        else:
            w.statement()

    names = list(w.variables(own=True))
    results = [name for name in names if name in w.unused or w.chance(1)] or names[:1]
    inputs, opening_lines = _with_open_size(w) if w.open_size else (w.functions[0].params, [])
    if w.parameters and w.chance(6):
        inputs = {**inputs, FUSE: Type("int32", ())}
        w.line(f"assert {FUSE} != {BLOWN}")
    lines = [
        f"def program({', '.join(inputs)}):",
        *(f"    {line}" for line in opening_lines),
        *w.lines,
        f"    return {spelled(results)}\n",
    ]
    # Which of its terms meet an infinity is open to a derivative.
    data = w.pick(("grid", "normal", "grid", "normal", *["extreme"] * (not w.has_derivative)))
    inputs, parameters, quantized = (tuple(each.items()) for each in (inputs, w.parameters, w.quantized))
    return Program("\n".join(lines), inputs, parameters, open_sizes, data_seed, data, quantized)
