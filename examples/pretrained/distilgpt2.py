"""Continues a text with distilgpt2. The whole decoding loop, with its key-value cache, is one native call.

mscc run examples/pretrained/distilgpt2.py [PROMPT] [--tokens N] [--temperature T]
"""

import argparse
import time

import mindspore as ms
from mindspore import nn, ops
from support import fill, model_file, progress, read_weights
from tokenizers import Tokenizer

MODEL = "distilbert/distilgpt2"
WIDTH, HEADS, LAYERS, WORDS, POSITIONS, END_OF_TEXT = 768, 12, 6, 50257, 1024, 50256
HEAD_WIDTH = WIDTH // HEADS
RENAMES = {
    r"^transformer\.": "",
    r"^h\.": "blocks.",
    r"(ln_\w)\.weight": r"\1.gamma",
    r"(ln_\w)\.bias": r"\1.beta",
    r"wte\.weight": "words.embedding_table",
    r"wpe\.weight": "positions.embedding_table",
    r"attn\.c_attn": "project",
    r"attn\.c_proj": "mix",
    r"mlp\.c_fc": "expand",
    r"mlp\.c_proj": "contract",
}


def layer_norm():
    return nn.LayerNorm((WIDTH,), epsilon=1e-5)


def dense(inputs, outputs):
    return nn.Dense(inputs, outputs, weight_init="zeros")


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.ln_1, self.project, self.mix = layer_norm(), dense(WIDTH, 3 * WIDTH), dense(WIDTH, WIDTH)
        self.ln_2, self.expand, self.contract = layer_norm(), dense(WIDTH, 4 * WIDTH), dense(4 * WIDTH, WIDTH)

    def construct(self, x, start, keys, values):
        """`x` has a row for each position from `start` on. Their keys and values are written to the cache."""
        count = x.shape[0]
        end = start + count
        query, key, value = self.project(self.ln_1(x)).reshape(count, 3, HEADS, HEAD_WIDTH).transpose(1, 2, 0, 3)
        keys[:, start:end], values[:, start:end] = key, value
        scores = query @ keys[:, :end].swapaxes(1, 2) * HEAD_WIDTH**-0.5
        is_ahead = ops.arange(scores.shape[2]) > start + ops.arange(count)[:, None]
        attended = ops.softmax(scores.masked_fill(is_ahead, float("-inf"))) @ values[:, :end]
        x = x + self.mix(attended.swapaxes(0, 1).reshape(count, WIDTH))
        return x + self.contract(ops.gelu(self.expand(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH, embedding_table="zeros")
        self.positions = nn.Embedding(POSITIONS, WIDTH, embedding_table="zeros")
        self.blocks, self.ln_f = nn.CellList([Block() for _ in range(LAYERS)]), layer_norm()

    def construct(self, tokens, start, cache):
        """The logits of the token that follows `tokens`, the first of which is at position `start`."""
        x = self.words(tokens) + self.positions(start + ops.arange(tokens.shape[0]))
        for block, (keys, values) in zip(self.blocks, cache, strict=True):
            x = block(x, start, keys, values)
        return (self.ln_f(x[-1:]) @ self.words.embedding_table.T)[0]

    @ms.jit
    @ms.enable_dynamic(prompt=ms.Tensor(shape=[None], dtype=ms.int64))
    def generate(self, prompt, most, temperature):
        """Up to `most` tokens, and the log-probability that the model gave to each. Temperature 0 takes the best."""
        length = prompt.shape[0]
        shape = (HEADS, length + int(most), HEAD_WIDTH)
        cache = [(ops.zeros(shape), ops.zeros(shape)) for _ in self.blocks]
        logits = self(prompt, 0, cache)
        tokens, log_chances = [], []
        while True:
            scores = logits
            if temperature > 0:
                scores = logits / temperature - ops.log(-ops.log(ops.rand(WORDS)))  # The Gumbel-max trick.
            token = scores.argmax()
            tokens.append(token)
            log_chances.append(ops.log_softmax(logits)[token])
            if token == END_OF_TEXT or len(tokens) == most:
                return ops.stack(tokens), ops.stack(log_chances)
            logits = self(token[None], length + len(tokens) - 1, cache)


def load(model=MODEL):
    weights = read_weights(model, RENAMES)
    for name, value in weights.items():
        if name.endswith(".weight"):  # GPT-2 stores (inputs, outputs), and Dense the reverse.
            weights[name] = ms.Parameter(value.T, name)
    return fill(GPT2(), weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="The best thing about writing a compiler is")
    parser.add_argument("--tokens", type=int, default=50, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the Hugging Face Hub")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(model_file(options.model, "tokenizer.json"))
    prompt = ms.Tensor(tokenizer.encode(options.prompt).ids or [END_OF_TEXT])
    if not 0 < options.tokens <= POSITIONS - len(prompt):
        parser.error(f"after this prompt, --tokens must be from 1 to {POSITIONS - len(prompt)}")
    temperature = ms.Tensor(options.temperature)
    with progress(3) as begin:
        begin("loading the weights")
        network = load(options.model)
        begin("compiling")
        network.generate(prompt, ms.Tensor(1), temperature)
        begin("generating")
        ms.set_seed(options.seed)
        start = time.perf_counter()
        tokens, log_chances = network.generate(prompt, ms.Tensor(options.tokens), temperature)
        seconds = time.perf_counter() - start
    print(options.prompt + tokenizer.decode(tokens.tolist()))
    perplexity = ops.exp(-log_chances.mean()).item()
    print(f"\n{len(tokens)} tokens in one call, {len(tokens) / seconds:.0f} a second, perplexity {perplexity:.1f}")


if __name__ == "__main__":
    main()
