"""The kinds of image transform, by what they take, and what their code has in common."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from mscc.dataset.randomness import generator
from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Limits, Transform, UnfitInput
from mscc.ir.dtypes import Array

# An array of [..., height, width, channels] or [height, width], or a PIL image.
Image: TypeAlias = Any
Size = Annotated[int | Sequence[int], Limits(1, lengths=(2,))]
Fill = Annotated[int | Sequence[int], Limits(0, 255, lengths=(3,))]
_T = TypeVar("_T")


class ImageTransform(Transform):
    """Gives a PIL image for a PIL image, by Pillow's conventions, and an array for an array, by OpenCV's."""

    def device(self: _T, device_target: str = "CPU") -> _T:
        """Returns the transform, which runs on the CPU whichever is named."""
        if device_target not in ("CPU", "Ascend"):
            raise ValueError(f"device_target must be 'CPU' or 'Ascend', but is {device_target!r}")
        return self

    def _run(self, inputs: Sequence[Any]) -> Any:
        return self._apply(*map(self._take, inputs))

    def _take(self, image: Any) -> Any:
        if is_pil(image):
            return image
        if not isinstance(image, np.ndarray):
            raise TypeError(f"{type(self).__name__} takes a NumPy array or a PIL image, not a {type(image).__name__}")
        if image.ndim < 2 or image.dtype.kind not in "buif":
            advice = "; if it is a file's bytes, put Decode() first" if image.ndim < 2 else ""
            raise UnfitInput(f"an array of {image.dtype} with the shape {image.shape} is not an image{advice}")
        return image


class ArrayTransform(ImageTransform):
    """Turns a PIL image into an array first."""

    def _take(self, image: Any) -> Any:
        return super()._take(np.asarray(image) if is_pil(image) else image)


class PILTransform(ImageTransform):
    """Takes only PIL images."""

    def _take(self, image: Any) -> Any:
        if not is_pil(image):
            raise TypeError(
                f"{type(self).__name__} takes a PIL image, not a {type(image).__name__}; "
                "put ToPIL() first, or use Decode(to_pil=True)"
            )
        return image


def get_image_size(image: Image) -> list[int]:
    """Returns the height and the width."""
    if is_pil(image):
        return [image.height, image.width]
    return list(with_channels(_checked(image)).shape[-3:-1])


def get_image_num_channels(image: Image) -> int:
    """Returns the number of channels, which is 1 for an array of rank 2."""
    return len(image.getbands()) if is_pil(image) else int(with_channels(_checked(image)).shape[-1])


def _checked(image: Any) -> Array:
    if not isinstance(image, np.ndarray):
        raise TypeError(f"an image is a NumPy array or a PIL image, not a {type(image).__name__}")
    if image.ndim < 2:
        raise RuntimeError(f"an image has at least two axes, but the shape is {image.shape}")
    return image


def common_size(images: Sequence[Image]) -> list[int]:
    sizes = [get_image_size(image) for image in images]
    if any(size != sizes[0] for size in sizes):
        raise UnfitInput(f"the columns must have one height and width, but have {sizes}")
    return sizes[0]


def with_channels(image: Array) -> Array:
    return image[..., None] if image.ndim == 2 else image


def like(result: Array, image: Array) -> Array:
    """Undoes `with_channels`."""
    return result[..., 0] if image.ndim == 2 else result


def along_rows(values: Any, image: Array) -> Array:
    """Repeats a value for each channel along a row, since NumPy is slow to broadcast over so short an axis."""
    return np.tile(np.asarray(values, np.float32), (image.shape[-2], 1))


def saturate(values: Array, dtype: np.dtype[Any]) -> Array:
    """Rounds a temporary array of floats to the nearest values of a dtype."""
    if dtype.kind != "f":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        np.clip(np.rint(values, out=values), low, high, out=values)
    return values.astype(dtype, copy=False)


def working_dtype(image: Array) -> np.dtype[Any]:
    return np.promote_types(image.dtype, np.float32)


def channel_fill(fill: Any, channels: int) -> Array:
    return np.resize([*fill, 0] if np.ndim(fill) else fill, channels)


def pair(value: Any) -> tuple[Any, Any]:
    """Returns a pair as it is, and a number twice."""
    return (value[0], value[1]) if np.ndim(value) else (value, value)


def happens(probability: float) -> bool:
    return generator().random() < probability


def uniform(bounds: Sequence[float]) -> float:
    return float(generator().uniform(bounds[0], bounds[1]))


def integer(low: int, high: int) -> int:
    """Draws from `low` to `high`, both included."""
    return int(generator().integers(low, high, endpoint=True))
