"""How compile time and memory grow at ten times the program size: `python benchmarks/compile_scaling.py [--build]`."""

import argparse
import cProfile
import linecache
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import mscc as ms
from mscc import nn, ops
from mscc.codegen import data_directory, hosted_source
from mscc.staging.export import Request, export
from mscc.toolchain import CudaPlatform, lower_entries, resolve_cpu


def tensor(*shape):
    return ms.Tensor(shape=shape, dtype=ms.float32)


def from_statements(statements):
    """A function with this body, as a person or a generator might have written it out."""
    lines = ["def function(x):\n", *(f"    {statement}\n" for statement in statements), "    return x\n"]
    file, names = f"<{len(lines)} lines, {hash(tuple(lines))}>", {"ops": ops}
    linecache.cache[file] = 0, None, lines, file
    exec(compile("".join(lines), file, "exec"), names)
    return names["function"]


def elementwise(size):
    return from_statements(f"x = ops.tanh(x) * {n + 2} + x" for n in range(4 * size)), tensor(64, 64)


def branches(size):
    step = ("if x.sum() > {0}:", "    x = ops.sin(x) + {0}", "else:", "    x = x * 2")
    return from_statements(line.format(n) for n in range(size) for line in step), tensor(64)


def loops(size):
    step = ("while x.max() > {0}:", "    x = ops.roll(x, 1) / 2")
    return from_statements(line.format(n + 1) for n in range(size) for line in step), tensor(2048)


def gradient_at_open_size(size):
    return ms.grad(from_statements(f"x = ops.softmax(x * {n + 2})" for n in range(size))), tensor(None, 16)


def training_step(net, *shape):
    optimizer = nn.Adam(net.trainable_params())
    gradient = ms.value_and_grad(lambda x: net(x).mean(), None, optimizer.parameters)

    def step(x):
        loss, gradients = gradient(x)
        optimizer(gradients)
        return loss

    return step, tensor(*shape)


def dense_training(size):
    return training_step(nn.SequentialCell([nn.Dense(64, 64, activation="tanh") for _ in range(size)]), 256, 64)


def convolutions(size):
    layers = [layer for _ in range(size) for layer in (nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU())]
    return nn.SequentialCell(layers), tensor(4, 8, 16, 16)


def many_parameters(size):
    weights = [ms.Parameter(np.zeros(100 + n, np.float32), f"w{n}") for n in range(4 * size)]

    def decay(rate):
        for weight in weights:
            ops.assign(weight, weight * rate + 1)

    return decay, tensor()


def layers_in_a_loop(size):
    layers = [nn.Dense(16, 16) for _ in range(size)]
    for_each_step = from_statements(["while x.max() < 9:", *(f"    x = layers[{n}](x)" for n in range(size))])
    for_each_step.__globals__["layers"] = layers
    return for_each_step, tensor(8, 16)


def checked_lookups(size):
    return from_statements(f"x[x.argmax() + {n}] = x[x.argmin()]" for n in range(size)), tensor(4096)


def stacked_results(size):
    rows = (f"rows.append(ops.sin(rows[-1]) + {n})" for n in range(2 * size))
    return ms.grad(from_statements(["rows = [x]", *rows, "x = ops.stack(rows).max(0)"])), tensor(64)


PROGRAMS = (
    *(elementwise, branches, loops, layers_in_a_loop, checked_lookups, stacked_results),
    *(gradient_at_open_size, dense_training, convolutions, many_parameters),
)


def source_of(function, argument, target):
    entries = export([Request("program", function, [argument])]).entries
    return hosted_source(lower_entries(entries, target).module)


def calls_to_compile(program, size, target):
    """How often each Python and C function is called, which unlike time is the same on every run."""
    function, argument = program(size)
    with cProfile.Profile() as profile:
        source_of(function, argument, target)
    return Counter({entry.code: entry.callcount for entry in profile.getstats()})


def measure(program, size, target, builds):
    """CPU seconds and peak megabytes of mscc, and of the C++ compiler. Runs in a process of its own."""
    source_of(*program(2), target)
    function, argument = program(size)
    start, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    source = source_of(function, argument, target)
    figures = [time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024]
    if builds:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "program.cu" if isinstance(target, CudaPlatform) else "program.cpp")).write_text(
                source
            )
            target.recipe().build(file, data_directory("runtime_cpp"), Path(folder, "library"), source)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures += [usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to measure (default: all)")
    parser.add_argument("--size", type=int, default=30, help="the smaller size, in layers")
    parser.add_argument("--build", action="store_true", help="run the C++ compiler too")
    parser.add_argument("--cuda", action="store_true", help="compile for the GPU")
    options = parser.parse_args()
    target = CudaPlatform() if options.cuda else resolve_cpu()
    titles = ["mscc, s", "mscc, MB", *(["C++, s", "C++, MB"] if options.build else [])]
    print(f"{f'{options.size} and {10 * options.size} layers':24}", *(f"{title:>22}" for title in titles))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for program in (each for each in PROGRAMS if each.__name__ in options.names or not options.names):
            small, large = (pool.apply(measure, (program, options.size * n, target, options.build)) for n in (1, 10))
            cells = (f"{a:7.2f} {b:7.2f} {b / max(a, 0.01):5.1f}x" for a, b in zip(small, large, strict=True))
            print(f"{program.__name__:24}", *cells, flush=True)


if __name__ == "__main__":
    main()
