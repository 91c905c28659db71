"""Outlines each sequence of statements that the drivers repeat as one subroutine, so equal layers compile once.

    norm(x, gamma_0, t); matmul(t, w_0, pack 0, h)        int block(x, gamma, w, pack, h) { norm(...); matmul(...); }
    norm(h, gamma_1, t); matmul(t, w_1, pack 1, y)        block(x, gamma_0, w_0, 0, h); block(h, gamma_1, w_1, 1, y);

Each statement is a token, whose holes are the variables, table indices and offsets that it takes from outside. A hole
that differs among the repeats becomes a parameter. A subroutine works in its caller's frame, so the memory plan, the
order of the steps and their errors are unchanged. The module is left as it is, for the tools that explain it.

A branch or a loop in each layer cuts its repeat into pieces, and a deep stack of those leaves a driver so long that the
C++ compiler's time grows quadratically. A second round then outlines the calls together with what stands between them.
"""

from __future__ import annotations

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mscc.ir import Dim, Location, Polynomial, substitute
from mscc.ir.dtypes import int32
from mscc.loops import host, ir
from mscc.loops.folding import Folding, type_of
from mscc.loops.host import Subroutine, TableIndex
from mscc.loops.ir import Address, Assign, Comment, Let, Statement, Var
from mscc.loops.module import WEIGHT_ADDRESS, Driver, Storage
from mscc.loops.repeats import choose_repeats

# The C++ compiler spends this much more on a statement that instantiates a template than on a plain call.
_CLOSURE_SIZE = 3
# The arms of a larger branch are searched for repeats of their own.
_MAX_BRANCH_SIZE = 8
# A driver with so many calls of subroutines gets the second round, in which a larger branch or loop moves whole.
_MANY_CALLS, _MAX_MOVED_SIZE = 48, 32


@dataclass
class _Uses:
    """Records what one driver does with its variables."""

    declarations: dict[Var, Let]
    # The runtime may keep the address of such a scalar, as a collective does, so the scalar must stay in the driver.
    addressed: set[Var]
    mentions: Counter[Var] = field(default_factory=Counter)
    assigned: set[Var] = field(default_factory=set)

    def fixed_value(self, var: Var) -> ir.Expr | None:
        """Return the address that a pointer has throughout the call, if it is a weight's or one in the arena."""
        return self.declarations[var].value if var in self.declarations and var not in self.assigned else None


@dataclass(eq=False)
class _Token:
    statement: Statement
    location: Location | None
    uses: _Uses
    # This is the statement with a variable in place of each table index and offset, and their values.
    template: Statement
    integers: dict[Var, int] = field(default_factory=dict)
    holes: list[Var] = field(default_factory=list)
    assigned: set[Var] = field(default_factory=set)
    # A loop, or a large branch, stays where it is, and has tokens of its own in each block.
    blocks: dict[str, list[_Token]] = field(default_factory=dict)
    replacement: list[Statement] | None = None


def outline_repeats(folding: Folding) -> tuple[dict[int, Driver], list[Subroutine]]:
    """Return the drivers that remain after folding, with calls in place of their repeats, and what those call."""
    addressed: set[Var] = set()
    drivers, subroutines = _outline(folding.drivers, _Scanner(folding, addressed, _is_container), folding)
    if any(_call_count(driver) >= _MANY_CALLS for driver in drivers.values()):
        drivers, outer = _outline(drivers, _Scanner(folding, addressed, _is_large_container), folding)
        subroutines += outer
    return drivers, subroutines


def _call_count(driver: Driver) -> int:
    return sum(isinstance(statement, host.Call) for statement in ir.all_statements(driver.body))


def _outline(
    drivers: dict[int, Driver], scanner: _Scanner, folding: Folding
) -> tuple[dict[int, Driver], list[Subroutine]]:
    # What runs inside a GPU kernel keeps its tensors in registers, which a call would take away.
    bodies = {number: scanner.driver(driver) for number, driver in drivers.items() if driver.team is None}
    tokens = scanner.tokens

    def aliasing(span: range) -> Hashable:
        """Say which holes hold one variable, among those that a subroutine would take by reference."""
        own, first = [tokens[position] for position in span], dict[Var, int]()
        changing = _changing(own)
        return tuple(first.setdefault(var, len(first)) if var in changing else None for var in _holes(own))

    repeats = choose_repeats(scanner.kinds, scanner.sizes, aliasing)
    subroutines = [_Extraction([[tokens[at] for at in span] for span in spans], folding).run() for spans in repeats]
    changed = {n: _with_body(drivers[n], _rebuilt(body)) for n, body in bodies.items() if subroutines}
    return drivers | changed, subroutines


