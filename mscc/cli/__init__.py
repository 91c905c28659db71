"""The `mscc` command."""

from mscc.cli.commands import main

__all__ = ["main"]
