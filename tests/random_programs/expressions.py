"""The ways to compute a tensor. Each takes the type that is wanted, and gives None if it cannot make that."""

from random_programs.writer import OPEN, Type, spelled

_ON_FLOATS = (
    *("ops.tanh({0})", "ops.relu({0})", "{0} * 0.75", "-{0}", "ops.sigmoid({0})", "ops.sin({0})", "ops.cos({0})"),
    *("ops.abs({0})", "ops.exp(ops.sin({0}))", "ops.log({0} * {0} + 0.5)", "ops.sqrt(ops.abs({0}) + 0.25)"),
    *("ops.erf({0})", "ops.atan({0})", "ops.expm1(ops.tanh({0}))", "ops.log1p(ops.sigmoid({0}))", "{0} + 1.25"),
    *("{0} * ops.sigmoid({0})", "{0} / 3", "ops.floor({0})", "ops.round({0} * 2)", "ops.sign({0})"),
    *("ops.stop_gradient({0}) * {0}", "{0} * 1 - 0", "{0} * 0", "ops.relu({0})"),
)
_ON_INTEGERS = ("{0} + 3", "-{0}", "{0} * 37", "{0} % 5", "{0} // 3", "ops.abs({0})", "-{0} - 1", "{0} & 6", "{0} * 0")
_ON_NUMBERS = ("{0} + {1}", "{0} * {1}", "{0} - {1}", "ops.maximum({0}, {1})", "ops.minimum({0}, {1})")
_ON_TWO_FLOATS = (*_ON_NUMBERS, "{0} * 0.5 + {1}", "{0} * {1}", "{0} / ({1} * {1} + 1)", "ops.tanh({0} + {1})")
_ON_BITS = ("{0} & {1}", "{0} | {1}", "{0} ^ {1}")
_ON_TWO_INTEGERS = (*_ON_NUMBERS, *_ON_BITS, "{0} // {1}", "{0} % {1}")


def _by_kind(t, floats, integers, bools):
    return floats if t.is_float else bools if t.dtype == "bool_" else integers


def _as(t, expression):
    """Sums of integers widen."""
    return expression if t.is_float else f"{expression}.astype(ms.{t.dtype})"


def _fixed_axis(w, t, least=0):
    axes = [axis for axis, size in enumerate(t.shape) if size != OPEN and size >= least]
    return w.pick(axes) if axes else None


def narrower(w, t):
    """A type that broadcasts to this one."""
    if not w.chance(5):
        return t
    return t.shaped(*(1 if w.chance(4) else size for size in t.shape[w.pick((0, 0, *range(t.rank + 1))) :]))


def subscript(axis, text):
    return f"[{':, ' * axis}{text}]"


def window(w, size):
    """A slice of `size` elements, and the length of an axis that has them."""
    step, before, after = w.pick((1, 1, 2, -1, 3, -2)), w.pick((0, 1, 2)), w.pick((1, 0, 3))
    span = max((size - 1) * abs(step) + 1, 0)
    ends = (before, before + span) if step > 0 else (-after - 1, -after - 1 - span)
    return f"{ends[0]}:{ends[1]}:{step}", before + span + after


