"""The tester's command line."""

import itertools
import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

# A process that forks must have no threads.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "MSCC_CUDA_EMULATE": "1", "MSCC_VERIFY_IR": "1"}

import click

from mscc.toolchain.compiler import find_compiler
from random_programs.harness import SANITIZERS, Configuration
from random_programs.programs import THEMES
from random_programs.search import Batch

TARGETS = {"32": 32, "16": 16, "cuda": 0, "64": 64}
_SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}


def configuration_of(number, targets, sanitizer):
    """Each round takes every target in turn."""
    turn, width = number // len(targets), TARGETS[targets[number % len(targets)]]
    threads = (1,) if not width else ((3, 2, 5)[turn % 3],) if sanitizer else (1, (3, 2, 5)[turn % 3])
    is_lowered = turn % 5 != 2
    # Emulating a large program takes longer than optimizing it.
    is_optimized = (turn % 9 == 7 or not (is_lowered or width)) and not sanitizer
    return Configuration(width, is_lowered, is_optimized, threads, sanitizer)


def start_under(sanitizer):
    """A sanitizer's library must be loaded before any other, but not into the compiler."""
    name = f"lib{sanitizer[0]}san.so"
    if name in os.environ.pop("LD_PRELOAD", ""):
        return
    command = [*find_compiler().command, f"-print-file-name={name}"]
    library = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    if not os.path.isabs(library):
        raise click.ClickException(f"the compiler has no {name}; name GCC in CXX")
    os.execve(sys.executable, sys.orig_argv, os.environ | _SANITIZER_OPTIONS | {"LD_PRELOAD": library})


@click.command(context_settings={"show_default": True})
@click.option("--count", type=click.IntRange(1), default=5000, help="How many programs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same options give the same programs.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Batches at a time.")
@click.option("--batch-size", type=click.IntRange(1), default=50, help="Programs in one library.")
@click.option("--first-batch", type=click.IntRange(0), default=0, help="Skips the earlier ones.")
@click.option("--theme", "themes", type=click.Choice(list(THEMES)), multiple=True, default=list(THEMES))
@click.option("--target", "targets", type=click.Choice(list(TARGETS)), multiple=True, default=list(TARGETS))
@click.option("--sanitize", type=click.Choice(list(SANITIZERS)), help="CPU targets only. `address` includes UBSan.")
@click.option("--shrink", type=click.IntRange(0), default=200, help="Builds to spend on shrinking a failure.")
@click.option("--keep-going", is_flag=True, help="Reports every failure, and not only the first.")
def main(count, seed, jobs, batch_size, first_batch, themes, targets, sanitize, shrink, keep_going):
    """Compiles random programs, and compares what they give with plain Python and NumPy."""
    if sanitize:
        # The emulator switches stacks behind a sanitizer's back. It has guard pages of its own.
        if not (targets := [target for target in targets if target != "cuda"]):
            raise click.UsageError("emulated CUDA cannot run under a sanitizer")
        start_under(sanitize)
    sizes = [min(batch_size, count - start) for start in range(0, count, batch_size)]
    batches = {
        number: Batch(seed << 32 | number, size, themes, configuration_of(number, targets, sanitize or ""))
        for number, size in zip(itertools.count(first_batch), sizes)
    }
    ran, failed = Counter(), 0
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        outcomes = (pool.map if jobs > 1 else map)(Batch.run, batches.values())
        for (number, batch), (size, failures) in zip(batches.items(), outcomes, strict=True):
            ran[str(batch.configuration)] += size
            failed += len(failures)
            for program, problem in failures if keep_going else failures[:1]:
                if not keep_going:
                    pool.shutdown(cancel_futures=True)
                if shrink:
                    program, problem = batch.shrunk(program, problem, shrink)
                click.echo(f"\nFAILED with --seed {seed} --first-batch {number} ({batch.configuration})")
                click.echo(f"{program}{problem}\n")
            if failures and not keep_going:
                break
    for configuration, size in sorted(ran.items()):
        click.echo(f"{size:6}  {configuration}")
    click.echo(f"{ran.total():6}  programs, of which {failed} failed")
    sys.exit(failed > 0 or ran.total() < count)


main()
