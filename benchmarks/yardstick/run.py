#!/usr/bin/env python3
"""Times mscc against the fastest of its peers, workload by workload. See README.md."""

import argparse
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import kit
from engines import BUILDERS, GPU_ENGINES, builder, needs_torch_for_reference
from harness import report, results, workers
from harness.results import CLASSES, Result, Row

HERE = Path(__file__).resolve().parent
THREAD_KNOBS = ("MSCC", "OMP", "MKL", "OPENBLAS", "NUMBA")  # each followed by _NUM_THREADS


def names(text: str) -> list[str]:
    return list(dict.fromkeys(name for name in text.split(",") if name))


def parse_args() -> argparse.Namespace:
    cpus = workers.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--engines", type=names, default=list(BUILDERS), help=f"default: {','.join(BUILDERS)}")
    add("--peers-python", default=sys.executable, metavar="PATH", help="has torch, jax, ...")
    add("--mindspore-python", default=sys.executable, metavar="PATH", help="has MindSpore")
    add("--launcher", default="mscc run", help="runs a script on mscc (default: %(default)s)")
    add("--only", type=names, metavar="NAMES", help="comma-separated workloads")
    add("--workloads", type=Path, default=HERE / "workloads", metavar="DIR")
    add("--threads", type=int, default=cpus, metavar="N", help="default: all CPUs")
    add("--peers-from", type=Path, metavar="FILE", help="run only an earlier json's fastest peers")
    add("--check", action="store_true", help="check results only; exit 1 if mscc's are not right")
    add("--timeout", type=float, default=180, metavar="S", help="per engine and workload")
    add("--cache", type=Path, metavar="DIR", help="keep compile caches (first results turn warm)")
    add("--gpu", action="store_true", help=f"run on the GPU, with only {','.join(GPU_ENGINES)}")
    add("--verbose", action="store_true", help="print the output of workers that fail")
    results.add_options(parser)
    args = parser.parse_args()

    found = {path.stem: path for path in sorted(args.workloads.resolve().glob("[!_]*.py"))}
    if unknown := [e for e in args.engines if e not in BUILDERS]:
        parser.error(f"unknown engines {unknown}; choose from {', '.join(BUILDERS)}")
    args.engines = [e for e in args.engines if e in GPU_ENGINES or not args.gpu]
    if not found:
        parser.error(f"no workloads in {args.workloads}")
    if unknown := [n for n in args.only or [] if n not in found]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(found)}")
    if not 1 <= args.threads <= cpus:
        parser.error(f"--threads must be between 1 and {cpus}")
    if args.check and results.has_thresholds(args):
        parser.error("--check times nothing, so it cannot meet a threshold")
    args.paths = [found[name] for name in args.only or found]
    try:
        earlier = json.loads(args.peers_from.read_text())["workloads"] if args.peers_from else {}
        args.favourites = {name: entry["fastest_peer"] for name, entry in earlier.items()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read --peers-from {args.peers_from}: {error!r}")
    return args


def environment(threads: int, cache: Path, gpu: bool) -> dict[str, str]:
    env = os.environ | {f"{knob}_NUM_THREADS": str(threads) for knob in THREAD_KNOBS}
    if env.get("PYTHONPATH"):  # workers run in another directory
        entries = env["PYTHONPATH"].split(os.pathsep)
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries))
    return env | {
        "PJRT_NPROC": str(threads),
        "JAX_PLATFORMS": "cuda" if gpu else "cpu",
        "YARDSTICK_DEVICE": "gpu" if gpu else "cpu",
        "MSCC_CACHE_DIR": str(cache / "mscc"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "XDG_CACHE_HOME": str(cache),
        "TMPDIR": str(cache),
        "PYTHONDONTWRITEBYTECODE": "1",
        **workers.KEEP_FREED_MEMORY,
    }


def run_worker(args: argparse.Namespace, launcher: list[str], engine: str, path: Path, scratch: Path) -> Result:
    command = [*launcher, HERE / "worker.py", *["--check"] * args.check, engine, path, scratch / "expected.npz"]
    return workers.run_worker(command, args.timeout, args.verbose, cwd=tempfile.mkdtemp(dir=scratch), env=args.env)


def run_workload(args: argparse.Namespace, path: Path, scratch: Path) -> Row:
    workload = kit.load_workload(path)
    row = Row(path.stem, workload.CLASS, getattr(workload, "FLOPS", None))
    launchers = {"mscc": shlex.split(args.launcher), "mindspore": [args.mindspore_python]}

    def run(engines: list[str]) -> None:
        for engine in engines:
            launcher = launchers.get(engine, [args.peers_python])
            result = row.results[engine] = run_worker(args, launcher, engine, path, scratch)
            print(f"{row.name}/{engine}: {report.cell(result)}", file=sys.stderr, flush=True)

    python = args.peers_python if needs_torch_for_reference(workload) else sys.executable
    reference = run_worker(args, [python], "reference", path, scratch)
    if reference["status"] != "ok":
        row.results["reference"] = reference
        return row
    peers = [e for e in args.engines if e != "mscc" and builder(e, workload)]
    favourite = [e for e in peers if e == args.favourites.get(row.name)]
    run(favourite)
    if not any(map(row.ok, favourite)):
        run([e for e in peers if e not in favourite])
    run([e for e in args.engines if e == "mscc"])
    return row


def passed(args: argparse.Namespace, rows: list[Row]) -> bool:
    if results.has_thresholds(args):
        return results.meets_thresholds(args, rows)
    if args.check and "mscc" in args.engines:
        return all(r.ok("mscc") for r in rows)
    return not any("reference" in r.results for r in rows)


def main() -> int:
    args = parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])  # workers inherit it
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="yardstick-") as scratch:
        cache = (args.cache or Path(scratch, "cache")).resolve()
        cache.mkdir(parents=True, exist_ok=True)
        args.env = environment(args.threads, cache, args.gpu)
        for path in args.paths:
            rows.append(run_workload(args, path, Path(scratch).resolve()))
            if args.json:
                results.write_json(args.json, rows, args.threads)
    rows.sort(key=lambda row: CLASSES.index(row.kind))
    title = "relative error" if args.check else "median time per call"
    report.print_table(f"{title} (time to first result)", rows, args.engines, timed=not args.check)
    if "mscc" in args.engines and not args.check:
        report.print_summary(rows)
    return 0 if passed(args, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
