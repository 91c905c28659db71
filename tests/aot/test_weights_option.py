"""Under `--weights`, all that a program computes from a Parameter follows the checkpoint."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.command_line import error_of, load, mscc, output_of, write_program

import mscc as ms
from mscc import nn

WEIGHT = np.float32([[1, 2], [3, 4]])
X = np.float32([[1, 0]])
COUNTS_IMPORTS = 'with open("imports", "a") as log:\n    log.write("x")\n'


def compile_with(folder, values, text, *flags):
    """The outcome, and how often the file was imported."""
    program = write_program(folder / "model.py", text)
    program.write_text(program.read_text() + "\n" + COUNTS_IMPORTS)
    save_file(values, folder / "trained.safetensors")
    options = "--entry=run(f32[1,2])", "--weights=trained.safetensors", *flags
    done = mscc("compile", "model.py", "-o", "out", *options, cwd=folder)
    return done, len((folder / "imports").read_text())


def weights_of(folder):
    return {name: value.tolist() for name, value in load_file(folder / "out/weights.safetensors").items()}


def test_tensors_arrays_and_numbers_from_the_import_follow_the_file(tmp_path):
    done, imports = compile_with(
        tmp_path,
        {"weight": WEIGHT, "offset": np.float32([10, 20])},
        """
        encoder = nn.Dense(2, 2, has_bias=False)
        encoder.weight.set_data(encoder.weight * 0.5)
        tied, peak = encoder.weight.T, float(encoder.weight.asnumpy().max())
        shift = ms.Parameter(ops.zeros(2), name="offset") * 2

        def run(x):
            return (encoder(x) + x @ tied) * peak + shift
        """,
    )
    assert "Filled 2 Parameters" in output_of(done) and imports == 1
    np.testing.assert_array_equal(load(tmp_path / "out").run(X), 2 * X @ WEIGHT.T * 4 + [20, 40])
    output_of(mscc("verify", "model.py", "out", cwd=tmp_path))


def test_a_layer_that_reads_its_weight_before_it_has_its_name_is_made_again(tmp_path):
    write_program(
        tmp_path / "layers.py",
        """
        class Tied(nn.Dense):
            def __init__(self):
                super().__init__(2, 2, has_bias=False)
                self.register_buffer("gain", ms.Tensor([1.0]))
                self.back = self.weight.T * self.gain

            def construct(self, x):
                return super().construct(x) @ self.back

        nets = {"only": nn.SequentialCell(Tied(), Tied())}
        """,
    )
    values = {"0.weight": WEIGHT, "1.weight": WEIGHT + 1, "0.gain": np.float32([2]), "1.gain": np.float32([3])}
    done, imports = compile_with(tmp_path, values, "import layers\nrun = lambda x: layers.nets['only'](x)")
    assert "not used" not in output_of(done) and "Importing again" in done.stderr and imports == 2
    expected = X @ WEIGHT.T @ WEIGHT.T @ (WEIGHT + 1).T @ (WEIGHT + 1).T * 6
    np.testing.assert_array_equal(load(tmp_path / "out").run(X), expected)


def test_layers_initializers_and_optimizers_cause_no_second_import(tmp_path):
    done, imports = compile_with(
        tmp_path,
        {"network.0.weight": WEIGHT, "network.0.bias": WEIGHT[0]},
        """
        layer = nn.Dense(2, 2)
        layer.weight.set_data(ops.ones(layer.weight.shape))
        net = nn.SequentialCell(layer)
        optimizer = nn.Adam(net.trainable_params())

        def run(x):
            optimizer(ms.grad(net, None, optimizer.parameters)(x))
        """,
        "--emit-only",
    )
    assert "starts afresh" in output_of(done) and imports == 1
    assert weights_of(tmp_path)["0.weight"] == WEIGHT.tolist()
    assert weights_of(tmp_path)["moment1.0.weight"] == [[0, 0], [0, 0]]


def test_another_network_with_the_same_names_keeps_its_own_values(tmp_path):
    text = """
        teacher, student = (nn.Dense(2, 2, weight_init=7.0, has_bias=False) for _ in range(2))
        target = teacher(ops.ones((1, 2)))
        run = lambda x: student(x) - target
        """
    output_of(compile_with(tmp_path, {"weight": WEIGHT}, text, "--emit-only")[0])
    assert weights_of(tmp_path) == {"weight": WEIGHT.tolist(), "target": [[14, 14]]}


def test_buffers_and_written_tensors_are_filled_and_constants_are_not(tmp_path):
    text = """
        net = nn.Dense(2, 2, has_bias=False)
        net.register_buffer("mean", ops.zeros(2))
        total, constant = ops.zeros(2), ops.ones(2)

        def run(x):
            total.add_(x[0])
            return net(x) - net.mean + constant
        """
    values = {"weight": WEIGHT, "mean": WEIGHT[0], "total": WEIGHT[1], "constant": WEIGHT[1]}
    assert "not used: `constant`\n" in output_of(compile_with(tmp_path, values, text, "--emit-only")[0])
    assert weights_of(tmp_path) == {"weight": WEIGHT.tolist(), "net.mean": [1, 2], "total": [3, 4], "constant": [1, 1]}


@pytest.mark.parametrize("second_time", ["spare = nn.Dense(2, 2)", "raise RuntimeError('locked')"])
def test_a_program_that_cannot_be_imported_twice_alike_is_refused(second_time, tmp_path):
    text = f"""
        import os
        if os.path.exists("imports"):
            {second_time}
        layer = nn.Dense(2, 2, has_bias=False)
        tied = layer.weight.T
        net = nn.SequentialCell(layer)
        run = lambda x: net(x) @ tied
        """
    assert "call `load_checkpoint` in the program" in error_of(compile_with(tmp_path, {"0.weight": WEIGHT}, text)[0])
    assert not (tmp_path / "out").exists()


def test_a_packages_buffers_load_into_the_network_again(tmp_path):
    done, _ = compile_with(
        tmp_path,
        {"weight": WEIGHT, "scale": np.float32([5]), "auxiliary.shift": np.float32([7])},
        """
        net = nn.Dense(2, 2, has_bias=False)
        net.register_buffer("scale", ms.Tensor([1.0]))
        net.register_buffer("shift", ms.Tensor([2.0]))

        def run(x):
            return net(x) * net.scale + net.shift
        """,
    )
    output_of(done)
    net = nn.Dense(2, 2, has_bias=False)
    for name in ("scale", "shift"):
        net.register_buffer(name, ms.Tensor([0.0]))
    ms.load_checkpoint(tmp_path / "out/weights.safetensors", net)
    assert (net.scale.item(), net.shift.item()) == (5, 2)
