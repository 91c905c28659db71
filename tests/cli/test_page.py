"""The page of `mscc inspect --html`: what it holds, and how it behaves in a browser."""

import itertools
import re
from html.parser import HTMLParser

import pytest
from support import browser
from support.command_line import error_of, mscc, output_of, write_program

MARKUP = """</script></title></svg></pre><img src=x onerror="document.title='ran'"><!-- ' &lt; {{ 7 * 7 }}"""
PROGRAM = f"""
    NAME = '''{MARKUP}
    second line'''
    weight = ms.Parameter(ops.ones((64, 64)), NAME)

    def settle(x, größe):
        state = ops.exp(x) @ weight  # {MARKUP}
        while state.abs().max() > 1:
            state = ops.tanh(state @ weight) * größe
        assert state.sum() > 0, NAME
        return state.T + state
"""
# A file's name cannot hold a slash.
FILE = '<img src=x onerror=alert(1)> "it\'s"\n&amp; <script>.py'
ENTRY = "--entry=settle(f32[64,64], f32[])"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    output_of(mscc("inspect", write_program(folder / FILE, PROGRAM), ENTRY, "--html", folder / "page.html"))
    return folder / "page.html"


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def of_class(self, name):
        """Each with the attributes of the next rectangle."""
        for position, (_, attributes) in enumerate(self.elements):
            if name in attributes.get("class", "").split():
                yield attributes, next((own for tag, own in self.elements[position:] if tag == "rect"), None)


def test_the_users_text_stays_text_and_the_page_needs_nothing_else(page):
    parsed = Parsed(page)
    tags = [tag for tag, _ in parsed.elements]
    assert (tags.count("script"), tags.count("img")) == (1, 0)
    assert not {name for _, own in parsed.elements for name in own if name.startswith("on") or name in ("src", "href")}
    assert f"{MARKUP}\nsecond line" in parsed.text and FILE in parsed.text
    assert str(page.parent) not in parsed.text


def test_the_graph_has_the_programs_edges(page):
    parsed = Parsed(page)
    lines = [own["data-steps"].split() for own, _ in parsed.of_class("line") if "data-steps" in own]
    matmuls = [own["data-steps"] for own, _ in parsed.of_class("node") if "matmul" in own["class"]]
    edges = {tuple(own["data-ends"].split()): "carried" in own["class"] for own, _ in parsed.of_class("edge")}
    exponential, first = lines[0][:2]
    in_loop, last = matmuls[-1], lines[-1][-1]
    assert first == matmuls[0] and edges[exponential, first] is False
    assert any(is_carried for (_, target), is_carried in edges.items() if target == in_loop)
    assert (exponential, last) not in edges and any(target == last for _, target in edges)


def test_buffers_overlap_in_the_chart_only_where_one_takes_over_from_another(page):
    blocks = [
        (own["data-steps"].split(), *(float(box[key]) for key in ("x", "width", "y", "height")))
        for own, box in Parsed(page).of_class("block")
    ]
    assert len(blocks) >= 3
    for (steps, x, width, y, height), (others, x2, width2, y2, height2) in itertools.combinations(blocks, 2):
        if min(x + width, x2 + width2) - max(x, x2) > 0.1 and min(y + height, y2 + height2) - max(y, y2) > 0.1:
            assert (y, height) == (y2, height2) and len(set(steps) & set(others)) == 1


@pytest.mark.slow
def test_bad_places_are_refused_and_a_failure_keeps_the_old_page(page):
    file, before = page.parent / FILE, page.read_bytes()
    assert "ends in .html" in error_of(mscc("inspect", file, ENTRY, "--html", file))
    assert "there is no folder" in error_of(mscc("inspect", file, ENTRY, "--html", page.parent / "absent/a.html"))
    assert "not both" in error_of(mscc("inspect", file, ENTRY, "--html", page, "--stage=ir"))
    error_of(mscc("inspect", file, "--entry=settle(f32[3], f32[])", "--html", page))
    assert page.read_bytes() == before


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browser.started(tmp_path_factory.mktemp("profile")) as running:
        yield running


def assert_quiet(chromium, path):
    assert [each["request"]["url"] for each in chromium.seen("Network.requestWillBeSent")] == [path.as_uri()]
    assert chromium.seen("Runtime.exceptionThrown") + chromium.seen("Log.entryAdded") == []


@pytest.mark.slow
def test_in_a_browser_a_choice_lights_up_all_that_belongs_to_it(page, chromium):
    chromium.open(page)
    assert chromium.each(".line code") == (page.parent / FILE).read_text(encoding="utf-8").splitlines()
    assert (chromium.each("h1"), chromium.each("img"), chromium.each(".chosen")) == ([FILE], [], [])

    chromium.click(".line[data-steps]")
    assert chromium.each(".card.chosen b")[:2] == ["exp", "packed_matmul"]
    steps = chromium.each(".card.chosen", "e.dataset.steps")
    assert chromium.each(".node.chosen", "e.dataset.steps") == steps
    assert chromium.each(".column.chosen", "e.dataset.steps") == steps

    chromium.click(".node > rect")
    assert chromium.each(".line.chosen .number") == ["9"] and len(chromium.each(".block.chosen")) == 1
    (code,) = chromium.each(".card[open] pre", "e.innerText")
    assert re.search(r"void settle_\w+\(.*exp\(", code, re.DOTALL) and MARKUP in code

    chromium.press("Escape")
    assert chromium.each(".chosen") == []
    chromium.value("[...document.querySelectorAll('.line[data-steps]')].pop().focus()")
    chromium.press("Enter")
    assert chromium.each(".card.chosen b") == ["add"]
    assert_quiet(chromium, page)


@pytest.mark.slow
def test_in_a_browser_a_cuda_page_fits_wide_and_narrow_windows(page, chromium):
    path, entry = page.with_name("cuda.html"), "--entry=settle(f32[B,64], f32[])"
    program = write_program(page.with_name("cuda.py"), PROGRAM.replace("state.T +", "2 *"))
    output_of(mscc("inspect", program, entry, "--target=cuda", "--html", path))
    chromium.open(path)
    assert "copy to the CPU" in chromium.each(".card b") and "__global__" in chromium.each(".card pre")[0]
    assert any(title.startswith("GPU slots") for title in chromium.each(".memory h3"))
    for width, is_beside in ((1300, True), (400, False)):
        chromium.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        python, kernels = chromium.each("#python, #kernels", "e.getBoundingClientRect().toJSON()")
        assert (python["top"] == kernels["top"]) is is_beside
        assert chromium.value("document.documentElement.scrollWidth") <= width
    assert_quiet(chromium, path)
