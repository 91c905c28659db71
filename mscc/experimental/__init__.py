"""What MindSpore keeps under `experimental`."""

from mscc.experimental import optim
from mscc.names import explains_missing_names

__all__ = ["optim"]


__getattr__ = explains_missing_names(globals())
