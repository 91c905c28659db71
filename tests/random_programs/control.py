"""Statements, and the expressions that have statements inside: loops that stack, calls and transforms.

A statement gives False if it cannot stand here.
"""

from random_programs.expressions import convolved, narrower, position, subscript, window
from random_programs.writer import OPEN, Function, Type, spelled

_MAX_REPEATS, _MAX_INDENT = 80, 5


def _target(w):
    name, t = w.pick(list(w.variables(own=True).items())[:4])
    w.unused[name] = None
    return name, t


def _condition(w):
    name, t = w.pick(list(w.variables().items())[:4])
    scalar = f"{name}{'' if t.is_wide_float else '.astype(ms.float32)'}.sum()"
    if t.rank and t.is_wide_float and not {0, OPEN} & set(t.shape) and w.chance(5):
        scalar = f"{name}[{', '.join(position(w, size) if w.counters else '-1' for size in t.shape)}]"
    test = f"{scalar} {w.pick('><')} {w.pick((0.1, -0.3, 0.7))}"
    if w.counters and w.chance(2):
        test = f"{w.pick(w.counters)} % 2 == 0"
    return f"({test} {w.pick(('and', 'or'))} not {_condition(w)})" if w.chance(2) else test


def _body(w):
    for _ in range(w.pick((1, 1, 2, 3))):
        w.statement()


def _may_nest(w, trips=1):
    return w.fuel > 0 and w.indent < _MAX_INDENT and w.repeats * trips <= _MAX_REPEATS


def assignment(w):
    name, t = _target(w)
    new = w.following(name, t)
    w.line(f"{name} = {name} * 0.5 + {new}" if t.is_float and w.chance(4) else f"{name} = {new}.copy()")
    w.unused[name] = None
    return True


def exchange(w):
    name, t = _target(w)
    other = w.pick([other for other, each in w.variables(own=True).items() if each == t])
    new = f"{w.computed(t)}.copy()" if w.chance(6) or other == name else name
    w.line(f"{name}, {other} = {other}, {new}")
    w.unused |= {name: None, other: None}
    return True


