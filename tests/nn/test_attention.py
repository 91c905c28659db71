"""Attention and the Transformer, against NumPy."""

import numpy as np
import pytest
from support.layer_checks import assert_close, normal, randomized, softmax, staged, standardized

import mscc as ms
from mscc import Tensor, nn

PADDING = np.array([[False, True, False, False, True], [False] * 5])


def attention(w, prefix, query, key, value, bias=0):
    """Two heads, with the batch first."""
    apart = [w.get(f"{prefix}{name}_proj_weight") for name in "qkv"]
    matrices = apart if apart[0] is not None else np.split(w[f"{prefix}in_proj_weight"], 3)
    rows = zip((query, key, value), matrices, np.split(w[f"{prefix}in_proj_bias"], 3), strict=True)
    q, k, v = (x @ matrix.T + shift for x, matrix, shift in rows)
    if "bias_k" in w:
        k, v = (
            np.concatenate([x, w[name].repeat(2, 0), 0 * x[:, :1]], 1) for x, name in ((k, "bias_k"), (v, "bias_v"))
        )
    q, k, v = (x.reshape(*x.shape[:2], 2, 2) for x in (q, k, v))
    weights = softmax(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(2) + bias)
    joined = np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(query.shape)
    return joined @ w[f"{prefix}out_proj.weight"].T + w[f"{prefix}out_proj.bias"], weights


def hiding(mask):
    return np.where(mask, -np.inf, 0)


def test_both_masks_act_together():
    net = nn.MultiheadAttention(4, 2)
    w, query, source, mask = randomized(net), normal(2, 3, 4), normal(2, 5, 4), normal(3, 5)
    output, weights = attention(w, "", query, source, source, hiding(PADDING)[:, None, None] + mask)

    q, k = Tensor(query.swapaxes(0, 1)), Tensor(source.swapaxes(0, 1))

    assert_close(net(q, k, k, Tensor(PADDING), attn_mask=Tensor(mask)), (output.swapaxes(0, 1), weights.mean(1)))
    assert_close(net(q[:, 0], k[:, 0], k[:, 0], Tensor(PADDING[0]), False, Tensor(mask)), (output[0],))
    with pytest.raises(ValueError, match="attn_mask has shape"):
        net(q, k, k, attn_mask=Tensor(mask.T))


def test_keys_of_other_widths_with_added_keys_and_a_mask_for_each_head():
    net = nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=6, batch_first=True)
    w, inputs, mask = randomized(net), (normal(2, 3, 4), normal(2, 5, 3), normal(2, 5, 6)), normal(4, 3, 5) > 0
    bias = np.pad(hiding(mask), [(0, 0), (0, 0), (0, 2)]).reshape(2, 2, 3, 7)

    result = net(*map(Tensor, inputs), attn_mask=Tensor(mask), average_attn_weights=False)

    assert_close(result, attention(w, "", *inputs, bias))


def normed(w, name, x):
    return standardized(x, -1) * w[f"{name}.gamma"] + w[f"{name}.beta"]


def layer(w, at, x, bias, memory, norm_first):
    def feed_forward(x):
        hidden = (x @ w[f"{at}dense1.weight"].T + w[f"{at}dense1.bias"]).clip(0)
        return hidden @ w[f"{at}dense2.weight"].T + w[f"{at}dense2.bias"]

    blocks = [lambda x: attention(w, f"{at}self_attn.", x, x, x, bias)[0]]
    blocks += [lambda x: attention(w, f"{at}multihead_attn.", x, memory, memory)[0]] * (memory is not None)
    for number, block in enumerate([*blocks, feed_forward], 1):
        name = f"{at}norm{number}"
        x = x + block(normed(w, name, x)) if norm_first else normed(w, name, x + block(x))
    return x


@pytest.mark.parametrize("norm_first", [False, True])
def test_a_transformer_at_sizes_known_only_at_run_time(norm_first):
    net = nn.Transformer(4, 2, 2, 1, 8, batch_first=True, norm_first=norm_first)
    w, source, target, future = randomized(net), normal(2, 5, 4), normal(2, 3, 4), np.triu(np.ones((3, 3), bool), 1)
    memory = source
    for number in range(2):
        memory = layer(w, f"encoder.layers.{number}.", memory, hiding(PADDING)[:, None, None], None, norm_first)
    decoded = layer(w, "decoder.layers.0.", target, hiding(future), normed(w, "encoder.norm", memory), norm_first)

    def run(source, target, future, padding):
        return net(source, target, tgt_mask=future, src_key_padding_mask=padding)

    sequences, masks = Tensor(shape=[None, None, 4], dtype=ms.float32), Tensor(shape=[None, None], dtype=ms.bool_)
    for function in (run, staged(run, (sequences, sequences, masks, masks))):
        assert_close(function(*map(Tensor, (source, target, future, PADDING))), normed(w, "decoder.norm", decoded))
