"""The schemas of the operators outside ONNX's standard that mscc has rules for."""

from __future__ import annotations

from onnx import helper
from onnx.defs import OpSchema

_OPTIONAL = OpSchema.FormalParameterOption.Optional


def _matmul_n_bits() -> OpSchema:
    inputs = [OpSchema.FormalParameter(name, "T") for name in ("A", "B", "scales")]
    inputs += (OpSchema.FormalParameter(name, "T", param_option=_OPTIONAL) for name in ("zero_points", "g_idx", "bias"))
    attributes = [OpSchema.Attribute(name, OpSchema.AttrType.INT) for name in ("K", "N", "block_size")]
    return OpSchema(
        "MatMulNBits",
        "com.microsoft",
        1,
        inputs=inputs,
        outputs=[OpSchema.FormalParameter("Y", "T")],
        type_constraints=[("T", ["tensor(float)", "tensor(float16)", "tensor(uint8)", "tensor(int32)"], "")],
        attributes=[*attributes, OpSchema.Attribute("bits", helper.make_attribute("bits", 4))],
    )


SCHEMAS = {(schema.domain, schema.name): schema for schema in [_matmul_n_bits()]}
