"""Where random numbers come from.

Each element is a hash of its position and of a counter. The counter lives in a Parameter and advances with each
draw, so that compiled code gives new numbers at every call, and the same numbers as eager code after `set_seed`.
`runtime_cpp/mscc/host/random_state.h` does for a package what this file does about the system's seed and about `fork`.
"""

from __future__ import annotations

import math
import os
import random
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Shape, product
from mscc.ir.dtypes import bfloat16, float16, float32, float64, int64, uint32, uint64
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.math.elementwise import cast, cos, log, sqrt
from mscc.tensors import arithmetic
from mscc.tensors.gpu_storage import is_gpu_resident
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.parameter import Parameter
from mscc.tensors.ranks import rank_among_others
from mscc.tensors.tensor import Tensor, as_tensor, wrap
from mscc.tensors.trace import current, eagerly

# SplitMix64 (Steele, Lea and Flood, 2014): the step between counters, and the rounds of its output function.
_STEP = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
# In a package's weights, this counter asks each model for a seed from the system.
_UNSEEDED = -(2**63)
# The bits that each holds exactly. A uniform number has no more, so that nothing rounds up to 1.
PRECISIONS = {bfloat16: 8, float16: 11, float32: 24, float64: 53}


def _mixed(bits: Tensor) -> Tensor:
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ arithmetic.shift_right(bits, shift)) * multiplier
    return bits ^ as_tensor(arithmetic.shift_right(bits, 31))


@updates_first
def _advance(counter: Parameter) -> Tensor:
    """Gives its value before."""
    before = cast(counter, uint64)
    assign(counter, counter + 1)
    return before


def _checked(seed: Any) -> int:
    if not isinstance(seed, int | np.integer) or isinstance(seed, bool):
        raise TypeError(f"a seed is an int, not {type(seed).__name__}")
    if seed < 0:
        raise ValueError(f"a seed cannot be negative, but is {seed}")
    return index(seed)


def _entropy() -> int:
    return int.from_bytes(os.urandom(8), "little") >> 1


def _first_counter(seed: int, family: int = 0) -> Any:
    """Returns a counter far from that of any other seed, so that their sequences do not overlap."""
    return np.array(np.random.SeedSequence([family, seed]).generate_state(1, np.uint64)[0]).view(np.int64)


def _state(value: Any, name: str) -> Parameter:
    # It may first be needed in a function that is being staged, and outlives that.
    with eagerly():
        state = Parameter(np.array(value, np.int64), name=name, requires_grad=False)
    vars(state)["_is_random_state"] = True  # vmap gives each example a counter of its own.
    return state


class Generator:
    """Holds a random sequence of its own, for the operators that take a `generator`. It starts at seed 0."""

    def __init__(self) -> None:
        self._seed, self._counter = _state(0, "random_seed"), _state(_first_counter(0), "random_counter")
        # The first counter of the latest sequence that the system chose.
        self._chosen_start: int | None = None

    def manual_seed(self, seed: int) -> Generator:
        """Starts the sequence of this seed."""
        assign(self._counter, _first_counter(_checked(seed)))
        assign(self._seed, np.array(seed % 2**64, np.uint64).view(np.int64))
        current.scope.forbid_repeats()
        return self

    def seed(self) -> int:
        """Starts the sequence of a seed that the system chooses, and returns that."""
        self.manual_seed(chosen := _entropy())
        self._chosen_start = int(_first_counter(chosen))
        return chosen

    def _is_unseeded_at(self, counter: int) -> bool:
        # No two sequences come this close, and none goes this far.
        return self._chosen_start is not None and (counter - self._chosen_start) % 2**64 < 2**40

    def initial_seed(self) -> Any:
        """Returns the seed of the current sequence."""
        return self._seed.item()

    def get_state(self) -> Tensor:
        """Returns the place in the sequence, for `set_state`."""
        return stack([self._seed, self._counter])

    def set_state(self, state: Any) -> None:
        """Goes back to where `get_state` was called."""
        if (as_tensor(state).dtype, dims_of(state)) != (int64, (2,)):
            raise ValueError("a generator's state must come from `get_state`")
        assign(self._seed, state[0])
        assign(self._counter, state[1])
        current.scope.forbid_repeats()


class DataSeed:
    """Holds the seed of `mscc.dataset`. A new one starts the transforms' sequences again, even with the same value."""

    def __init__(self, value: int) -> None:
        self.value = value


