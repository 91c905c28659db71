"""Lowers a matmul of small, fixed sizes to an ordinary kernel around `runtime_cpp/mscc/cpu/small_gemm.h`.

Planning a GEMM and packing its operands would take longer than the whole product.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Device, Dim, DType, Shape
from mscc.kernels.steps import Kernel, Node
from mscc.loops.ir import Address, Apply, Declare, Do, Expr, Let, Load, Statement, Var
from mscc.loops.operands import Operands
from mscc.loops.points import Bounds
from mscc.loops.schedule import space_of
from mscc.machine.target import Target
from mscc.targets.cpu.nest import Nest

# L1 has this many bytes for each element of a matrix. Then all three stay there, and the result fits on the stack.
_L1_BYTES_PER_ELEMENT = 32
# A right operand with scattered rows is gathered element by element, so it must be this many times smaller still.
_GATHER_PENALTY = 4
# The strides are template arguments of type `int`, which the routine multiplies by a size.
_MAX_STRIDE = 1 << 20


def is_small_product(a: Shape, b: Shape, dtype: DType, target: Target, *, has_scattered_rows: bool) -> bool:
    """Tells whether operands of these shapes suit the routine. The flag is about the right one."""
    *batch, m, k = a
    n = b[-1]
    if not (isinstance(m, int) and isinstance(k, int) and isinstance(n, int) and dtype.is_float):
        return False
    counts = m * k, m * n, k * n * (_GATHER_PENALTY if has_scattered_rows and min(m, n) > 1 else 1)
    most = target.l1_bytes // _L1_BYTES_PER_ELEMENT
    return all(size == 1 for size in batch) and all(0 < count <= most for count in counts)


def is_small_gemm(node: Node, target: Target) -> bool:
    a, b = (access.layout for access in node.inputs[:2])
    return (
        target.device is Device.CPU
        and node.primitive is p.matmul
        and not any(node.prologues)
        and not any(access.buffer.is_scalar for access in node.inputs)
        and all(isinstance(stride, int) and abs(stride) <= _MAX_STRIDE for stride in _strides(node))
        and is_small_product(a.shape, b.shape, node.output.buffer.dtype, target, has_scattered_rows=b.strides[-1] != 1)
    )


def _strides(node: Node) -> list[Dim]:
    layouts = (access.layout for access in node.inputs)
    return [0 if x.shape[axis] == 1 else x.strides[axis] for x in layouts for axis in (-2, -1)]


def small_gemm(kernel: Kernel, node: Node, operands: Operands, target: Target) -> list[Statement]:
    """Returns the body of the kernel. An epilogue reads the whole product from the stack."""
    (a, b), dtype = node.inputs, node.output.buffer.dtype
    (m, k), n = a.layout.shape[-2:], b.layout.shape[-1]
    constants = tuple(size for size in (m, n, k, *_strides(node)) if isinstance(size, int))

    def multiply_into(result: Address) -> Statement:
        return Do(Apply("multiply_small", (operands.address(a), operands.address(b), result), dtype, constants))

    if kernel.nodes == [node]:
        return [multiply_into(operands.address(node.output))]
    array = Var("product", dtype, length=constants[0] * constants[1], mutable=True)
    sums = Var("sums", dtype, pointer=True, mutable=True)
    epilogue = _Epilogue(kernel, operands, target, sums).build()[0]
    return [Declare(array), Let(sums, array), multiply_into(Address(sums)), *epilogue]


class _Epilogue(Nest):
    def __init__(self, kernel: Kernel, operands: Operands, target: Target, sums: Var) -> None:
        rows, cols = space_of(kernel)
        super().__init__(kernel, operands, Bounds((0, rows), (0, cols), cols), target)
        self._sums = sums

    def _matmul_element(self) -> Expr:
        return Load(self._sums, self._row * self._bounds.width + self._col)
