"""`--quantize`: the package's results and its file, what `verify` says of them, and a file that is damaged."""

import json

import numpy as np
import pytest
from support.command_line import error_of, load, mscc, output_of, write_program
from support.quantized import plainly_rounded

import mscc as ms

PROGRAM = """
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.words, self.mix, self.head = nn.Embedding(300, 64), nn.Dense(64, 64), nn.Dense(64, 70)

        def construct(self, ids):
            h = self.mix(self.words(ids))
            scores = h @ self.words.embedding_table.T
            return scores, self.head(h), scores.argmax(1)

    net = Net()
"""
SHAPES = {"words.embedding_table": (300, 64), "mix.weight": (64, 64), "head.weight": (70, 64)}
SHAPES |= {"mix.bias": (64,), "head.bias": (70,)}
# They fit bfloat16, so the scales of 4-bit codes are exact.
FULL = {
    name: ms.Tensor(np.random.default_rng(seed).standard_normal(shape), ms.bfloat16).float().asnumpy()
    for seed, (name, shape) in enumerate(SHAPES.items())
}
ROUNDED = FULL | {name: plainly_rounded(FULL[name], 4) for name in ("words.embedding_table", "mix.weight")}


def forward(weights, ids):
    h = weights["words.embedding_table"][ids] @ weights["mix.weight"].T + weights["mix.bias"]
    return h @ weights["words.embedding_table"].T, h @ weights["head.weight"].T + weights["head.bias"]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("quantized")
    write_program(place / "model.py", PROGRAM)
    ms.save_checkpoint({name: ms.Tensor(value) for name, value in FULL.items()}, str(place / "full.ckpt"))
    flags = "--entry", "net(i32[N])", "--weights", "full.ckpt", "--quantize", "int4", "--quantize-exclude", "head.*"
    report = output_of(mscc("compile", "model.py", "-o", "net", *flags, cwd=place))
    assert "Quantized 2 weights to int4: 93 KB became 13 KB, beside 18 KB" in report
    return place


def test_the_package_and_its_saved_file_stand_for_the_rounded_weights(place, tmp_path):
    package, ids = load(place / "net"), np.int32([5, 299, 0, 17, 5])
    package.Model().save(tmp_path / "saved.safetensors")
    assert (tmp_path / "saved.safetensors").read_bytes() == (place / "net/weights.safetensors").read_bytes()
    for got, want in zip(package.net(ids), forward(ROUNDED, ids), strict=False):
        np.testing.assert_allclose(got, want, atol=2e-4, rtol=1e-5)
    loaded = ms.load_checkpoint(str(tmp_path / "saved.safetensors"))
    np.testing.assert_equal({name: value.asnumpy() for name, value in loaded.items()}, ROUNDED)


def test_verify_checks_the_code_and_measures_the_rounding(place):
    ids = np.int32([5, 299, 0, 17])
    np.savez(place / "given.npz", ids=ids)
    command = "verify", "model.py", "net", "--inputs", "given.npz"
    (entry,) = json.loads(output_of(mscc(*command, "--weights", "full.ckpt", "--json", cwd=place)))["entries"]
    (rounded, _), (full, _) = forward(ROUNDED, ids), forward(FULL, ids)
    scores, _, best = entry["against_full_model"]
    assert scores["relative_error"] == pytest.approx(np.linalg.norm(rounded - full) / np.linalg.norm(full), 1e-3)
    assert best["differing"] == 3 * (rounded.argmax(1) != full.argmax(1)).sum()
    done = mscc(*command, cwd=place)
    assert "agrees with" in output_of(done) and "full model" not in done.stdout
    assert "was quantized from other values of `words.embedding_table`, `mix.weight`" in done.stderr


def test_a_damaged_file_is_refused_by_the_weights_name(place, tmp_path):
    package, sound = load(place / "net"), (place / "net/weights.safetensors").read_bytes()
    length = int.from_bytes(sound[:8], "little")
    end = 8 + length + json.loads(sound[8 : 8 + length])["mix.weight.scales"]["data_offsets"][1]
    layout = rb"[64,64],\"axes\":[0,1],\"rows\":64"
    damages = {
        "`mix.weight.scales` has a scale that is not finite": sound[: end - 2] + b"\x80\xff" + sound[end:],
        "`mix.weight.codes` .* layout": sound.replace(layout, layout.replace(b"[0,1]", b"[1,1]")),
    }
    model, path = package.Model(), tmp_path / "damaged.safetensors"
    for message, damaged in damages.items():
        path.write_bytes(damaged)
        for read in (package.Model, model.load_state, ms.load_checkpoint):
            with pytest.raises((ValueError, OSError), match=message):
                read(str(path))
    np.testing.assert_equal(model.net([7]), package.net([7]))


def test_set_state_refuses_what_no_file_could_hold(place):
    model = load(place / "net").Model()
    before = model.state_dict()
    with pytest.raises(KeyError, match=r"quantized, as `mix\.weight\.codes`"):
        model.set_state({"mix.weight": FULL["mix.weight"]})
    with pytest.raises(ValueError, match=r"`mix\.weight\.scales` cannot have a scale that is not finite"):
        model.set_state(
            {"mix.bias": np.zeros(64, np.float32), "mix.weight.scales": np.full((64, 2), np.nan, np.float32)}
        )
    np.testing.assert_equal(model.state_dict(), before)
    model.set_state({"mix.weight.scales": before["mix.weight.scales"] * 2})
    np.testing.assert_equal(model.state_dict()["mix.weight.scales"], before["mix.weight.scales"] * 2)


def test_a_request_that_would_do_nothing_is_refused(place):
    command = "compile", "model.py", "-o", "none", "--entry", "net(i32[N])", "--quantize", "int8", "--quantize-exclude"
    assert "nothing to quantize" in error_of(mscc(*command, "*", cwd=place))
    assert "no weight's name matches `tail.*`" in error_of(mscc(*command, "tail.*", cwd=place))
    assert not (place / "none").exists()