class _Scanner:
    """Lays the blocks of the drivers end to end, as one string of tokens."""

    def __init__(self, folding: Folding, addressed: set[Var], is_container: Callable[[Statement], bool]) -> None:
        self.tokens: dict[int, _Token] = {}
        self.kinds: list[int] = []
        self.sizes: list[int] = []
        self._folding = folding
        self._addressed = addressed
        self._is_container = is_container
        self._kinds: dict[Hashable, int] = {}

    def driver(self, driver: Driver) -> list[_Token]:
        uses = _Uses({pointer.var: pointer for pointer in driver.pointers()}, self._addressed)
        return self._block(driver.body, uses, {*driver.params, *uses.declarations, *self._folding.module.constants})

    def _append(self, key: Hashable, size: int = 0) -> None:
        self.kinds.append(self._kinds.setdefault(key, len(self._kinds)))
        self.sizes.append(size)

    def _block(self, body: list[Statement], uses: _Uses, visible: set[Var]) -> list[_Token]:
        tokens, location = [], None
        for statement in body:
            if isinstance(statement, Comment):
                location = statement.location
                continue
            visible.update(_declared_by(statement))
            tokens.append(token := _Token(statement, location, uses, statement))
            if self._is_container(statement):
                self._append(object())
                token.blocks = {name: self._block(x, uses, visible) for name, x in ir.blocks_of(statement).items()}
                token.template = ir.map_blocks(statement, lambda _: [])
            key = self._abstract(token, visible)
            self.tokens[len(self.kinds)] = token
            self._append(key if _may_move(token) else object(), _size(statement))
        self._append(object())
        return tokens

    def _abstract(self, token: _Token, visible: set[Var]) -> Hashable:
        """Find the token's holes, and return a key that is equal for statements that differ only in those."""

        def integer(value: int, like: Var) -> Dim:
            token.integers[like] = int(value)
            return like.dim

        def as_argument(value: ir.Expr, param: Var) -> ir.Expr:
            """An earlier round passes numbers, and addresses in the arena or of derived weights by their numbers."""
            match value:
                case ir.Index(int(number)):
                    return ir.Index(integer(number, Var(param.name, param.dtype)))
                case ir.Apply(_, (ir.Index(int(number)),)):
                    return replace(value, arguments=(ir.Index(integer(number, Var(f"{param.name}_at"))),))
            return value

        def with_holes(part: Any) -> Any:
            if isinstance(part, host.Call):
                return host.Call(part.subroutine, list(map(as_argument, part.arguments, part.subroutine.params)))
            if isinstance(part, TableIndex):
                return integer(part, Var(part.name, int32))
            if isinstance(part, Address) and not part.target.pointer:
                token.uses.addressed.add(part.target)
            elif isinstance(part, Address) and isinstance(part.offset, int):
                return Address(part.target, integer(part.offset, Var(f"{part.target.name}_offset")))
            return part if isinstance(part, Polynomial) else None

        keys: dict[Var, Hashable] = {}

        def abstract(var: Var) -> Hashable:
            if var not in keys:
                is_hole = var in visible or var in token.integers
                keys[var] = len(keys), type_of(var), var in token.integers, None if is_hole else var.mutable
                if is_hole:
                    token.holes.append(var)
            return keys[var]

        token.template = ir.rewrite(token.template, with_holes)
        key = self._folding.key(token.template, abstract)
        token.assigned = set(_assigned_by(token.template))
        token.uses.assigned |= token.assigned
        token.uses.mentions.update(token.holes)
        return key


def _declared_by(statement: Statement) -> list[Var]:
    """Return the variables that it adds to its block, or to the blocks inside a container."""
    match statement:
        case Let(var) | ir.Declare(var) | ir.For(var) | host.Attempt(var):
            return [var]
        case host.Scratch(_, pointers):
            return [pointer for pointer, _ in pointers]
    return []


def _assigned_by(statement: Statement) -> Iterator[Var]:
    for each in ir.all_statements([statement]):
        match each:
            case Let(var) | Assign(Var() as var) | ir.Reduce(var) | host.Reserve(var) | ir.While(var):
                yield var
            case host.Call(subroutine, arguments):
                pairs = zip(arguments, subroutine.params, strict=True)
                yield from (x for x, param in pairs if isinstance(x, Var) and param in subroutine.references)
            case host.Swap(first, second):
                yield from (first, second)


