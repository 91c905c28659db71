"""`mscc verify` passes a sound folder, and finds each kind of difference that is planted in its file."""

import json

import numpy as np
import pytest
from support.command_line import compile_to, contents, error_of, mscc, output_of, write_program

from mscc.cli.samples import Input, Samples
from mscc.cli.verify import Comparison, Tolerance
from mscc.ir import dtypes
from mscc.toolchain import ToolchainError
from mscc.toolchain.mpi import find_mpi

# Its weights differ at each import, so they must come from the folder.
PROGRAM = """
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.gain = ms.Parameter(ms.Tensor(np.random.default_rng().uniform(1, 2, 3), ms.float32), "gain")

        @ms.jit
        def read_out(self, x, pair):
            scaled = x * self.gain + pair[0]
            return {"sum": scaled.sum(axis=1), "extra": [pair[1] + 1, None, "text"], "rows": x.shape[0]}

    net = Net()

    def learn(x):
        ops.assign_sub(net.gain, 5e-5 * ms.grad(lambda gain: (gain * x).mean())(net.gain.value()))

    def pick(x, at):
        return ops.log(x[at + 3])

    print("imported")
"""
ENTRIES = "net.read_out(f32[B,3], (f32[3], i64[]))", "learn(f32[3])", "pick(f32[N], i32[])"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("verify")
    return compile_to(place / "net", write_program(place / "model.py", PROGRAM), *ENTRIES)


def verify(folder, *arguments, file="model.py", **environment):
    return mscc("verify", folder.parent / file, folder, *arguments, **environment)


def entries_of(done):
    return {entry["name"]: entry for entry in json.loads(done.stdout)["entries"]}


def test_a_sound_folder_agrees_and_nothing_is_compiled_or_written(folder, tmp_path):
    np.savez(tmp_path / "given.npz", **{"pick.x": [1.0, 2, 3, 4, 5]})
    before = contents(folder)
    done = verify(folder, "--json", "--inputs", tmp_path / "given.npz", CXX="no-such-compiler")
    output_of(done)
    entries = entries_of(done)
    assert entries["net_read_out"]["sizes"] == [{"B": 7}, {"B": 1}, {"B": 33}]
    assert [(each["name"], each["elements"]) for each in entries["net_read_out"]["comparisons"]] == [
        ("result['sum']", 41),
        ("result['extra'][0]", 3),
        ("result['rows']", 3),
    ]
    assert [(each["kind"], each["name"]) for each in entries["learn"]["comparisons"]] == [("weight", "gain")]
    assert entries["pick"]["sizes"] == [{"N": 5}] * 3
    assert contents(folder) == before and not list(folder.rglob("__pycache__"))


def test_each_planted_difference_is_found(folder):
    changed = PROGRAM.replace("+ pair[0]", "+ pair[0] + 0.25").replace('"text"', '"other"').replace("5e-5", "7e-5")
    write_program(folder.parent / "changed.py", changed.replace("x[at + 3]", "x[at + 30]"))
    done = verify(folder, "--json", "--size=N=6", file="changed.py")
    entries = entries_of(done)
    assert done.returncode == 1 and not any(entry["agrees"] for entry in entries.values())
    total, count, _ = entries["net_read_out"]["comparisons"]
    assert (total["wrong"], total["absolute_error"], count["wrong"]) == (41, pytest.approx(0.75, abs=1e-5), 0)
    assert entries["net_read_out"]["problems"] == ["result['extra'][2] is 'text', and eagerly 'other'"]
    # The weight itself is within the tolerance, but its step is not.
    assert entries["learn"]["comparisons"][0]["relative_error"] < 1e-4
    assert "the library with N=6 returned, and Python raised IndexError" in entries["pick"]["problems"][0]


@pytest.mark.slow
def test_the_text_report_and_calls_that_show_nothing(folder, tmp_path):
    assert "result['sum']" in output_of(verify(folder, "--entry=net.read_out"))
    refused = verify(folder, "--entry=pick", "--size=N=2")
    assert refused.returncode == 1 and "every call raised an error" in refused.stdout
    np.savez(tmp_path / "negative.npz", x=-np.ones(5))
    blank = verify(folder, "--entry=pick", "--inputs", tmp_path / "negative.npz")
    assert blank.returncode == 1 and "no result has a finite number" in blank.stdout


@pytest.mark.slow
def test_bad_arguments_are_refused(folder):
    assert "has no entry `absent`; it has net_read_out, learn, pick" in error_of(verify(folder, "--entry=absent"))
    assert "finite number" in error_of(verify(folder, "--rtol=nan"))
    assert "not a folder that `mscc compile` wrote" in error_of(verify(folder.parent / "absent"))
    write_program(folder.parent / "renamed.py", PROGRAM.replace('"gain")', '"other")'))
    assert "has a weight `gain`" in error_of(verify(folder, file="renamed.py"))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--embed-weights"], ["--target=cuda"]])
def test_training_with_dropout_vmap_and_halves_in_graph_mode(tmp_path, flags):
    text = """
        ms.set_context(mode=ms.GRAPH_MODE)
        net = nn.SequentialCell(nn.Dense(4, 5), nn.Dropout(p=0.5), nn.Tanh())
        train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
        train.set_train()

        @ms.jit(input_signature=(ms.Tensor(shape=[None, 3], dtype=ms.bfloat16),))
        def rows(x):
            return ms.vmap(ms.jit(ops.tanh))(x), x.astype(ms.float16)
    """
    program, entries = write_program(tmp_path / "model.py", text), ("train(f32[B,4], f32[B,5])", "rows")
    compile_to(tmp_path / "net", program, *entries, flags=flags, MSCC_CUDA_EMULATE=1)
    report = output_of(verify(tmp_path / "net", CXX="no-such-compiler"))
    assert "changed weights" in report and "bfloat16" in report


