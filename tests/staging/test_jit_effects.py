"""What a compiled function does to the world happens when Python would do it, and compiling alone does nothing."""

import argparse
import collections
import contextlib
import copy
import csv
import dataclasses
import datetime
import functools
import heapq
import io
import itertools
import json
import logging
import operator
import os
import queue
import random
import shutil
import sqlite3
import sys
import threading
import warnings

import numpy as np
import pytest
from support.jit_checks import COUNTS, VECTORS, Cases, assert_same, floats, operations

import mscc as ms
from mscc import Tensor, jit, nn, ops
from mscc.common.initializer import Normal, initializer


@pytest.fixture(autouse=True)
def callbacks_are_expected():
    warnings.simplefilter("ignore", ms.CallbackWarning)
    warnings.simplefilter("ignore", ms.RecompileWarning)


# Each makes a function and a world for it to change, and says how to look at that world.
worlds = Cases()


@worlds
def files_in_arms(folder):
    last, best, log = folder / "last", folder / "best", folder / "log"
    last.write_text("week")
    log.write_text("old ")

    def f(x):
        if x.sum() > 1000:
            last.unlink()
            os.remove(log)
        if x.sum() > 50:
            shutil.copy(last, best)
        if x.sum() < 0:
            open(log, "a").write("negative ")
        with log.open("a") as file:
            json.dump({"total": float(x.sum())}, file)
        return x

    return f, lambda: {path.name: path.read_text() for path in sorted(folder.iterdir())}


@worlds
def rows_and_tables(folder):
    text, database = io.StringIO(), sqlite3.connect(":memory:")
    writer = csv.writer(text)
    database.execute("create table losses (loss)")

    def f(x):
        writer.writerow(["loss", float(x.sum())])
        database.execute("insert into losses values (?)", (float(x[0]),))
        return x

    return f, lambda: (text.getvalue(), database.execute("select * from losses").fetchall())


@worlds
def library_containers(folder):
    tally, heap, recent = collections.UserDict(calls=0), [], collections.deque(maxlen=2)

    def f(x):
        tally["calls"] += 1
        heapq.heappush(heap, float(x.sum()))
        recent.append(int(x[0]))
        return x * tally["calls"] + heap[0]

    return f, lambda: (dict(tally), list(heap), list(recent))


@worlds
def queue_in_an_arm_and_a_loop(folder):
    jobs = queue.Queue()
    for job in (1, 2.5, 3, 4.5, 5, 6, 7.5, *range(60)):
        jobs.put(job)

    def f(x):
        if x.sum() < 0:
            x = x + jobs.get()
        while x.sum() < 20:
            x = x + jobs.get()
        return x

    return f, jobs.qsize


@worlds
def generators_and_factories(folder):
    source, seen = random.Random(1), []

    @dataclasses.dataclass
    class Noise:
        level: float = dataclasses.field(default_factory=source.random)

        def __post_init__(self):
            seen.append("made")

    def draws(count):
        for position in range(count):
            seen.append(position)
            yield source.random()

    def f(x):
        total = sum(draws(2)) + next(draws(5)) + Noise().level + collections.defaultdict(source.random)["new"]
        for draw in draws(4):
            if x.sum() * draw > 3:
                break
        return x + total

    return f, lambda: list(seen)


@worlds
def random_sort_key(folder):
    source = random.Random(2)
    return lambda x: x * Tensor(sorted([1.0, 2.0, 3.0], key=lambda _: source.random())), source.getstate


@worlds
def special_method_with_an_effect(folder):
    text = io.StringIO()

    class Loud:
        def __float__(self):
            text.write("asked ")
            return 2.0

    loud = Loud()
    return lambda x: x * Tensor(np.array([loud], np.float32)) if x.sum() > 0 else x, text.getvalue


@worlds
def memoized_effect(folder):
    text = io.StringIO()

    @functools.cache
    def warn_once(name):
        text.write(name)

    def f(x):
        if x.sum() < 0:
            warn_once("negative")
        return x

    return f, text.getvalue


@worlds
def shuffled_order(folder):
    source, order = random.Random(3), [0, 1, 2]

    def f(x):
        source.shuffle(order)
        return x[order[0]]

    return f, lambda: list(order)