def position(w, size):
    """An index into an axis of this size."""
    if w.counters and not w.chance(2):
        return f"{w.pick(w.counters[::-1])} % {size}"
    return f"{w.leaf(Type('int32', ()))} % {size}" if w.chance(4) else str(w.pick((0, -1, size // 2)))


def unary(w, t):
    return w.pick(_by_kind(t, _ON_FLOATS, _ON_INTEGERS, ["~{0}"])).format(w.value(t))


def binary(w, t):
    operands = w.shuffled(w.values(t, narrower(w, t)))
    return w.pick(_by_kind(t, _ON_TWO_FLOATS, _ON_TWO_INTEGERS, _ON_BITS)).format(*operands)


def outer(w, t):
    if t.rank >= 2 and t.dtype != "bool_":
        first, second = w.shuffled(range(t.rank))[:2]
        return w.pick(_ON_NUMBERS).format(*w.values(t.resized(first, 1), t.resized(second, 1)))


def select(w, t):
    return "ops.where({}, {}, {})".format(*w.values(narrower(w, t).of("bool_"), t, narrower(w, t)))


def cast(w, t):
    source = t.of(w.pick([dtype for dtype in (*w.dtypes, "float32", "int32") if dtype != t.dtype]))
    if t.dtype == "bool_":
        a, b = w.values(source, narrower(w, source))
        return f"{a} {w.pick(('>', '<=', '==', '<', '>=', '!='))} {b}"
    return f"{w.value(source)}.astype(ms.{t.dtype})"


def made(w, t):
    if w.counters and t.dtype in ("float32", "float64", "int64"):
        return f"{w.value(t)} + {w.pick(w.counters)} % 3"
    if t.rank and w.chance(6):
        return f"ops.broadcast_to((ops.arange({t.shape[-1]}) % 5).astype(ms.{t.dtype}), {spelled(t.shape)})"
    return f"ops.full({spelled(t.shape)}, {w.pick((1, 0))}, dtype=ms.{t.dtype})"


def broadcast(w, t):
    if (source := narrower(w, t)) != t:
        return f"ops.broadcast_to({w.value(source)}, {spelled(t.shape)})"


def transpose(w, t):
    if t.rank >= 2:
        order = w.shuffled(range(t.rank)[::-1])
        source = t.shaped(*(t.shape[order.index(axis)] for axis in range(t.rank)))
        return f"{w.value(source)}.transpose({spelled(order)})"


def reshape(w, t):
    source, axis = t.shaped(*w.shuffled(t.shape)), _fixed_axis(w, t, 2)
    if axis is not None and w.chance(7):
        size = t.shape[axis]
        if axis and t.shape[axis - 1] != OPEN and w.chance(5):
            source = t.resized(axis).resized(axis - 1, t.shape[axis - 1] * size)
        else:
            factor = w.pick([factor for factor in range(1, min(size, 40) + 1) if size % factor == 0])
            source = t.resized(axis, factor, size // factor)
    if source != t and w.fits(source):
        return f"{w.value(source)}.reshape({spelled(t.shape)})"


def sliced(w, t):
    if (axis := _fixed_axis(w, t)) is not None:
        text, length = window(w, t.shape[axis])
        if w.counters and w.chance(4):
            start, length = f"{w.pick(w.counters)} % 3", t.shape[axis] + 2
            text = f"{start} : {start} + {t.shape[axis]}"
        if w.fits(source := t.resized(axis, length)):
            return w.value(source) + subscript(axis, text)


def indexed(w, t):
    axis, size = w.pick(range(t.rank + 1)), w.pick((3, 2, 9))
    if w.fits(source := t.inserted(axis, size)):
        return w.value(source) + subscript(axis, position(w, size))


def moved(w, t):
    if t.rank:
        axis, x = w.pick(range(t.rank)), w.value(t)
        shifted = f"ops.cat(({x}, {w.leaf(t.resized(axis, 1))}), {axis}){subscript(axis, '1:')}"
        forms = [f"ops.flip({x}, ({axis},))", f"ops.roll({x}, {w.pick((1, -2))}, {axis})", shifted]
        return w.pick(forms + [f"ops.tril({x}, {w.pick((0, -1, 2))})"] * (t.rank >= 2))


def joined(w, t):
    if (axis := _fixed_axis(w, t, 1)) is not None:
        size = t.shape[axis]
        if size <= 3 and w.chance(5):
            return f"ops.stack({spelled(w.values(*[t.resized(axis)] * size))}, {axis})"
        if size % 2 == 0 and w.chance(2):
            return f"ops.tile({w.value(t.resized(axis, size // 2))}, {tuple(1 + (at == axis) for at in range(t.rank))})"
        first = w.pick((size // 2, 1, size - 1, 0))
        return f"ops.cat({spelled(w.values(t.resized(axis, first), t.resized(axis, size - first)))}, {axis})"


def padded(w, t):
    widths, source = [], t
    for axis in range(t.rank)[::-1][: w.pick((2, 1, 3))]:
        pair = w.pick(((1, 1), (0, 0), (0, 1), (2, 0))) if t.shape[axis] != OPEN and t.shape[axis] > 2 else (0, 0)
        widths += pair
        source = source.resized(axis, t.shape[axis] - sum(pair)) if any(pair) else source
    if any(widths):
        return f"ops.pad({w.value(source)}, {tuple(widths)}, value={w.pick((0, 1))})"


def stencil(w, t):
    if (axis := _fixed_axis(w, t, 2)) is not None and t.is_float:
        x, widths = w.value(t), (0, 0) * (t.rank - 1 - axis) + (1, 1)
        wide = w.use(w.let(t.resized(axis, t.shape[axis] + 2), f"ops.pad({x}, {widths})"))
        return f"({wide}{subscript(axis, '2:')} + {wide}{subscript(axis, ':-2')}) * 0.25 + {x} * 0.5"


def neighbours(w, t):
    """Two windows of one tensor along its longest axis, where it may first be padded unevenly and widely."""
    if (size := max((each for each in t.shape if each != OPEN), default=0)) >= 2:
        axis, step, shift = t.shape.index(size), w.pick((1, 1, 1, 2)), w.pick((2, 1, 4))
        span, widths = (size - 1) * step + 1, w.pick(((0, 0), (1, 1), (0, 3), (2, 0), (size // 3, size // 2)))
        if span + shift > sum(widths) and w.fits(wide := t.resized(axis, span + shift)):
            x = w.value(t.resized(axis, span + shift - sum(widths)))
            if any(widths):
                x = w.use(w.let(wide, f"ops.pad({x}, {(0, 0) * (t.rank - 1 - axis) + widths}, value={w.pick((0, 1))})"))
            windows = (x + subscript(axis, f"{start}:{start + span}:{step}") for start in (0, shift))
            return w.pick(_by_kind(t, _ON_TWO_FLOATS, _ON_TWO_INTEGERS, _ON_BITS)).format(*windows)


def gathered(w, t):
    if t.rank:
        axis, size = w.pick(range(t.rank)), w.pick((3, 1, 8, 17))
        if w.fits(source := t.resized(axis, size)):
            if w.chance(3):
                return "ops.gather_elements({}, {axis}, {} % {size})".format(
                    *w.values(source, t.of("int32")), axis=axis, size=size
                )
            x, index = w.values(source, Type(w.pick(("int32", "int64")), (t.shape[axis],)))
            return x + subscript(axis, f"{index} % {size} - {w.pick((0, size))}")


def scattered(w, t):
    if (axis := _fixed_axis(w, t, 1)) is not None and (t.is_wide_float or t.dtype == "int32"):
        count = w.pick((3, *w.sizes))
        if w.fits(updates := t.resized(axis, count)):
            x, index, y = w.values(t, Type("int32", (count,)), updates)
            return f"ops.index_add({x}.copy(), {index} % {t.shape[axis]}, {y}, {axis})"


def _reduction(w, t, source, axes, keepdims):
    names = _by_kind(
        t, ("sum", "amax", "amin", *["mean"] * 3 * t.is_wide_float), ("sum", "amax", "amin"), ("any", "all")
    )
    name = "sum" if t.dtype != "bool_" and 0 in source.shape else w.pick(names)
    x = w.value(source)
    return x, _as(t, f"ops.{name}({x}, {spelled(axes)}, {keepdims})")


def reduced(w, t):
    ones = [axis for axis, size in enumerate(t.shape) if size == 1]
    source, marks = t, [False] * t.rank
    for axis in ones:
        source = source.resized(axis, w.pick(w.sizes))
    for _ in range(0 if ones else w.pick((1, 1, 2, 3))):
        axis = w.pick((source.rank, 0, *range(source.rank)))
        source = source.inserted(axis, w.pick(w.sizes))
        marks.insert(axis, True)
    if w.fits(source):
        return _reduction(w, t, source, ones or [axis for axis, mark in enumerate(marks) if mark], bool(ones))[1]


def normalized(w, t):
    """A reduction that is used again by the elements that it came from."""
    if t.rank and t.dtype != "bool_":
        axes = sorted(w.shuffled(range(t.rank)[::-1])[: w.pick((1, 1, 2, 3))]) if w.chance(4) else [t.rank - 1]
        if t.is_wide_float and w.chance(3):
            return f"ops.softmax({w.value(t)}, {axes[-1]})"
        return "{} - {}".format(*_reduction(w, t, t, axes, True))


def ordered(w, t):
    if t.dtype in ("int32", "int64") and w.chance(5):
        axis = w.pick(range(t.rank + 1)[::-1])
        if w.fits(source := t.inserted(axis, w.pick(w.sizes) or 1).of(w.pick(("float32", "int32")))):
            return _as(t, f"ops.argmax({w.value(source)}, {axis})")
    if t.rank and t.dtype != "bool_":
        axis = w.pick(range(t.rank)[::-1])
        if (t.is_wide_float or not t.is_float) and not w.chance(3):
            return _as(t, f"ops.cumsum({w.value(t)}, {axis})")
        return f"ops.sort({w.leaf(t)}, {axis})[0]"


def masked(w, t):
    """Goes through a size that depends on the data."""
    if t.rank and t.dtype != "bool_":
        x, y, mask = w.values(t, t, t.of("bool_"))
        return f"{x} + " + _as(t, f"ops.masked_select({y}, {mask}).sum()")


def product(w, t):
    if t.rank >= 2 and t.dtype != "bool_":
        *batch, rows, cols = t.shape
        depth = w.pick((cols, cols, *w.sizes))
        sides = [t.shaped(*batch, rows, depth), t.shaped(*w.pick(((), batch)), depth, cols)]
        flips = [w.chance(2) for _ in sides]
        if w.fits(*sides) and w.count((*t.shape, depth)) * w.repeats <= 200 * w.largest:
            sides = [s.shaped(*s.shape[:-2], *s.shape[:-3:-1]) if f else s for s, f in zip(sides, flips, strict=True)]
            names = w.values(*sides) if w.chance(4) else [w.value(sides[0]), w.leaf(sides[1])]
            a, b = (name + ".swapaxes(-1, -2)" * flip for name, flip in zip(names, flips, strict=True))
            scale = 2.0 ** -(w.count((depth,)).bit_length() // 2)
            return w.pick(("{} @ {}", "ops.tanh({} @ {} * {})", "{} @ {} * {}")[: 3 if t.is_float else 1]).format(
                a, b, scale
            )


def _widened(w, t, dtype, depth_axis, value):
    """A tensor of this type from a narrower one. Bytes may have a zero point, which seldom varies along the depth."""
    wide = f"{value(t.of(dtype))}.astype(ms.{t.dtype})"
    if t.is_float or w.chance(4):
        return wide
    if w.chance(3):
        return f"({wide} - {w.pick((3, 128, -7, 300))})"
    shape = w.pick(((), (), t.resized(depth_axis, 1).shape, t.shape))
    return f"({wide} - {w.leaf(Type(w.pick((dtype, dtype, 'int32')), shape))}.astype(ms.int32))"


def narrow_product(w, t):
    """Multiplies float32 by a narrower operand, or bytes by bytes in int32."""
    if t.rank >= 2 and t.dtype != "bool_":
        wide = t.of("float32" if t.dtype == "float32" and w.chance(6) else "int32")
        *batch, rows, cols = t.shape
        depth = w.pick((*w.sizes, cols, 32, 70))
        sides = [wide.shaped(*batch, rows, depth), wide.shaped(*w.pick(((), (), batch)), depth, cols)]
        if w.fits(*sides) and w.count((*t.shape, depth)) * w.repeats <= 200 * w.largest:
            kinds = ("bfloat16", "float16", "int8") if wide.is_float else ("int8", "uint8")
            a, b = sides
            if wide.is_float and w.chance(8):
                left = w.value(a)
            else:
                left = _widened(w, a, w.pick(kinds), a.rank - 1, w.value)
            if w.chance(4):
                flipped = b.shaped(*b.shape[:-2], cols, depth)
                right = _widened(w, flipped, w.pick(kinds), b.rank - 1, w.leaf) + ".swapaxes(-1, -2)"
            else:
                right = _widened(w, b, w.pick(kinds), b.rank - 2, w.leaf)
            if wide.is_float:
                return f"{left} @ {right} * {2.0 ** -(w.count((depth,)).bit_length() // 2)}"
            return f"({left} @ {right}{' % 61' * t.is_float}).astype(ms.{t.dtype})" + " * 0.03125" * t.is_float


def applied(w, t):
    """A matrix to a vector, which is a product with one column or one row."""
    if t.rank == 1 and t.dtype != "bool_" and w.fits(matrix := t.shaped(t.shape[0], depth := w.pick(w.sizes))):
        a, x = w.values(matrix, t.shaped(depth))
        return w.pick((f"({a} @ {x}[:, None])[:, 0]", f"({x}[None] @ {a}.swapaxes(0, 1))[0]"))


def _is_image(t):
    return t.rank == 4 and t.is_wide_float and all(size not in (OPEN, 0) for size in t.shape[1:])


def _covered(w, t, spans, stride, padding=(0, 0)):
    """The height and width from which windows of these spans give those of `t`."""
    rules = zip(t.shape[2:], spans, stride, padding, strict=True)
    return [(size - 1) * step + span - 2 * pad + w.pick(range(step)) for size, span, step, pad in rules]


def _convolution(w, t, size, stride, dilation, groups, depth):
    batch, count = t.shape[:2]
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]
    padding = (0, 0) if w.chance(3) else tuple((span - 1) // 2 for span in spans)
    source = t.shaped(batch, depth * groups, *_covered(w, t, spans, stride, padding))
    if w.fits(source) and min(source.shape[2:]) > 0:
        kernel = t.shaped(count, depth, *size)
        settings = f"stride={stride}, pad_mode='pad', padding={padding}, dilation={dilation}, groups={groups}"
        if w.chance(1):
            x = _widened(w, source.of("int32"), w.pick(("uint8", "int8")), 1, w.value)
            filters = _widened(w, kernel.of("int32"), w.pick(("int8", "uint8")), 1, w.leaf)
            return f"(ops.conv2d({x}, {filters}, {settings}) % 61).astype(ms.{t.dtype}) * 0.03125"
        x, filters = w.value(source), w.leaf(kernel)
        return f"ops.conv2d({x}, {filters}, {settings})" + w.pick(("", " * 0.125", " * 0.125"))


def convolved(w, t):
    if _is_image(t):
        count = t.shape[1]
        size, stride = w.pick(((3, 3), (1, 1), (3, 3), (2, 3), (1, 2))), w.pick(((1, 1), (1, 1), (2, 2), (1, 2)))
        dilation, groups = w.pick(((1, 1), (1, 1), (1, 1), (2, 1))), w.pick((1, 1, 1, count, 2 - count % 2))
        depth = 1 if groups == count else w.pick((count // groups, count // groups, 8, 3, 1, 9))
        if not w.chance(6):  # The commonest kind has the most optimizations.
            size, stride, dilation, groups, depth = (3, 3), (1, 1), (1, 1), 1, count
        return _convolution(w, t, size, stride, dilation, groups, depth)


def depthwise(w, t):
    if _is_image(t):
        size, stride = w.pick(((3, 3), (5, 1), (2, 3), (7, 4))), w.pick(((1, 1), (1, 1), (2, 1), (2, 2)))
        return _convolution(w, t, size, stride, w.pick(((1, 1), (1, 1), (2, 1))), t.shape[1], 1)


def pooled(w, t):
    if _is_image(t):
        size, stride = w.pick(((2, 2), (3, 3), (1, 2))), w.pick(((2, 2), (1, 1), (2, 1)))
        if w.fits(source := t.shaped(*t.shape[:2], *_covered(w, t, size, stride))):
            return f"ops.{w.pick(('max', 'avg'))}_pool2d({w.value(source)}, {size}, {stride})"
