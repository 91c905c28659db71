#!/usr/bin/env python3
"""Times mscc's Fourier transforms against scipy.fft, in one Python that has both. See ../README.md."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import report, results, workers
from harness.results import Row

TURNS, TURN_S = 5, 0.02
# The relative error that each precision may have against SciPy's result.
TOLERANCES = {32: 2e-6, 64: 4e-15}


class Case(NamedTuple):
    kind: str
    function: str
    is_complex: bool
    shape: tuple[int, ...]
    bits: int

    @property
    def name(self) -> str:
        return f"{self.function} {'c' if self.is_complex else 'f'}{self.bits << self.is_complex}{list(self.shape)}"


def all_cases() -> Iterator[Case]:
    for bits in TOLERANCES:
        for length in (400, 512, 1009):
            yield Case("batch", "fft", True, (256, length), bits)
            yield Case("batch", "rfft", False, (256, length), bits)
        yield Case("batch", "fft", False, (256, 512), bits)
        yield Case("batch", "irfft", True, (256, 257), bits)
        yield Case("image", "fft2", True, (256, 256), bits)
        yield Case("image", "rfft2", False, (256, 256), bits)
        yield Case("image", "fft2", False, (256, 256), bits)
        yield Case("single", "fft", True, (1024,), bits)
        yield Case("single", "fft", True, (1 << 20,), bits)
        yield Case("tiny", "fft", True, (4096, 4), bits)


def least_seconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Returns each engine's shortest call. They take turns, so that all see the same machine."""
    best = [math.inf] * len(calls)
    for _ in range(TURNS):
        for position, call in enumerate(calls):
            end = perf_counter() + TURN_S
            while (start := perf_counter()) < end:
                call()
                best[position] = min(best[position], perf_counter() - start)
    return best


def measure(case: Case, threads: int) -> Row:
    import numpy as np
    import scipy.fft

    import mscc as ms

    real, imaginary = np.random.default_rng(0).normal(size=(2, *case.shape)).astype(f"float{case.bits}")
    array = real + 1j * imaginary if case.is_complex else real
    tensor, transform, peer = ms.Tensor(array), getattr(ms.ops, case.function), getattr(scipy.fft, case.function)
    compiled = ms.jit(lambda x: transform(x))
    expected = peer(array)
    error = float(np.linalg.norm(compiled(tensor).asnumpy() - expected) / np.linalg.norm(expected))
    times = least_seconds([lambda: compiled(tensor), lambda: peer(array, workers=threads)])
    ours, theirs = ({"status": "ok", "best_s": seconds} for seconds in times)
    ours["error"] = error
    if not error <= TOLERANCES[case.bits]:
        ours |= {"status": "wrong", "note": f"relative error {error:.1e}"}
    return Row(case.name, case.kind, results={"mscc": ours, "scipy": theirs})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="TEXTS", help="the cases whose names hold one of these comma-separated texts")
    add("--threads", type=int, default=1, metavar="N", help="for both engines")
    results.add_options(parser)
    args = parser.parse_args()

    cases = [case for case in all_cases() if any(text in case.name for text in args.only.split(","))]
    if not cases:
        parser.error(f"no case matches {args.only!r}")
    wanted = workers.KEEP_FREED_MEMORY | {"MSCC_NUM_THREADS": str(args.threads), "OPENBLAS_NUM_THREADS": "1"}
    if not wanted.items() <= os.environ.items():  # glibc reads its settings as the process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | wanted)
    rows = [measure(case, args.threads) for case in cases]
    report.print_table(f"Fourier transforms, threads: {args.threads}", rows, ["mscc", "scipy"])
    report.print_summary(rows)
    if args.json:
        results.write_json(args.json, rows, args.threads)
    return int(not (results.meets_thresholds(args, rows) and all(row.ratio for row in rows)))


if __name__ == "__main__":
    sys.exit(main())
