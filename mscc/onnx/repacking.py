"""Lays a file's quantized weights out as their readers take them, so that no wider copy is needed.

The rules for the nodes that this makes are in `operators/repacked.py`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mscc.ir import dtypes
from mscc.ir.dtypes import Array
from mscc.onnx.graph import Node
from mscc.primitives.blocks import BLOCK

# No operator of a file has these names, since only those with a schema are looked up.
BLOCK_PRODUCT, BLOCK_GATHER, UNPACK = "mscc.BlockProduct", "mscc.BlockGather", "mscc.Unpack"
_BYTES, _SCALES = ("int8", "uint8"), ("float16", "float32")


def repacked(
    nodes: Sequence[Node], arrays: Mapping[str, Array], bits: Mapping[str, int], outputs: Collection[str]
) -> tuple[tuple[Node, ...], dict[str, Array]]:
    """Returns the nodes and the arrays of an equal graph. `bits` names the integer arrays of less than a byte."""
    graph = _Repacker(nodes, arrays, bits, outputs)
    for node in nodes:
        if node.op_type == "DequantizeLinear":
            graph.store_in_blocks(node)
    return graph.with_packed_arrays()


class _Repacker:
    def __init__(
        self, nodes: Sequence[Node], arrays: Mapping[str, Array], bits: Mapping[str, int], outputs: Collection[str]
    ) -> None:
        self._arrays, self._bits, self._outputs = dict(arrays), bits, outputs
        # Each node of the file has the node that takes its place, if any does.
        self._nodes = {node: node for node in nodes}
        self._readers = defaultdict[str, list[Node]](list)
        for node in nodes:
            for name in node.reads():
                self._readers[name].append(node)
        self._names = {*arrays, *outputs, *self._readers, *(name for node in nodes for name in node.outputs)}
        self._dequantized = {node.outputs[0] for node in nodes if node.op_type == "DequantizeLinear"}

    def _added(self, name: str, array: Array) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        self._arrays[name] = np.ascontiguousarray(array)
        return name

    def store_in_blocks(self, node: Node) -> None:
        """Gives a matrix that only products and lookups read the form of `decode_blocks`, if its scales allow that."""
        name, result = node.inputs[0], node.outputs[0]
        axes = {_depth_axis(reader, result) for reader in self._readers[result]}
        is_stored = all(each in self._arrays for each in node.inputs)
        if not is_stored or len(self._readers[name]) > 1 or result in self._outputs or axes not in ({0}, {1}):
            return
        x, scale, *zero = (self._arrays[each] for each in node.inputs)
        bits, block = self._bits.get(name, 8), node.attributes.get("block_size", 0)
        if x.ndim != 2 or not x.size or x.dtype.name not in _BYTES or scale.dtype.name not in _SCALES:
            return
        dtype = node.attributes.get("output_dtype") or dtypes.from_numpy(scale.dtype)
        # A shorter run of codes than this would spend more on its scale than packing saves.
        has_runs = block % 8 == 0 if bits == 4 else bits == 8 and block > 0 and block % BLOCK == 0
        if not has_runs or block < 0 or dtype.name not in _SCALES or any(z.dtype != x.dtype for z in zero):
            return
        along = 1 if axes == {1} else 0
        given = (scale, zero[0] if zero else np.zeros(scale.shape, x.dtype))
        scales, zeros = (_by_row(each, x.shape, along, node.attributes.get("axis", 1), block) for each in given)
        if scales is None or zeros is None:
            return
        depth, middle = x.shape[along], 2 ** (bits - 1) if x.dtype.name == "uint8" else 0
        if scales.shape[1] == 1:
            block = depth + -depth % BLOCK
        codes = np.pad(_centred(x if along else x.T, middle), [(0, 0), (0, -depth % block)])
        if bits == 4:
            halves = (codes + 8).view(np.uint8).reshape(len(codes), -1, 2, math.gcd(block, BLOCK) // 2)
            codes = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(codes), -1)
        # `--quantize` takes no vector for a weight, so it leaves these scales alone.
        parts = {"codes": codes, "scales": scales.ravel()}
        if (zeros != middle).any():
            parts["zero_points"] = _centred(zeros, middle).ravel()
        stored = (*(self._added(f"{name}.{part}", array) for part, array in parts.items()), "")[:3]
        del self._nodes[node]
        for reader in self._readers[result]:
            if reader.op_type == "Gather":
                op_type, others, attributes = BLOCK_GATHER, reader.inputs[1:], {"dtype": dtype}
            else:
                op_type, others = BLOCK_PRODUCT, (reader.inputs[0], *reader.inputs[2:])
                attributes = {key: each for key, each in reader.attributes.items() if key != "transB"}
            attributes |= {"depth": depth, "block": block}
            self._nodes[reader] = replace(reader, op_type=op_type, inputs=(*stored, *others), attributes=attributes)

    def with_packed_arrays(self) -> tuple[tuple[Node, ...], dict[str, Array]]:
        """Packs the other arrays of less than a byte, and puts the channels of a float convolution's filter last."""
        used = {*self._outputs, *(name for node in self._nodes.values() for name in node.reads())}
        first: list[Node] = []
        for name, x in list(self._arrays.items()):
            if name not in used:
                del self._arrays[name]
            elif x.ndim > 1 and x.size and self._readers[name] and x.dtype.name in _BYTES:
                bits, is_filter = self._bits.get(name, 8), x.ndim > 2 and self._is_filter(name)
                if bits < 8 or is_filter:
                    x = np.moveaxis(x, 1, -1) if is_filter else x
                    codes = self._added(f"{name}.codes", x if bits == 8 else _packed(x, bits))
                    facts = {
                        "shape": x.shape,
                        "bits": bits,
                        "is_signed": x.dtype.name == "int8",
                        "is_filter": is_filter,
                    }
                    first.append(Node(UNPACK, (codes,), (name,), facts, self._readers[name][0].location))
                    del self._arrays[name]
        return (*first, *self._nodes.values()), self._arrays

    def _is_filter(self, name: str) -> bool:
        """A product of bytes is left out, since it packs the filter from the file's own order."""
        return all(
            node.op_type == "DequantizeLinear"
            and node.inputs[0] == name
            and not node.attributes.get("block_size")
            and self._readers[node.outputs[0]]
            and all(
                each.op_type == "Conv" and each.inputs[0] not in self._dequantized
                for each in self._readers[node.outputs[0]]
            )
            for node in self._readers[name]
        )