def _is_container(statement: Statement) -> bool:
    """Tell whether it stays in its driver. A loop does, since its scalars would become references in a subroutine."""
    if isinstance(statement, ir.If):
        has_loop = any(isinstance(each, ir.For | ir.While) for each in ir.all_statements([statement]))
        return has_loop or _size(statement) > _MAX_BRANCH_SIZE
    return isinstance(statement, ir.For | ir.While | host.Attempt)


def _is_large_container(statement: Statement) -> bool:
    """Tell the same for the second round. Beside a call in each iteration, a reference costs a loop nothing."""
    if not isinstance(statement, ir.If | ir.While):
        return _is_container(statement)
    loops = (each for each in ir.all_statements([statement]) if isinstance(each, ir.For | ir.While))
    return _size(statement) > _MAX_MOVED_SIZE or not all(map(_size, loops))


def _may_move(token: _Token) -> bool:
    """Tell whether it can be outlined. An array cannot be a parameter, and only a number's declaration can be split."""
    statement = token.statement
    if any(var.length for var in token.holes):
        return False
    if isinstance(statement, Let):
        return not (statement.var.pointer or statement.var.record)
    return not (token.blocks or _declared_by(statement))


def _size(statement: Statement) -> int:
    """Count only work that already makes a call, beside which one more call costs nothing at run time."""
    size = 0
    for each in ir.all_statements([statement]):
        match each:
            case ir.Gemm() | host.Parallel() | host.ForEachExample():
                size += _CLOSURE_SIZE
            case ir.Launch(ir.Procedure(inline=False)) | host.GridLaunch() | host.LaunchExamples() | host.Try(int()):
                size += 1
            case host.Call():
                size += 1
    return size


def _holes(tokens: Iterable[_Token]) -> list[Var]:
    return [var for token in tokens for var in token.holes]


def _changing(tokens: Sequence[_Token]) -> set[Var]:
    """Return the variables whose values may change while these statements run."""
    return tokens[0].uses.addressed.intersection(_holes(tokens)).union(*(token.assigned for token in tokens))


class _Repeat:
    """Holds one occurrence of a sequence, and the call that will replace it."""

    def __init__(self, tokens: list[_Token]) -> None:
        self.tokens = tokens
        self.uses = tokens[0].uses
        self.holes = _holes(tokens)
        self.integers = {var: value for token in tokens for var, value in token.integers.items()}
        self.declarations: list[Statement] = []
        self.arguments: list[ir.Expr] = []
        self._mentions = Counter(self.holes)

    def owns(self, var: Var) -> bool:
        """Say whether nothing else in the driver can reach the variable."""
        return self._mentions[var] == self.uses.mentions[var] and var not in self.uses.addressed


