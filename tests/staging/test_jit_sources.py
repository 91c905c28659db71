"""Source comes from files and notebook cells. A function without it is traced."""

import linecache
import runpy

import pytest
from support.jit_checks import VECTORS, assert_same, check, operations

from mscc import CallbackWarning, jit

BRANCHING = "def f(x):\n    return x * scale if x.sum() > 0 else -x\n"


def define(text, file="<string>"):
    names = {"__name__": "__main__", "scale": 2}
    exec(compile(text, file, "exec"), names)
    return names


def test_notebook_cell_is_compiled_from_source(monkeypatch):
    file = "<ipython-input-3-0123456789ab>"
    monkeypatch.setitem(linecache.cache, file, (len(BRANCHING), None, BRANCHING.splitlines(True), file))
    assert operations(check(define(BRANCHING, file)["f"]))["cond"]


def test_function_without_source_is_traced_and_guarded():
    names = define("def g(x): return x * scale\ndef f(x): return sum(g(x) for _ in range(2))")
    compiled = check(names["f"])
    names["scale"] = 5
    assert_same(compiled(VECTORS[0]), VECTORS[0] * 10)


def test_tensor_condition_without_source_is_explained():
    with pytest.raises(NotImplementedError, match="define it in a file or a notebook cell"):
        jit(define(BRANCHING)["f"])(VECTORS[0])


def test_store_without_source_is_made_on_every_call():
    names = define("def f(x):\n    global scale\n    scale += 1\n    return x * scale")
    f, start = jit(names["f"]), names["scale"]
    with pytest.warns(CallbackWarning):
        assert_same([f(VECTORS[0]) for _ in range(3)], [VECTORS[0] * (start + step) for step in (1, 2, 3)])
    assert (names["scale"], len(f.variants())) == (start + 3, 1)


def test_file_that_changed_after_import_is_not_believed(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def f(x):\n    return x + 1\n")
    f = runpy.run_path(str(file))["f"]
    file.write_text("def f(x):\n    return x + 200\n")
    assert_same(jit(f)(VECTORS[0]), VECTORS[0] + 1)


def test_lambdas_that_differ_only_in_their_brackets_are_told_apart():
    for f in (lambda x: abs(x - 2), lambda x: abs(x) - 2):
        check(f)
    for f in (lambda x: (x if x[0] > 0 else -x) * 2 * 3, lambda x: (x if x[0] > 0 else -x * 2) * 3):
        check(f)


def test_lambdas_on_one_line_are_told_apart():
    for f in (lambda x: x + 1 if x[0] > 0 else x, lambda x: x * 3 if x[0] > 0 else x):
        check(f)