@pytest.mark.parametrize(
    ("built", "eager", "dtype", "wrong"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], "float32", 0),
        ([1, np.nan, 3, -np.inf], [np.nan, 2, np.inf, np.inf], "float32", 4),
        ([1.0001, 1.001], [1, 1], "float32", 1),
        ([1.0001, 1.001], [1, 1], "float64", 2),
        ([1e-4, 10, 10], [0, 10, 10], "float32", 0),
        ([2**62 + 1, 5], [2**62, 5], "int64", 1),
        ([1, 1], [[1, 1]], "float32", 2),
        ([], [], "float32", 0),
    ],
)
def test_what_counts_as_wrong(built, eager, dtype, wrong):
    comparison = Comparison("result", "output", dtype)
    comparison.add(np.array(built, dtype), np.array(eager, dtype), Tolerance(), "", "eagerly")
    assert (comparison.wrong, bool(comparison.example)) == (wrong, wrong > 0)


def test_tolerances_can_be_given_and_the_worst_element_is_named():
    built, eager = np.array([[1.5, 2], [3, 5]]), np.array([[1.0, 2], [3, 4]])
    strict, lax = (Comparison("result", "output", "float64") for _ in range(2))
    strict.add(built, eager, Tolerance(0, 0.6), " with B=2", "eagerly")
    lax.add(built, eager, Tolerance(0.2, 0), "", "eagerly")
    assert (strict.wrong, strict.example, lax.wrong) == (1, "element [1, 1] with B=2 is 5.0, and eagerly 4.0", 0)


@pytest.mark.parametrize(
    ("arrays", "sizes", "problem"),
    [
        ({"y": [1.0]}, [], "no input has that name; they are: x, count"),
        ({"x": [[1.0]]}, [], r"must have shape \[B\]"),
        ({"x": [1.0]}, ["B=2"], r"must have shape \[B=2\]"),
        ({"count": 1.5}, [], "must hold int8"),
        ({"count": 300}, [], "do not fit"),
        ({"x": np.array([print], object)}, [], "cannot read"),
        ({}, [], "holds no arrays"),
        (b"text", [], "not a .npz file"),
        ({"x": [1.0]}, ["C=2"], "the sizes with names are: B"),
        ({"x": [1.0]}, ["B=-1"], "as in B=64"),
    ],
)
def test_given_inputs_that_do_not_fit_are_refused(tmp_path, arrays, sizes, problem):
    file, inputs = tmp_path / "given.npz", [Input("x", dtypes.float32, ["B"]), Input("count", dtypes.int8, [])]
    file.write_bytes(arrays) if isinstance(arrays, bytes) else np.savez(file, **arrays)
    with pytest.raises((ValueError, TypeError, OverflowError), match=problem):
        samples = Samples(file, sizes, 0)
        samples.check_names({"f": inputs})
        samples.draw("f", inputs, lambda position: 1)


@pytest.mark.slow
def test_a_folder_with_collectives_is_verified_as_a_job_of_one_rank(tmp_path):
    try:
        find_mpi()
    except ToolchainError:
        pytest.skip("MPI is not installed")
    text = """
        from mindspore import communication
        communication.init()

        def mean(x):
            return ops.AllReduce()(x * 2) / communication.get_group_size()
    """
    program = write_program(tmp_path / "model.py", text)
    assert "mean agrees" in output_of(verify(compile_to(tmp_path / "net", program, "mean(f32[5])")))
    assert "times one process" in error_of(mscc("bench", program, "--entry=mean(f32[5])"))


@pytest.mark.slow
def test_sizes_with_limits_pass_and_a_call_without_end_is_stopped(tmp_path):
    text = """
        def frames(x):
            starts = ops.arange((x.shape[0] - 400) // 160 + 1) * 160
            return (x[starts[:, None] + ops.arange(400)] ** 2).sum(1)

        def filtered(x):
            return ops.conv1d(x[:, None], ops.ones((2, 1, 20)))

        def bounded(x):
            return x + 1

        def solve(x):
            while x.sum() != 0:
                x = x * 2
            return x
    """
    entries = "frames(f32[N])", "filtered(f32[B,N])", "bounded(f32[B<=16])", "solve(f32[3])"
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "model.py", text), *entries)
    done = verify(folder, "--json", "--entry=frames", "--entry=filtered", "--entry=bounded")
    output_of(done)
    sizes = {name: entry["sizes"] for name, entry in entries_of(done).items()}
    assert sizes["frames"] == [{"N": 647}, {"N": 640}, {"N": 673}] and sizes["bounded"] == [{"B": 7}, {"B": 1}]
    assert sizes["filtered"] == [{"B": 33, "N": 35}]

    np.savez(tmp_path / "solved.npz", x=[1.0, -1, 0])
    solved = "--entry=solve", "--inputs", tmp_path / "solved.npz"
    write_program(tmp_path / "endless.py", text.replace("!= 0", "!= 1"))
    output_of(verify(folder, *solved))
    for done, side in (
        (verify(folder, "--entry=solve", "--timeout=0.5"), "the library"),
        (verify(folder, *solved, "--timeout=2", file="endless.py"), "Python"),
    ):
        assert done.returncode == 1 and f"{side} did not return within" in done.stdout and "--inputs" in done.stdout