class _Extraction:
    """Makes one subroutine of equal sequences, by anti-unification: it keeps all that they have in common."""

    def __init__(self, sequences: list[list[_Token]], folding: Folding) -> None:
        self._repeats = [_Repeat(tokens) for tokens in sequences]
        self._constants = folding.module.constants
        self._changing = _changing(sequences[0])
        self._first_mention = {var: token.statement for token in reversed(sequences[0]) for var in token.holes}
        self._subroutine = Subroutine("")

    def run(self) -> Subroutine:
        subroutine, first = self._subroutine, self._repeats[0]
        # A column has what each repeat puts in one hole. Equal columns get one variable.
        columns = zip(*(repeat.holes for repeat in self._repeats), strict=True)
        known: dict[Hashable, Var | int] = {}
        statements: list[Statement] = []
        cited, functions = None, Counter[str]()
        for position, token in enumerate(first.tokens):
            inner = {}
            for column in itertools.islice(columns, len(token.holes)):
                values = [repeat.integers.get(var, var) for repeat, var in zip(self._repeats, column, strict=True)]
                is_integer = column[0] in first.integers
                key = is_integer and column[0].name, *values
                if key not in known:
                    known[key] = self._integer(column[0], values) if is_integer else self._variable(column)
                inner[column[0]] = known[key]
            if token.location and all(repeat.tokens[position].location == token.location for repeat in self._repeats):
                functions[token.location.function] += 1
                if token.location != cited:
                    statements.append(Comment(cited := token.location))
            statements.append(self._instantiated(token.template, inner))
        subroutine.body += statements
        subroutine.name = next(iter(functions.most_common(1)), ["shared_steps"])[0].lower().removesuffix(".construct")
        subroutine.call_count = len(self._repeats)
        for repeat in self._repeats:
            for token in repeat.tokens:
                token.replacement = []
            repeat.tokens[0].replacement = [*repeat.declarations, host.Call(subroutine, repeat.arguments)]
        return subroutine

    def _instantiated(self, template: Statement, inner: dict[Var, Var | int]) -> Statement:
        def dim(var: Var) -> Dim:
            value = inner.get(var, var)
            return value if isinstance(value, int) else value.dim

        def renamed(part: Any) -> Any:
            if isinstance(part, Polynomial):
                return substitute(part, dim)
            return inner.get(part) if isinstance(part, Var) else None

        statement: Statement = ir.rewrite(template, renamed)
        if isinstance(statement, Let) and statement.var in self._subroutine.references:
            return Assign(statement.var, statement.value or ir.Const(0, statement.var.dtype))
        return statement

    def _param(self, param: Var, arguments: Iterable[ir.Expr]) -> Var:
        self._subroutine.params.append(param)
        for repeat, argument in zip(self._repeats, arguments, strict=True):
            repeat.arguments.append(argument)
        return param

    def _integer(self, hole: Var, values: list[Any]) -> Var | int:
        return values[0] if len(set(values)) == 1 else self._param(hole, map(ir.Index, values))

    def _variable(self, column: tuple[Var, ...]) -> Var:
        """Return what stands for these variables in the subroutine: a local variable if possible, or a parameter."""
        first, pairs = column[0], list(zip(self._repeats, column, strict=True))
        if first in self._constants and len(set(column)) == 1:
            return first
        inner = Var(_common_name(column), first.dtype, lanes=first.lanes, pointer=first.pointer, record=first.record)
        inner.mutable = all(var.mutable for var in column)
        addresses = [repeat.uses.fixed_value(var) for repeat, var in pairs]
        if addresses[0] is not None and len(set(addresses)) == 1:
            self._subroutine.body.append(Let(inner, addresses[0]))
            return inner
        if first not in self._changing:
            # A temporary that only this call uses needs no name in the driver.
            arguments = (
                address if isinstance(address, ir.Apply) and _is_temporary(address) and repeat.owns(var) else var
                for address, (repeat, var) in zip(addresses, pairs, strict=True)
            )
            return self._param(inner, arguments)

        mention, is_owned = self._first_mention[first], all(repeat.owns(var) for repeat, var in pairs)
        is_declared = isinstance(mention, Let) and mention.var is first
        if is_owned and is_declared:
            inner.mutable = any(var.mutable for var in column)
            return inner
        if is_owned and isinstance(mention, host.Reserve) and mention.pointer is first:
            self._subroutine.body.append(Let(inner, None))
            return inner
        if is_declared:
            inner.mutable = True
            for repeat, var in pairs:
                repeat.declarations.append(Let(var, None))
        self._subroutine.references.add(inner)
        return self._param(inner, column)


def _is_temporary(address: ir.Apply) -> bool:
    return address.function != WEIGHT_ADDRESS


def _common_name(column: Sequence[Var]) -> str:
    """Name `0.norm.gamma` and `1.norm.gamma` together as `norm.gamma`."""
    parts = zip(*(reversed(var.name.split(".")) for var in column), strict=False)
    common = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, parts)]
    return ".".join(reversed(common)) or column[0].name


def _rebuilt(tokens: list[_Token]) -> list[Statement]:
    statements: list[Statement] = []
    cited = None
    for token in tokens:
        own = token.replacement
        if own is None:
            own = [copy.copy(token.statement)]
            for name, block in token.blocks.items():
                setattr(own[0], name, _rebuilt(block))
        if own and token.location and token.location != cited:
            statements.append(Comment(cited := token.location))
        statements += own
    return statements


def _with_body(driver: Driver, body: list[Statement]) -> Driver:
    """Copy the driver, without the pointers that only its subroutines now use."""
    used = set(ir.variables_in(body))

    def pruned(storage: Storage) -> Storage:
        arena = [(var, offset) for var, offset in storage.arena if var in used]
        logs = [(var, offset) for var, offset in storage.logs if var in used]
        return replace(storage, arena=arena, logs=logs, slots=[var for var in storage.slots if var in used])

    weights = [(var, number) for var, number in driver.weights if var in used]
    gpu_storage = driver.gpu_storage and pruned(driver.gpu_storage)
    derived = [(var, number) for var, number in driver.derived if var in used]
    driver = replace(driver, derived=derived)
    return replace(driver, body=body, weights=weights, storage=pruned(driver.storage), gpu_storage=gpu_storage)
