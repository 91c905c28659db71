"""What MindSpore keeps under `nn.probability`."""

from mscc.names import explains_missing_names
from mscc.nn.probability import distribution

__all__ = ["distribution"]

__getattr__ = explains_missing_names(globals())
