"""Linear algebra, as in `mindspore.mint.linalg`."""

from mscc.mint.aliases import mint_aliases
from mscc.names import explains_missing_names

_EXPORTS = mint_aliases("matrix_norm norm qr vector_norm", inv="inverse")
__all__ = sorted(_EXPORTS)
__getattr__ = explains_missing_names(globals())

globals().update(_EXPORTS)
