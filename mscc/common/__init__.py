"""What layers and users share below `mscc.nn`: the initializers."""

from mscc.common import initializer
from mscc.names import explains_missing_names

__all__ = ["initializer"]

__getattr__ = explains_missing_names(globals())