@worlds
def batches_of_changing_form(folder):
    batches = iter([{"x": np.ones(size, np.float32), "mask": None} for size in (2, 2, 3, 1, 5)])
    rates = iter([True, 3, 0.25, np.float32(2), 0])
    return lambda x: x * Tensor(next(batches)["x"]).sum() * next(rates), list


@worlds
def loop_over_an_outside_iterator(folder):
    numbers = iter(range(100))

    def f(x):
        for position, number in enumerate(numbers):
            x = x + number * float(position)
            if x.sum() > 40:
                break
        return x

    return f, lambda: next(numbers)


@worlds
def checkpoint_after_an_update(folder):
    net = nn.Dense(3, 1, weight_init="ones", has_bias=False)
    optimizer, good, latest = nn.SGD(net.trainable_params(), 0.25), str(folder / "a.ckpt"), str(folder / "b.ckpt")
    ms.save_checkpoint(net, good)

    def f(x):
        optimizer(ms.grad(lambda x: net(x[None]).sum(), None, optimizer.parameters)(x))
        ms.save_checkpoint(net, latest)
        if x.sum() < 0:
            ms.load_checkpoint(good, net)
        return net(x[None])

    return f, lambda: (net.weight * 1, ms.load_checkpoint(latest)["weight"] * 1)


@worlds
def snapshot_of_a_cell(folder):
    net, state = nn.Dense(3, 1, weight_init="ones", has_bias=False), argparse.Namespace(best=None)

    def f(x):
        net.weight += x
        state.best = copy.deepcopy(net)
        return copy.deepcopy(net)(x[None])

    return f, lambda: (state.best.weight * 1, state.best.trainable_params()[0] is state.best.weight)


@worlds
def seed_in_an_arm(folder):
    ms.set_seed(5)

    def f(x):
        first = ops.rand(3)
        if x.sum() < 0:
            ms.set_seed(7)
        return first, ops.rand(3), initializer(Normal(), [2])

    return f, ms.get_seed


@worlds
def metric(folder):
    loss = ms.Loss()

    def f(x):
        if x.sum() < 0:
            loss.clear()
        loss.update(x.sum())
        return x

    return f, loss.eval


@worlds
def callback_sees_earlier_stores(folder):
    state, text = {"step": 0, "loss": None}, io.StringIO()

    def f(x):
        state["loss"] = float(x.sum())
        json.dump(state, text)
        return x

    return f, text.getvalue


@worlds
def writes_through_asnumpy(folder):
    weight = ms.Parameter(floats(1, 2, 3))

    def f(x):
        y, constant = x * 2, floats(1, 1, 1)
        y.asnumpy()[0] = 9
        constant.asnumpy()[1] = 4
        shared = weight.asnumpy()
        shared[2] += float(np.linalg.norm(shared))
        weight.add_(x)
        return y, constant, shared.sum()

    return f, lambda: weight * 1


@worlds
def logged_list_that_is_filled_later(folder):
    history = []

    def f(x):
        history.append(entry := [])
        entry.append(x[0])
        return x

    return f, lambda: copy.deepcopy(history)


@worlds
def cleanups_after_errors(folder):
    text, state = io.StringIO(), argparse.Namespace(closed=0)

    @contextlib.contextmanager
    def span(name):
        text.write(f"<{name}>")
        try:
            yield name
        finally:
            text.write(f"</{name}>")

    class Marker:
        def __enter__(self):
            text.write("(")

        def __exit__(self, kind, error, traceback):
            text.write(")" if kind is None else kind.__name__)

    def f(x):
        try:
            with span("outer") as name, Marker():
                if x[0] < 0:
                    raise ValueError(name)
                share = 1 / float(x[0])
                return x[x[0].astype(ms.int64)] * share
        finally:
            state.closed += 1
            text.write(" done ")

    return f, lambda: (text.getvalue(), state.closed)


@worlds
def except_around_a_callback(folder):
    text, items = io.StringIO(), iter([1, 2])

    def f(x):
        text.write("start ")
        try:
            x = Tensor(np.linalg.inv(np.diag(x.asnumpy()))).sum(0)
        except np.linalg.LinAlgError as error:
            text.write(str(error))
        else:
            text.write("inverted ")
        try:
            return x + next(items)
        except StopIteration:
            return -x

    return f, text.getvalue


