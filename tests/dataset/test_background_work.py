"""The threads and processes behind an iterator: they work ahead, change no result, and end."""

import itertools
import os
import random
import sys
import threading
import traceback

import numpy as np
import pytest
from support.command_line import output_of, run

import mscc as ms
import mscc.dataset as ds
from mscc.dataset import transforms, workers
from mscc.dataset.randomness import generator

# Only a test that fails waits so long.
TIMEOUT = 120
needs_processes = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="workers are processes only on Linux")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")


def numbers(count):
    return ds.NumpySlicesDataset(np.arange(count), "a", shuffle=False)


def values(rows):
    return [row[0].tolist() for row in rows]


class Indexed:
    def __init__(self, function, count=40):
        self.function, self.count = function, count

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.count


def indexed(function, **options):
    return ds.GeneratorDataset(Indexed(function), "a", shuffle=False, **options)


def test_rows_are_made_ahead_but_not_without_bound_nor_into_the_next_epoch():
    made, is_ahead = [], threading.Event()

    def note(index):
        made.append(index)
        if index == 3:
            is_ahead.set()
        return index

    ds.config.set_prefetch_size(4)
    iterator = indexed(note).create_tuple_iterator()
    next(iterator)
    assert is_ahead.wait(TIMEOUT) and len(made) == 4
    assert len(list(iterator)) == 39 and made == list(range(40))


def test_a_reused_buffer_is_copied_and_the_users_arrays_are_left_alone():
    buffer, data = np.zeros(1), np.ones((3, 1))

    def fill(value):
        buffer[:] = value
        return buffer

    def double(array):
        array *= 2
        return array

    streams = ds.GeneratorDataset((fill(at) for at in range(3)), "a")
    for dataset in (indexed(fill).take(3), streams, numbers(3).map(fill)):
        assert values(dataset.batch(3)) == [[[0], [1], [2]]]
    assert values(ds.NumpySlicesDataset(data).map(double).repeat(2)) == [[2]] * 6 and data.sum() == 3


@needs_processes
def test_workers_that_share_a_file_each_have_their_own_offset(tmp_path):
    (tmp_path / "data").write_bytes(bytes(range(40)))
    (ready, tell_ready), (moved, tell_moved) = os.pipe(), os.pipe()
    with open(tmp_path / "data", "rb", buffering=0) as file:

        def read(index):
            # The second worker seeks between the first one's seek and its read.
            if index == 1:
                os.read(ready, 1)
            file.seek(index)
            if index == 0:
                os.write(tell_ready, b".")
                os.read(moved, 1)
            elif index == 1:
                os.write(tell_moved, b".")
            return file.read(1)[0]

        assert values(indexed(read, num_parallel_workers=2)) == list(range(40))
        assert file.tell() == 0
    for descriptor in (ready, tell_ready, moved, tell_moved):
        os.close(descriptor)


@needs_processes
def test_each_worker_process_has_its_own_seed_and_leaves_ours_alone():
    ms.set_seed(5)
    drawn = values(indexed(lambda _: np.random.rand(), num_parallel_workers=2))
    assert drawn == np.stack([np.random.RandomState(seed).rand(20) for seed in (5, 6)], 1).ravel().tolist()
    assert (np.random.rand(), random.random()) == (drawn[0], random.Random(5).random())


def test_random_transforms_do_not_depend_on_the_workers(monkeypatch):
    noise = transforms.RandomChoice([transforms.Fill(value) for value in range(100)])

    def two_epochs(**options):
        ms.set_seed(1)
        dataset = numbers(30).map([noise, lambda a: a + generator().random()], **options)
        iterator = dataset.create_tuple_iterator()
        return values(iterator), values(iterator)

    alone = two_epochs(num_parallel_workers=1)
    assert len({*alone[0], *alone[1]}) == 60
    monkeypatch.setattr(workers, "_WORTH_THREADS", -1)
    assert (
        two_epochs(num_parallel_workers=3) == two_epochs(num_parallel_workers=2, python_multiprocessing=True) == alone
    )
    ds.config.set_debug_mode(True)
    assert two_epochs() == alone
    ms.set_seed(1)
    first = generator().random()
    ms.set_seed(1)
    assert generator().random() == first != generator().random()


