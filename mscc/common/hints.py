"""MindSpore's advice to its own compiler. None of it changes a result, and mscc decides such things itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class JitConfig:
    """Holds settings for `jit(jit_config=)`. They are only remembered."""

    def __init__(
        self,
        jit_level: str = "",
        exc_mode: str = "auto",
        jit_syntax_level: str = "",
        debug_level: str = "RELEASE",
        infer_boost: str = "off",
        **kwargs: Any,
    ) -> None:
        self.jit_config_dict = kwargs | {
            "jit_level": jit_level,
            "exc_mode": exc_mode,
            "jit_syntax_level": jit_syntax_level,
            "debug_level": debug_level,
            "infer_boost": infer_boost,
        }


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """Decorates a Cell's `__init__`, and leaves it as it is: mscc always inlines a Cell."""
    return no_inline(fn)


def no_inline(fn: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that is called many times, and leaves it as it is."""
    return fn or (lambda function: function)