@worlds
def managers_that_python_enters(folder):
    text = io.StringIO()

    def f(x):
        with contextlib.redirect_stdout(text), np.errstate(divide="raise", invalid="raise"):
            print("first", int(x[0]))
            return Tensor(1 / x.asnumpy())

    return f, lambda: (text.getvalue(), sys.stdout is text)


@worlds
def except_in_each_trip(folder):
    def f(x):
        total = x * 0
        for shift in range(9):
            try:
                total = total + Tensor(np.linalg.inv(np.diag((x + 2 * shift - 1).asnumpy()))).sum()
            except np.linalg.LinAlgError:
                total = total - 1
        return total

    return f, list


@worlds
def python_objects_that_a_loop_carries(folder):
    source = random.Random(1)

    def f(x):
        total, array = 0.0, x.asnumpy() * 1
        while x.sum() < 20:
            total, array, x = total + source.random(), np.abs(array) + 1, x + 3
        return total, array

    return f, source.getstate


@worlds
def keys_that_the_program_computes(folder):
    seen, counts, latest = set(), collections.Counter(), {}

    def f(x):
        key, own = int(x[0]), {}
        seen.add(key)
        counts[key % 2] += 1
        latest[key] = own[key] = x[1]
        return len(seen), own, {"1": 3}.get(str(key), 0)

    return f, lambda: (sorted(seen), dict(counts), dict(latest))


@worlds
def iterator_of_the_users(folder):
    class Steps:
        step = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.step += 1
            if self.step % 4 == 0:
                raise StopIteration
            return self.step

    def running_total():
        total = 0
        while True:
            total += yield total

    steps, scaler = Steps(), ms.DynamicLossScaleManager(scale_window=2)

    def f(x):
        for step in steps:
            x = x + step
        totals = running_total()
        next(totals)
        scaler.update_loss_scale(False)
        return x * totals.send(3) + next(steps), scaler.get_loss_scale()

    return f, lambda: steps.step


@worlds
def callables_that_pure_functions_call(folder):
    path, seen = folder / "kept", []
    path.write_text("week")

    def f(x):
        if x.sum() > 1000:
            operator.methodcaller("unlink")(path)
            list(itertools.starmap(functools.partial(os.remove), [(path,)]))
        list(itertools.starmap(seen.append, [(1,), (2,)]))
        return x

    return f, lambda: (path.exists(), list(seen))


@worlds
def text_shows_the_values_of_its_time(folder):
    def f(x):
        before = "; ".join([f"{x}", "%d" % (x > 0).sum(), f"{[x]}"])  # noqa: UP031
        x.add_(1)
        return before, copy.deepcopy({"first": float(x[0])}), int(x[0]).bit_length()

    return f, list


@worlds
def copies_that_a_callback_changes_or_keeps(folder):
    def f(x):
        order, results, lines = [1, 2, 3], [], ["a,b"]
        random.Random(0).shuffle(order)
        thread = threading.Thread(target=results.append, args=(int(x[0]),))
        thread.start()
        thread.join()
        rows = csv.reader(lines)
        lines.append("c,d")
        return order, results, list(rows)

    return f, list


@worlds
def loader_that_starts_over(folder):
    state = argparse.Namespace(batches=iter(VECTORS[:2]))

    def f(x):
        try:
            return next(state.batches)
        except StopIteration:
            state.batches = iter(VECTORS[:2])
            return next(state.batches)

    return f, list


@worlds
def log_of_swapped_buffers(folder):
    state, frames = argparse.Namespace(front=floats(0, 0, 0), back=floats(0, 0, 0)), []

    def f(x):
        state.back[:] = state.front + x
        state.front, state.back = state.back, state.front
        frames.append(state.front)

    return f, lambda: [frame * 1 for frame in frames]


