#!/usr/bin/env python3
"""Times real architectures, from ONNX files, against the faster of ONNX Runtime and OpenVINO. See ../README.md."""

import argparse
import runpy
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import report, results, workers
from harness.results import Row

HERE = Path(__file__).resolve().parent
PEERS = ("ort", "openvino")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers-python", default=sys.executable, metavar="PATH", help="has both peers, torch and transformers")
    add("--mscc-python", default=sys.executable, metavar="PATH", help="has mscc and onnx")
    add("--models", type=Path, default=HERE / "models.py", metavar="FILE")
    add("--only", type=lambda text: text.split(","), metavar="NAMES", help="comma-separated models")
    add("--exports", type=Path, metavar="DIR", help="keep the ONNX files here, and use those that are there")
    add("--timeout", type=float, default=600, metavar="S", help="per engine and model")
    add("--verbose", action="store_true", help="print the output of workers that fail")
    results.add_options(parser)
    args = parser.parse_args()

    found = list(runpy.run_path(str(args.models))["MODELS"])
    if unknown := [name for name in args.only or [] if name not in found]:
        parser.error(f"unknown models {unknown}; choose from {', '.join(found)}")
    args.names = args.only or found
    return args


def run_model(args: argparse.Namespace, name: str, folder: Path) -> Row:
    if not (folder / f"{name}.npz").exists():  # An export writes this file last.
        command = [args.peers_python, HERE / "export.py", args.models, name, folder]
        exported = workers.run_worker(command, args.timeout, args.verbose)
        if exported["status"] != "ok":
            sys.exit(f"{name} could not be exported: {exported['note']}")
    row = Row(name, "model")
    for engine in (*PEERS, "mscc"):
        python = args.mscc_python if engine == "mscc" else args.peers_python
        command = [python, HERE / "worker.py", engine, folder / f"{name}.onnx"]
        result = row.results[engine] = workers.run_worker(command, args.timeout, args.verbose)
        print(f"{name}/{engine}: {report.cell(result)}", file=sys.stderr, flush=True)
    return row


def main() -> int:
    args = parse_args()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="models-") as scratch:
        folder = (args.exports or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.names:
            rows.append(run_model(args, name, folder))
            if args.json:
                results.write_json(args.json, rows, workers.cpu_count())
    report.print_table("median time per call (time to first result)", rows, ["mscc", *PEERS])
    report.print_summary(rows)
    return 0 if results.meets_thresholds(args, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
