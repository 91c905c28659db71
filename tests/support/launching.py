"""Starts jobs as a user does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PATH = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
MPI_ENVIRONMENT = {
    "PATH": PATH,
    # Open MPI refuses these by default.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
needs_mpi = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("mpiexec", path=PATH), reason="no MPI is installed; the `mpi` extra brings one"
    ),
]


def launch(ranks, *command, **environment):
    """A job that hangs fails its test."""
    environment = {**os.environ, **MPI_ENVIRONMENT, **{name: str(value) for name, value in environment.items()}}
    words = ["mpiexec", "-n", str(ranks), *map(str, command)]
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        try:
            printed = job.communicate(timeout=300)
        finally:
            job.terminate()
    return subprocess.CompletedProcess(words, job.returncode, *printed)


def launch_script(ranks, script, *arguments, **environment):
    return launch(ranks, sys.executable, "-m", "mscc", "run", script, *arguments, **environment)
