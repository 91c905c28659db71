"""This module holds what a program knows of its MPI job, and the settings of data-parallel training."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim
from mscc.tensors.context import is_ahead_of_time
from mscc.tensors.shapes import as_dim
from mscc.tensors.tensor import Tensor, as_number, wrap
from mscc.tensors.trace import Watched, current

WORLD_GROUP = "mccl_world_group"
# Programs that were written for other devices name the same group so.
_WORLD_GROUPS = (None, WORLD_GROUP, "nccl_world_group", "hccl_world_group")


class LaunchNumber:
    """This is the rank, or the number of ranks, of a program that is being compiled ahead of time.

    Only the launcher will know it, so compiled code may compute with it, and the rest of the file may only pass it on.
    """

    __array_priority__ = 100

    def __init__(self, fact: p.Primitive, refusal: str) -> None:
        self._fact, self._refusal = fact, refusal

    def number(self) -> Any:
        if not current.trace.is_staging:
            raise RuntimeError(self._refusal)
        return as_number(self._fact(), bits=31)

    def __repr__(self) -> str:
        return f"<{self._fact.name}>"


def _forward(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: function(*map(resolved, operands[::-1] if reflected else operands))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(LaunchNumber, f"__{_name}__", _forward(getattr(operator, _name)))
    setattr(LaunchNumber, f"__r{_name}__", _forward(getattr(operator, _name), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "index"):
    setattr(LaunchNumber, f"__{_name}__", _forward(getattr(operator, _name)))
for _function in (bool, int, float, str, format):
    setattr(LaunchNumber, f"__{_function.__name__}__", _forward(_function))


def resolved(number: Any) -> Any:
    return number.number() if isinstance(number, LaunchNumber) else number


@dataclass(eq=False)
class _World(Watched):
    # None until `init()`.
    rank: int | LaunchNumber | None = None
    size: int | LaunchNumber | None = None
    # What `mscc compile --ranks` says.
    promised_size: int | None = None
    may_have_others: bool = False


world = _World()


def rank_among_others() -> Tensor | None:
    """Return the rank, or None for a lone process. Compiled code asks at run time, so all ranks share one library."""
    current.trace.rely_on(world, "may_have_others")
    is_launched = isinstance(world.rank, int)
    # Ahead of time, only the entries will run in a job, and not what the file computes as it is imported.
    if world.may_have_others and (is_launched or (current.trace.is_staging and not is_ahead_of_time())):
        return wrap(p.own_rank())
    return None


def check_group(group: str | None) -> None:
    if group not in _WORLD_GROUPS:
        raise ValueError(f"there is no group {group!r}; mscc has one, GlobalComm.WORLD_COMM_GROUP, of all the ranks")
    if world.size is None:
        raise RuntimeError("this process is not part of a job yet; call mindspore.communication.init() first")


def rank_count(group: str | None) -> Dim:
    """Return what a collective takes as `ranks`."""
    check_group(group)
    if p.Collective.transport is None and not current.trace.is_staging:
        raise RuntimeError(
            "no job is running while a file is compiled ahead of time, or after release(), so a collective cannot "
            'run here; move it into a compiled function, or under `if __name__ == "__main__":`'
        )
    return as_dim(resolved(world.size))


class ParallelMode:
    """How training is spread over ranks. mscc has STAND_ALONE and DATA_PARALLEL, and refuses the others."""

    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"


_DEFAULTS = {"parallel_mode": ParallelMode.STAND_ALONE, "gradients_mean": False, "parameter_broadcast": False}
_FROM_THE_JOB = {"device_num": ("size", 1), "global_rank": ("rank", 0)}
# They tune MindSpore's own engine, and change no result.
_WITHOUT_EFFECT = {
    "all_reduce_fusion_config": [],
    "comm_fusion": {},
    "gradient_fp32_sync": True,
    # These apply only in the modes that split a model.
    "auto_parallel_search_mode": "recursive_programming",
    "dataset_strategy": "data_parallel",
    "enable_alltoall": False,
    "enable_parallel_optimizer": False,
    "full_batch": False,
    "loss_repeated_mean": True,
    "parallel_optimizer_config": {},
    "pipeline_stages": 1,
    "search_mode": "recursive_programming",
    "strategy_ckpt_config": {},
    "strategy_ckpt_load_file": "",
    "strategy_ckpt_save_file": "",
}
_settings: dict[str, Any] = dict(_DEFAULTS)


def _check_option(name: str) -> None:
    if name not in (*_DEFAULTS, *_FROM_THE_JOB, *_WITHOUT_EFFECT):
        known = ", ".join((*_DEFAULTS, *_FROM_THE_JOB))
        raise ValueError(f"mscc's parallel context has no option `{name}`; it has {known}")


def set_auto_parallel_context(**options: Any) -> None:
    """Sets `parallel_mode`, `gradients_mean` or `parameter_broadcast` for the training Cells that are made afterwards.

    `device_num` and `global_rank` come from the job, and are only checked against it.
    """
    for name, value in options.items():
        _check_option(name)
        if name == "parallel_mode" and value not in (ParallelMode.STAND_ALONE, ParallelMode.DATA_PARALLEL):
            raise ValueError(f"parallel_mode cannot be {value!r}; mscc has 'stand_alone' and 'data_parallel'")
        if name == "pipeline_stages" and value != 1:
            raise ValueError(f"pipeline_stages cannot be {value!r}; mscc does not split a model among devices")
        if name in ("gradients_mean", "parameter_broadcast") and not isinstance(value, bool):
            raise TypeError(f"{name} is a bool, not {type(value).__name__}")
    _check_against_job(_settings | options)
    _settings.update(options)


def _check_against_job(settings: dict[str, Any]) -> None:
    for name, (field, _) in _FROM_THE_JOB.items():
        given, actual = settings.get(name), getattr(world, field)
        if isinstance(given, int) and isinstance(actual, int) and given != actual:
            raise ValueError(f"{name} is set to {given}, but in this job it is {actual}")


def get_auto_parallel_context(attr_key: str) -> Any:
    """The value of one of the options of `set_auto_parallel_context`."""
    _check_option(attr_key)
    if attr_key not in _FROM_THE_JOB:
        return _settings.get(attr_key, copy.copy(_WITHOUT_EFFECT.get(attr_key)))
    field, alone = _FROM_THE_JOB[attr_key]
    return _settings.get(attr_key, alone) if world.size is None else getattr(world, field)


def is_option_set(name: str) -> bool:
    return name in _settings or (name in _FROM_THE_JOB and world.size is not None)


def reset_auto_parallel_context() -> None:
    """Gives every option of `set_auto_parallel_context` its default."""
    _settings.clear()
    _settings.update(_DEFAULTS)


def is_data_parallel() -> bool:
    _check_against_job(_settings)
    return bool(_settings["parallel_mode"] == ParallelMode.DATA_PARALLEL)
