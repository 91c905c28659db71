"""Forked children and a package's models repeat each other's random numbers only where a seed asks for that."""

import json
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.command_line import compile_to, contents, load, output_of, run, write_program

import mscc as ms
from mscc import ops

PROGRAM = "def draw():\n    return ops.rand(8)\n"
# Prints what `draw` gives in two children, in a child of a child, and then in the parent.
FORKS = """
import json, os

def family(depth):
    for _ in range(depth):
        if not (child := os.fork()):
            family(depth - 1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    print(json.dumps(draw()), flush=True)

draw()
family(2)
"""


def draws_of_a_family(script):
    return [json.loads(line) for line in output_of(run(sys.executable, "-m", "mscc", "run", script)).splitlines()]


def are_distinct(draws):
    return len(set(map(str, draws))) == len(draws)


@pytest.fixture(scope="module")
def unseeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseeded")
    return compile_to(folder / "dice", write_program(folder / "source.py", "ops.rand(2)\n" + PROGRAM), "draw()")


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    return compile_to(folder / "dice", write_program(folder / "source.py", "ms.set_seed(3)\n" + PROGRAM), "draw()")


@pytest.mark.parametrize("seeding", ["", "ms.set_seed(3)"])
def test_forked_children_draw_their_own_numbers(seeding, tmp_path):
    drawing = (
        f"{seeding}\ncompiled = ms.jit(lambda: ops.rand(8))\n"
        "draw = lambda: [each.tolist() for each in (ops.rand(8), compiled(), nn.Dense(4, 2).weight)]\n"
    )
    script = write_program(tmp_path / "forks.py", drawing + FORKS)

    first, second = draws_of_a_family(script), draws_of_a_family(script)

    assert len(first) == 5 and all(map(are_distinct, zip(*first, strict=True)))
    assert (first == second) == bool(seeding)
    if seeding:
        ms.set_seed(3)
        assert first[-1][0] == [ops.rand(8).tolist() for _ in range(3)][-1]


def test_each_model_of_an_unseeded_program_draws_its_own_numbers(unseeded):
    dice, weights = load(unseeded), unseeded / "weights.safetensors"
    models = [dice.Model(), dice.Model(), *(dice.Model(weights) for _ in range(6))]
    for model in models[4:6]:
        model.load_state(weights)
    for model in models[6:]:
        model.set_state(load_file(weights))

    assert are_distinct([model.draw().tolist() for model in models])


def test_saving_and_resetting_keep_a_models_place(unseeded, tmp_path):
    dice = load(unseeded)
    model = dice.Model()
    first = model.draw().tolist()
    model.save(tmp_path / "saved.safetensors")
    second = model.draw().tolist()
    model.reset_state()

    assert model.draw().tolist() == first != second
    assert dice.Model(tmp_path / "saved.safetensors").draw().tolist() == second
    flags = ["--weights", tmp_path / "saved.safetensors"]
    resumed = compile_to(tmp_path / "dice", unseeded.parent / "source.py", "draw()", flags=flags)
    assert load(resumed).draw().tolist() == second


def test_an_unseeded_program_compiles_to_the_same_files_each_time(unseeded, tmp_path):
    assert contents(compile_to(tmp_path / "dice", unseeded.parent / "source.py", "draw()")) == contents(unseeded)


def test_each_model_of_a_seeded_program_draws_what_python_does(seeded):
    dice = load(seeded)
    ms.set_seed(3)

    np.testing.assert_array_equal([dice.Model().draw(), dice.Model().draw()], [ops.rand(8).asnumpy()] * 2)


def test_forked_children_of_a_package_draw_their_own_numbers(seeded):
    script = seeded.parent / "forks.py"
    script.write_text("import dice\ndice.Model()\ndraw = lambda: dice.draw().tolist()\n" + FORKS)
    ms.set_seed(3)

    draws = draws_of_a_family(script)

    assert len(draws) == 5 and are_distinct(draws) and draws == draws_of_a_family(script)
    assert draws[-1] == [ops.rand(8).tolist() for _ in range(2)][-1]
