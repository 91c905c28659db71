"""`mscc inspect --html`: one page that needs nothing else.

The user's text reaches it only through the template's escaping. Its script is the same for every program, and reads
nothing but numbers.
"""

from __future__ import annotations

import base64
import hashlib
import keyword
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace as Record

from mscc.aot import TargetChoice, source_of, stage_file
from mscc.aot.user_module import is_onnx
from mscc.cli import charts
from mscc.cli.layers import shares_of
from mscc.cli.progress import progress
from mscc.cli.units import counted, format_count
from mscc.codegen import data_directory
from mscc.codegen.program import describe_program
from mscc.codegen.render import render
from mscc.formats.replacing import write_whole
from mscc.ir import Device, Entry, format_function
from mscc.kernels import KernelGraph, format_graph, format_plan, plan_memory
from mscc.kernels.report import BufferNames, locations_of, operations_of
from mscc.kernels.steps import GraphCall, Kernel, Kind, Step
from mscc.kernels.work import float_operations, is_scalar_arithmetic
from mscc.loops import Module
from mscc.tensors.context import naming_layers
from mscc.toolchain import lower_entries
from mscc.version import __version__

_PYTHON_TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>(?s:'''.*?'''|\"\"\".*?\"\"\")|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")"""
    rf"|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)|\w+|\s+|."
)


def write_page(file: Path, entry_texts: Sequence[str], choice: TargetChoice, page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html takes the name of the page to write, which ends in .html, not `{page}`")
    if not page.absolute().parent.is_dir():
        raise FileNotFoundError(f"there is no folder {page.parent}")
    with naming_layers():
        exported = stage_file(file, entry_texts, choice, progress=progress)
    staged = "\n\n".join(format_function(entry.function) for entry in exported.entries)
    signatures = list(map(_signature, exported.entries))
    target = choice.resolve(to_build=False)
    compiled = lower_entries(exported.entries, target, for_package=True)
    try:
        source = source_of(file, exported, compiled, target)
    except (ValueError, TypeError, NotImplementedError):  # No package could have it, but `@jit` can.
        source = render("cpp/program.j2", program=describe_program(compiled.module))
    plans = {graph: plan_memory(graph) for graph in compiled.graphs}
    steps = {graph: charts.shown_steps(graph.execution_order, plan) for graph, plan in plans.items()}
    cards = _cards(steps, compiled.module)
    for graph, plan in plans.items():
        for step in (step for step in steps[graph] if step in plan.swaps):
            cards[step].title, cards[step].note = "swap", "Two pointers change places; nothing is copied."
    functions = [
        Record(
            name=graph.name,
            role=_role(graph, is_entry=number < len(exported.entries)),
            steps=steps[graph],
            drawing=charts.GraphDrawing(graph, plan),
            charts=list(charts.memory_charts(graph, plan, steps[graph])),
        )
        for number, (graph, plan) in enumerate(plans.items())
    ]
    script, style = (
        (data_directory("templates") / f"page/page.{x}").read_text(encoding="utf-8") for x in ("js", "css")
    )
    text = render(
        "page/page.html.j2",
        file=file.name,
        target=target.name,
        version=__version__,
        signatures=signatures,
        summary=counted(sum(isinstance(x, Kernel) and not is_scalar_arithmetic(x) for x in cards), "kernel"),
        files=list(_files(file, cards)),
        cards=cards,
        functions=functions,
        plot_width=charts.PLOT_WIDTH,
        stages={
            "IR, as staged": staged,
            "IR, optimized": "\n\n".join(format_function(entry.function) for entry in compiled.optimized),
            "Execution order": "\n\n".join(format_graph(*pair) for pair in plans.items()),
            "Memory plan": "\n\n".join(format_plan(*pair) for pair in plans.items()),
            "CUDA source" if compiled.module.is_cuda else "C++ source": source,
        },
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_whole(str(page), [text.encode(errors="replace")])


def _signature(entry: Entry) -> str:
    inputs = ", ".join(f"{value.name}: {value.type}" for value in entry.inputs)
    return f"{entry.name}({inputs})"


def _role(graph: KernelGraph, *, is_entry: bool) -> str:
    if graph.team is not None:
        return "runs inside one GPU kernel"
    return "entry" if is_entry else "called by another function"


def _kind(step: Step) -> str:
    if isinstance(step, Kernel):
        is_matmul = any(node.kind is Kind.MATMUL for node in step.nodes)
        return "matmul" if is_matmul else "scalar" if is_scalar_arithmetic(step) else "fused"
    return "other"


def _cards(steps: dict[KernelGraph, list[Step]], module: Module) -> dict[Step, Record]:
    """Returns what the page says of each step."""
    functions = describe_program(module).function_of
    sections = {step: section for section in module.sections for step in section.steps}
    cards: dict[Step, Record] = {}
    for graph, own in steps.items():
        names = BufferNames(graph)
        for step in own:
            section, kind, operations = sections[step], _kind(step), float_operations(step)
            procedures, title, note = section.procedures, ", ".join(operations_of(step)), ""
            if len(section.steps) > 1:
                procedures = [procedures[section.steps.index(step)]]
                note = f"One of {len(section.steps)} kernels that run side by side, in one parallel region."
            elif isinstance(step, GraphCall):
                title = f"call {step.callee.name}" + (f" for each of {step.examples}" if step.examples else "")
            elif kind == "matmul" and graph.team is None and all(not each.on_gpu for each in procedures):
                note = "The runtime's GEMM" + (", which gives each tile to this." if procedures else ".")
            on_gpu = any(buffer.device is Device.GPU for buffer in step.writes())
            device = "GPU" if on_gpu or graph.team is not None else "CPU"
            reads, writes = names(step.reads()), names(step.writes())
            cards[step] = Record(
                number=len(cards) + 1,
                kind=kind,
                title=title,
                device=device if module.is_cuda else "",
                types=", ".join(dict.fromkeys(str(buffer.type) for buffer in step.writes())),
                flow=f"{writes} ← {reads}" if reads else writes,
                work=f"{format_count(operations)}FLOP" if operations and isinstance(operations, int) else "",
                locations=locations_of(step),
                layers=[str(owner) for owner in shares_of([step]) if owner.path],
                note=note or ("" if procedures else "It is part of its function's own code."),
                code="\n\n".join(functions[each].text for each in procedures),
            )
    return cards


def _files(main: Path, cards: dict[Step, Record]) -> Iterator[Record]:
    """Returns the user's file, and each other that a step comes from."""
    cited: dict[str, dict[int, list[int]]] = {os.path.realpath(main): defaultdict(list)}
    quoted: dict[tuple[str, int], str] = {}
    graphs = {os.path.realpath(main)} if is_onnx(main) else set()
    for card in cards.values():
        for location in card.locations:
            path = os.path.realpath(location.file)
            cited.setdefault(path, defaultdict(list))[location.line].append(card.number)
            quoted[path, location.line] = f"{location.node}: {location.text}" if location.node else location.text
            graphs.update([path] if location.node else [])
    for path, steps in cited.items():
        lines = {} if path in graphs else dict(enumerate(_coloured("".join(linecache.getlines(path))), 1))
        lines |= {line: [("", quoted[path, line])] for line in steps if line not in lines}  # Or its file is gone.
        records = [Record(number=line, tokens=lines[line], steps=steps.get(line, [])) for line in sorted(lines)]
        yield Record(name=os.path.basename(path), lines=records)


def _coloured(text: str) -> list[list[tuple[str, str]]]:
    """Returns each line in pieces, with the kind of those that get a colour."""
    lines: list[list[tuple[str, str]]] = [[]]
    for token in _PYTHON_TOKEN.finditer(text.removesuffix("\n")):
        first, *others = token[0].split("\n")
        lines[-1].append((token.lastgroup or "", first))
        lines += ([(token.lastgroup or "", piece)] for piece in others)
    return lines if text else []
