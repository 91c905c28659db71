"""Forks after a call, during another thread's call, and during its compile. Each child must compute the right value."""

import atexit
import os
import signal
import threading
import warnings

import numpy as np

import mscc as ms
from mscc import Tensor
from mscc.jit_cache import program as jit_program

warnings.simplefilter("ignore")
X = np.linspace(0, 1, 1 << 18, dtype=np.float32)
entered, may_leave = threading.Event(), threading.Event()


def wait_here():
    if threading.current_thread().name == "held":
        entered.set()
        may_leave.wait()


def double(x):
    return x * 2


class Gate:
    def write(self, text):
        wait_here()


GATE = Gate()


def double_and_call_back(x):
    print(x[0], end="", file=GATE)
    return x * 2


def check(function):
    np.testing.assert_array_equal(function(Tensor(X)).asnumpy(), X * 2)


def check_in_child(name, function):
    if not (child := os.fork()):
        signal.alarm(200)
        try:
            check(function)
            os._exit(0)
        finally:
            os._exit(1)
    print(name, os.waitpid(child, 0)[1], flush=True)


def check_while_held(name, function):
    entered.clear(), may_leave.clear()
    (thread := threading.Thread(target=check, args=(function,), name="held")).start()
    entered.wait()
    check_in_child(name, function)
    may_leave.set()
    thread.join()


check(compiled := ms.jit(double))
check_in_child("after_call", compiled)
check_while_held("during_call", ms.jit(double_and_call_back))
build = jit_program.build_executable
jit_program.build_executable = lambda entry: (wait_here(), build(entry))[1]
check_while_held("during_compile", ms.jit(double))
atexit.register(lambda: (check(ms.jit(double)), print("at_exit 0")))
