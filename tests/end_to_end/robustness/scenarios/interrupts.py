"""Presses Ctrl-C in compiled code that would never return. Prints the name of each case that behaves."""

import contextlib
import io
import os
import signal
import sys
import threading
import time

import numpy as np

import mscc as ms
from mscc import Tensor, ops

weight = ms.Parameter(np.ones(4096, np.float32))
# Each function returns for ENDS, which compiles it, and not for ENDLESS.
ENDS, ENDLESS = 1, -1


def count_down(left):
    while left != 0:
        left = left - 1
    return left


def training(left):
    ops.assign_add(weight, 1)
    while left != 0:
        ops.assign(weight, weight * 0.5 + 3)
        left = left - 1
    return left


def generating(left):
    while left != 0:
        weight[left % 4096] += 1
        left = left - 1
    return left


def counted(left):
    total = left * 1.0
    for _ in range((left < 0) * 2**62):
        total = ops.sin(total)
    return total


def across_threads(left):
    state = ops.ones(1 << 18) * left
    while left != 0:
        state, left = ops.tanh(state), left - 1
    return state


def in_lanes(left):
    return ms.vmap(count_down)(ops.arange(8) * left)


def wide_count_down(left):
    state = ops.ones(50) * left
    while left != 0:
        state, left = ops.tanh(state), left - 1
    return state


def in_the_last_example(left):
    """The calling thread has finished its own examples, and waits for a worker."""
    return ms.vmap(wide_count_down)(ops.stack([left * 0 + 100_000, left]))


def branching_recursion(depth):
    return depth * 0 + 1 if depth == 0 else branching_recursion(depth - 1) + branching_recursion(depth - 1)


def recursion(left):
    return branching_recursion((left < 0) * 100)


def printing(left):
    while left != 0:
        print(left)
        left = left - 1


CASES = training, generating, counted, across_threads, in_lanes, in_the_last_example, recursion, printing


@contextlib.contextmanager
def pressing_ctrl_c():
    """Once this thread has worked for a while, however busy the machine is; and again until the block ends."""
    clock, is_over = time.pthread_getcpuclockid(threading.get_ident()), threading.Event()

    def press():
        due = time.clock_gettime(clock) + 0.03
        while not is_over.wait(0.005):
            if time.clock_gettime(clock) > due:
                os.kill(os.getpid(), signal.SIGINT)
                presses.append(None)
                due = time.clock_gettime(clock) + 0.2

    presses = []
    (thread := threading.Thread(target=press)).start()
    try:
        yield presses
    finally:
        is_over.set()
        thread.join()


def presses_to_end(call):
    call(ENDS)
    before = weight.asnumpy().copy()
    with contextlib.suppress(KeyboardInterrupt), pressing_ctrl_c() as presses:
        call(ENDLESS)
        raise AssertionError("it returned")
    np.testing.assert_array_equal(weight.asnumpy(), before)
    call(ENDS)
    return len(presses)


def compiled(function):
    function = ms.jit(function)
    return lambda left: function(Tensor(left))


def main(package=None):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has a background job ignore it.
    if package:
        sys.path.insert(0, package)
        print("package", presses_to_end(__import__("endless").count_down))
        return
    for function in CASES:
        with contextlib.redirect_stdout(io.StringIO()):
            presses = presses_to_end(compiled(function))
        print(function.__name__, presses)

    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(None))
    print("own_handler", presses_to_end(compiled(training)))
    assert heard


if __name__ == "__main__":
    main(*sys.argv[1:])
