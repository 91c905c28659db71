"""Follows the manual's examples in order, in an empty folder, and checks that they print what it shows.

A block with a `title` is a file to write. Any other `python` block is run, and a `text` block straight after it is
its output. In a `console` block, each `$` line is run, and the lines under it, if any, are its output.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest
from support.command_line import output_of, run
from support.launching import MPI_ENVIRONMENT, needs_mpi

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:[^$].*\n)*)", re.MULTILINE)
SHELL_SETUP = f'exec 2>&1; python() {{ {shlex.quote(sys.executable)} "$@"; }}; mscc() {{ python -m mscc "$@"; }}'


def with_examples():
    """Python that imports nothing is a fragment, so a page that has only such blocks is left out."""
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if re.search(r"^```(console$|python.*\nimport )", text, re.MULTILINE):
            yield pytest.param(page.relative_to(ROOT).as_posix(), marks=needs_mpi if "$ mpiexec" in text else [])


@pytest.mark.parametrize("page", list(with_examples()))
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


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    """The file and the anchor of each link within the repository."""
    links = re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [((page.parent / file if file else page).resolve(), anchor) for file, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {file for file, _ in links_of(readme)} >= {page.resolve() for page in others}


def test_every_example_is_listed():
    folder, listing = ROOT / "examples", (ROOT / "docs/examples.md").read_text(encoding="utf-8")
    names = {path.relative_to(folder).parts[0] for path in folder.rglob("*.py")} - {"test_models.py"}
    assert names and [name for name in names if f"examples/{name}" not in listing] == []
