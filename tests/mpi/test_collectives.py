"""Jobs of several ranks, on a real MPI."""

import sys
from pathlib import Path

import pytest
from command_line import CXX, fake_compiler, output_of, run, write_program
from launching import launch_script, needs_mpi

import mscc as ms
from mscc.toolchain.mpi import find_mpi

pytestmark = needs_mpi
CHECKS = Path(__file__).with_name("on_each_rank.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "data_parallel.py"
JOINED = """
    import os, signal, sys, time
    from mindspore.communication import get_rank, init
    init()
    rank, total = get_rank(), ops.AllReduce()
    x = ops.ones(3)
"""


def test_three_ranks_agree_with_numpy_and_with_one_process():
    assert output_of(launch_script(3, CHECKS, "CPU")) == "passed\n" * 3


def test_a_gpu_sends_through_the_host():
    done = launch_script(
        2, CHECKS, "GPU", "check_training", "check_control_flow_and_run_time_sizes", MSCC_CUDA_EMULATE=1
    )
    assert output_of(done) == "passed\n" * 2


def test_a_cuda_aware_mpi_is_given_the_gpus_own_memory(tmp_path):
    program = write_program(
        tmp_path / "aware.py",
        JOINED
        + """
    ms.set_context(device_target="GPU")
    y = ms.jit(lambda x: total(x * (rank + 1)) + 1)(x)
    assert y.asnumpy().tolist() == [4, 4, 4]
    """,
    )
    source, shim = Path(__file__).with_name("cuda_aware_mpi.cpp"), tmp_path / "shim.so"
    output_of(run(*CXX, "-shared", "-fPIC", source, "-o", shim, *find_mpi().flags))
    done = launch_script(2, program, MSCC_CUDA_EMULATE=1, LD_PRELOAD=shim)
    assert output_of(done) == "3 elements from the GPU\n" * 2


@pytest.mark.parametrize(
    ("on_rank_one", "messages"),
    [
        ("raise ValueError('no such file')", ["ValueError: no such file", "rank 1 has reached the end of its program"]),
        ("sys.exit(0)", ["rank 0 is at AllReduce of 3 float32", "rank 1 has reached the end of its program"]),
        ("total(ops.ones(4))", ["rank 0 is at AllReduce of 3 float32", "rank 1 is at AllReduce of 4 float32"]),
        ("ms.jit(ops.AllGather().__call__)(x)", ["the ranks disagree", "rank 1 is at AllGather of 3 float32"]),
        ("time.sleep(600)", ["rank 0 ends the job: MSCC_MPI_TIMEOUT has passed"]),
        ("os.kill(os.getpid(), signal.SIGKILL)", ["ignal 9"]),
    ],
)
def test_a_rank_that_fails_or_disagrees_ends_the_job_and_the_checkpoint_is_whole(on_rank_one, messages, tmp_path):
    steps = f"""
    for step in range(3):
        if rank == 1 and step == 2:
            {on_rank_one}
        x = total(x)
        if rank == 0:
            ms.save_checkpoint([{{"name": "x", "data": x}}], sys.argv[1])
    """
    program, checkpoint = write_program(tmp_path / "train.py", JOINED + steps), tmp_path / "last.ckpt"
    done = launch_script(2, program, checkpoint, MSCC_MPI_TIMEOUT=5 if "sleep" in on_rank_one else 200)
    assert done.returncode != 0
    assert [message for message in messages if message not in done.stdout + done.stderr] == [], done.stderr
    assert ms.load_checkpoint(str(checkpoint))["x"].asnumpy().tolist() in ([2, 2, 2], [4, 4, 4])


def test_a_rank_that_fails_does_not_wait_for_one_that_is_busy(tmp_path):
    program = write_program(tmp_path / "p.py", JOINED + "    time.sleep(600) if rank else 1 / 0\n")
    done = launch_script(2, program)
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr and "rank 0 ends the job" in done.stderr


def test_another_mpis_launcher_is_noticed_with_one_rank_on_each_machine(tmp_path):
    program = write_program(tmp_path / "p.py", JOINED)
    foreign = ("OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_LOCAL_SIZE=1")
    done = run("env", *foreign, sys.executable, "-m", "mscc", "run", program)
    assert done.returncode != 0 and "the mpiexec of one MPI and built against another" in done.stderr


def test_one_rank_builds_and_only_collectives_link_mpi(tmp_path):
    calls = """
    for function in (lambda x: total(x), lambda x: x + 1):
        ms.jit(function)(x)
    """
    log, cache = tmp_path / "builds", tmp_path / "cache"
    compiler = fake_compiler(tmp_path / "c++", f'echo "$*" >> {log}')
    output_of(launch_script(3, write_program(tmp_path / "p.py", JOINED + calls), CXX=compiler, MSCC_CACHE_DIR=cache))
    programs = [line for line in log.read_text().splitlines() if "program." in line]
    assert ["-lmpi" in line for line in programs] == [True, False]
    assert len(log.read_text().splitlines()) == len(list(cache.rglob("*.so")))


def test_the_example_gives_the_same_losses_on_one_two_and_four_ranks():
    pytest.importorskip("sklearn")
    one, *more = (output_of(launch_script(ranks, EXAMPLE, "--epochs", 3)).splitlines() for ranks in (1, 2, 4))
    losses = [[float(line.split()[-1]) for line in lines if line.startswith("epoch")] for lines in (one, *more)]
    assert losses[0][-1] < losses[0][0] / 2
    assert losses[1:] == [pytest.approx(losses[0], abs=2e-4)] * 2
