"""This package reimplements the built-in and standard functions that must understand staged values."""

# Importing these fills `HANDLERS`.
from mscc.staging.interpreter.builtins import arithmetic, iterables, mutables, reflection, text
from mscc.staging.interpreter.builtins.registry import HANDLERS

__all__ = ["HANDLERS", "arithmetic", "iterables", "mutables", "reflection", "text"]
