"""Times one engine on one case: `worker.py ENGINE CASE RESULT.json`."""

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness.results import Result
from harness.workers import attempt

TOTAL_S, LEAST_CALLS, SAMPLE_SIZE = 0.5, 3, 300
GRID_SIDE, NODES, FEATURES, CLASSES, RATE = 200, 20_000, 64, 16, 0.1
Call = Callable[[], Any]


class Problem(NamedTuple):
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    dense: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.dense)


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def poisson() -> Problem:
    """The five-point Laplacian of a square grid, in float64."""
    i, j = np.divmod(np.arange(GRID_SIDE**2), GRID_SIDE)
    rows, cols = i[:, None] + [-1, 0, 0, 0, 1], j[:, None] + [0, -1, 0, 1, 0]
    inside = (np.minimum(rows, cols) >= 0) & (np.maximum(rows, cols) < GRID_SIDE)
    indptr, indices = np.r_[0, inside.sum(1).cumsum()], (rows * GRID_SIDE + cols)[inside]
    values = (inside * np.array([-1.0, -1, 4, -1, -1]))[inside]
    return Problem(indptr.astype(np.int32), indices.astype(np.int32), values, normal(GRID_SIDE**2, dtype=np.float64))


def graph(*width: int) -> Problem:
    """Means over random neighbours, of which a node has eleven on average, and a few have hundreds."""
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(NODES), np.ceil(rng.lognormal(1.85, 1, NODES)).astype(int))
    rows, cols = np.divmod(np.unique(sources * NODES + rng.integers(NODES, size=len(sources))), NODES)
    indptr = np.searchsorted(rows, np.arange(NODES + 1)).astype(np.int32)
    return Problem(indptr, cols.astype(np.int32), (1 / np.diff(indptr)[rows]).astype(np.float32), normal(NODES, *width))


def problem_of(case: str) -> Problem:
    return poisson() if case == "cg" else graph() if case.startswith("spmv") else graph(FEATURES)


WEIGHTS = normal(FEATURES, FEATURES) / 8, normal(FEATURES, CLASSES) / 8
LABELS = np.arange(NODES) % CLASSES


def on_scipy(case: str, problem: Problem) -> Call:
    import scipy.sparse.linalg

    a, x = scipy.sparse.csr_array((problem.values, problem.indices, problem.indptr), problem.shape), problem.dense
    if case == "cg":
        return lambda: scipy.sparse.linalg.cg(a, x, rtol=1e-8)[0]
    a = a.T if case == "spmv_transposed" else a
    return lambda: a @ x


def on_torch(case: str, problem: Problem) -> Call:
    import torch

    *parts, x = map(torch.tensor, problem)
    a = torch.sparse_csr_tensor(*parts, problem.shape)
    weights, labels = [torch.tensor(each, requires_grad=True) for each in WEIGHTS], torch.tensor(LABELS)

    def step() -> Any:
        hidden = torch.relu(a @ (x @ weights[0]))
        gradients = torch.autograd.grad(torch.nn.functional.cross_entropy(a @ (hidden @ weights[1]), labels), weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight -= RATE * gradient
        return gradients[0]

    others = {"gcn_step": step, "sddmm": lambda: torch.sparse.sampled_addmm(a, x, x.T, beta=0).values()}
    return others.get(case, lambda: a @ x)


def on_mscc(case: str, problem: Problem) -> Call:
    import mscc as ms
    from mscc import ops

    *parts, x = map(ms.Tensor, problem)
    a = ms.CSRTensor(*parts, problem.shape)
    weights = [ms.Parameter(ms.Tensor(each), f"weight{at}") for at, each in enumerate(WEIGHTS)]
    labels = ms.Tensor(LABELS, ms.int32)

    def solve(indptr: Any, indices: Any, values: Any, b: Any) -> Any:
        a = ms.CSRTensor(indptr, indices, values, (b.shape[0], b.shape[0]))
        x, r, p, rr = ops.zeros_like(b), b, b, b @ b
        goal = 1e-16 * rr
        while rr > goal:
            ap = a @ p
            alpha = rr / (p @ ap)
            x, r = x + alpha * p, r - alpha * ap
            previous, rr = rr, r @ r
            p = r + rr / previous * p
        return x

    def loss(x: Any) -> Any:
        hidden = ops.relu(a @ (x @ weights[0]))
        return ops.cross_entropy(a @ (hidden @ weights[1]), labels)

    def step(x: Any) -> Any:
        gradients = ms.grad(loss, None, weights)(x)
        for weight, gradient in zip(weights, gradients, strict=True):
            ops.assign_sub(weight, RATE * gradient)
        return gradients[0]

    # The solver knows no size. A lone product's matrix is an argument, so nothing is derived from it ahead of a call.
    function, arguments = {
        "cg": (ms.jit(solve, [ms.Tensor(shape=[None], dtype=each.dtype) for each in (*parts, x)]), (*parts, x)),
        "gcn_step": (ms.jit(step), (x,)),
        "spmv_transposed": (ms.jit(lambda a, x: a.T @ x), (a, x)),
        "sddmm": (ms.jit(lambda a, x: ms.grad(lambda a: (x * (a @ x)).sum())(a).values), (a, x)),
    }.get(case, (ms.jit(lambda a, x: a @ x), (a, x)))
    return lambda: function(*arguments)


def measure(engine: str, case: str) -> Result:
    call = {"mscc": on_mscc, "scipy": on_scipy, "torch": on_torch}[engine](case, problem_of(case))
    result = np.from_dlpack(call()).ravel()
    sample, times = result[:: result.size // SAMPLE_SIZE | 1].tolist(), list[float]()
    while sum(times) < TOTAL_S or len(times) < LEAST_CALLS:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return {"sample": sample, "median_s": statistics.median(times)}


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(attempt(lambda: measure(*sys.argv[1:3]))))
