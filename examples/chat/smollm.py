"""SmolLM2-135M, a Llama, with its key-value cache. The Parameters have the names of the published checkpoint."""

import mindspore as ms
from mindspore import nn, ops

WIDTH, HIDDEN, LAYERS, WORDS = 576, 1536, 30, 49152
HEADS, KV_HEADS, HEAD_WIDTH = 9, 3, 64
EPSILON, ROPE_BASE = 1e-5, 100000.0
CONTEXT = 2048  # The positions in the cache; main.c has the same number.


class Linear(nn.Cell):
    """The weight is bfloat16, as in the checkpoint, and the arithmetic float32."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = ms.Parameter(ops.zeros((outputs, inputs), ms.bfloat16))

    def construct(self, x):
        return x @ self.weight.astype(ms.float32).T


class RMSNorm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(ops.ones(WIDTH))

    def construct(self, x):
        return x * ops.rsqrt((x * x).mean(-1, keep_dims=True) + EPSILON) * self.weight


def rotate(x, cos, sin):
    """The rotary position embedding, which pairs each element with the one half a head further on."""
    return x * cos + ops.cat([-x[..., HEAD_WIDTH // 2 :], x[..., : HEAD_WIDTH // 2]], -1) * sin


class Attention(nn.Cell):
    def __init__(self):
        super().__init__()
        self.q_proj, self.o_proj = Linear(WIDTH, WIDTH), Linear(WIDTH, WIDTH)
        self.k_proj, self.v_proj = Linear(WIDTH, KV_HEADS * HEAD_WIDTH), Linear(WIDTH, KV_HEADS * HEAD_WIDTH)
        # A buffer that is not persistent lasts from call to call, but is in no file.
        for name in ("keys", "values"):
            self.register_buffer(name, ops.zeros((KV_HEADS, CONTEXT, HEAD_WIDTH)), persistent=False)

    def construct(self, x, start, cos, sin):
        """`x` has a row for each position from `start` on. Their keys and values are written to the cache."""
        count = x.shape[0]
        end = start + count

        def heads(projection, number):
            return projection(x).reshape(count, number, HEAD_WIDTH).swapaxes(0, 1)

        self.keys[:, start:end] = rotate(heads(self.k_proj, KV_HEADS), cos, sin)
        self.values[:, start:end] = heads(self.v_proj, KV_HEADS)
        # Each group of query heads shares one head of keys and values.
        queries = rotate(heads(self.q_proj, HEADS), cos, sin).reshape(KV_HEADS, HEADS // KV_HEADS, count, HEAD_WIDTH)
        scores = queries @ self.keys[:, None, :end].swapaxes(2, 3) * HEAD_WIDTH**-0.5
        is_ahead = ops.arange(scores.shape[3]) > start + ops.arange(count)[:, None]
        attended = ops.softmax(scores.masked_fill(is_ahead, float("-inf"))) @ self.values[:, None, :end]
        return self.o_proj(attended.reshape(HEADS, count, HEAD_WIDTH).swapaxes(0, 1).reshape(count, WIDTH))


class FeedForward(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj = Linear(WIDTH, HIDDEN), Linear(WIDTH, HIDDEN)
        self.down_proj = Linear(HIDDEN, WIDTH)

    def construct(self, x):
        return self.down_proj(ops.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.input_layernorm, self.self_attn = RMSNorm(), Attention()
        self.post_attention_layernorm, self.mlp = RMSNorm(), FeedForward()

    def construct(self, x, start, cos, sin):
        x = x + self.self_attn(self.input_layernorm(x), start, cos, sin)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed_tokens = Linear(WIDTH, WORDS)  # One matrix embeds the tokens and gives the logits.
        self.layers, self.norm = nn.CellList([Layer() for _ in range(LAYERS)]), RMSNorm()

    def construct(self, tokens, start):
        """The logits of the token that follows `tokens`, the first of which is at position `start`."""
        frequencies = ROPE_BASE ** (ops.arange(0, HEAD_WIDTH, 2).astype(ms.float32) / -HEAD_WIDTH)
        angles = (start + ops.arange(tokens.shape[0]))[:, None] * ops.cat([frequencies, frequencies])
        x, cos, sin = self.embed_tokens.weight[tokens].astype(ms.float32), ops.cos(angles), ops.sin(angles)
        for layer in self.layers:
            x = layer(x, start, cos, sin)
        return self.embed_tokens(self.norm(x[-1:]))[0]


model = Llama()


def next_token(tokens, start):
    """The likeliest token after `tokens`, which may be a whole prompt or the last token of the answer."""
    return model(tokens, int(start)).argmax().astype(ms.int32)
