"""What a case is made of. An input is a dtype's name, and a function that draws its elements."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Input(NamedTuple):
    dtype: str
    draw: Callable[[np.random.Generator], np.ndarray]


class Case:
    """`function` takes a library's namespace, and then a tensor for each input.

    `grad` times the gradient of the result's sum of squares. `open_sizes` leaves the first input's first size to run
    time. `tolerance` is the relative L2 error allowed between the two engines.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *inputs: Input,
        grad: bool = False,
        open_sizes: bool = False,
        tolerance: float = 1e-4,
    ) -> None:
        self.name, self.function, self.inputs = name, function, inputs
        self.grad, self.open_sizes, self.tolerance = grad, open_sizes, tolerance

    @property
    def float_positions(self) -> tuple[int, ...]:
        return tuple(position for position, each in enumerate(self.inputs) if each.dtype != "int64")


def load_groups(path: Path) -> dict[str, list[Case]]:
    return runpy.run_path(str(path))["GROUPS"]


def _normal(dtype: str) -> Callable[..., Input]:
    return lambda *shape: Input(dtype, lambda rng: rng.standard_normal(shape, np.float32))


f32, f64, f16, bf16 = map(_normal, ("float32", "float64", "float16", "bfloat16"))


def ints(high: int, *shape: int) -> Input:
    return Input("int64", lambda rng: rng.integers(0, high, shape))


def positive_definite(dtype: str, *shape: int) -> Input:
    def draw(rng: np.random.Generator) -> np.ndarray:
        a = rng.standard_normal(shape)
        return a @ a.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1])

    return Input(dtype, draw)
