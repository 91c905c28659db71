"""ONNX models as Cells. Reading a file needs the `onnx` package, which `pip install 'mscc[onnx]'` adds."""

from mscc.onnx.model import Model, load

__all__ = ["Model", "load"]
