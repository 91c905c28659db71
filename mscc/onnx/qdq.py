"""Shows a product the integers behind its dequantized operands, so that it can multiply those instead.

That is how the QDQ format spells a quantized layer. The rule in `operators/quantized_products.py` knows the types.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mscc.onnx.graph import Node

# No operator of a file has this name, since only those with a schema are looked up.
PRODUCT = "mscc.DequantizedProduct"


def with_quantized_products(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The nodes that dequantize stay, and staged code drops those that nothing reads."""
    makers = {
        node.outputs[0]: node
        for node in nodes
        if node.op_type == "DequantizeLinear" and not node.attributes.get("block_size")
    }

    def shown(node: Node) -> Node:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or not makers.keys() & node.inputs[1:2]:
            return node
        x, w = ((*makers[name].inputs, "")[:3] if name in makers else ("",) * 3 for name in node.inputs[:2])
        inputs = (*x, *w, *node.inputs)
        facts = {"op_type": node.op_type, "axis": makers[node.inputs[1]].attributes.get("axis", 1)}
        return replace(node, op_type=PRODUCT, inputs=inputs, attributes={**node.attributes, **facts})

    return tuple(map(shown, nodes))
