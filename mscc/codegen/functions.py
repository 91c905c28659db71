"""Prints kernels, subroutines and drivers as C++ functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mscc.codegen import syntax
from mscc.codegen.statements import Statements, checked, indented
from mscc.loops import host, ir
from mscc.loops.module import Driver


@dataclass(frozen=True, eq=False)
class Function:
    comment: str
    # These are its attributes and its result type.
    specifiers: str
    name: str
    params: Sequence[str]
    body: Sequence[str]
    # It calls only the runtime and is never inlined, so it can be compiled apart from its callers.
    is_separable: bool = False

    @property
    def head(self) -> str:
        return f"{self.specifiers} {self.name}({', '.join(self.params)})"

    @property
    def text(self) -> str:
        comment = [f"// {syntax.comment(self.comment)}"] if self.comment else []
        return "\n".join([*comment, f"{self.head} {{", *self.body, "}"])


class Printer(Statements):
    """Prints functions whose names, and those of the functions that they call, are already in `functions`."""

    def kernel(self, kernel: ir.Procedure) -> Function:
        is_restricted = kernel.on_gpu and not kernel.is_ordered
        with self.namer.scope():
            params = {var: self.declare(var, is_assignable=True, is_restricted=is_restricted) for var in kernel.params}
            body = self.block(kernel.body)
        kind = "__global__" if kernel.on_gpu else "MSCC_INLINE" if kernel.inline else "MSCC_KERNEL"
        name, is_separable = self.functions[kernel], not (self.is_cuda or kernel.inline)
        marked = self._marked(params)
        if kernel.is_part:
            kind = "__device__"
        elif kernel.on_gpu and self.has_gpu_checks:
            marked, body = ["gpu::Guard guard", *marked], ["  if (gpu::has_failed(guard)) return;", *body]
        return Function(kernel.summary, f"{kind} void", name, marked, body, is_separable)

    def subroutine(self, subroutine: host.Subroutine) -> Function:
        frames = ["Frame& frame", "gpu::Frame& gpu_frame"] if self.is_cuda else ["Frame& frame"]
        params = [f"[[maybe_unused]] {param}" for param in ("Model& model", *frames)]
        with self.namer.scope():
            for var in subroutine.params:
                is_reference = var in subroutine.references
                params.append(self.declare(var, is_assignable=not is_reference, is_reference=is_reference))
            body = [*self.block(subroutine.body), "  return kOk;"]
        comment = f"The program runs these steps in {subroutine.call_count} places."
        return Function(comment, "MSCC_SUBROUTINE int", self.functions[subroutine], params, body)

    def driver(self, number: int, driver: Driver) -> Function:
        with self.namer.scope():
            params = {var: self.declare(var, is_assignable=True) for var in driver.params}
            opening = _open_on_gpu(driver) if driver.team else _open_on_host(driver)
            opening += (f"{syntax.scalar_type(x.dtype)} {self.introduce(x)}[{size}];" for x, size in driver.arrays)
            opening += (line for each in (*driver.derivations, *driver.pointers()) for line in self.lines(each))
            statements = self.block(driver.body)
        closing = [*(f"++model.weights[{weight}].version;" for weight in driver.updated_weights), "return kOk;"]
        name = self.functions[number]
        if driver.team is None:
            body = [*indented(opening), "", *statements, *indented(closing)]
            return Function("", "int", name, ["Model& model", *self._marked(params)], body)
        team = "the whole grid" if driver.team == host.GRID else "one block"
        place = "one thread" if driver.team == 1 else f"{team}, whose threads all take the same branches"
        marked = ["[[maybe_unused]] gpu::Worker& model", *self._marked(params)]
        body = [*indented(opening), *statements, "  return kOk;"]
        return Function(f"Runs in {place}.", "MSCC_DEVICE int", name, marked, body)

    def _marked(self, params: dict[ir.Var, str]) -> list[str]:
        return [text if var in self.used else f"[[maybe_unused]] {text}" for var, text in params.items()]


def _open_on_host(driver: Driver) -> list[str]:
    cpu, gpu = driver.storage, driver.gpu_storage
    lines = ["Frame frame(model);", checked("frame.open", str(cpu.arena_bytes), str(cpu.slot_count))]
    if cpu.log_bytes:
        lines.append(checked("frame.open_logs", str(cpu.log_bytes)))
    if gpu is not None:
        lines += ["gpu::Frame gpu_frame(model);", checked("gpu_frame.open", str(gpu.arena_bytes), str(gpu.slot_count))]
    return lines


def _open_on_gpu(driver: Driver) -> list[str]:
    lines, size, slot_count = [], driver.storage.arena_bytes, driver.storage.slot_count
    if slot_count or (size and not driver.shares_arena):
        lines.append(f"gpu::WorkerFrame<{driver.team}, {slot_count}> frame(model);")
    if driver.shares_arena:
        lines += [f"MSCC_SHARED_BYTES(arena_bytes, {size});", "const gpu::SharedArena arena = {arena_bytes};"]
    elif size:
        lines.append(checked("frame.open", str(size)))
    return lines