@worlds
def log_names_the_users_line(folder):
    text, log, levels = io.StringIO(), logging.Logger("steps"), queue.SimpleQueue()
    log.addHandler(handler := logging.StreamHandler(text))
    handler.setFormatter(logging.Formatter("%(filename)s %(funcName)s %(lineno)d %(message)s"))

    def f(x):
        levels.put([1.0, 0.5])
        for position, level in enumerate(levels.get()):
            log.warning("%d %s", position, level)
        return [level for _, level in enumerate(x.tolist())]

    return f, text.getvalue


@worlds
def error_of_constants_after_an_effect(folder):
    text = io.StringIO()

    def f(x):
        text.write("started ")
        try:
            return x.reshape(2, 2)
        finally:
            text.write("closed ")

    return f, text.getvalue


@worlds
def state_that_only_a_later_call_has(folder):
    early = argparse.Namespace(state=None)

    def f(x):
        if x.sum() > 0:
            early.state = {"best": x * 1}
        return x if x.sum() > 0 else early.state["best"]

    return f, list


@worlds
def heap_of_mixed_numbers_in_a_loop(folder):
    heap = [-4, True, 3]

    def f(x):
        while x.sum() < 10:
            heapq.heappushpop(heap, 1.5)
            x = x + 3
        return x

    return f, lambda: list(heap)


def outcome(function, x):
    try:
        return function(x)
    except (ArithmeticError, IndexError, ValueError) as error:
        return type(error).__name__


@worlds.each
def test_each_call_leaves_the_world_as_python_does(function, tmp_path):
    def run(wrap, name):
        (folder := tmp_path / name).mkdir()
        f, look = function(folder)
        f = wrap(f)
        return [(outcome(f, x * 1), look()) for x in VECTORS]

    assert_same(run(jit, "compiled"), run(lambda f: f, "eager"))


def test_a_callback_runs_on_no_data_but_the_programs():
    seen = []

    class Recorder(io.StringIO):
        def invert(self, matrix):
            seen.append(matrix.tolist())
            return np.linalg.inv(matrix)

    recorder = Recorder()

    @jit
    def flip(matrix, times):
        while times > 0:
            matrix, times = Tensor(recorder.invert(matrix.asnumpy())), times - 1
        return matrix

    start = Tensor([[1.0, 0.0], [0.0, 2.0]])
    assert_same(flip(start, COUNTS[1]), start)
    assert_same(flip(start, COUNTS[0]), Tensor([[1.0, 0.0], [0.0, 0.5]]))
    assert [matrix[1][1] for matrix in seen] == [2, 0.5, 2]


def test_starting_over_repeats_no_print(capsys):
    rates = iter([1, 0.5])

    @jit
    def f(x):
        print("before", int(x[0]))
        return x * next(rates)

    assert_same([f(VECTORS[0]), f(VECTORS[0])], [floats(1, 2, 3), floats(0.5, 1, 1.5)])
    assert capsys.readouterr().out == "before 1\n" * 2


def test_a_library_exit_waits_for_its_arm():
    parser = argparse.ArgumentParser()
    f = jit(lambda x: parser.exit(2) if x.sum() < 0 else x)
    assert_same(f(VECTORS[0]), VECTORS[0])
    with pytest.raises(SystemExit, match="2"):
        f(VECTORS[1])


def test_the_clock_is_read_on_every_call():
    f = jit(lambda: datetime.datetime.now(datetime.UTC) if hasattr(datetime, "UTC") else datetime.datetime.now())
    assert f() < f()


def test_a_module_is_not_imported_for_an_arm_that_is_not_taken(tmp_path, monkeypatch):
    (tmp_path / "alarm_bell.py").write_text("LOUDNESS = 3\n")
    monkeypatch.syspath_prepend(tmp_path)

    @jit
    def f(x):
        if x.sum() < 0:
            import alarm_bell

            return x * alarm_bell.LOUDNESS
        return x

    assert_same((f(VECTORS[0]), "alarm_bell" in sys.modules), (VECTORS[0], False))
    assert_same(f(VECTORS[1]), VECTORS[1] * 3)
    del sys.modules["alarm_bell"]


def test_an_array_argument_receives_run_time_values():
    @jit
    def double_into(x, out):
        out[:] = (x * 2).asnumpy()

    double_into(VECTORS[0], out := np.zeros(3, np.float32))
    assert out.tolist() == [2, 4, 6]


