"""Builds the kernel of a launch that several kernels share. Each becomes a function of its thread's number.

    if (block < 3) f(thread, 768, ...);                  for (block < 3) f(block * 256 + thread, 768, ...);
    else g(thread - 768, 256, ...);                      __syncthreads(); g(thread, 256, ...);

The first is one phase of independent kernels, and the second is several phases in one block.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mscc.ir import Dim, product
from mscc.ir.dtypes import bool_, int64
from mscc.ir.ranges import likely
from mscc.kernels.steps import Kernel
from mscc.loops import ir
from mscc.loops.host import GridLaunch, LaunchExamples, TeamForEachExample
from mscc.loops.ir import Address, Apply, Assign, Const, Expr, For, If, Index, Let, Load, Procedure, Statement, Var
from mscc.targets.cuda.nest import BLOCK

# A kernel's arguments must fit in 4 KB.
MAX_ARGUMENTS = 400
# A larger kernel fills the GPU for much longer than its launch takes.
_MAX_PART_BLOCKS = 2048
# In one round, each thread waits for memory once, and so many of its loads are in flight together.
_POINTS_PER_ROUND = 16
_THREAD, _THREADS = Apply("gpu::thread_in_grid", (), int64), Apply("gpu::threads_in_grid", (), int64)
_PLAIN_STATEMENTS = (ir.Comment, Let, ir.Declare, Assign, ir.Reduce, ir.Do, ir.Scope, For, If)


@dataclass
class Part:
    """Is a kernel that knows its place in the grid only by its thread's number."""

    kernel: Procedure
    arguments: Sequence[Expr]
    blocks: int
    # This estimates the time of one of its blocks.
    rounds: int = 1
    # It needs a launch of one block, whose guard it may use, and so has a phase to itself.
    is_alone: bool = False
    may_fail: bool = False

    @cached_property
    def variables(self) -> set[Var]:
        return set(ir.variables_in(self.arguments))


