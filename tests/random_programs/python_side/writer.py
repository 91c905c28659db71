"""Writes a whole script: a world of objects, a compiled function that uses them, and calls with changes in between."""

import re
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass, replace

from random_programs.python_side.grammar import ARGUMENTS, COMMON, LOCALS, SHARED_STATE, THEMES, THREADS
from random_programs.python_side.objects import KINDS, Kind

PYTHON_THEMES = (*THEMES, "threads")
_MODULES = """argparse array bisect collections concurrent.futures configparser contextlib contextvars copy csv
    dataclasses enum fractions functools heapq io itertools json logging math os pathlib queue random shutil sqlite3
    statistics sys threading types""".split()
_HOLE = re.compile(r"\$(t(?=_)|[a-z_]+)")
_NEEDS_SCOPE = re.compile(rf"(?<![\w'.$])({'|'.join([*ARGUMENTS, *LOCALS])}|break|continue)\b(?!')|\$(counter)")
_MAX_DEPTH, _MAX_NESTING = 3, 2


@dataclass(frozen=True)
class _Object:
    kind: Kind
    # What fills `$it`, `$id`, `$c` and `$value` in its forms.
    holes: dict
    # The variable without which it cannot be reached.
    needs: str = ""

    @property
    def gives(self):
        return self.kind.gives or ("int" if self.holes["value"] == "$int" else "number")


@dataclass(frozen=True)
class _Scope:
    names: frozenset = frozenset()
    counters: tuple = ()
    depth: int = 0
    nesting: int = 0


