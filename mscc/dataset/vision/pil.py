"""Reaches Pillow, which is optional, only when an image needs it."""

import importlib
from typing import Any

from mscc.dataset.vision.enums import Inter

_FILTERS = {Inter.NEAREST: "NEAREST", Inter.ANTIALIAS: "LANCZOS", Inter.LINEAR: "BILINEAR", Inter.CUBIC: "BICUBIC"}


def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ModuleNotFoundError as error:
        message = "image files and PIL images need Pillow: install mscc's `vision` extra, or `pip install pillow`"
        raise ModuleNotFoundError(message, name="PIL") from error


def pil_filter(interpolation: Inter) -> Any:
    if interpolation not in _FILTERS:
        raise TypeError(f"Inter.{interpolation.name} is for arrays, not PIL images; put ToNumpy() first")
    return pillow().Resampling[_FILTERS[interpolation]]


def pil_color(image: Any, fill: Any) -> Any:
    """Returns a gray level or an RGB triple in the form that the image's mode takes."""
    color = (int(fill),) * 3 if not hasattr(fill, "__len__") else tuple(map(int, fill))
    return color if len(image.getbands()) >= 3 else color[0]
