"""Prepares a module for `templates/cpp/program.j2`: every name chosen, every expression spelled."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from types import SimpleNamespace as Record
from typing import Any

from mscc.codegen import spelling
from mscc.codegen.messages import describe_site
from mscc.codegen.statements import Statements
from mscc.ir import Dim, DType, Shape
from mscc.ir.dims import format_dim, lone_symbol
from mscc.ir.dtypes import Array, bool_
from mscc.loops import Module, ir
from mscc.loops.module import Driver, Formula

_CONSTANTS_PER_LINE = 8


def describe_program(module: Module, *, has_python: bool = True) -> Record:
    return _Program(module).describe(has_python=has_python)


class _Anonymous(spelling.Namer):
    def fresh(self, wanted: str) -> str:
        self.count = getattr(self, "count", 0) + 1
        return f"v{self.count}"


def _without_comments(lines: list[Record]) -> list[Any]:
    return [
        [_without_comments(field) if key == "body" else field for key, field in vars(line).items()]
        for line in lines
        if line.kind != "comment"
    ]


def _fingerprint(kernel: ir.Procedure, outer: Statements) -> str:
    """Equal for kernels that differ only in names and comments."""
    printer = Statements(_Anonymous(), ChainMap({}, outer.names), outer.functions)
    params = [printer.declare(param, is_param=True) for param in kernel.params]
    return repr((kernel.inline, kernel.on_gpu, params, _without_comments(printer.block(kernel.body))))


class _Program:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._printer = Statements(spelling.Namer(), {}, {})
        self._printer.is_cuda = module.is_cuda
        self._sizes: list[int] = []

    def describe(self, *, has_python: bool) -> Record:
        module, printer = self._module, self._printer
        printer.has_python = has_python
        printer.functions.update(
            (number, printer.namer.fresh(driver.name)) for number, driver in enumerate(module.drivers)
        )
        constants = [self._constant(var, data) for var, data in module.constants.items()]
        gpu_constants = [self._constant(var, data) for var, data in module.gpu_constants.items()]
        distinct: dict[str, ir.Procedure] = {}
        for kernel in module.kernels:
            first = distinct.setdefault(_fingerprint(kernel, printer), kernel)
            printer.functions[kernel] = (
                printer.namer.fresh(kernel.name) if first is kernel else printer.functions[first]
            )
        kernels = [self._kernel(kernel) for kernel in distinct.values()]
        drivers = [self._driver(number, driver) for number, driver in enumerate(module.drivers)]
        weights = [
            self._spec(
                weight.name, weight.type.dtype, weight.type.rank, weight.type.shape, weight in module.gpu_weights
            )
            for weight in module.weights
        ]
        entries = [self._entry(number, driver) for number, driver in enumerate(module.drivers[: module.entry_count])]
        vector_types = sorted(
            (spelling.vector_type(dtype, lanes), spelling.scalar_type(dtype), lanes)
            for dtype, lanes in printer.vector_types
        )
        return Record(
            headers=sorted({"math/elementwise", "core/model", *printer.headers}),
            vector_types=[Record(name=name, element=element, lanes=lanes) for name, element, lanes in vector_types],
            is_cuda=module.is_cuda,
            constants=constants,
            gpu_constants=gpu_constants,
            kernels=kernels,
            names=printer.functions,
            drivers=[driver for driver in drivers if not driver.team],
            resident=[driver for driver in drivers if driver.team],
            callees=[driver for driver in drivers[module.entry_count :] if not driver.team],
            sizes=self._sizes or [0],
            weights=weights,
            entries=entries,
            sites=[describe_site(site, has_python=has_python) for site in module.sites],
            pack_count=len(module.packs),
        )

    def _constant(self, var: ir.Var, data: Array) -> Record:
        items = [spelling.literal(item, var.dtype) for item in data.ravel().tolist() or [0]]
        rows = [items[start : start + _CONSTANTS_PER_LINE] for start in range(0, len(items), _CONSTANTS_PER_LINE)]
        return Record(type=spelling.scalar_type(var.dtype), name=self._printer.introduce(var), rows=rows)

    def _function(
        self,
        params: list[ir.Var],
        declarations: list[ir.Statement],
        body: list[ir.Statement],
        *,
        is_restricted: bool = False,
        arrays: Sequence[tuple[ir.Var, Dim]] = (),
    ) -> Record:
        printer = self._printer
        with printer.namer.scope():
            spelled = [printer.declare(param, is_param=True, is_restricted=is_restricted) for param in params]
            own = [Record(type=spelling.scalar_type(x.dtype), name=printer.introduce(x), length=n) for x, n in arrays]
            pointers = [line for statement in declarations for line in printer.lines(statement)]
            lines = printer.block(body)
        marked = [
            text if var in printer.used else f"[[maybe_unused]] {text}"
            for var, text in zip(params, spelled, strict=True)
        ]
        return Record(params=marked, arrays=own, pointers=pointers, body=lines)

    def _kernel(self, kernel: ir.Procedure) -> Record:
        # Threads that read what others have just written, as a team's do, must be promised nothing.
        is_restricted = kernel.on_gpu and not isinstance(kernel.body[0], ir.TeamForEachExample)
        return Record(
            **vars(self._function(kernel.params, [], kernel.body, is_restricted=is_restricted)),
            name=self._printer.functions[kernel],
            summary=spelling.comment(kernel.summary),
            inline=kernel.inline,
            on_gpu=kernel.on_gpu,
        )

    def _driver(self, number: int, driver: Driver) -> Record:
        def located(var: ir.Var, function: str, argument: int) -> ir.Let:
            return ir.Let(var, ir.Apply(function, (ir.Index(argument),), var.dtype, (var.dtype,)))

        declarations: list[ir.Statement] = [located(var, "model.weight", weight) for var, weight in driver.weights]
        frames = {"arena" if driver.shares_arena else "frame": driver.storage, "gpu_frame": driver.gpu_storage}
        for frame, storage in frames.items():
            if storage is not None:
                declarations += (located(var, f"{frame}.at", offset) for var, offset in storage.arena)
                declarations += (ir.Let(var, None) for var in storage.slots)
        tensors = [argument.var for argument in (*driver.inputs, *driver.outputs) if argument.shape is not None]
        record = self._function([*driver.dims, *tensors], declarations, driver.body, arrays=driver.arrays)
        record.params.insert(0, "[[maybe_unused]] gpu::Worker& model" if driver.team else "Model& model")
        storage = driver.storage
        return Record(
            **vars(record),
            name=self._printer.functions[number],
            storage=storage,
            gpu_storage=driver.gpu_storage,
            team=driver.team,
            shares_arena=driver.shares_arena,
            uses_frame=storage.slot_count or (storage.arena_bytes and not driver.shares_arena),
            updated_weights=driver.updated_weights,
        )

    def _spec(self, name: str, dtype: DType, rank: int, sizes: Shape | None, on_gpu: bool) -> Record:
        shape = "nullptr" if sizes is None else f"kSizes + {len(self._sizes)}"
        self._sizes += (size if isinstance(size, int) else -1 for size in sizes or ())
        element = spelling.element_format(dtype)
        return Record(name=spelling.string(name), format=element, rank=rank, shape=shape, on_gpu=on_gpu)

    def _entry(self, number: int, driver: Driver) -> Record:
        position: dict[Any, int] = {dim: index for index, dim in enumerate(driver.dims)}
        specs, arguments = [], ["model", *(f"dims[{index}]" for index in position.values())]
        for index, argument in enumerate((*driver.inputs, *driver.outputs)):
            var, shape = argument.var, argument.shape
            if shape is not None:
                arguments.append(f"static_cast<{spelling.scalar_type(var.dtype)}*>(tensors[{index}])")
                if index < len(driver.inputs):
                    shape = tuple(size if isinstance(size, int) else ~position[lone_symbol(size)] for size in shape)
            specs.append(self._spec(var.name, var.dtype, argument.rank, shape, argument.on_gpu))

        def spell_size(size: ir.Var) -> str:
            if not isinstance(size, Formula):
                return f"dims[{position[size]}]"
            return f"{size.function}({', '.join(f'int64_t{{{format_dim(x, spell_size)}}}' for x in size.arguments)})"

        name = self._printer.functions[number]
        sizes = [size for output in driver.outputs for size in output.shape or ()]
        return Record(
            driver=f"mpi::together<{name}>" if driver.is_collective else name,
            table=f"kTensors{number}",
            tensors=specs,
            dim_count=len(driver.dims),
            input_count=len(driver.inputs),
            output_count=len(driver.outputs),
            may_run_long=spelling.literal(driver.may_run_long, bool_),
            arguments=arguments,
            output_sizes=[format_dim(size, spell_size) for size in sizes],
        )