class _Writer:
    def __init__(self, random, themes):
        self._random, self._themes = random, themes
        self._scope, self._names = _Scope(), 0
        self._objects, self._top, self._passed = [], [], []

    def _chance(self, share):
        return self._random.random() < share

    def _fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    @contextmanager
    def _within(self, **changes):
        saved, self._scope = self._scope, replace(self._scope, **changes)
        yield
        self._scope = saved

    def _pick(self, forms):
        """One that may stand here, or None."""
        usable = [
            form
            for form in forms
            if all(any({*need} & self._scope.names) for need in _NEEDS_SCOPE.findall(form.rpartition("---\n")[2]))
        ]
        if self._scope.depth >= _MAX_DEPTH:
            usable = [form for form in usable if len(_HOLE.findall(form)) <= 1] or usable
        return self._random.choice(usable) if usable else None

    def _fill(self, form, **holes):
        definitions, _, form = form.rpartition("---\n")
        holes = {"t": self._fresh("t"), "i": self._fresh("i")} | holes if re.search(r"\$[ti]", form) else holes

        def filled(match):
            name = match[1]
            if name == "loop":
                names = self._scope.names | {"break", "continue", "counter"}
                with self._within(names=names, counters=(*self._scope.counters, holes["i"])):
                    text = self._block()
            else:
                text = self._fill(holes[name]) if name in holes else self._hole(name)
            line = match.string[: match.start()].rpartition("\n")[2]
            return text.replace("\n", "\n" + " " * (len(line) - len(line.lstrip())))

        if definitions:
            with self._within(names=frozenset("xn" if "(x, n)" in definitions else ()), counters=()):
                self._top.append(_HOLE.sub(filled, definitions.rstrip()))
        return _HOLE.sub(filled, form)

    def _use(self, way, gives=None):
        """A read of an object, or a statement that changes one, if some object has one that may stand here."""
        objects = [each for each in self._objects if not each.needs or each.needs in self._scope.names]
        objects = [each for each in objects if gives in (None, "number", each.gives)]
        if objects and (form := self._pick(way((chosen := self._random.choice(objects)).kind))):
            return self._fill(form, **chosen.holes)

    def _hole(self, name):
        if name == "counter":
            return self._random.choice(self._scope.counters)
        if name == "block":
            return self._block()
        is_deep = self._scope.depth >= _MAX_DEPTH
        with self._within(depth=self._scope.depth + (name in ("int", "float", "number", "condition"))):
            if name in ("int", "number") and self._scope.names and not is_deep:
                if self._chance(0.06):
                    return self._fill(self._pick(COMMON["indirect"]), inner=f"$read_{name}")
                if self._chance(0.3):
                    return self._hole(f"read_{name}")
            if name.startswith("read_"):
                return self._use(lambda kind: kind.reads, name[5:]) or self._fill(self._form(name[5:]))
            if name == "statement" and self._chance(0.45) and (write := self._use(lambda kind: kind.writes)):
                return write
            return self._fill(self._form(name))

    def _form(self, name):
        special = [form for theme in self._themes for form in theme.get(name, ())]
        share = min(len(special) / 8, 0.6 if name in ("statement", "compound") else 0.25)
        form = self._pick(special) if name not in COMMON or self._chance(share) else None
        return form or self._pick(COMMON[name])

    def _block(self, sizes=(1, 1, 2)):
        nesting = self._scope.nesting
        with self._within(nesting=nesting + 1):
            return "\n".join(
                self._hole("compound" if nesting < _MAX_NESTING and self._chance(0.5 - nesting / 4) else "statement")
                for _ in range(self._random.choice(sizes))
            )

    def _place(self, kind, home):
        """Makes an object, and gives its name and the expression that makes it."""
        name = self._fresh("it")
        value = self._random.choice(("int", "int", "float", "float", "number"))
        constant = "$constant" if value == "number" else f"${value}_constant"
        holes = {"id": name[2:], "c": constant, "value": f"${value}"}
        if kind.definitions:
            self._top.append(self._fill(kind.definitions, **holes))
        make = self._fill(kind.make, **holes)
        path, line = {
            "attribute": (f"{name}.inner", f"{name} = types.SimpleNamespace(inner={make})"),
            "entry": (f"{name}['inner']", f"{name} = {{'inner': {make}}}"),
            "closure": (f"{name}()", f"{name} = (lambda inner: lambda: inner)({make})"),
        }.get(home, (name, f"{name} = {make}"))
        if home != "local":
            self._top.append(line)
        self._objects.append(_Object(kind, holes | {"it": path}, name if home in ("local", "argument") else ""))
        return name, line

    def _function(self, name, body, extra=()):
        """Defines it as a function or as a Cell, and gives the form of a call."""
        given = [each for each in ARGUMENTS if each in ("x", "n") or re.search(rf"(?<!['.])\b{each}\b", body)]
        parameters, body = ", ".join([*given, *extra]), textwrap.indent(body, "    ")
        if self._chance(0.15):
            method = textwrap.indent(f"@ms.jit\ndef construct(self, {parameters}):\n{body}", "    ")
            self._top.append(f"class {name.title()}(ms.nn.Cell):\n{method}\n{name} = {name.title()}()")
        else:
            self._top.append(f"@ms.jit\ndef {name}({parameters}):\n{body}")
        return f"{name}({', '.join([*map(ARGUMENTS.get, given), *extra])})"

    def _change(self):
        chosen = self._random.choice(self._objects)
        is_assignable = not chosen.holes["it"].endswith(")")
        forms = [*chosen.kind.writes, *chosen.kind.changes * 2, *[f"$it = {chosen.kind.make}"] * is_assignable]
        if (form := self._pick(forms)) and (not chosen.needs or chosen.needs in self._passed):
            self._top.append(self._fill(form, **chosen.holes | {"value": chosen.holes["c"]}))

    def _call(self, call):
        shared = [each for each in self._objects if each.kind.aliases and each.needs in ("", *self._passed)]
        first = "$data"
        # Most such calls are refused, as documented, and that ends the script.
        if shared and self._chance(0.08):
            chosen = self._random.choice(shared)
            first = self._fill(self._random.choice(chosen.kind.aliases), **chosen.holes)
        self._top.append(f"{self._fresh('result')} = {self._fill(call, first=first)}")

    def sequential(self, kinds):
        own = {}
        for kind in kinds:
            homes = ["global"] * 4 + ["attribute", "entry", "closure", "argument", "argument"]
            name, line = self._place(kind, home := self._random.choice(homes + ["local"] * kind.may_be_local))
            own |= {name: line} if home == "local" else {}
            self._passed += [name] * (home == "argument")
        with self._within(names=frozenset([*ARGUMENTS, *LOCALS, *own, *self._passed])):
            body = [*(f"{name} = {start}" for name, start in LOCALS.items()), *own.values(), self._block((1, 2, 2, 3))]
            body += [self._fill("total += $read_number")] * bool(kinds)
        call = self._function("program", "\n".join([*body, f"return {', '.join(LOCALS)}"]), self._passed)
        for _ in range(self._random.randint(3, 5)):
            self._call(call)
            if kinds and self._chance(0.5):
                self._change()
        self._call(call)

    def threaded(self):
        self._top += [SHARED_STATE, "sys.setswitchinterval(1e-5)"]
        calls = []
        for name in ("program", "other")[: self._random.randint(1, 2)]:
            with self._within(names=frozenset(("x", "n", "option"))):
                calls.append(self._function(name, self._fill("$updates\n$updates\nreturn x * $int")))
        jobs = [self._fill(calls[at % len(calls)], first="$data") for at in range(3)]
        if self._chance(0.7):  # Otherwise the threads also compile.
            self._top += jobs
        self._top.append(f"jobs = [{', '.join(f'lambda: {job}' for job in jobs)}]")
        self._top.append(
            "with concurrent.futures.ThreadPoolExecutor(3) as pool:\n"
            "    results = list(pool.map(lambda job: [job() for _ in range(20)][-1], jobs))"
        )

    def source(self):
        body = "\n".join(self._top)
        imports = [f"import {module}" for module in _MODULES if re.search(rf"(?<![\w.]){module}\.", body)]
        return "\n".join([*imports, "import numpy as np", "import mscc as ms", body, ""])


def write_script(random, theme):
    """Its source. One in three has a second theme."""
    if theme == "threads":
        (writer := _Writer(random, [THREADS])).threaded()
    else:
        themes = [theme, *random.sample(list(THEMES), random.choice((0, 0, 1)))]
        kinds = [random.choice(KINDS[each]) for each in [*themes, *[theme] * random.randint(0, 1)] if each in KINDS]
        (writer := _Writer(random, [THEMES[each] for each in themes])).sequential(kinds)
    return writer.source()
