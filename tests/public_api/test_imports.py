"""`import mscc` loads next to nothing, and no user can tell."""

import pickle
import sys

from support.command_line import output_of, run

import mscc as ms


def python(text, **options):
    return output_of(run(sys.executable, "-c", text, **options)).split()


def test_each_part_is_loaded_only_when_it_is_used():
    bare, with_tensors = python("""
import sys
import mscc
print(",".join(sys.modules))
assert mscc.common.initializer.Normal
assert mscc.Tensor.sum(mscc.Parameter([1.0, 2.0]).clone("ones")) == 2
print(",".join(sys.modules))

methods = dir(mscc.Tensor), dir(mscc.Parameter)
from mscc import *
assert nn.Dense and common.initializer.Normal and Tensor
assert (dir(mscc.Tensor), dir(mscc.Parameter)) == methods, "only mscc.ops may add methods"
""")
    ours = {name for name in bare.split(",") if name.startswith(("mscc", "numpy", "jinja2", "click"))}
    assert ours == {"mscc", "mscc.names", "mscc.version"}
    assert not {"mscc.nn", "mscc.mint", "mscc.numpy", "mscc.kernels", "mscc.toolchain", "jinja2", "click"} & set(
        with_tensors.split(",")
    )


def test_a_tensor_from_a_pickle_has_its_methods(tmp_path):
    (tmp_path / "tensor").write_bytes(pickle.dumps(ms.Tensor([1, 2])))
    assert python("import pickle; print(pickle.load(open('tensor', 'rb')).sum())", cwd=tmp_path) == ["3"]


def test_a_module_may_be_first_imported_by_a_staged_function(tmp_path):
    (tmp_path / "table.py").write_text("import mscc\nsteps = mscc.ops.arange(3) + mscc.Parameter([1])\n")
    (tmp_path / "first.py").write_text(
        "import mscc as ms\n"
        "def f(x):\n"
        "    from table import steps\n"
        "    return ms.nn.ReLU()(x) + ms.numpy.ones(1) + steps\n"
        "print(ms.vmap(f)(ms.Tensor([[-1.0], [2.0]])).sum())\n"
        "import table\n"
        "print(table.steps)\n"
    )
    assert output_of(run(sys.executable, tmp_path / "first.py")) == "24.0\n[1 2 3]\n"
