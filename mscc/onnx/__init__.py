"""ONNX models as Cells. Reading a file needs the `onnx` package, which `pip install 'mscc[onnx]'` adds."""

from mscc.names import explains_missing_names
from mscc.onnx.model import Model, load

__all__ = ["Model", "load"]

__getattr__ = explains_missing_names(globals())
