"""The Python side of the tester tells a right `jit` from wrong ones, counts refusals, and shrinks what fails."""

import random
from collections import Counter

import pytest

import mscc as ms
from random_programs.python_side.batch import Script, ScriptBatch, judge
from random_programs.python_side.writer import PYTHON_THEMES, write_script
from random_programs.report import Row, report

# The judge forks, and other tests may have left threads in this process.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

SCRIPT = """\
import io, pathlib
import mscc as ms
log, rates, best = io.StringIO(), [0.5], pathlib.Path('best')
best.write_text('kept')
@ms.jit
def program(x):
    log.write('a')
    log.write('b')
    if x > 100:
        best.unlink()
    return x * rates[0]
result1 = program(ms.Tensor(2.0))
rates[0] = 0.25
result2 = program(ms.Tensor(2.0))
"""


@pytest.fixture
def fake_jit(monkeypatch):
    """Has a statement take the place of a compiled call. It sees the script's names, `function`, `x` and `seen`."""

    def install(statement):
        def jit(function):
            seen = {}

            def stage_call(x):
                exec(statement, names := {**function.__globals__, "function": function, "x": x, "seen": seen})
                return names["result"]

            return stage_call

        monkeypatch.setattr(ms, "jit", jit)

    return install


@pytest.mark.parametrize("theme", [theme for theme in PYTHON_THEMES if theme != "threads"])
def test_plain_python_agrees_with_itself(theme):
    chance = random.Random(0)
    sources = [write_script(chance, theme).replace("@ms.jit", "") for _ in range(6)]
    assert [judge(source) for source in sources] == [("same", "")] * 6


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("result = function(x)", "same: "),
        ("function(x); result = function(x)", "failed: wrong state"),
        ("log.write('ba'); result = x * rates[0]", "failed: wrong state"),
        ("best.unlink(); result = function(x)", "failed: wrong state"),
        ("result = seen.setdefault('result', function(x))", "failed: wrong result"),
        ("result = function(x).astype(ms.float64)", "failed: wrong result"),
        ("raise KeyError('script.py:7')", "failed: unexpected KeyError"),
        ("raise OverflowError('script.py:7')", "failed: unexpected OverflowError"),
        ("import os; os._exit(3)", "failed: crash"),
        ("raise NotImplementedError('no `x`\\nscript.py:7')", "refused: no _"),
        ("raise NotImplementedError('no')", "failed: refusal without a line"),
        ("log.write('a'); raise NotImplementedError('script.py:7')", "failed: compiling changed the world"),
    ],
)
def test_each_kind_of_misbehaviour_has_its_verdict(statement, verdict, fake_jit):
    fake_jit(statement)
    assert ": ".join(judge(SCRIPT)).startswith(verdict)


def test_a_failing_script_shrinks_to_what_makes_it_fail(fake_jit):
    fake_jit("function(x); result = function(x)")
    batch = ScriptBatch(0, 1, ("effects",), None)

    script, problem = batch.shrunk(Script("effects", SCRIPT, None), judge(SCRIPT).detail, 40)

    assert judge(script.source) == ("failed", problem) and problem.startswith("wrong state")
    assert script.source.count("log.write") == 1 and "best.unlink" not in script.source


@pytest.mark.parametrize(("refused", "is_too_many"), [(10, False), (60, True)])
def test_refusals_are_counted_and_too_many_fail_the_run(refused, is_too_many, capsys):
    tally = Counter({Row("effects", True): 200, Row("effects", True, "no files"): refused, Row("avx2"): 900})

    assert report(tally, 0) == is_too_many
    assert f"effects: {refused} refused" in (printed := capsys.readouterr().out) and f"{refused}  no files" in printed
