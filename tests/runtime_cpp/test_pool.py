"""The thread pool runs each task once, whatever else the process does. The scenarios are in pool_checks.cpp."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("pool_checks.cpp")
MAX_THREADS = 256
TWO_CPUS = {"quota": "200000", "period": "100000"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's affinity masks and /proc")

# Prints how many threads there are after one task, after many, and after unloading the library.
COUNT_THREADS = """
import _ctypes, ctypes, os, sys, time

def threads():
    return len(os.listdir("/proc/self/task"))

library = ctypes.CDLL(sys.argv[1])
for tasks in (1, 8):
    library.run_tasks(tasks)
    print(threads())
_ctypes.dlclose(library._handle)
for _ in range(1000):  # A joined thread stays listed for a moment.
    if threads() > 1:
        time.sleep(0.01)
print(threads(), flush=True)
if os.fork():  # The unloaded library's fork handler must be gone too.
    sys.exit(os.wait()[1] != 0)
"""


def run(*command, threads, **options) -> str:
    environment = {**os.environ, "MSCC_NUM_THREADS": str(threads)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def program(build_native):
    return build_native(SOURCE, "baseline", shared=False)


@pytest.fixture(scope="module")
def sanitized_program(build_native, tmp_path_factory):
    flags = ["-O1", "-fsanitize=thread", "-fno-sanitize-recover=all"]
    empty = tmp_path_factory.mktemp("sanitizer") / "empty.cpp"
    empty.write_text("int main() {}")
    try:
        subprocess.run([build_native(empty, "baseline", shared=False, extra_flags=flags)], check=True)
    except (AssertionError, subprocess.CalledProcessError):
        pytest.skip("-fsanitize=thread does not work here")
    return build_native(SOURCE, "baseline", shared=False, extra_flags=flags)


@pytest.mark.parametrize("threads", [1, 2, 3, 5])
@pytest.mark.parametrize("check", ["each_once", "concurrent", "nested"])
def test_every_task_runs_once(program, check, threads):
    run(program, check, threads=threads)


def test_a_sleeping_worker_wakes_with_signals_blocked_and_is_waited_for(program):
    run(program, "waking", threads=2)


def test_a_forked_child_starts_its_own_workers(program):
    run(program, "fork", threads=3)


def test_the_caller_does_everything_when_threads_cannot_start(program):
    run(program, "no_threads", threads=3)


def test_the_process_can_exit_during_a_run(program):
    run(program, "exit_in_task", threads=2)


@pytest.mark.parametrize("check", ["each_once", "concurrent", "nested", "waking"])
def test_there_are_no_data_races(sanitized_program, check):
    run(sanitized_program, check, threads=3)


@pytest.mark.parametrize("level", ["clang", "aarch64"], indirect=True)
def test_other_compilers_and_targets_work(build_native, level):
    run(*level.runner, build_native(SOURCE, level, shared=False), "concurrent", threads=3)


@linux_only
@pytest.mark.parametrize("threads", [1, 3])
def test_workers_start_when_needed_and_stop_when_the_library_is_unloaded(build_native, threads):
    counts = run(sys.executable, "-c", COUNT_THREADS, build_native(SOURCE, "baseline"), threads=threads)
    assert counts.split() == ["1", str(threads), "1"]


@pytest.mark.parametrize(("setting", "count"), [("1", 1), ("7", 7), ("1000", MAX_THREADS), ("9" * 30, MAX_THREADS)])
def test_the_environment_sets_the_count(program, setting, count):
    assert int(run(program, "count", threads=setting)) == count


@linux_only
@pytest.mark.parametrize("setting", ["", "0", "-3", "many", "4x", "2.5"])
def test_an_invalid_setting_leaves_the_count_to_the_affinity_mask(program, setting):
    one_cpu = {min(os.sched_getaffinity(0))}
    assert int(run(program, "count", threads=setting, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))) == 1


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, MAX_THREADS),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "800000 100000"}, 2),
        ("0::/pod/job", {"pod/job/cpu.max": "1000 100000"}, 1),
        (
            "5:memory:/box\n4:cpu,cpuacct:/box",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        *(
            (f"4:{listed}:/box", {f"{folder}/box/cpu.cfs_{name}_us": text for name, text in TWO_CPUS.items()}, count)
            for listed, folder, count in [
                ("cpuacct,cpu", "cpu,cpuacct", 2),
                ("cpu,cpuacct", "cpuacct,cpu", 2),
                ("cpuset,cpu,cpuacct", "cpu", 2),
                ("cpuset", "cpu", MAX_THREADS),
            ]
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, MAX_THREADS),
        ("nonsense", {}, MAX_THREADS),
    ],
)
def test_the_tightest_cgroup_quota_limits_the_count(program, tmp_path, membership, files, count):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert int(run(program, "quota", tmp_path / "membership", tmp_path, threads=1)) == count
