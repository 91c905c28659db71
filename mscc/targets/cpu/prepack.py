"""Packs a GEMM's right operand ahead of time, where many runs of the GEMM will read it.

    loop { h @ w }        packed = pack_matrix(w); loop { packed_matmul(h, packed) }

That is where a loop does not change it, or where no call does, and `fold_weights` then keeps the packed copy.
A large weight that is also looked up, as a tied embedding is, stays as it is, so that it is held once.
"""

from __future__ import annotations

from collections.abc import Callable

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Op, Operator, Value, building
from mscc.machine.cost import likely_bytes
from mscc.machine.target import Target
from mscc.passes.fold_weights import unchanging_values
from mscc.passes.hold_packed import layout_in_source
from mscc.passes.manager import expand_operations
from mscc.passes.rematerialize import inflating_formula
from mscc.targets.cpu.small_gemm import is_small_product

PACKED_FORMS: dict[Operator, Operator] = {p.matmul: p.packed_matmul, p.byte_matmul: p.packed_byte_matmul}


def prepack_operands(unit: Entry, target: Target) -> bool:
    unchanging = unchanging_values(unit, target) if unit.keeps_derived else set()

    tables = (op.operands[0] for op in unit.function.body.walk() if op.operator is p.gather)
    tied = {x for x in tables if x in unchanging and likely_bytes(x) > 8 * target.l2_bytes}

    def expansion(op: Op) -> list[Op]:
        if op.operator is not p.loop:
            return [*_prepack([op], lambda x: x in unchanging and _viewed(x) not in tied, target), op]
        (body,) = op.regions
        inner = {x for block in body.blocks() for x in block.params} | {x for each in body.walk() for x in each.results}
        return [*_prepack(list(body.walk()), lambda x: x not in inner and _viewed(x) not in tied, target), op]

    return expand_operations(unit.function, expansion)


def _viewed(x: Value) -> Value:
    return _viewed(x.op.operands[0]) if x.op is not None and isinstance(x.op.operator, p.View) else x


def _prepack(ops: list[Op], is_invariant: Callable[[Value], bool], target: Target) -> list[Op]:
    """Changes the matmuls among `ops`, and returns the operations that must precede them."""
    with building(builder := Builder(before := Block())):
        for op in (op for op in ops if op.operator in PACKED_FORMS):
            (a, b), dtype = op.operands, op.result.dtype
            # The column sums of a matrix of bytes are invariant, and must read the same packed copy as its product.
            is_repeated = not is_invariant(a) or op.operator is p.byte_matmul
            if is_invariant(b) and is_repeated and b.rank == 2 and b.type.is_static and b.shape[1] != 1:
                transposed = p.is_transposed(b)
                is_small = is_small_product(a.shape, b.shape, dtype, target, has_scattered_rows=transposed)
                if not (is_small or _stays_narrow(b, op.result, target)):
                    builder.location = op.location
                    packed = p.pack(p.cast(p.swap_last(b) if transposed else b, dtype=dtype), transposed=transposed)
                    read_packed(op, packed)
    return before.ops


def read_packed(matmul: Op, packed: Value) -> None:
    """Makes the matmul read `packed` in the place of its right operand."""
    (a, b), dtype = matmul.operands, matmul.result.dtype
    attrs = {"cols": b.shape[1]} | ({} if a.dtype is dtype else {"accumulator": dtype})
    matmul.operator, matmul.operands, matmul.attrs = PACKED_FORMS[matmul.operator], (a, packed), attrs


def _stays_narrow(matrix: Value, result: Value, target: Target) -> bool:
    """Tells whether a large matrix of narrow numbers is decoded as it is read. That must gather no single elements."""
    is_narrow = matrix.dtype.itemsize < result.dtype.itemsize or bool(inflating_formula(matrix, target))
    is_large = likely_bytes(matrix) // matrix.dtype.itemsize * result.dtype.itemsize > target.l2_bytes // 2
    seen = layout_in_source(matrix)
    return is_narrow and is_large and seen is not None and 1 in seen.strides
