"""Lets a program that says `import mindspore` run on mscc."""

from mscc.compat.aliases import install
from mscc.names import explains_missing_names

__all__ = ["install"]

__getattr__ = explains_missing_names(globals())
