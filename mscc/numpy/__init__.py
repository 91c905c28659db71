"""NumPy's functions on tensors, as in `mindspore.numpy`. Python's numbers become int32 and float32."""

import math
from typing import Any

from mscc import dtype
from mscc.names import missing_name
from mscc.numpy import algebra as algebra
from mscc.numpy import creating as creating
from mscc.numpy import fft as fft
from mscc.numpy import rearranging as rearranging
from mscc.numpy import summaries as summaries
from mscc.numpy import universal as universal
from mscc.numpy.arrays import EXPORTS

EXPORTS.update({each.name: each for each in dtype.number_type})
EXPORTS.update(bool_=dtype.bool_, int_=dtype.int32, uint=dtype.uint32, float_=dtype.float32, newaxis=None)
EXPORTS.update(pi=math.pi, e=math.e, nan=math.nan, inf=math.inf, PINF=math.inf, NINF=-math.inf)
__all__ = sorted(EXPORTS)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, EXPORTS)


globals().update(EXPORTS)
