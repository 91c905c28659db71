"""A build uses no more CPUs than its container's quota."""

import pytest

from mscc.toolchain.cpu_count import cgroup_quotas

VERSION_1 = {"cpu,cpuacct/job/cpu.cfs_quota_us": "200000\n", "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}, 2),
        ("0::/outside/the/container\n", {"cpu.max": "5000 100000\n"}, 1),
        ("3:memory:/job\n2:cpuacct,cpu:/job\n", VERSION_1, 2),
        ("2:cpu,cpuacct:/job\n", VERSION_1 | {"cpu,cpuacct/job/cpu.cfs_quota_us": "-1\n"}, None),
        ("nonsense\n", {}, None),
    ],
)
def test_the_tightest_quota_of_a_group_and_its_ancestors(tmp_path, membership, files, cpus):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert min(cgroup_quotas(tmp_path / "membership", tmp_path), default=None) == cpus