def _depth_axis(reader: Node, name: str) -> int | None:
    """Returns the axis of a matrix that a product sums over, or that a lookup takes whole."""
    positions = [at for at, each in enumerate(reader.inputs) if each == name]
    if reader.op_type in ("Gemm", "MatMul") and positions == [1]:
        return 1 if reader.attributes.get("transB") else 0
    return 1 if reader.op_type == "Gather" and positions == [0] and reader.attributes["axis"] in (0, -2) else None


def _by_row(given: Array, shape: tuple[int, ...], along: int, axis: int, block: int) -> Array | None:
    """Returns scales or zero points with a row for each line `along` the depth, and a column for each block of it."""
    rows = shape[1 - along]
    if block:
        given = given if along else given.T
        return given if axis in (along, along - 2) and given.shape == (rows, -(-shape[along] // block)) else None
    is_by_row = given.size == 1 or (given.shape == (rows,) and axis in (1 - along, -1 - along))
    return np.broadcast_to(given.reshape(-1, 1), (rows, 1)) if is_by_row else None


def _centred(x: Array, middle: int) -> Array:
    return np.ascontiguousarray(x - x.dtype.type(middle)).view(np.int8)


def _packed(x: Array, bits: int) -> Array:
    """The first element of a byte is lowest, and signed ones are biased. A matrix keeps its rows, for lookups."""
    rows, per_byte = x.reshape(len(x) if x.ndim == 2 else 1, -1), 8 // bits
    codes = (rows + 2 ** (bits - 1) if x.dtype.name == "int8" else rows).astype(np.uint8)
    groups = np.pad(codes, [(0, 0), (0, -codes.shape[1] % per_byte)]).reshape(len(rows), -1, per_byte)
    packed: Array = np.bitwise_or.reduce(groups << np.arange(0, 8, bits, dtype=np.uint8), axis=2)
    return packed
