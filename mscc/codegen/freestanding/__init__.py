"""Emits a library that needs no operating system."""

from mscc.codegen.freestanding.library import Footprint, freestanding_files

__all__ = ["Footprint", "freestanding_files"]
