"""Jobs of several ranks, on a real MPI."""

import sys
from pathlib import Path

import pytest
from support.command_line import CXX, fake_compiler, output_of, run, write_program
from support.launching import launch, launch_script, needs_mpi

import mscc as ms
from mscc.toolchain.mpi import find_mpi

pytestmark = needs_mpi
CHECKS = Path(__file__).with_name("on_each_rank.py")
EXAMPLE = Path(__file__).parents[3] / "examples" / "data_parallel.py"
JOINED = """
    import os, signal, sys, time
    from mindspore.communication import get_rank, init
    init()
    rank, total = get_rank(), ops.AllReduce()
    x = ops.ones(3)
"""
IMPORTS = "import sys, time\nfrom mscc.communication import get_rank, init, release\n"
FAULTY_MPI = """
#define OMPI_SKIP_MPICXX
#include <mpi.h>
int MPI_Iallgather(const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, MPI_Request*) {
  return MPI_ERR_OTHER;
}
"""


def test_three_ranks_agree_with_numpy_and_with_one_process():
    assert output_of(launch_script(3, CHECKS, "CPU")) == "passed\n" * 3


def test_a_gpu_sends_through_the_host():
    checks = (
        "check_training",
        "check_control_flow_and_run_time_sizes",
        "check_that_dropout_differs_among_ranks_and_other_draws_do_not",
    )
    done = launch_script(2, CHECKS, "GPU", *checks, MSCC_CUDA_EMULATE=1)
    assert output_of(done) == "passed\n" * 2


def test_each_rank_takes_a_gpu_and_a_cuda_aware_mpi_is_given_its_memory(tmp_path):
    program = write_program(
        tmp_path / "aware.py",
        JOINED
        + """
    ms.set_context(device_target="GPU")
    y = ms.jit(lambda x: total(x * (rank + 1)) + 1)(x)
    assert y.__dlpack_device__() == (2, rank) and y.asnumpy().tolist() == [4, 4, 4]
    """,
    )
    source, shim = Path(__file__).with_name("cuda_aware_mpi.cpp"), tmp_path / "shim.so"
    output_of(run(*CXX, "-shared", "-fPIC", source, "-o", shim, *find_mpi().flags))
    done = launch_script(2, program, MSCC_CUDA_EMULATE=1, MSCC_EMULATED_GPUS=2, LD_PRELOAD=shim)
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


@pytest.mark.parametrize("runner", [("-m", "mscc", "run"), ()], ids=["mscc run", "python"])
@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("1 / 0", 1, "ZeroDivisionError"),
        ("sys.exit(3)", 3, ""),
        ("raise SystemExit('no data')", 1, "no data"),
        ("try: sys.exit(4)\nfinally: release()", 4, ""),
    ],
)
def test_a_rank_that_fails_does_not_wait_for_one_that_is_busy(runner, ending, status, message, tmp_path):
    (tmp_path / "p.py").write_text(f"{IMPORTS}init()\nif get_rank(): time.sleep(600)\n{ending}\n")
    done = launch(2, sys.executable, *runner, tmp_path / "p.py")
    assert done.returncode == status and message in done.stderr and "rank 0 ends the job" in done.stderr


def test_a_rank_that_ends_well_lets_the_others_finish(tmp_path):
    ending = "try: sys.exit(3)\nexcept SystemExit: pass\nif get_rank(): time.sleep(5); print('saved')\nsys.exit(0)\n"
    (tmp_path / "p.py").write_text(f"{IMPORTS}init()\n{ending}")
    assert output_of(launch(2, sys.executable, tmp_path / "p.py")) == "saved\n"


def test_a_rank_that_fails_before_it_joins_ends_the_job(tmp_path):
    failing = "import os\nassert os.environ.get('PMI_RANK', os.environ.get('PMIX_RANK')) == '0', 'no data'\n"
    (tmp_path / "p.py").write_text(f"{IMPORTS}{failing}init()\n")
    done = launch_script(2, tmp_path / "p.py")
    assert done.returncode != 0 and "no data" in done.stderr


def test_a_child_of_a_rank_that_fails_does_not_end_the_job(tmp_path):
    child = "[sys.executable, '-c', 'import mscc.communication; 1 / 0']"
    start = f"import subprocess\nassert subprocess.run({child}, close_fds=False).returncode == 1\n"
    (tmp_path / "p.py").write_text(f"{IMPORTS}{start}init()\nprint('joined\\n', end='')\n")
    assert output_of(launch_script(2, tmp_path / "p.py")) == "joined\n" * 2


def test_the_program_can_tell_the_others_of_a_failed_step_by_its_own_messages(tmp_path):
    pytest.importorskip("mpi4py")
    steps = """
    from mpi4py import MPI
    early, late = ms.jit(lambda i: total(x[i])), ms.jit(lambda i: total(x)[i])
    for step, expected in [(late, [None, "IndexError"]), (early, ["RuntimeError", "IndexError"])] * 2:
        outcome = None
        try:
            step(ms.Tensor(9 * rank))
        except (IndexError, RuntimeError) as error:
            outcome = type(error).__name__
        assert MPI.COMM_WORLD.allgather(outcome) == expected
        assert step(ms.Tensor(0)).item() == 2

    # The ranks start a collective of their own on different sides of one of mscc's.
    own = np.array([rank + 1])
    request = MPI.COMM_WORLD.Iallreduce(MPI.IN_PLACE, own) if rank else None
    assert total(x).tolist() == [2, 2, 2]
    (request or MPI.COMM_WORLD.Iallreduce(MPI.IN_PLACE, own)).Wait()
    assert own == 3
    """
    output_of(launch_script(2, write_program(tmp_path / "p.py", JOINED + steps), MSCC_MPI_TIMEOUT=200))


def test_an_error_code_of_mpi_ends_the_job(tmp_path):
    (tmp_path / "faulty.cpp").write_text(FAULTY_MPI)
    output_of(run(*CXX, "-shared", "-fPIC", tmp_path / "faulty.cpp", "-o", tmp_path / "faulty.so", *find_mpi().flags))
    program = write_program(tmp_path / "p.py", JOINED + "    print(ops.AllGather()(x))\n")
    done = launch(2, "env", f"LD_PRELOAD={tmp_path / 'faulty.so'}", sys.executable, "-m", "mscc", "run", program)
    assert done.returncode != 0 and "MPI_Iallgather failed" in done.stderr and "[1." not in done.stdout


@pytest.mark.parametrize(("level", "outcome"), [("funneled", "only by the thread that started it"), ("multiple", "2.")])
def test_another_thread_may_communicate_if_the_thread_level_allows(level, outcome, tmp_path):
    pytest.importorskip("mpi4py")
    steps = """
    from concurrent.futures import ThreadPoolExecutor
    future = ThreadPoolExecutor().submit(total, x)
    print(future.exception() or future.result())
    assert total(x).tolist() == [2, 2, 2]
    """
    program = write_program(tmp_path / "p.py", "    from mpi4py import MPI" + JOINED + steps)
    assert outcome in output_of(launch_script(2, program, MPI4PY_RC_THREAD_LEVEL=level))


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
