"""The API reference and the stubs say what the code offers."""

import ast
import sys
from pathlib import Path

from support.command_line import output_of, run

import mscc as ms

ROOT = Path(__file__).parents[2]


def definitions(body):
    return {statement.name: statement for statement in body if isinstance(statement, ast.FunctionDef | ast.ClassDef)}


def parameters(function):
    return [each.arg for each in function.args.args]


def test_they_are_current():
    output_of(run(sys.executable, ROOT / "docs" / "generate", "--check"))


def test_an_editor_sees_each_alias_of_an_operator():
    operators = definitions(ast.parse((ROOT / "mscc/ops/__init__.pyi").read_text("utf-8")).body)
    assert parameters(operators["concat"]) == ["tensors", "axis"]
    assert ast.get_docstring(operators["concat"]) == ms.ops.cat.__doc__
    concat = definitions(operators["Concat"].body)
    assert [parameters(concat[name]) for name in ("__init__", "__call__")] == [["self", "axis"], ["self", "tensors"]]
    methods = definitions(ast.parse((ROOT / "mscc/tensors/tensor_methods.pyi").read_text("utf-8")).body[-1].body)
    assert parameters(methods["softmax"])[:2] == ["self", "axis"]
