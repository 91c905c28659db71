"""Describes a module for `templates/cpp/program.j2`: its printed functions, its constants and its tables."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace as Record
from typing import Any

from mscc.codegen import syntax
from mscc.codegen.functions import Function, Printer
from mscc.codegen.messages import describe_site
from mscc.ir import DType, Shape
from mscc.ir.dims import format_dim, lone_symbol
from mscc.ir.dtypes import Array, bool_
from mscc.ir.nodes import Packing
from mscc.loops import Module, ir
from mscc.loops.folding import Folding
from mscc.loops.module import Driver, Formula, Site
from mscc.loops.outlining import outline_repeats

_CONSTANTS_PER_LINE = 8


@dataclass
class Program:
    folding: Folding
    is_cuda: bool
    headers: list[str]
    vector_types: list[Record]
    constants: list[Record]
    prototypes: list[str]
    functions: list[Function]
    # Equal kernels map to one function.
    function_of: dict[ir.Procedure, Function]
    sizes: list[int]
    weights: list[Record]
    entries: list[Record]
    sites: list[Record]
    packings: list[str]
    derived_count: int
    derived_bytes: int


def describe_program(module: Module, *, has_python: bool = True) -> Program:
    printer = Printer(is_cuda=module.is_cuda, has_python=has_python, index_type=module.index_type)
    return Describer(module, printer).describe()


def _emit_packing(packing: Packing) -> str:
    fields = packing.depth, packing.cols, syntax.literal(packing.has_column_lines, bool_), packing.taps
    function = "byte_packing_of" if packing.in_words else "packing_of"
    return f"{function}<{syntax.scalar_type(packing.source.type.dtype)}>({', '.join(map(str, fields))})"


class Describer:
    def __init__(self, module: Module, printer: Printer) -> None:
        self._module = module
        self._printer = printer
        self._printer.has_gpu_checks = module.has_gpu_checks
        self._sizes: list[int] = []

    def describe(self) -> Program:
        module, printer, folding = self._module, self._printer, Folding(self._module)
        names = printer.functions
        names.update((number, printer.namer.fresh(driver.name)) for number, driver in folding.drivers.items())
        constants = [self._constant(var, data, on_gpu=False) for var, data in module.constants.items()]
        constants += (self._constant(var, data, on_gpu=True) for var, data in module.gpu_constants.items())
        names.update((kernel, printer.namer.fresh(kernel.name)) for kernel in folding.kernels)
        for callee in (*module.kernels, *range(len(module.drivers))):
            names[callee] = names[folding.representative(callee)]
        kernels = {kernel: printer.kernel(kernel) for kernel in folding.kernels}
        outlined, subroutines = outline_repeats(folding)
        names.update((subroutine, printer.namer.fresh(subroutine.name)) for subroutine in subroutines)
        drivers = {number: printer.driver(number, driver) for number, driver in outlined.items()}
        on_host = [printer.subroutine(subroutine) for subroutine in subroutines]
        on_gpu = [function for number, function in drivers.items() if module.drivers[number].team]
        on_host += (function for number, function in drivers.items() if not module.drivers[number].team)
        weights = [
            self._spec(each.name, each.type.dtype, each.type.rank, each.type.shape, each in module.gpu_weights)
            for each in module.weights
        ]
        packings: dict[str, int] = {}
        for spec, weight in zip(weights, module.weights, strict=True):
            if weight in module.packings:
                printer.headers.add("cpu/gemm/stored")
                spec.packing = packings.setdefault(_emit_packing(module.packings[weight]), len(packings))
        entries = [self._entry(number, driver) for number, driver in enumerate(module.drivers[: module.entry_count])]
        vector_types = sorted(
            (syntax.vector_type(dtype, lanes), syntax.scalar_type(dtype), lanes)
            for dtype, lanes in printer.vector_types
        )
        return Program(
            folding=folding,
            is_cuda=module.is_cuda,
            headers=sorted({"math/elementwise", "core/model", *printer.headers}),
            vector_types=[Record(name=name, element=element, lanes=lanes) for name, element, lanes in vector_types],
            constants=constants,
            prototypes=[function.head for number, function in drivers.items() if number >= module.entry_count],
            functions=[*on_gpu, *kernels.values(), *on_host],
            function_of={kernel: kernels[folding.representative(kernel)] for kernel in module.kernels},
            sizes=self._sizes or [0],
            weights=weights,
            entries=entries,
            sites=list(map(self._site, module.sites)),
            packings=list(packings),
            derived_count=len(module.derived),
            derived_bytes=module.derived_bytes,
        )

    def _site(self, site: Site) -> Record:
        return describe_site(site, has_python=self._printer.has_python)

    def _constant(self, var: ir.Var, data: Array, *, on_gpu: bool) -> Record:
        items = [syntax.literal(item, var.dtype) for item in data.ravel().tolist() or [0]]
        rows = [items[start : start + _CONSTANTS_PER_LINE] for start in range(0, len(items), _CONSTANTS_PER_LINE)]
        return Record(type=syntax.scalar_type(var.dtype), name=self._printer.introduce(var), rows=rows, on_gpu=on_gpu)

    def _spec(self, name: str, dtype: DType, rank: int, sizes: Shape | None, on_gpu: bool) -> Record:
        shape = "nullptr" if sizes is None else f"kSizes + {len(self._sizes)}"
        self._sizes += (size if isinstance(size, int) else -1 for size in sizes or ())
        element = syntax.element_format(dtype)
        return Record(name=syntax.string(name), format=element, rank=rank, shape=shape, on_gpu=on_gpu, packing=None)

    def _entry(self, number: int, driver: Driver) -> Record:
        position: dict[Any, int] = {dim: index for index, dim in enumerate(driver.dims)}
        specs, arguments = [], ["model", *(f"dims[{index}]" for index in position.values())]
        for index, argument in enumerate((*driver.inputs, *driver.outputs)):
            var, shape = argument.var, argument.shape
            if shape is not None:
                arguments.append(f"static_cast<{syntax.scalar_type(var.dtype)}*>(tensors[{index}])")
                if index < len(driver.inputs):
                    shape = tuple(size if isinstance(size, int) else ~position[lone_symbol(size)] for size in shape)
            specs.append(self._spec(var.name, argument.dtype, argument.rank, shape, argument.on_gpu))

        def emit_size(size: ir.Var) -> str:
            if not isinstance(size, Formula):
                return f"dims[{position[size]}]"
            return f"{size.function}({', '.join(f'int64_t{{{format_dim(x, emit_size)}}}' for x in size.arguments)})"

        name = self._printer.functions[number]
        sizes = [size for output in driver.outputs for size in output.shape or ()]
        return Record(
            driver=f"mpi::together<{name}>" if driver.is_collective else name,
            table=f"kTensors{number}",
            tensors=specs,
            dim_count=len(driver.dims),
            input_count=len(driver.inputs),
            output_count=len(driver.outputs),
            may_run_long=syntax.literal(driver.may_run_long, bool_),
            arguments=arguments,
            output_sizes=[format_dim(size, emit_size) for size in sizes],
        )
