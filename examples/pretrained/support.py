"""What the pretrained examples share: finding a model's files, loading its weights, and a progress bar."""

import contextlib
import re
import threading
from pathlib import Path

import mindspore as ms
from huggingface_hub import hf_hub_download
from tqdm import tqdm


def model_file(model, name):
    """A file of `model`, which is a folder or a name on the Hugging Face Hub."""
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def read_weights(model, renames):
    """The model's tensors, under the names that the regular expressions in `renames` turn PyTorch's into."""
    weights = {}
    for name, value in ms.load_checkpoint(model_file(model, "model.safetensors"), format="safetensors").items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = value
    return weights


def fill(network, weights, width=None):
    """With a `width`, compiled code reads the large weights as "int8" or "int4", which is mscc's own addition."""
    missing, _ = ms.load_param_into_net(network, weights, strict_load=True)
    if missing:
        raise ValueError(f"the model has no weights for {missing}")
    return ms.quantize(network, width) if width else network


@contextlib.contextmanager
def progress(steps):
    """Gives a function that names the next of so many steps. The bar's clock runs on during a long one."""
    done = threading.Event()
    with tqdm(total=steps, bar_format="{desc:28}{bar:24} {n}/{total} [{elapsed}]", leave=False) as bar:

        def begin(step):
            bar.n += bool(bar.desc)
            bar.set_description_str(step)

        def tick():
            while not done.wait(1):
                bar.refresh()

        clock = threading.Thread(target=tick)
        clock.start()
        try:
            yield begin
        finally:
            done.set()
            clock.join()
