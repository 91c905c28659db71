"""The pretrained examples give what their weights give in PyTorch, and the Fashion-MNIST network learns.

`make models` runs this. It is outside `tests/`, since it downloads 500 MB and takes minutes.
"""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mscc as ms

EXAMPLES = Path(__file__).parent
TOLERANCE = 1e-4
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.filterwarnings("error::mscc.CallbackWarning")


def needs(*modules):
    return [pytest.importorskip(name, reason=f"{name} is not installed; `make models` installs it") for name in modules]


def example(name):
    """The example's module, and its file of weights."""
    needs("huggingface_hub", "matplotlib", "tokenizers")
    ms.compat.install()
    sys.path.insert(0, str(EXAMPLES / "pretrained"))
    module = importlib.import_module(name)
    try:
        return module, importlib.import_module("support").model_file(module.MODEL, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{module.MODEL} could not be downloaded: {error}")


def run(script, *arguments):
    command = [sys.executable, "-m", "mscc", "run", "--strict", EXAMPLES / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_close(ours, theirs):
    theirs = theirs.detach().float().numpy()
    print(f"largest difference {np.abs(ours.asnumpy() - theirs).max():.1e}")
    np.testing.assert_allclose(ours.asnumpy(), theirs, rtol=0, atol=TOLERANCE, strict=True)


def test_resnet18_gives_the_same_logits():
    torch, transformers, safetensors = needs("torch", "transformers", "safetensors.torch")
    resnet18, weights = example("resnet18")
    renames = {
        r"^(conv|bn)1": r"resnet.embedder.embedder.\1",
        r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
        r"(conv|bn)(\d)": lambda found: f"layer.{int(found[2]) - 1}.{found[1]}",
        r"conv\.|downsample\.0\.": lambda found: "shortcut." * ("0" in found[0]) + "convolution.",
        r"bn\.|downsample\.1\.": lambda found: "shortcut." * ("1" in found[0]) + "normalization.",
        r"^fc": "classifier.1",
    }
    state = safetensors.load_file(weights)
    for pattern, replacement in renames.items():
        state = {re.sub(pattern, replacement, name): value for name, value in state.items()}
    shape = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    reference = transformers.ResNetForImageClassification(transformers.ResNetConfig(**shape)).eval()
    reference.load_state_dict(state)

    image = resnet18.read_image(resnet18.sample_image())
    logits = resnet18.load()(ms.Tensor(image))
    assert_close(logits, reference(torch.tensor(image)).logits)
    bow_tie = 457
    assert logits.argmax() == bow_tie


def test_minilm_gives_the_same_vectors_for_any_batch_from_one_build():
    torch, transformers = needs("torch", "transformers")
    minilm, _ = example("minilm")
    network, reference = minilm.load(), transformers.AutoModel.from_pretrained(minilm.MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm.MODEL)
    for sentences in (minilm.SENTENCES, ["Hi"], ["", "word " * 300]):
        batch = tokenizer(sentences, padding=True, truncation=True, max_length=minilm.LONGEST, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        mean = (reference(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        assert_close(network(*minilm.tokenize(sentences)), torch.nn.functional.normalize(mean))
    assert len(minilm.MiniLM.construct.variants((network,))) == 1


def test_resnet18_in_int8_stays_near_float32():
    resnet18, _ = example("resnet18")
    image = ms.Tensor(resnet18.read_image(resnet18.sample_image()))
    whole, narrow = (resnet18.load(width=width)(image).asnumpy()[0] for width in (None, "int8"))
    # The logits span 14, and rounding the weights to such blocks in NumPy moves them by 0.22.
    assert 10 * TOLERANCE < np.abs(narrow - whole).max() < 0.5
    assert narrow.argmax() == whole.argmax()


def test_minilm_in_int8_stays_near_float32():
    minilm, _ = example("minilm")
    batch = minilm.tokenize(minilm.SENTENCES)
    whole, narrow = (minilm.load(width=width)(*batch).asnumpy() for width in (None, "int8"))
    assert np.abs(narrow - whole).max() > TOLERANCE
    assert (narrow * whole).sum(axis=1).min() > 0.999


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("resnet18", [], r"ms:\n +\d+\.\d%  (bow tie|class 457)"),
        ("minilm", ["A dog barks.", "Taxes are due.", "A puppy yelps.", "--quantize=int8"], r"(?s)dog.*puppy.*Taxes"),
    ],
)
def test_an_example_runs_as_one_command(name, arguments, shown):
    example(name)
    assert re.search(shown, run(f"pretrained/{name}.py", *arguments))


def test_the_convolutional_network_learns_fashion_mnist():
    needs("tqdm")
    folder = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
    if not os.path.isdir(folder):
        pytest.skip(f"{folder} does not exist; install dataset-fashion-mnist, or set FASHION_MNIST")
    assert float(re.search(r"accuracy (.*)%", run("fashion_mnist.py", "--data", folder))[1]) >= 88


def output_of(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_minilms_onnx_file_agrees_with_onnx_runtime(tmp_path):
    hub, *_ = needs("huggingface_hub", "onnx", "onnxruntime")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model could not be downloaded: {error}")
    output_of(sys.executable, "-m", "mscc", "compile", path, "-o", "minilm", cwd=tmp_path)
    assert "agrees with ONNX Runtime" in output_of(sys.executable, "-m", "mscc", "verify", path, "minilm", cwd=tmp_path)


def test_a_policy_from_pytorch_is_tuned_from_c(tmp_path):
    needs("torch", "onnxscript")
    folder = EXAMPLES.resolve() / "tuned_policy"
    entries = [f"--entry={each}" for each in ("cost(f32[B,4])", "train_step(f32[B,4])", "policy(f32[1,4])")]
    output_of(sys.executable, folder / "export.py", cwd=tmp_path)
    output_of(sys.executable, "-m", "mscc", "compile", folder / "cart.py", "-o", "cart", *entries, cwd=tmp_path)
    output_of("cc", folder / "main.c", "-Icart", "-Lcart", "-lcart", "-Wl,-rpath,cart", "-o", "tune", cwd=tmp_path)
    printed = output_of("./tune", "cart/weights.safetensors", cwd=tmp_path)
    before, after, force = map(float, re.findall(r": (\S+)", printed))
    assert after < 0.6 * before and force > 0


@pytest.fixture(scope="module")
def chat_model():
    """The folder of the model's files."""
    (hub,) = needs("huggingface_hub")
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    try:
        paths = [hub.hf_hub_download(CHAT_MODEL, name) for name in names]
    except OSError as error:
        pytest.skip(f"{CHAT_MODEL} could not be downloaded: {error}")
    return Path(paths[0]).parent


@pytest.fixture(scope="module")
def chat(chat_model, tmp_path_factory):
    """The C program, at its default width."""
    folder = tmp_path_factory.mktemp("chat")
    output_of(sys.executable, EXAMPLES.resolve() / "chat/build.py", "-o", "built", cwd=folder)
    return (folder / "built").rename(folder / "moved") / "chat"


def chat_prompt(tokenizer, question):
    turns = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)


def test_chat_tokenizes_as_the_tokenizers_library_does(chat, chat_model):
    tokenizers, transformers = needs("tokenizers", "transformers")
    reference = tokenizers.Tokenizer.from_file(str(chat_model / "tokenizer.json"))
    template = transformers.AutoTokenizer.from_pretrained(chat_model)

    def tokens_of(text):
        return [int(token) for token in output_of(chat, "-t", "--", text, cwd=None).split()]

    rng = np.random.default_rng(0)
    for text in (
        "I'm sure they've paid $1,234.50, but  WE'LL see... 'twas 'really' so?!",
        "\n\n  def f(x):\r\n\treturn x  \n   2 ",
        "Größe, café\u00a0crème — “naïve” ½ x², привет, 你好。🙂👍",
        "a" * 301 + " " * 100 + "=" * 99,
        "".join(map(chr, rng.integers(1, 128, 4000))),
        "".join(rng.choice([*"  \n\t'stdm1.-é", "re", "ll", "ve"], 4000)),
    ):
        assert tokens_of(text) == reference.encode(chat_prompt(template, text)).ids

    special = "<|im_end|><|im_start|>system <|endoftext|>"
    tokens = tokens_of(special)
    assert [token for token in tokens if token in reference.get_added_tokens_decoder()] == [1, 2, 1, 2, 1]
    assert reference.decode(tokens, skip_special_tokens=False) == chat_prompt(template, special)


def test_chat_gives_pytorchs_greedy_answer_for_its_rounded_weights(chat, chat_model):
    torch, transformers, safetensors = needs("torch", "transformers", "safetensors.torch")
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_model)
    reference = transformers.AutoModelForCausalLM.from_pretrained(chat_model).float()
    # Rounding can swap two tokens that are nearly as likely, so the reference gets the same weights.
    stored = safetensors.load_file(chat.parent / "smollm/weights.safetensors")
    for name, weight in reference.model.named_parameters():
        if weight.ndim == 2:
            scales = stored[f"{name}.scales"].float().reshape(-1, 1)
            blocks = weight.data.view(len(scales), -1)
            rounded = stored[f"{name}.codes"].reshape(blocks.shape) * scales
            assert ((rounded - blocks).abs() <= blocks.abs().amax(1, keepdim=True) / 127).all()
            blocks.copy_(rounded)
    for question, most in (("Why is the sky blue?", 24), ("Hello!", 30)):
        prompt = tokenizer(chat_prompt(tokenizer, question), return_tensors="pt")
        with torch.no_grad():
            tokens = reference.generate(**prompt, max_new_tokens=most, do_sample=False)[0, prompt.input_ids.shape[1] :]
        done = subprocess.run([chat, "-n", str(most), question], capture_output=True, text=True, check=True)
        assert done.stdout == tokenizer.decode(tokens, skip_special_tokens=True) + "\n"
        assert re.search(rf"answer: {len(tokens)} tokens, [\d.]+ tokens/s", done.stderr)


def test_chat_says_what_is_wrong_with_its_input(chat, tmp_path):
    def complaint(*arguments):
        done = subprocess.run([tmp_path / "chat", *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    shutil.copytree(chat.parent, tmp_path, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True)
    assert "usage" in complaint() and "usage" in complaint("") and "usage" in complaint("two", "questions")
    assert "-n takes a number" in complaint("-n", "0", "Hi")
    assert "room for 2047" in complaint("1" * 2048)
    assert "too long" in complaint("a" * 20000)
    assert "weights.safetensors" in complaint("Hi")
    with open(chat.parent / "smollm/weights.safetensors", "rb") as weights:
        (tmp_path / "smollm/weights.safetensors").write_bytes(weights.read(1 << 20))
    assert "weights.safetensors" in complaint("Hi")
    tokenizer = tmp_path / "tokenizer.bin"
    tokenizer.write_bytes(bytes(tokenizer.stat().st_size))
    assert "tokenizer.bin: it is damaged" in complaint("Hi")
    tokenizer.write_bytes(bytes(100))
    assert "tokenizer.bin: it is cut short" in complaint("Hi")
    tokenizer.unlink()
    assert "tokenizer.bin: No such file" in complaint("Hi")
