"""How many CPUs a build may use. `runtime_cpp/mscc/cpu/cpu_count.h` finds the same number for compiled code."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def cgroup_quotas(membership: Path, mount: Path) -> Iterator[int]:
    """Returns the quotas of the process's groups and of their ancestors, in CPUs.

    A container may mount its own as the root.
    """
    with contextlib.suppress(OSError, ValueError):
        for line in membership.read_text(encoding="utf-8", errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            folders = [controllers]  # Version 2 lists none.
            if "cpu" in controllers.split(","):
                folders += ["cpu", "cpu,cpuacct", "cpuacct,cpu"]  # The folder may list them in another order.
            group = PurePosixPath(path.lstrip("/"))
            for folder in folders:
                for each in (group, *group.parents):
                    yield from _quotas(mount / folder / each)


def _quotas(group: Path) -> Iterator[int]:
    """No limit is spelled "max" in version 2, and -1 in version 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (group / name).read_bytes().split())
            if quota > 0 and period > 0:
                yield math.ceil(quota / period)
