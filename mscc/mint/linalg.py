"""Linear algebra, as in `mindspore.mint.linalg`."""

from mscc.mint.spelling import same_meaning
from mscc.names import explains_missing_names

_EXPORTS = same_meaning("inv:inverse matrix_norm norm qr vector_norm")
__all__ = sorted(_EXPORTS)
__getattr__ = explains_missing_names(globals())

globals().update(_EXPORTS)
