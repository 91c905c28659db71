"""Special functions, as in `mindspore.mint.special`."""

from mscc.mint.aliases import mint_aliases
from mscc.mint.nn.functional import log_softmax
from mscc.names import explains_missing_names

_EXPORTS = {**mint_aliases("erf erfc erfinv exp2 expm1 log1p round sinc"), "log_softmax": log_softmax}
__all__ = sorted(_EXPORTS)
__getattr__ = explains_missing_names(globals())

globals().update(_EXPORTS)
