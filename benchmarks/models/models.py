"""The architectures, as `transformers` defines them. Their weights are random, so nothing is downloaded."""

from typing import Any, NamedTuple


class Model(NamedTuple):
    family: str  # `family + "Config"` and `family + head` are classes of transformers.
    head: str
    settings: dict[str, Any]
    shape: tuple[int | tuple[str, int], ...]  # A size with a name is left to run time.
    exporter: str  # Which of PyTorch's two exporters writes it: "script" or "dynamo".


IMAGE, IMAGES = (1, 3, 224, 224), (("batch", 2), 3, 224, 224)
TOKENS = (("batch", 2), ("length", 93))
SMALL = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536, "num_hidden_layers": 6}
REGNET = {"depths": [1, 3, 6, 2], "hidden_sizes": [48, 104, 208, 440], "groups_width": 8}
LLAMA = SMALL | {"vocab_size": 4000, "num_key_value_heads": 2, "use_cache": False}

MODELS = {
    "resnet50": Model("ResNet", "Model", {}, IMAGE, "script"),
    "mobilenet_v2": Model("MobileNetV2", "Model", {}, IMAGES, "dynamo"),
    "convnext": Model("ConvNext", "Model", {"depths": [2, 2, 4, 2]}, IMAGE, "dynamo"),
    "regnet": Model("RegNet", "Model", REGNET, IMAGES, "script"),
    "vit": Model("ViT", "Model", SMALL, IMAGE, "dynamo"),
    "swin": Model("Swin", "Model", {"depths": [2, 2, 2, 2]}, IMAGE, "script"),
    "segformer": Model("Segformer", "ForSemanticSegmentation", {"num_labels": 19}, (1, 3, 256, 320), "dynamo"),
    "bert": Model("Bert", "Model", SMALL | {"vocab_size": 4000}, TOKENS, "dynamo"),
    "llama_prefill": Model("Llama", "Model", LLAMA, TOKENS, "dynamo"),
    "wav2vec2": Model("Wav2Vec2", "Model", SMALL | {"conv_dim": [256] * 7}, (1, ("samples", 32000)), "script"),
}
