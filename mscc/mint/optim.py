"""The optimizers of `mindspore.mint.optim`, which have the arguments and the updates of `experimental.optim`."""

from mscc.experimental import optim
from mscc.names import explains_missing_names

__all__ = ["SGD", "Adam", "AdamW"]


class SGD(optim.SGD):
    """Implements gradient descent, perhaps with momentum."""


class Adam(optim.Adam):
    """Implements Adam, whose weight decay is added to the gradient."""


class AdamW(optim.AdamW):
    """Implements Adam whose weight decay does not pass through the moments."""


__getattr__ = explains_missing_names(globals())
