"""Follows the manual's examples in order, in an empty folder, and checks that they print what it shows.

A block with a `title` is a file to write. Any other `python` block is run, and a `text` block straight after it is
its output. In a `console` block, each `$` line is run, and the lines under it, if any, are its output.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest
from command_line import output_of, run
from launching import MPI_ENVIRONMENT, needs_mpi

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:[^$].*\n)*)", re.MULTILINE)
SHELL_SETUP = f'exec 2>&1; python() {{ {shlex.quote(sys.executable)} "$@"; }}; mscc() {{ python -m mscc "$@"; }}'


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/c_api.md",
        "docs/checkpoints.md",
        "docs/linalg.md",
        "docs/random.md",
        "docs/cli.md",
        "docs/cuda.md",
        "docs/kernel_graph.md",
        "docs/layers.md",
        "docs/packages.md",
        "docs/transforms.md",
        pytest.param("docs/data_parallel.md", marks=needs_mpi),
    ],
)
def test_the_examples_print_what_the_page_shows(page, tmp_path):
    compared = 0
    for language, title, body, output in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if title:
            (tmp_path / title).write_text(body, encoding="utf-8")
        elif language == "python":
            (tmp_path / "example.py").write_text(body, encoding="utf-8")
            assert output_of(run(sys.executable, "example.py", cwd=tmp_path)) == output
            compared += 1
        elif language == "console":
            for command, shown in COMMAND.findall(body):
                printed = output_of(run("sh", "-c", f"{SHELL_SETUP}; {command}", cwd=tmp_path, **MPI_ENVIRONMENT))
                # On a busy machine, lines of progress come first.
                assert printed.endswith(shown), printed
                compared += bool(shown)
    assert compared


def test_links_lead_to_files_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    targets = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([\w./]+\.md)", page.read_text("utf-8"))}
        for page in [ROOT / "README.md", *pages]
    }
    assert [target for links in targets.values() for target in links if not target.exists()] == []
    assert targets[ROOT / "README.md"] >= {page.resolve() for page in pages}
