"""Layers without Parameters. Each keeps the settings of one function, and applies it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from mscc import nn
from mscc.mint.nn.functional import EXPORTS as FUNCTIONS
from mscc.nn.cell import Cell
from mscc.tensors.shapes import as_sizes

# Each layer's name, and its function's.
_OF_ONE_TENSOR = {
    "AdaptiveAvgPool1d": "adaptive_avg_pool1d",
    "AdaptiveAvgPool2d": "adaptive_avg_pool2d",
    "AdaptiveAvgPool3d": "adaptive_avg_pool3d",
    "AdaptiveMaxPool1d": "adaptive_max_pool1d",
    "AdaptiveMaxPool2d": "adaptive_max_pool2d",
    "AvgPool1d": "avg_pool1d",
    "AvgPool2d": "avg_pool2d",
    "AvgPool3d": "avg_pool3d",
    "Dropout": "dropout",
    "Dropout2d": "dropout2d",
    "ELU": "elu",
    "Fold": "fold",
    "GELU": "gelu",
    "GLU": "glu",
    "Hardshrink": "hardshrink",
    "Hardsigmoid": "hardsigmoid",
    "Hardswish": "hardswish",
    "Hardtanh": "hardtanh",
    "LeakyReLU": "leaky_relu",
    "LogSigmoid": "logsigmoid",
    "LogSoftmax": "log_softmax",
    "Mish": "mish",
    "PixelShuffle": "pixel_shuffle",
    "ReLU": "relu",
    "ReLU6": "relu6",
    "SELU": "selu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    "Softplus": "softplus",
    "Softshrink": "softshrink",
    "Tanh": "tanh",
    "Threshold": "threshold",
    "Unfold": "unfold",
    "Upsample": "interpolate",
}
_OF_TWO_TENSORS = {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "CrossEntropyLoss": "cross_entropy",
    "KLDivLoss": "kl_div",
    "L1Loss": "l1_loss",
    "MSELoss": "mse_loss",
    "NLLLoss": "nll_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "SoftMarginLoss": "soft_margin_loss",
}
EXPORTS: dict[str, Any] = {"Cell": Cell, "Flatten": nn.Flatten, "Identity": nn.Identity}


def _layer(name: str, function: Callable[..., Any], inputs: int = 1) -> None:
    """The constructor takes the function's parameters after its `inputs` tensors; `training` is the Cell's own."""
    parameters = list(inspect.signature(function).parameters.values())
    settings = inspect.Signature([each for each in parameters[inputs:] if each.name != "training"])
    keywords = [each.name for each in parameters[inputs:]]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        Cell.__init__(self)
        given = settings.bind(*args, **kwargs)
        given.apply_defaults()
        for keyword, value in given.arguments.items():
            setattr(self, keyword, value)

    def construct(self: Any, *tensors: Any, **named: Any) -> Any:
        return function(*tensors, **{keyword: getattr(self, keyword) for keyword in keywords} | named)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(__init__)["__signature__"] = settings.replace(parameters=[own, *settings.parameters.values()])
    members = {"__init__": __init__, "construct": construct, "__doc__": function.__doc__, "__module__": "mscc.mint.nn"}
    EXPORTS[name] = type(name, (Cell,), members)


def _layers_of_rank(rank: int) -> None:
    def widths(padding: Any) -> list[Any]:
        given = as_sizes(padding)
        return given * (2 * rank if len(given) == 1 else 1)

    def constant(input: Any, padding: Any, value: Any) -> Any:
        """Pads the last axes with one value."""
        return FUNCTIONS["pad"](input, widths(padding), "constant", value)

    def padder(mode: str) -> Callable[..., Any]:
        def pad(input: Any, padding: Any) -> Any:
            return FUNCTIONS["pad"](input, widths(padding), mode)

        pad.__doc__ = f'Pads the last axes in the mode "{mode}".'
        return pad

    def max_pool(
        input: Any,
        kernel_size: Any = 1,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> Any:
        """Returns the largest element of each window, and on request its position. By default they lie side by side."""
        return FUNCTIONS[f"max_pool{rank}d"](input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)

    _layer(f"ConstantPad{rank}d", constant)
    _layer(f"MaxPool{rank}d", max_pool)
    for name, mode in {"Zero": "constant", "Reflection": "reflect", "Replication": "replicate"}.items():
        _layer(f"{name}Pad{rank}d", padder(mode))


def _bilinear(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    """Resizes images by linear interpolation, with their corners aligned."""
    return FUNCTIONS["interpolate"](input, size, scale_factor, "bilinear", True)


def _nearest(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    """Resizes images by repeating pixels."""
    return FUNCTIONS["interpolate"](input, size, scale_factor)


class MaxUnpool2d(Cell):
    """Puts what max pooling found back in its place, among zeros."""

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def construct(self, input: Any, indices: Any, output_size: Any = None) -> Any:
        return FUNCTIONS["max_unpool2d"](input, indices, self.kernel_size, self.stride, self.padding, output_size)


for _name, _function in _OF_ONE_TENSOR.items():
    _layer(_name, FUNCTIONS[_function])
for _name, _function in _OF_TWO_TENSORS.items():
    _layer(_name, FUNCTIONS[_function], inputs=2)
_layer("CosineEmbeddingLoss", FUNCTIONS["cosine_embedding_loss"], inputs=3)
for _rank in (1, 2, 3):
    _layers_of_rank(_rank)
_layer("UpsamplingBilinear2d", _bilinear)
_layer("UpsamplingNearest2d", _nearest)
EXPORTS["MaxUnpool2d"] = MaxUnpool2d