def test_the_users_function_gets_threads_only_if_it_asks_and_there_is_no_seed():
    meeting, counter = threading.Barrier(2, timeout=TIMEOUT), itertools.count()

    def meet(a):
        meeting.wait()
        return a

    assert values(numbers(20).map(meet, num_parallel_workers=2)) == list(range(20))
    assert values(numbers(50).map(lambda _: next(counter))) == list(range(50))
    ms.set_seed(2)
    drawn = values(numbers(50).map(lambda _: np.random.rand(), num_parallel_workers=4))
    assert drawn == np.random.RandomState(2).rand(50).tolist()


@pytest.mark.parametrize("options", [{}, {"python_multiprocessing": False}, {"python_multiprocessing": True}])
def test_an_error_arrives_in_its_place_with_its_traceback(options):
    def fussy(index):
        return {}[index] if index == 21 else index

    options, seen = {"num_parallel_workers": 2, **options} if options else {}, []
    with pytest.raises(RuntimeError, match=r"Indexed\[21\].*KeyError.*work\.py:\d+, in fussy") as caught:
        for (value,) in indexed(fussy, **options).map(abs, **options):
            seen.append(int(value))
    assert seen == list(range(21)) and "in fussy" in "".join(traceback.format_exception(caught.value))


@needs_processes
def test_a_worker_that_dies_is_reported():
    with pytest.raises(RuntimeError, match=r"worker process .* has ended"):
        values(indexed(lambda _: os._exit(1), num_parallel_workers=2))


@needs_processes
def test_an_epoch_that_is_cut_short_leaves_nothing_for_the_next():
    dataset = numbers(99).batch(2, num_parallel_workers=2, per_batch_map=lambda a, _: a, python_multiprocessing=True)
    iterator = dataset.take(2).create_tuple_iterator()
    assert values(iterator) == values(iterator) == [[0, 1], [2, 3]]


@needs_processes
def test_an_abandoned_iterator_ends_its_threads_and_processes():
    before = set(threading.enumerate())
    iterator = iter(indexed(lambda _: os.getpid(), num_parallel_workers=2).repeat().map(abs, num_parallel_workers=2))
    (worker,) = next(iterator)
    started = set(threading.enumerate()) - before
    del iterator
    for thread in started:
        thread.join(TIMEOUT)
    assert len(started) == 3 and not any(thread.is_alive() for thread in started)
    with pytest.raises(ChildProcessError):
        os.waitpid(int(worker), os.WNOHANG)


def test_a_gradient_does_not_see_the_pipelines_tensors():
    def total(w):
        return sum(w * a for (a,) in numbers(4).map(lambda a: ms.Tensor(a, ms.float32) * 2))

    assert ms.grad(total)(ms.Tensor(1.0)) == 12


def test_compiled_code_reads_a_dataset_anew_at_each_call():
    counter = itertools.count()
    dataset = numbers(2).map(lambda _: next(counter))

    @ms.jit
    def total(x):
        for (a,) in dataset:
            x = x + a
        return x

    with pytest.warns(ms.CallbackWarning):
        assert [int(total(ms.Tensor(0))) for _ in range(2)] == [1, 5]


def test_ctrl_c_and_exit_do_not_wait_for_code_that_never_returns():
    program = """
import signal, threading
import mscc.compat
mscc.compat.install()
from mindspore.dataset import GeneratorDataset

signal.signal(signal.SIGINT, signal.default_int_handler)
def stuck(interrupts):
    yield 1
    if interrupts:
        asked.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()

mscc.dataset.runs._PATIENCE, asked = 0.01, threading.Event()
kept = iter(GeneratorDataset(lambda: stuck(False), "a"))
print(next(kept)[0])
try:
    for _ in GeneratorDataset(lambda: stuck(True), "a"):
        asked.set()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert output_of(run(sys.executable, "-c", program)) == "1\ninterrupted\n"


def test_the_users_code_may_run_a_pipeline_over_its_own_methods():
    class Nested(Indexed):
        def thread(self, _):
            return threading.get_ident()

        def __getitem__(self, index):
            return values(numbers(1).map(self.thread)) == [threading.get_ident()]

    assert values(ds.GeneratorDataset(Nested(None, 2), "a")) == [True, True]
