"""A hint to MindSpore's compiler, which changes no result."""

from __future__ import annotations

from typing import Any


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """Decorates a Cell's `__init__`, and leaves it as it is: mscc always inlines a Cell."""
    return fn or (lambda function: function)
