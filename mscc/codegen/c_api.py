"""Describes how an entry looks from C and C++: the names of its functions, and their parameters."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace as Record

from mscc.codegen import syntax
from mscc.ir import DType, TensorType
from mscc.ir.dtypes import HALVES
from mscc.loops.module import Argument, Driver

# The C API, its C++ wrapper and the Python package use these names for their own parts.
_TAKEN = """create destroy save last_error model python_bridge build_id Model state_dict describe_state get_state
    set_state reset_state load_state state_info instruction_set native_handle Error Span Destroy_ check_ expect_ bytes_
    model_"""
_OWN_LOCALS = ("mscc_model", "mscc_names", "mscc_sinks")
_ANY_SIZE = "?"


def check_entry_names(names: Sequence[str], *, is_cuda: bool, also_taken: Sequence[str] = ()) -> None:
    suffixes = ("_counts", "_reserve", *(("_device",) if is_cuda else ()))
    taken = {*_TAKEN.split(), *also_taken, *(name + suffix for name in names for suffix in suffixes)}
    if is_cuda:
        taken.add("cuda_bridge")
    taken |= {syntax.outer_name(name) for name in names if syntax.outer_name(name) != name}
    for name in names:
        if not name.isascii():
            raise ValueError(f"an entry cannot be called `{name}`: it becomes a C function, so give it an ASCII name")
        if name in taken or name.startswith("_"):
            raise ValueError(f"an entry cannot be called `{name}` in this package; give the function another name")


def gpu_function_names(entries: Sequence[str]) -> dict[str, str]:
    """Name a CUDA package's functions for streams and devices. `runtime/device.py` follows the same rule."""

    def free(name: str) -> str:
        return free(name + "_") if name in entries else name

    return {name: free(name) for name in ("create_on", "device_id", "synchronize", *(f"{x}_async" for x in entries))}


def c_type(dtype: DType) -> str:
    if dtype.is_complex:
        return f"mscc_{dtype.name}"
    return "uint16_t" if dtype in HALVES else syntax.scalar_type(dtype)


def shape_of(argument: Argument) -> list[int | str | None]:
    """Return the shape as people and the manifest see it. The sizes of an output that depends on data are None."""
    if argument.shape is None:
        return [None] * argument.rank
    return [size if isinstance(size, int) else str(size) for size in argument.shape]


def type_text(argument: Argument) -> str:
    if argument.shape is None:
        return f"{argument.dtype.name}[{', '.join([_ANY_SIZE] * argument.rank)}]"
    return str(TensorType(argument.dtype, argument.shape))


def describe_function(package: str, name: str, driver: Driver) -> Record:
    namer = syntax.Namer([f"{package}_model", "Span", *_OWN_LOCALS])
    dims = [namer.fresh(dim.name) for dim in driver.dims]
    arguments = [*driver.inputs, *driver.outputs]
    names = [namer.fresh(argument.var.name) for argument in arguments]
    sizes = [f"{package}_model* model", *(f"int64_t {dim}" for dim in dims)]
    function = Record(
        name=f"{package}_{name}",
        method=syntax.outer_name(name),
        dims=dims,
        counts=namer.fresh("counts"),
        stream=namer.fresh("stream"),
        size_params=sizes,
        params=[*sizes],
        method_params=sizes[1:],
        method_arguments=[],
        tensors=[],
        tensor_names=[syntax.string(each) for each in names],
        sinks=[],
        doc=[],
    )
    for position, (own, argument) in enumerate(zip(names, arguments, strict=True)):
        is_input = position < len(driver.inputs)
        element = ("const " if is_input else "") + c_type(argument.dtype)
        function.params.append(f"{element}* {own}")
        function.method_params.append(f"Span<{element}> {own}")
        function.method_arguments.append(f"{own}.data()")
        line, shape = f"{'in ' if is_input else 'out'} {own}: {type_text(argument)}", None
        if argument.shape is None:
            capacity, shape = (namer.fresh(f"{own}_{part}") for part in ("capacity", "shape"))
            function.params += [f"int64_t {capacity}", f"int64_t* {shape}"]
            function.method_params.append(f"Span<int64_t> {shape}")
            function.method_arguments += [f"{own}.size()", f"{shape}.data()"]
            function.sinks.append(f'{{"{own}", {own}, {capacity}, {shape}}}')
            line += f"; its size depends on data, so say how many elements fit, and `{shape}` gets its shape"
        function.tensors.append(Record(name=own, shape_name=shape, rank=argument.rank))
        function.doc.append(syntax.comment(line))
    return function