def test_an_object_that_guards_cannot_see_into_is_read_on_every_call():
    memory = bytearray([1, 2, 3])
    f = jit(lambda x, view: x * Tensor(np.array(view, np.float32)))
    view = memoryview(memory)
    assert_same(f(VECTORS[0], view), floats(1, 4, 9))
    memory[0] = 7
    assert_same(f(VECTORS[0], view), floats(7, 4, 9))


def test_each_example_of_a_batch_has_its_own_callbacks():
    counter = iter(range(10))
    rows = Tensor([[3.0, 1.0], [2.0, 5.0], [9.0, 8.0]])
    result = ms.vmap(lambda row: Tensor(np.sort(row.asnumpy())) + next(counter))(rows)
    assert_same(result, Tensor([[1.0, 3.0], [3.0, 6.0], [10.0, 11.0]]))


def test_callbacks_in_a_recursion_and_in_a_backward_pass():
    def depth(x):
        return Tensor(np.sqrt(x.asnumpy())) if x.sum() > 30 else depth(x * 2) + 1

    class Clipped(nn.Cell):
        def construct(self, x):
            return x * x

        def bprop(self, x, out, dout):
            return (Tensor(np.clip(2 * x.asnumpy(), 0, 5)) * dout,)

    assert_same(jit(depth)(VECTORS[0]), depth(VECTORS[0]))
    assert_same(jit(ms.grad(Clipped()))(VECTORS[0]), floats(2, 4, 5))


def test_a_function_without_source_prints_on_every_call(capsys):
    names = {}
    exec("def f(x):\n    print('called')\n    return x + 1", names)
    f = jit(names["f"])
    assert_same([f(x) for x in VECTORS[:2]], [x + 1 for x in VECTORS[:2]])
    assert capsys.readouterr().out == "called\n" * 2


def test_a_callback_that_changes_what_was_read_is_refused():
    settings = {"gain": 2}

    class Tuner(io.StringIO):
        def tune(self):
            settings["gain"] += 1

    tuner = Tuner()

    @jit
    def f(x):
        x = x * settings["gain"]
        tuner.tune()
        return x * settings["gain"]

    with pytest.raises(NotImplementedError, match=r"(?s)changes `settings`.*tuner.tune"):
        f(VECTORS[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("with lock: return x + 1", "take the lock around the call"),
        ("lock.acquire()", "take the lock around the call"),
        ("with contextlib.suppress(IndexError): return x[x[0].astype(int)]", "swallow the IndexError"),
        ("try: return 1 / float(x[0])\n    finally: return 0", "swallow the ZeroDivisionError"),
    ],
)
def test_what_cannot_hold_at_run_time_is_refused(body, message, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(f"import contextlib, threading\nlock = threading.Lock()\ndef f(x):\n    {body}\n")
    exec(compile(path.read_text(), path, "exec"), names := {})
    with pytest.raises(NotImplementedError, match=f"(?s){message}.*program.py"):
        jit(names["f"])(VECTORS[0])
    assert not names["lock"].locked()


def test_a_generator_is_rolled_with_its_consumer():
    def halves(x):
        while x.max() > 1:
            x = x / 2
            yield x

    def f(x):
        total = x * 0
        for half in halves(x):
            if half.min() < -1:
                break
            total = total + half
        return total

    compiled = jit(f)
    assert_same([compiled(x) for x in VECTORS], [f(x) for x in VECTORS])
    assert (operations(compiled)["loop"], operations(compiled)["callback"]) == (1, 0)


def test_a_temporary_in_an_arm_that_was_never_taken_needs_no_release():
    streams = {"log": io.StringIO()}

    @ms.jit
    def f(x):
        streams["log"].write(str(1 if x.sum() > 0 else streams["log"].tell()))
        return x

    with pytest.warns(ms.CallbackWarning):
        for sign in (1.0, 1.0, -1.0):
            f(Tensor([sign]))
    assert streams["log"].getvalue() == "112"


def test_a_run_time_number_is_divided_by_a_constant_zero_only_where_python_would():
    @ms.jit
    def f(n):
        return n.item() // 0 if n > 100 else 1

    assert f(Tensor(3)) == 1
    with pytest.raises(ZeroDivisionError):
        f(Tensor(101))
