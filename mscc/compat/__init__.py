"""Lets a program that says `import mindspore` run on mscc."""

from mscc.compat.aliases import install

__all__ = ["install"]
