"""The pretrained examples give what their weights give in PyTorch, and the Fashion-MNIST network learns.

`make models` runs this. It is outside `tests/`, since it downloads 580 MB and takes minutes.
"""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mscc as ms

EXAMPLES = Path(__file__).parent
TOLERANCE = 1e-4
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


def test_distilgpt2_gives_the_same_tokens_for_any_prompt_from_one_build():
    torch, transformers = needs("torch", "transformers")
    distilgpt2, _ = example("distilgpt2")
    network, reference = distilgpt2.load(), transformers.AutoModelForCausalLM.from_pretrained(distilgpt2.MODEL)
    reference.double()  # Its logits reach -100, where PyTorch's own rounding would use up much of the tolerance.
    tokenizer = transformers.AutoTokenizer.from_pretrained(distilgpt2.MODEL)
    for text, most in (("The best thing about writing a compiler is", 40), ("Once", 9), ("One, two, three, " * 20, 1)):
        prompt = tokenizer(text, return_tensors="pt")
        expected = reference.generate(
            **prompt, max_new_tokens=most, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        tokens, log_chances = network.generate(ms.Tensor(prompt.input_ids[0].numpy()), ms.Tensor(most), ms.Tensor(0.0))
        assert tokens.tolist() == expected.sequences[0, prompt.input_ids.shape[1] :].tolist()
        assert_close(log_chances, torch.cat(expected.logits).log_softmax(-1).amax(-1))
    assert len(distilgpt2.GPT2.generate.variants((network,))) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("resnet18", [], r"ms:\n +\d+\.\d%  (bow tie|class 457)"),
        ("minilm", ["A dog barks.", "Taxes are due.", "A puppy yelps."], r"(?s)dog.*puppy.*Taxes"),
        ("distilgpt2", ["one, two, three, four,", "--temperature=0", "--tokens=3"], r"four, five, six\n"),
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
