"""Recurrent layers, against a NumPy loop over each example."""

import numpy as np
import pytest
from support.layer_checks import assert_close, normal, randomized, sigmoid, staged

import mscc as ms
from mscc import Tensor, nn


def one_step(kind, weights, suffix, x, h, c):
    a, b = (
        weights[f"weight_{side}{suffix}"] @ v + weights.get(f"bias_{side}{suffix}", 0)
        for side, v in (("ih", x), ("hh", h))
    )
    if kind == "LSTM":
        i, f, g, o = np.split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    if kind == "GRU":
        (ar, az, an), (br, bz, bn) = np.split(a, 3), np.split(b, 3)
        z = sigmoid(az + bz)
        return (1 - z) * np.tanh(an + sigmoid(ar + br) * bn) + z * h, c
    return np.tanh(a + b), c


def two_layers_both_ways(kind, weights, x, lengths, first):
    output, finals = np.zeros((*x.shape[:2], 8)), np.stack([first, first]).astype(float)
    for example, length in enumerate(lengths):
        rows = x[:length, example]
        for layer in range(2):
            new = np.zeros((length, 2, 4))
            for way, name in enumerate(("", "_reverse")):
                state = finals[:, 2 * layer + way, example]
                for time in range(length)[:: 1 - 2 * way]:
                    state[:] = one_step(kind, weights, f"_l{layer}{name}", rows[time], *state)
                    new[time, way] = state[0]
            rows = new.reshape(length, 8)
        output[:length, example] = rows
    return output, tuple(finals) if kind == "LSTM" else finals[0]


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_layers_directions_and_lengths(kind):
    net = getattr(nn, kind)(3, 4, 2, bidirectional=True)
    weights, x, first, lengths = randomized(net), normal(5, 3, 3), normal(4, 3, 4), [5, 2, 0]
    x[2:, 1] = np.nan
    args = Tensor(x), (Tensor(first),) * 2 if kind == "LSTM" else Tensor(first), Tensor(lengths)

    expected = two_layers_both_ways(kind, weights, x, lengths, first)

    assert_close(net(*args), expected)
    assert_close(staged(net)(*args), expected)
    assert np.isfinite(ms.grad(net, None, net.w_ih_list[0])(*args).asnumpy()).all()


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_a_cell_takes_one_step(kind):
    cell = getattr(nn, f"{kind}Cell")(3, 4, has_bias=kind != "RNN")
    weights, x, h = randomized(cell), normal(1, 3), normal(1, 4)
    expected = [part[None] for part in one_step(kind, weights, "", x[0], h[0], h[0])]

    result = cell(Tensor(x), (Tensor(h), Tensor(h)) if kind == "LSTM" else Tensor(h))

    assert_close(result, expected if kind == "LSTM" else expected[0])


def test_one_native_program_differentiates_every_batch_and_length():
    net = nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    weight = net.w_hh_list[1]

    def loss(x, lengths):
        output, (_, memory) = net(x, None, lengths)
        return output.square().sum() + memory.sum()

    gradients = ms.grad(loss, 0, [weight])
    compiled = ms.jit(
        gradients, (Tensor(shape=[None, None, 3], dtype=ms.float32), Tensor(shape=[None], dtype=ms.int64))
    )
    for lengths in ([1], [12, 3, 7]):
        args = Tensor(normal(len(lengths), lengths[0], 3)), Tensor(lengths)
        assert_close(compiled(*args), gradients(*args))

    start, direction, totals = weight.asnumpy().copy(), normal(16, 4), []
    slope = (compiled(*args)[1][0].asnumpy() * direction).sum()
    for distance in (1e-3, -1e-3):
        weight.set_data(Tensor(start + distance * direction))
        totals.append(float(loss(*args)))
    assert slope == pytest.approx((totals[0] - totals[1]) / 2e-3, rel=1e-2, abs=1e-2)
    with pytest.raises(ValueError, match="seq_length must lie"):
        compiled(args[0], Tensor([13, 1, 1]))


def test_vmap_maps_over_sequences():
    net, x = nn.GRU(3, 4), Tensor(normal(2, 5, 1, 3))
    assert_close(ms.vmap(net)(x)[0][1], net(x[1])[0])


def test_dropout_acts_between_layers_in_training_only():
    x, single, double = Tensor(normal(5, 2, 3)), nn.GRU(3, 4, dropout=0.5), nn.GRU(3, 4, 2, dropout=0.5)
    assert_close(single(x), single.set_train()(x))
    assert not np.allclose(double(x)[0], double.set_train()(x)[0])


def test_a_state_of_the_wrong_form_is_refused():
    with pytest.raises(ValueError, match=r"the state has shape \[1, 1, 4\], but must have \[1, 2, 4\]"):
        nn.GRU(3, 4)(Tensor(normal(5, 2, 3)), Tensor(normal(1, 1, 4)))
    with pytest.raises(TypeError, match="a pair"):
        nn.LSTM(3, 4)(Tensor(normal(5, 2, 3)), Tensor(normal(1, 2, 4)))