class _Source:
    """Holds the state behind every random number that has no generator of its own."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.data_seed: DataSeed | None = None
        # For initializers.
        self.generator = np.random.default_rng()
        self.default = Generator()
        self.default.seed()
        # For the operators that were given each seed.
        self.counters: dict[int, Parameter] = {}
        # Since `set_seed`.
        self.forks = 0

    def counter(self, seed: int | Generator | None) -> Parameter:
        if seed is None or isinstance(seed, Generator):
            return (seed or self.default)._counter
        if _checked(seed) not in self.counters:
            self.counters[seed] = _state(_first_counter(seed, 1), f"random_counter_{seed}")
        return self.counters[seed]

    def counter_to_ship(self) -> Tensor:
        """Returns what a package's weights hold for the default generator."""
        counter = self.default._counter
        return Tensor(np.array(_UNSEEDED, np.int64)) if self.default._is_unseeded_at(int(counter.item())) else counter

    def count_fork(self) -> None:
        self.forks += 1

    def split_in_child(self) -> None:
        """The new sequences depend only on the old and on which child this is, so a seeded program repeats itself.

        It takes no lock, since the thread that held one is gone, and leaves the GPU alone, which a child cannot use.
        """
        self.generator = np.random.default_rng([self.forks, self.generator.bit_generator.state["state"]["state"]])
        if not is_gpu_resident(counter := self.default._counter):
            data = counter._concrete()
            is_unseeded = self.default._is_unseeded_at(int(data))
            data[...] = _first_counter(int(data) % 2**64, family=1 + self.forks)
            if is_unseeded:
                self.default._chosen_start = int(data)
            counter._changed()


source = _Source()
os.register_at_fork(before=source.count_fork, after_in_child=source.split_in_child)
default_generator = source.default
manual_seed, seed, initial_seed = default_generator.manual_seed, default_generator.seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state


def seed_data(seed: int) -> None:
    """Seeds datasets, and the two global generators that a user's own transforms draw from."""
    source.data_seed = DataSeed(seed)
    random.seed(seed)
    np.random.seed(seed)


def set_seed(seed: int) -> None:
    """Makes random operators, initializers, datasets, `random` and NumPy's global generator repeat from here."""
    source.seed, source.generator, source.forks = _checked(seed), np.random.default_rng(seed), 0
    manual_seed(seed)
    for own, counter in source.counters.items():
        assign(counter, _first_counter(own, 1))
    seed_data(index(seed) % 2**32)


def get_seed() -> int | None:
    """Returns what `set_seed` was last given."""
    return source.seed


def seed_of_class(seed: int, seed2: int = 0) -> int | None:
    """An operator's class takes two seeds, and zeros for none."""
    return (_checked(seed2) << 64) + _checked(seed) or None


class Draw:
    """Produces the random numbers of one operation. Each request gives others."""

    def __init__(self, key: Tensor) -> None:
        self._key, self._requests = key, 0

    @staticmethod
    def next(seed: int | Generator | None) -> Draw:
        """Advances the generator, the sequence of an operator's own seed, or the default generator."""
        counter = source.counter(seed)
        return Draw(_mixed(_advance(counter) * _STEP + _STEP))

    @staticmethod
    def fixed(seed: int) -> Draw:
        """Returns a draw that gives the same numbers every time."""
        return Draw(Tensor(_first_counter(seed, 1).view(np.uint64)))

    def of_own_rank(self) -> Draw:
        """Returns a draw that differs on each rank of a job, for noise on examples.

        Rank 0 draws what a lone process does.
        """
        rank = rank_among_others()
        return self if rank is None else Draw(self._key ^ _mixed(cast(rank, uint64)))

    def attempts(self) -> Callable[[Tensor], Draw]:
        """Gives a draw for each iteration of a loop, the same whether its body is staged once or run each time."""
        base = self.bits(())
        return lambda iteration: Draw(_mixed(base + cast(iteration, uint64)))

    def bits(self, shape: Shape) -> Tensor:
        """Returns 64 random bits for each element."""
        key = _mixed(self._key + self._requests) if self._requests else self._key
        self._requests += 1
        return _mixed(reshaped(wrap(p.iota(size=product(shape), dtype=uint64)), shape) * _STEP + key)

    def uniform(self, shape: Shape, dtype: DType) -> Tensor:
        """Draws uniform numbers in [0, 1)."""
        precision = PRECISIONS[float_only(dtype)]
        top = arithmetic.shift_right(self.bits(shape), 64 - precision)
        return cast(top if dtype is float64 else cast(top, uint32), dtype) * 2.0**-precision

    def open_uniform(self, shape: Shape) -> Tensor:
        """Draws uniform float64 numbers in (0, 1)."""
        return (cast(arithmetic.shift_right(self.bits(shape), 12), float64) + 0.5) * 2.0**-52

    def normal(self, shape: Shape, dtype: DType) -> Tensor:
        """Uses the Box-Muller transform."""
        radius, angle = (self.uniform(shape, float64 if float_only(dtype) is float64 else float32) for _ in range(2))
        return cast(sqrt(-2 * log(1 - radius)) * cos(angle * (2 * math.pi)), dtype)


def float_only(dtype: DType) -> DType:
    if not dtype.is_float:
        raise ValueError(f"these random numbers are floats, not {dtype.name}")
    return dtype
