"""Times one engine on the named cases, and appends a line of JSON for each, so a crash keeps the earlier ones."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))

from case import Case, load_groups
from harness.results import Result
from harness.workers import attempt

TOTAL_S = 0.3
SLOW_CALLS, SLOW_TOTAL_S = 5, 0.5  # A slow case gets this many calls, as far as this time reaches.
SAMPLE_SIZE = 300


class Prepared(NamedTuple):
    version: str
    call: Callable[[], Sequence[Any]]
    read: Callable[[Any], np.ndarray]


def on_torch(case: Case, arrays: list[np.ndarray], gpu: bool) -> Prepared:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    m = SimpleNamespace(**vars(torch) | {"nn": torch.nn, "F": torch.nn.functional, "la": torch.linalg})
    dtypes = [getattr(torch, each.dtype) for each in case.inputs]
    tensors = [torch.tensor(a).to("cuda" if gpu else "cpu", t) for a, t in zip(arrays, dtypes, strict=True)]
    leaves = [tensors[i].requires_grad_() for i in case.float_positions] if case.grad else []

    def call() -> Sequence[Any]:
        out = case.function(m, *tensors)
        out = torch.autograd.grad((out * out).sum(), leaves) if case.grad else [out.contiguous()]
        if gpu:
            torch.cuda.synchronize()
        return out

    return Prepared(str(torch.__version__), call, lambda t: t.detach().double().cpu().numpy())


def on_mscc(case: Case, arrays: list[np.ndarray], gpu: bool) -> Prepared:
    import mscc as ms
    import mscc.mint.nn.functional
    import mscc.scipy.linalg

    if gpu:
        ms.set_device("GPU")
    la = SimpleNamespace(
        solve=ms.ops.matrix_solve,
        cholesky=ms.ops.cholesky,
        inv=ms.ops.inverse,
        svdvals=lambda a: ms.ops.svd(a, compute_uv=False),
        eigvalsh=lambda a: mscc.scipy.linalg.eigh(a, eigvals_only=True),
    )
    mint = {name: getattr(ms.mint, name) for name in dir(ms.mint)}
    m = SimpleNamespace(**mint | {"F": mscc.mint.nn.functional, "la": la})
    tensors = [ms.Tensor(a).astype(getattr(ms, each.dtype)) for a, each in zip(arrays, case.inputs, strict=True)]
    function, positions = case.function, case.float_positions

    def squares(*xs):
        out = function(m, *xs)
        return (out * out).sum()

    def gradients(*xs):
        return ms.grad(squares, positions)(*xs)

    def value(*xs):
        return function(m, *xs)

    signature = [ms.Tensor(shape=[None, *tensors[0].shape[1:]], dtype=tensors[0].dtype), *tensors[1:]]
    compiled = ms.jit(gradients if case.grad else value, **{"input_signature": signature} if case.open_sizes else {})

    def call() -> Sequence[Any]:
        out = compiled(*tensors)
        return out if isinstance(out, tuple) else [out]

    return Prepared(ms.__version__, call, lambda t: t.asnumpy().astype(np.float64))


ENGINES = {"torch": on_torch, "mscc": on_mscc}


def median_seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    end = perf_counter() + TOTAL_S
    while perf_counter() < end or (len(times) < SLOW_CALLS and sum(times) < SLOW_TOTAL_S):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return statistics.median(times)


def measure(case: Case, args: argparse.Namespace) -> Result:
    rng = np.random.default_rng(0)
    arrays = [each.draw(rng) for each in case.inputs]
    version, call, read = ENGINES[args.engine](case, arrays, args.gpu)
    # An odd stride does not keep to one column of a result with round sizes.
    sample = np.concatenate([x.ravel()[:: x.size // SAMPLE_SIZE | 1] for x in map(read, call())])
    timing = {} if args.build_only else {"median_s": median_seconds(call)}
    return {"version": version, "sample": sample.tolist()} | timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("cases", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--build-only", action="store_true", help="skip the timing")
    args = parser.parse_args()
    cases = {case.name: case for group in load_groups(args.cases).values() for case in group}
    for name in args.names:
        result = attempt(partial(measure, cases[name], args))
        with args.results.open("a") as out:
            print(json.dumps([name, result]), file=out)


if __name__ == "__main__":
    main()
