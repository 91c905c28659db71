"""Runs `python -m mscc` in forks of one process that has imported it, since the imports take most of a command's time.

Each line of input asks for one command, and each line of output is its exit status.
"""

import gc
import importlib
import json
import os
import runpy
import sys

import numpy as np


def fork_for_each_request():
    """Returns only in a child, which has the request's surroundings by then."""
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        arguments, folder, environment, outputs = json.loads(line)
        for number, file in enumerate([os.devnull, *outputs]):
            os.dup2(os.open(file, os.O_RDWR), number)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv[1:], sys.path[0] = arguments, os.getcwd()
        np.random.seed()
        return
    sys.exit()


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    for name in ("cli", "ops", "nn"):
        importlib.import_module(f"mscc.{name}")
    gc.freeze()
    fork_for_each_request()
    runpy.run_module("mscc", run_name="__main__", alter_sys=True)
