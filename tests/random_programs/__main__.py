"""The tester's command line."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# A process that forks must have no threads.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "MSCC_CUDA_EMULATE": "1", "MSCC_VERIFY_IR": "1"}

import click

from mscc.toolchain.compiler import CPU_LEVELS, find_compiler
from random_programs.harness import SANITIZERS, all_targets
from random_programs.plan import ALL_THEMES, plan_batches
from random_programs.report import report

_SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}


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


def run(batch):
    return batch.run()


@click.command(context_settings={"show_default": True})
@click.option("--count", type=click.IntRange(1), default=5000, help="How many programs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same options give the same programs.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Batches at a time.")
@click.option("--batch-size", type=click.IntRange(1), default=50, help="The most programs in one batch.")
@click.option("--batch", "only", type=click.IntRange(0), help="Runs only this batch of the run, to repeat a failure.")
@click.option("--theme", "themes", type=click.Choice(list(ALL_THEMES)), multiple=True, help="All, if none is given.")
@click.option(
    "--target", "targets", type=click.Choice([*CPU_LEVELS, "cuda", "freestanding"]), multiple=True, help="Likewise."
)
@click.option(
    "--sanitize", type=click.Choice(list(SANITIZERS)), help="Tensor programs on the CPU. `address` has UBSan."
)
@click.option("--shrink", type=click.IntRange(0), default=200, help="Builds to spend on shrinking a failure.")
@click.option("--keep-going", is_flag=True, help="Reports every failure, and not only the first.")
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="A folder for the failing programs.")
def main(count, seed, jobs, batch_size, only, themes, targets, sanitize, shrink, keep_going, save):
    """Compiles random programs, and compares what they do with plain Python and NumPy."""
    targets = targets or [target for target in all_targets() if not sanitize or target in CPU_LEVELS]
    themes = list(dict.fromkeys(theme for name in themes or ALL_THEMES for theme in ALL_THEMES[name]))
    if sanitize:
        # The emulator switches stacks behind a sanitizer's back. It has guard pages of its own.
        if not (targets := [target for target in targets if target != "cuda"]):
            raise click.UsageError("emulated CUDA cannot run under a sanitizer")
        if not (themes := [theme for theme in themes if theme in ALL_THEMES["tensor-side"]]):
            raise click.UsageError("only tensor programs run under a sanitizer")
        start_under(sanitize)
    batches = dict(enumerate(plan_batches(count, seed, batch_size, themes, targets, sanitize or "")))
    if only is not None:
        if only not in batches:
            raise click.UsageError(f"these options give batches 0 to {len(batches) - 1}")
        batches = {only: batches[only]}
    tally, failed = Counter(), 0
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        outcomes = (pool.map if jobs > 1 else map)(run, batches.values())
        for (number, batch), (counts, failures) in zip(batches.items(), outcomes, strict=True):
            tally += counts
            failed += len(failures)
            for at, (program, problem) in enumerate(failures if keep_going else failures[:1]):
                if not keep_going:
                    pool.shutdown(cancel_futures=True)
                if shrink:
                    program, problem = batch.shrunk(program, problem, shrink)
                click.echo(f"\nFAILED in --batch {number} ({batch})")
                click.echo(f"{program}{problem}\n")
                if save:
                    save.mkdir(parents=True, exist_ok=True)
                    comment = textwrap.indent(problem.rstrip(), "# ")
                    (save / f"seed{seed}_batch{number}_{at}.py").write_text(f"{program}{comment}\n")
            if failures and not keep_going:
                break
    is_too_much_refused = report(tally, failed)
    sys.exit(failed > 0 or is_too_much_refused or tally.total() < sum(batch.size for batch in batches.values()))


main()
