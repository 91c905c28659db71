"""Libraries with collectives, built ahead of time."""

import re
import shutil
import sys

import pytest
from support.command_line import compile_to, error_of, mscc, output_of, require, run, write_program
from support.launching import MPI_ENVIRONMENT, launch, needs_mpi

PROGRAM = """
    from mindspore.communication import get_group_size, get_rank, init
    init()
    rank, ranks = get_rank(), get_group_size()

    def spread(table, index):
        own = table[index] * (rank + 1)
        return ops.AllGather()(own[None]).sum() / ranks if rank == 0 else ops.AllGather()(own[None]).max()
"""
# It leaves MPI to the library. Its second call has a bad index on one rank.
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "job.h"

int main(void) {
  const char* rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
  const float table[2] = {1, 10};
  const int64_t indices[2] = {1, *rank == '1' ? 5 : 0};
  float result;
  job_model* model;
  int statuses[2] = {job_create(NULL, &model)};
  for (int call = 0; call < 2; ++call) statuses[call] = job_spread(model, table, &indices[1 - call], &result);
  printf("%s: %d %d %g\n", rank, statuses[0], statuses[1], statuses[1] ? 0 : result);
  return 0;
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(main C CXX)
add_subdirectory(job)
add_executable(main main.c)
target_link_libraries(main job::job)
"""
# It starts MPI itself. Given an argument, rank 1 ends with that status before its first entry.
OWN_MPI = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include "job.h"

int main(int count, char** arguments) {
  const float table[2] = {1, 10};
  const int64_t index = 1;
  float result = 0;
  int rank;
  job_model* model;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (job_create(NULL, &model)) return 1;
  if (count > 1 && rank == 1) {
    if (atoi(arguments[1])) return atoi(arguments[1]);
  } else {
    const int status = job_spread(model, table, &index, &result);
    printf("%d: %d %g\n", rank, status, status ? 0 : result);
  }
  return MPI_Finalize();
}
"""


@pytest.mark.parametrize("flags", [pytest.param(flags, marks=needs_mpi) for flags in [(), ("--ranks", 3)]])
def test_a_cmake_project_runs_on_as_many_ranks_as_it_was_built_for(flags, tmp_path):
    require("cmake")
    program = write_program(tmp_path / "job.py", PROGRAM)
    compile_to(tmp_path / "job", program, "spread(f32[2], i64[])", flags=["--emit-only", *flags])
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    wrapper = shutil.which("mpicxx", path=MPI_ENVIRONMENT["PATH"])
    output_of(run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DMPI_CXX_COMPILER={wrapper}"))
    output_of(run("cmake", "--build", tmp_path / "build"))

    def lines(ranks):
        return sorted(output_of(launch(ranks, tmp_path / "build" / "main")).splitlines())

    assert lines(3) == ["0: 12 0 20", "1: 3 0 30", "2: 12 0 30"]
    assert lines(2) == (["0: 1 1 0", "1: 3 1 0"] if flags else ["0: 12 0 15", "1: 3 0 20"])


@pytest.mark.parametrize("shared", [pytest.param(shared, marks=needs_mpi) for shared in ("OFF", "ON")])
def test_a_plain_c_project_uses_an_installed_library_beside_its_own_mpi_calls(shared, tmp_path):
    require("cmake")
    program = write_program(tmp_path / "job.py", PROGRAM)
    compile_to(tmp_path / "job", program, "spread(f32[2], i64[])", flags=["--emit-only"])
    (tmp_path / "main.c").write_text(OWN_MPI)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.replace(" CXX", "").replace("add_subdirectory", "find_package"))
    c, cxx = (shutil.which(name, path=MPI_ENVIRONMENT["PATH"]) for name in ("mpicc", "mpicxx"))
    library, prefix, build = (tmp_path / name for name in ("library", "prefix", "build"))
    for command in (
        ("-S", tmp_path / "job", "-B", library, f"-DMPI_CXX_COMPILER={cxx}", f"-DBUILD_SHARED_LIBS={shared}"),
        ("--build", library),
        ("--install", library, "--prefix", prefix),
        ("-S", tmp_path, "-B", build, f"-DMPI_C_COMPILER={c}", f"-DCMAKE_PREFIX_PATH={prefix}"),
        ("--build", build),
    ):
        output_of(run("cmake", *command))

    assert sorted(output_of(launch(2, build / "main")).splitlines()) == ["0: 0 15", "1: 0 20"]
    assert output_of(launch(2, build / "main", 0)) == "0: 12 0\n"
    assert launch(2, build / "main", 3).returncode == 3


@pytest.mark.parametrize("first", [pytest.param(first, marks=needs_mpi) for first in ("package", "mscc")])
def test_ranks_may_reach_one_collective_through_different_libraries(first, tmp_path):
    compile_to(tmp_path / "job", write_program(tmp_path / "source.py", PROGRAM), "spread(f32[2], i64[])")
    starts = {"package": "import job; job.spread([1, 10], 0)", "mscc": "import source"}
    (tmp_path / "main.py").write_text(
        f"{starts[first]}\n"
        "import job, source, mindspore as ms\n"
        "arguments = ms.Tensor([1.0, 10.0]), ms.Tensor(1)\n"
        "result = job.spread([1, 10], 1) if source.rank else source.spread(*arguments).asnumpy()\n"
        "assert result == [15, 20][source.rank]\n"
    )
    output_of(launch(2, sys.executable, "-m", "mscc", "run", tmp_path / "main.py"))


@pytest.mark.parametrize("ranks", [pytest.param(2, marks=needs_mpi)])
def test_a_package_drops_on_each_rank_what_its_python_does(ranks, tmp_path):
    dropping = """
    def mask():
        return ops.dropout(ops.ones(64))

    ms.vmap(ops.dropout)(ops.ones((2, 2)))
    ms.set_seed(1)
    """
    compile_to(tmp_path / "job", write_program(tmp_path / "source.py", PROGRAM + dropping), "mask()")
    (tmp_path / "main.py").write_text(
        "import job, source\n"
        "assert (mask := job.mask().tolist()) == source.mask().tolist()\n"
        "print(f'{mask}\\n', end='')\n"
    )
    printed = output_of(launch(ranks, sys.executable, "-m", "mscc", "run", tmp_path / "main.py"))
    assert len(set(printed.splitlines())) == ranks


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("share = 32 // ranks", "fix it with --ranks"),
        ("print(rank)", "the rank is not known until the compiled program is launched"),
        ("ops.AllReduce()(ops.ones(2))", "a collective cannot run here"),
    ],
)
def test_a_file_cannot_use_the_job_while_it_is_compiled(line, message, tmp_path):
    program = write_program(tmp_path / "job.py", f"{PROGRAM}\n    {line}\n")
    error = error_of(mscc("inspect", program, "--entry", "spread(f32[2], i64[])"))
    assert message in error and "job.py:12" in error


def test_each_bucket_leaves_before_the_next_layers_gradient_is_computed(tmp_path):
    step = """
    net = nn.SequentialCell([nn.Dense(600, 600, activation="tanh") for _ in range(3)])
    ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    """
    program = write_program(tmp_path / "job.py", PROGRAM + step)
    lines = output_of(mscc("inspect", program, "--entry", "step(f32[7,600], f32[7,600])")).splitlines()
    marks = {"matmul": "M", "start[": "s", "wait(": "W"}
    order = "".join(mark for line in lines for word, mark in marks.items() if word in line)
    # Three weights travel alone, and their biases together.
    assert re.sub("M+", "M", order) == "MsMsMssW"