def _write_part(w, t):
    """A subscript, and a value to store there."""
    axes = [axis for axis, size in enumerate(t.shape) if size not in (OPEN, 0)]
    if not axes:
        return None
    axis = w.pick(axes)
    if w.chance(5):
        text, part = position(w, t.shape[axis]), t.resized(axis)
    else:
        size = w.pick((max(t.shape[axis] - 2, 0), t.shape[axis] // 3, 1))
        text, length = window(w, size)
        text, part = (text, t.resized(axis, size)) if length <= t.shape[axis] else ("::-1", t)
    return f"{subscript(axis, text)} = {w.value(narrower(w, part))}"


def write(w):
    name, t = _target(w)
    if part := _write_part(w, t):
        w.line(f"{name} = {name}.copy()")
        w.line(name + part)
        w.unused[name] = None
    return bool(part)


def update(w):
    if not w.parameters or len(w.functions) > 1:
        return False
    name, t = w.pick(list(w.parameters.items())[:8])
    if w.chance(3) and (part := _write_part(w, t)):
        w.line(name + part)
    else:
        new = w.computed(t)
        w.line(f"ops.assign({name}, {f'{name} - {new} * 0.25' if t.is_float and w.chance(5) else new})")
    return True


def _subscripts(w, t):
    """One or two subscripts that mix every kind of index, and the type of the part that they address."""
    text, shape = "", list(t.shape)
    if len(shape) > 1 and w.chance(4):
        axis = w.pick(range(len(shape)))
        text = subscript(axis, position(w, shape.pop(axis)))
    count, items, sizes, integers, has_tensor = w.pick((2, 1, 5, 3)), [], [], [], False
    for axis, size in enumerate(shape):
        kind = w.pick(("all", "position", "tensor", "window", "all"))
        if kind == "position":
            items.append(position(w, size))
        elif kind == "tensor":
            items.append(f"{w.leaf(Type('int32', (count,)))} % {size} - {w.pick((0, size))}")
            has_tensor = True
        else:
            item, length = window(w, part := w.pick((1, size // 3)))
            is_window = kind == "window" and length <= size
            items.append(item if is_window else ":")
            sizes.append(part if is_window else size)
        if kind in ("position", "tensor"):
            integers.append(axis)
    if has_tensor:
        sizes.insert(integers[0] if integers[-1] - integers[0] < len(integers) else 0, count)
    return f"{text}[{', '.join(items)}]", t.shaped(*sizes)


def cached(w):
    """Writes a part of a Parameter, and reads one before or after."""
    t = w.some_type()
    if not t.rank or {0, OPEN} & set(t.shape) or len(w.functions) > 1:
        return False
    known = [name for name, other in w.parameters.items() if other == t]
    name = w.pick(known) if known and not w.chance(2) else w.fresh("p")
    w.parameters[name] = t
    (read, read_type), (written, part) = _subscripts(w, t), _subscripts(w, t)
    operator = "+=" if t.is_wide_float and w.chance(3) else "="
    value = w.value(narrower(w, part))
    if reads_first := w.chance(5):
        w.let(read_type, f"{name}{read}.copy()")
    w.line(f"{name}{written} {operator} {value}")
    if not reads_first:
        w.let(read_type, f"{name}{read}.copy()")
    return True


def assertion(w):
    """It holds, but it is an effect, around which less may move."""
    name = w.pick(list(w.variables())[:4])
    w.line(f"assert {name}.astype(ms.float64).sum() != 98765.4321")
    return True


def branch(w):
    if not _may_nest(w):
        return False
    with w.block(f"if {_condition(w)}:"):
        _body(w)
    if w.chance(4):
        with w.block("else:"):
            _body(w)
    return True


def loop(w):
    counter, kind = w.fresh("i"), w.pick(("rolled", "while", "rolled", "unrolled", "given", "open"))
    trips = {"rolled": w.pick((9, 10)), "open": w.open_size}.get(kind, 3)
    if not (trips and _may_nest(w, trips)):
        return False
    if kind == "while":
        w.line(f"{counter} = 0")
        header = f"while {counter} < 3 and {_condition(w)}:"
    else:
        given = kind == "given" and f"int({w.leaf(Type('int32', ()))} % 4)"
        header = f"for {counter} in range({given or {'rolled': trips, 'open': OPEN}.get(kind, 2)}):"
    with w.block(header, trips=trips, counter=counter):
        if kind == "while":
            w.line(f"{counter} += 1")
        _body(w)
    return True


def departure(w):
    result = w.functions[-1].result
    ways = ["break", "continue"] * w.in_loop + ["return"] * (result is not None)
    if ways:
        with w.block(f"if {_condition(w)}:"):
            way = w.pick(ways)
            w.line(f"return {w.value(result)}.copy()" if way == "return" else way)
    return bool(ways)


def _finish(w, t):
    """The rest of a function, whose result depends on what its statements changed."""
    w.functions[-1].result = t
    first = next(iter(w.functions[-1].params))
    result = w.let(t, f"{w.following(first, t, w.cores if w.chance(8) else None)}.copy()")
    for _ in range(w.pick((0, 0, 1) if w.cores else (0, 1, 2, 2, 3)) if w.indent < 4 else 0):
        w.fuel = max(w.fuel, 0) + 2
        w.statement()
    for name, other in w.variables(own=True).items():
        if name in w.unused and name != result and t.is_wide_float and other.dtype == t.dtype:
            w.line(f"{result} = {result} + {w.use(name)}{'' if other == t else '.sum() * 0.125'}")
    return result


def stacked(w, t):
    """A recurrence that keeps every step."""
    if t.rank and t.shape[0] != 0 and _may_nest(w, trips := w.count(t.shape[:1])):
        step, rows, counter = t.resized(0), w.fresh("rows"), w.fresh("i")
        state = w.use(w.let(step, f"{w.leaf(step)}.copy()"))
        w.line(f"{rows} = []")
        with w.block(f"for {counter} in range({t.shape[0]}):", trips=trips, counter=counter):
            w.in_loop = False
            w.line(f"{state} = {w.following(state, step)}.copy()")
            w.line(f"{rows}.append({state})")
        return f"ops.stack({rows})"


def iterated(w, t):
    if _may_nest(w, trips := w.pick((9, 10))):
        with w.spending(2):
            state, counter = w.use(w.let(t, f"{w.value(t)}.copy()")), w.fresh("i")
        with w.block(f"for {counter} in range({trips}):", trips=trips, counter=counter):
            w.line(f"{state} = {w.following(state, t)}{f' * 0.5 + {state} * 0.25' if t.is_float else '.copy()'}")
        return f"{state}.copy()"


def _shift(w, names, t):
    """New values for these names. Most take a neighbour's old value, which is also read after the new one is made."""
    with w.spending(2):
        new = f"{w.following(names[0], t)}.copy()"
    with w.spending(1):
        reading = w.following(w.pick(names[::-1]), t)
    return w.pick(([new, *names[:-1]], [new, *names[:-1]], w.shuffled([new, *names[1:]]))), reading


def delayed(w, t):
    """A recurrence that looks back several steps, so that each iteration overwrites what it has just read."""
    if _may_nest(w, 9):
        total, *names = (w.use(w.let(t, f"{w.given(t)}.copy()")) for _ in range(w.pick((3, 4))))
        counter, trips = w.fresh("i"), w.pick((9, f"2 + int({w.leaf(Type('int32', ()))} % 3)"))
        with w.block(f"for {counter} in range({trips}):", trips=9, counter=counter):
            values, reading = _shift(w, names, t)
            w.line(f"{total} = {total} {'^' if t.dtype == 'bool_' else '+'} {reading}")
            w.line(f"{', '.join(names)} = {', '.join(values)}")
        return f"{total} {'^' if t.dtype == 'bool_' else '-'} {w.pick(names)}"


def handover(w):
    """Parameters take one another's values, as when a training step keeps the weights of the step before."""
    _, t = _target(w)
    if OPEN in t.shape or len(w.functions) > 1:
        return False
    names = [w.fresh("p") for _ in range(w.pick((2, 3)))]
    w.parameters |= dict.fromkeys(names, t)
    values, reading = _shift(w, names, t)
    w.unused[reading] = None
    kept = [w.use(w.let(t, f"{value}.copy()")) for value in values]
    for name, value in w.shuffled(zip(names, kept, strict=True)):
        w.line(f"ops.assign({name}, {value})")
    return True


def _decorated(w, x, t):
    """A few operations that keep the type."""
    for _ in range(w.pick((1, 0, 1, 2))):
        with w.spending(w.pick((1, 1, 2))):
            w.fuel = max(w.fuel, 1)
            following = w.following(x, t)
        x = following if w.chance(7) else w.use(w.let(t, f"{x} + {following}"))
    return x


def _dense(w, x, depth, t):
    weight = w.leaf(t.shaped(depth, t.shape[-1]))
    product = f"{x} @ {weight}" + f" * {2.0 ** -(w.count((depth,)).bit_length() // 2)}" * t.is_float
    return w.use(w.let(t, product + f" + {w.leaf(t.shaped(t.shape[-1]))}" if w.chance(4) else product))


def layers(w, t):
    """Products in a chain, which the other forms would seldom make."""
    if t.rank >= 2 and t.dtype != "bool_":
        widths = [t.shape[-1], *(w.pick(w.sizes[1:]) for _ in range(w.pick((1, 1, 2)))), t.shape[-1]]
        types = [t.resized(t.rank - 1, width) for width in widths]
        if w.fits(*types, t.shaped(t.shape[-1], t.shape[-1])):
            x = w.leaf(t)
            for depth, each in zip(widths, types[1:], strict=False):
                x = _decorated(w, _dense(w, x, depth, each), each)
            return f"{x}.copy()"


def recurrent(w, t):
    """A layer in a loop, which takes a row of its input on each trip."""
    if t.rank == 2 and t.is_wide_float and w.fits(t.shaped(t.shape[1], t.shape[1])) and _may_nest(w, 9):
        state, counter = w.use(w.let(t, f"{w.leaf(t)}.copy()")), w.fresh("i")
        trips = w.pick((9, 9, f"int({w.leaf(Type('int32', ()))} % 4)"))
        with w.block(f"for {counter} in range({trips}):", trips=9, counter=counter):
            x = _dense(w, state, t.shape[1], t)
            if w.chance(8) and w.fits(rows := t.inserted(0, 9)):
                x = w.use(w.let(t, f"{x} + {w.leaf(rows)}[{counter}]"))
            w.line(f"{state} = ops.tanh({_decorated(w, x, t) if w.chance(5) else x} * 0.5)")
        return f"{state}.copy()"


def repeated(w, t):
    """Equal layers, each with a weight of its own, and perhaps a cache."""
    if t.rank >= 2 and t.is_wide_float and w.fits(square := t.shaped(t.shape[-1], t.shape[-1])) and _may_nest(w, 5):
        state, weight, cache = w.use(w.let(t, f"{w.leaf(t)}.copy()")), w.fresh("w"), w.fresh("c")
        has_caches = len(w.functions) == 1 and OPEN not in t.shape and w.chance(5)
        caches = [w.fresh("p") if has_caches else "None" for _ in range(w.pick((4, 5)))]
        w.parameters |= dict.fromkeys(caches if has_caches else (), t.inserted(0, 3))
        row = f"int({w.leaf(Type('int32', ()))} % 3)"
        each = spelled([f"({w.given(square)}, {name})" for name in caches])
        with w.block(f"for {weight}, {cache} in {each}:", trips=5):
            w.in_loop = False
            x = w.use(w.let(t, f"{state} @ {weight} * {2.0 ** -w.count(t.shape[-1:]).bit_length()}"))
            if has_caches:
                w.line(f"{cache}[{row}] = {x}")
                x = w.use(w.let(t, f"{cache}[: {row} + 1].sum(0) * 0.5"))
            x = _decorated(w, x, t)
            if w.chance(4):
                w.statement()
            w.line(f"{state} = {state} * 0.5 + ops.tanh({x} * 0.5)")
        return f"{state}.copy()"


def blocks(w, t):
    """Convolutions in a chain."""
    x = w.leaf(t)
    for _ in range(w.pick((1, 2))):
        with w.spending(1):
            x = _decorated(w, w.following(x, t, (convolved,)), t)
    return f"{x}.copy()"


def uneven(w, t):
    """Sums along an axis whose length the control flow decides."""
    long, short = t.inserted(0, 3), t.inserted(0, 2)
    if t.is_wide_float and w.fits(long) and _may_nest(w, 3):
        name, counter = w.fresh("grown"), w.fresh("i")
        # A loop that changes a shape has no gradient.
        way = w.pick(("branch", "slice", "append", "cat")[: 3 + (len(w.functions) == 1)])
        x, count = w.value(long), f"int({w.leaf(Type('int32', ()))} % 3)"
        w.line(f"{name} = " + {"append": "[]", "slice": f"{x}[{count}:]"}.get(way, f"{x}.copy()"))
        if way == "branch":
            with w.block(f"if {_condition(w)}:"):
                w.line(f"{name} = {w.value(short)}.copy()")
        elif way != "slice":
            with w.block(f"for {counter} in range(1 + {count}):", trips=3, counter=counter):
                w.in_loop = False
                grown = f"{name}.append({{}} * {x}[{counter}])", f"{name} = ops.cat(({name} * 0.5, {{}}), 0)"
                w.line(grown[way == "cat"].format(w.value(short if way == "cat" else t)))
        return f"ops.sum(ops.sin({f'ops.stack({name})' if way == 'append' else name}), (0,), False)"


def called(w, t):
    if _may_nest(w, 3):
        is_recursive, w.has_call = w.chance(4), True
        x, depth = w.fresh("a"), w.fresh("a")
        function = Function({x: t, depth: Type("int32", ())}, may_grow=False)
        with w.function(function, trips=3) as name:
            # A recursion is refused unless its result plainly has the same size on every path.
            sized = f".reshape({spelled(t.shape)})" * (is_recursive and OPEN in t.shape)
            if is_recursive:
                with w.block(f"if {depth} % 3 == 0:"):
                    w.line(f"return {x}{sized}.copy()")
                w.let(t, f"{name}({w.value(t)}, {depth} - 1)")
            w.line(f"return {_finish(w, t)}{sized}")
        arguments = w.values(*function.params.values())
        return f"ms.recompute{spelled([name, *arguments])}" if w.chance(3) else name + spelled(arguments)


def gradient(w, t):
    if t.is_wide_float and _may_nest(w, 3):
        w.has_derivative = True
        function = Function({w.fresh("a"): t})
        with w.function(function, trips=3) as name:
            first, loss = next(iter(function.params)), w.some_type().of(t.dtype) if w.chance(3) else t
            result = _finish(w, loss)
            # Without a factor, every element would get the same cotangent.
            ending = w.pick((f"ops.sin({result})", f"{result} * {first if loss == t else result}", result))
            w.line(f"return {ending}")
        types = list(function.params.values())
        arguments = spelled(w.values(*types))
        positions = [at for at, each in enumerate(types) if at == 0 or (each.is_wide_float and not w.chance(2))]
        if len(positions) == 1:
            return f"ms.grad({name}, 0){arguments}"
        names = [w.declare(types[at]) for at in positions]
        w.line(f"{', '.join(names)} = ms.grad({name}, {tuple(positions)}){arguments}")
        return f"{w.use(names[0])}.copy()"


def tangent(w, t):
    if t.is_wide_float and _may_nest(w, 4):
        w.has_derivative = True
        with w.function(Function({w.fresh("a"): t}, may_grow=False), trips=4) as name:
            w.line(f"return {_finish(w, t)}")
        return "ms.jvp({}, ({},), ({},))[1]".format(name, *w.values(t, t))


def mapped(w, t):
    axis = w.pick((0, *range(t.rank)))
    if t.rank and t.shape[axis] != 0 and _may_nest(w, (count := w.count(t.shape[axis : axis + 1])) // 8):
        function = Function({w.fresh("a"): t.resized(axis)}, examples=count)
        with w.function(function, trips=max(count // 4, 1)) as name:
            w.line(f"return {_finish(w, t.resized(axis))}")
        types = list(function.params.values())
        axes = [None if at and w.chance(3) else w.pick((0, *range(each.rank + 1))) for at, each in enumerate(types)]
        batched = [x if at is None else x.inserted(at, t.shape[axis]) for x, at in zip(types, axes, strict=True)]
        return f"ms.vmap({name}, {spelled(axes)}, {axis}){spelled(w.values(*batched))}"
