"""A front end other than the command line can build a package from a Cell."""

import numpy as np
from support.command_line import load

import mscc as ms
from mscc import nn
from mscc.aot import TargetChoice, build_package, entry_request, stage_requests


def test_a_cell_becomes_a_package_without_a_source_file(tmp_path, capsys):
    cell, choice = nn.Dense(3, 2), TargetChoice("cpu")
    request = entry_request("run", cell, (ms.Tensor(shape=(None, 3), dtype=ms.float32),))

    package = build_package(tmp_path / "imported", lambda: stage_requests([request], choice), "model.onnx", choice)

    x = np.arange(15, dtype=np.float32).reshape(5, 3)
    expected = x @ cell.weight.asnumpy().T + cell.bias.asnumpy()
    np.testing.assert_allclose(load(package.folder).run(x), expected, rtol=1e-5, atol=1e-5)
    assert "model.onnx" in (package.folder / package.source).read_text("utf-8")
    assert capsys.readouterr() == ("", "")
