"""Joining an MPI job, as `mindspore.communication` does. The collectives themselves are in `ops`."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

from mscc import primitives as p
from mscc.names import explains_missing_names
from mscc.runtime.exits import abort_before_start
from mscc.tensors.context import is_ahead_of_time
from mscc.tensors.ranks import WORLD_GROUP, LaunchNumber, check_group, resolved, world
from mscc.tensors.trace import current

__all__ = ["GlobalComm", "get_group_size", "get_rank", "init", "release"]

_UNKNOWN = "is not known until the compiled program is launched; use it only inside a compiled function"

atexit.register(abort_before_start)


class GlobalComm:
    """`WORLD_COMM_GROUP` names the group of all the ranks, and `INITED` says whether `init` has been called."""

    WORLD_COMM_GROUP = WORLD_GROUP
    INITED = False


def _is_cuda_aware(default: bool) -> bool:
    setting = os.environ.get("MSCC_MPI_CUDA_AWARE", "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"MSCC_MPI_CUDA_AWARE is 1 or 0, not `{setting}`")
    return setting == "1" if setting else default


def init(backend_name: str | None = None) -> None:
    """Joins the job that `mpiexec` started; without one, this process is a job of one rank. Every backend means MPI."""
    if backend_name not in (None, "mpi", "mccl", "nccl", "hccl"):
        raise ValueError(f"there is no backend {backend_name!r}; leave it out, and mscc uses MPI")
    if GlobalComm.INITED:
        return
    if is_ahead_of_time():
        p.Collective.reads_gpu = _is_cuda_aware(False)
        world.rank = LaunchNumber(p.own_rank, f"the rank {_UNKNOWN}")
        world.size = world.promised_size or LaunchNumber(
            p.rank_count, f"the number of ranks {_UNKNOWN}, or fix it with --ranks"
        )
    else:
        from mscc.runtime.job import Job  # The back end is slow to import.

        job = p.Collective.transport = Job()
        atexit.unregister(abort_before_start)
        p.Collective.reads_gpu = _is_cuda_aware(job.reads_gpu)
        world.rank, world.size = job.rank, job.size
        p.JobFact.known.update(own_rank=job.rank, rank_count=job.size)
    world.may_have_others = isinstance(world.size, LaunchNumber) or world.size > 1
    GlobalComm.INITED = True


def release() -> None:
    """Leaves the job for good, once all ranks do. It happens by itself when the program ends."""
    job, p.Collective.transport, GlobalComm.INITED = p.Collective.transport, None, False
    # With an exception on its way, only the exit status will tell whether to wait for the others or to end them.
    if job is not None and sys.exc_info()[1] is None:
        job.leave()


def get_rank(group: str | None = WORLD_GROUP) -> Any:
    """Returns this process's number in the job, from 0."""
    check_group(group)
    return resolved(world.rank) if current.trace.is_staging else world.rank


def get_group_size(group: str | None = WORLD_GROUP) -> Any:
    """Returns how many ranks the job has."""
    check_group(group)
    return resolved(world.size) if current.trace.is_staging else world.size


__getattr__ = explains_missing_names(globals())