def part_of(kernel: Kernel, statements: Sequence[Statement]) -> Part | None:
    """Returns the part that a kernel's statements amount to, if they are one plain launch of a fixed size."""
    launch, *others = (each for each in statements if not isinstance(each, ir.Comment))
    if others or not isinstance(launch, GridLaunch) or not isinstance(launch.threads, Index):
        return None
    threads, body = launch.threads.value, launch.kernel.body
    if not (isinstance(threads, int) and 0 < threads <= _MAX_PART_BLOCKS * BLOCK):
        return None
    is_plain = launch == GridLaunch(launch.kernel, launch.arguments, launch.threads)
    if not (is_plain and all(map(_may_be_in_part, ir.walk(body)))):
        return None
    terms = max(int(likely(node.size * product(size for size, *_ in node.reduced))) for node in kernel.nodes)
    rounds = max(1, -(-terms // (threads * _POINTS_PER_ROUND)))
    return Part(launch.kernel, launch.arguments, -(-threads // BLOCK), rounds)


def _may_be_in_part(node: Any) -> bool:
    if isinstance(node, Apply) and node.function.startswith("gpu::"):
        return node in (_THREAD, _THREADS) or node.function.startswith(("gpu::team_", "gpu::thread_in_block"))
    return not isinstance(node, Statement) or isinstance(node, _PLAIN_STATEMENTS)


def copy_part(target: Var, source: Var, count: int) -> Part:
    origin, to = Var("source", source.dtype, pointer=True), Var("target", target.dtype, pointer=True, mutable=True)
    at = Var("at")
    copy = ir.Do(Apply("gpu::copy_element", (Address(to, at.dim), Address(origin, at.dim)), int64))
    return _elementwise("copy_elements", {origin: source, to: target}, at, count, copy)


def store_part(target: Var, value: Expr) -> Part:
    """Stores one of the host's numbers. As a kernel's argument, it needs neither a copy nor a wait."""
    number, to = Var("number", value.dtype), Var("target", target.dtype, pointer=True, mutable=True)
    at = Var("at")
    return _elementwise("store_number", {number: value, to: target}, at, 1, Assign(Load(to, at.dim), number))


def check_part(arguments: Sequence[Expr]) -> Part:
    """Checks and wraps a tensor of indices."""
    params = [Var("argument") for _ in arguments]
    body: list[Statement] = [ir.Do(Apply("guard->wrap_index", tuple(params), int64))]
    return Part(Procedure("wrap_index", params, body, ""), arguments, 1, is_alone=True, may_fail=True)


def thread_part(launch: LaunchExamples) -> Part | None:
    """Returns the part for control flow that one thread runs once, in its registers, as it does a `require`."""
    (body,) = launch.kernel.body
    assert isinstance(body, TeamForEachExample)
    if launch.team != 1 or launch.count != 1 or launch.needs.bytes or launch.needs.may_grow:
        return None
    params = launch.kernel.params[len(body.supplied) :]
    kernel = replace(launch.kernel, params=params, body=[replace(body, count=1, supplied=[])])
    return Part(kernel, launch.arguments, 1, is_alone=True, may_fail=launch.needs.may_fail)


def _elementwise(name: str, arguments: dict[Var, Expr], at: Var, count: int, each: Statement) -> Part:
    thread, threads = Var("thread"), Var("threads")
    body = [Let(thread, _THREAD), Let(threads, _THREADS), For(at, thread.dim, count, [each], threads.dim)]
    return Part(Procedure(name, [*arguments], body, "", on_gpu=True), [*arguments.values()], -(-count // BLOCK))


class SharedLaunch:
    """Makes one launch of these phases. `procedures` then has the parts, followed by the kernel."""

    def __init__(self, phases: Sequence[Sequence[Part]]) -> None:
        self.procedures: list[Procedure] = []
        self._phases = phases
        self._is_ordered = len(phases) > 1
        self._params: dict[Var, Var] = {}
        self._thread, self._block = Var("thread"), Var("block")

    def lower(self) -> GridLaunch:
        parts = [part for phase in self._phases for part in phase]
        body: list[Statement] = [Let(self._thread, _THREAD)]
        if self._is_ordered:
            body += self._in_one_block()
            blocks, summary = 1, f"runs {len(parts)} small kernels in one block"
        else:
            body += [Let(self._block, Apply("gpu::block_in_grid", (), int64)), *self._side_by_side(parts, 0)]
            blocks, summary = sum(part.blocks for part in parts), f"runs {len(parts)} independent kernels"
        if self._thread not in ir.variables_in(body[1:]):
            del body[0]
        name = f"{parts[-1].kernel.name}_and_others"
        kernel = Procedure(name, list(self._params.values()), body, summary, on_gpu=True, is_ordered=self._is_ordered)
        self.procedures.append(kernel)
        return GridLaunch(kernel, list(self._params), Index(blocks * BLOCK))

    def _side_by_side(self, parts: Sequence[Part], first_block: int) -> list[Statement]:
        """Lets each block find its part by bisection."""
        if len(parts) == 1:
            return [self._call(parts[0], self._thread.dim - first_block * BLOCK)]
        low, high = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        middle = first_block + sum(part.blocks for part in low)
        is_low = Apply("less", (self._block, Const(middle, int64)), bool_)
        return [If(is_low, self._side_by_side(low, first_block), self._side_by_side(high, middle))]

    def _in_one_block(self) -> list[Statement]:
        whole = body = list[Statement]()
        for earlier, phase in zip([None, *self._phases], self._phases, strict=False):
            if earlier and earlier[0].may_fail:
                rest: list[Statement] = []
                body.append(If(Apply("guard->has_passed", (), bool_), rest, []))
                body = rest
            elif earlier:
                body.append(ir.Do(Apply("__syncthreads", (), int64)))
            for part in phase:
                if part.is_alone:
                    body += self._inlined(part)
                elif part.blocks == 1:
                    body.append(self._call(part, self._thread.dim))
                else:
                    call = self._call(part, self._block.dim * BLOCK + self._thread.dim)
                    body.append(For(self._block, 0, part.blocks, [call]))
        return whole

    def _param(self, outer: Any) -> Var | None:
        if isinstance(outer, Var) and outer not in self._params:
            is_written = outer.pointer and outer.mutable
            self._params[outer] = Var(outer.name, outer.dtype, pointer=outer.pointer, mutable=is_written)
        return self._params[outer] if isinstance(outer, Var) else None

    def _arguments(self, part: Part) -> list[Expr]:
        """Writes the driver's arguments for a part in the kernel's parameters."""
        return [ir.rewrite(argument, self._param) for argument in part.arguments]

    def _inlined(self, part: Part) -> list[Statement]:
        given = dict(zip(part.kernel.params, self._arguments(part), strict=True))
        body: list[Statement] = ir.rewrite(part.kernel.body, lambda x: given.get(x) if isinstance(x, Var) else None)
        return body

    def _call(self, part: Part, thread: Dim) -> Statement:
        own = Var("own")
        places: dict[Expr, Expr] = {_THREAD: own, _THREADS: Index(part.blocks * BLOCK)}
        body = ir.rewrite(part.kernel.body, lambda node: places.get(node) if isinstance(node, Apply) else None)
        params = [own, *part.kernel.params]
        self.procedures.append(
            replace(part.kernel, params=params, body=body, is_part=True, is_ordered=self._is_ordered)
        )
        return ir.Launch(self.procedures[-1], [Index(thread), *self._arguments(part)])
