"""Embeds sentences with all-MiniLM-L6-v2, and ranks them by likeness to the first. One build serves every batch.

mscc run examples/pretrained/minilm.py [--quantize int8] [SENTENCE SENTENCE...]
"""

import argparse
import time

import mindspore as ms
from mindspore import nn, ops
from support import fill, model_file, progress, read_weights
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH, HEADS, LAYERS, WORDS, POSITIONS, LONGEST = 384, 12, 6, 30522, 512, 256
RENAMES = {
    r"LayerNorm\.weight": "LayerNorm.gamma",
    r"LayerNorm\.bias": "LayerNorm.beta",
    r"^embeddings\.(word|position|token_type)_embeddings\.weight": r"\1s.embedding_table",
    r"^embeddings\.LayerNorm": "norm",
    r"^encoder\.layer": "layers",
    r"attention\.self\.": "",
    r"attention\.output\.dense": "mix",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "expand",
    r"output\.dense": "contract",
    r"output\.LayerNorm": "output_norm",
}
SENTENCES = [
    "How do I make my program run faster?",
    "The cat fell asleep in the sun.",
    "Profile the code first, then optimize the loops where it spends its time.",
    "Add the flour and stir until the dough is smooth.",
    "A compiler can speed up software.",
]


def layer_norm():
    return nn.LayerNorm((WIDTH,), epsilon=1e-12)


class Layer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Dense(WIDTH, WIDTH) for _ in range(4))
        self.expand, self.contract = nn.Dense(WIDTH, 4 * WIDTH), nn.Dense(4 * WIDTH, WIDTH)
        self.attention_norm, self.output_norm = layer_norm(), layer_norm()

    def construct(self, x, penalty):
        batch, length, _ = x.shape

        def heads(projection):
            return projection(x).reshape(batch, length, HEADS, WIDTH // HEADS).swapaxes(1, 2)

        scores = heads(self.query) @ heads(self.key).swapaxes(2, 3) * (WIDTH // HEADS) ** -0.5
        attended = ops.softmax(scores + penalty) @ heads(self.value)
        x = self.attention_norm(x + self.mix(attended.swapaxes(1, 2).reshape(batch, length, WIDTH)))
        return self.output_norm(x + self.contract(ops.gelu(self.expand(x))))


class MiniLM(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.token_types, self.norm = nn.Embedding(2, WIDTH), layer_norm()
        self.layers = nn.CellList([Layer() for _ in range(LAYERS)])
        shape = [ms.Symbol(unique=True), ms.Symbol(max=POSITIONS, unique=True)]
        self.set_inputs(ms.Tensor(shape=shape, dtype=ms.int32), ms.Tensor(shape=shape, dtype=ms.float32))

    @ms.jit
    def construct(self, tokens, mask):
        """A unit vector for each row of tokens. `mask` is 1 for a token and 0 for padding."""
        x = self.words(tokens) + self.positions(ops.arange(tokens.shape[1])) + self.token_types.embedding_table[0]
        x, penalty = self.norm(x), (mask[:, None, None, :] - 1) * 1e9
        for layer in self.layers:
            x = layer(x, penalty)
        total = (x * mask[:, :, None]).sum(axis=1)
        return total / ops.sqrt((total * total).sum(axis=1, keepdims=True))


def load(model=MODEL, width=None):
    return fill(MiniLM(), read_weights(model, RENAMES), width)


def tokenize(sentences, model=MODEL):
    """Tokens and their mask, padded to the longest sentence."""
    tokenizer = Tokenizer.from_file(model_file(model, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST)
    rows = tokenizer.encode_batch(sentences)
    return ms.Tensor([row.ids for row in rows], ms.int32), ms.Tensor([row.attention_mask for row in rows], ms.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("--quantize", choices=["int8", "int4"], help="the weights' width; default: float32")
    options = parser.parse_args()
    with progress(2) as begin:
        begin("loading the weights")
        network, batch = load(options.model, options.quantize), tokenize(options.sentences, options.model)
        begin("compiling")
        network(*tokenize(["Any batch will do."], options.model))
    start = time.perf_counter()
    vectors = network(*batch).asnumpy()
    seconds = time.perf_counter() - start
    print(f"{len(vectors)} sentences of up to {batch[0].shape[1]} tokens, in {seconds * 1e3:.0f} ms:")
    for likeness, sentence in sorted(zip(vectors @ vectors[0], options.sentences, strict=True), reverse=True):
        print(f"  {likeness:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
