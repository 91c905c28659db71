"""The transforms that change an image's type, layout, scale or color space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.schemas import column_dtype
from mscc.dataset.transform_base import Limits, UnfitInput
from mscc.dataset.transforms import TypeCast
from mscc.dataset.vision import tones
from mscc.dataset.vision.base import ArrayTransform, Image, ImageTransform, along_rows, with_channels
from mscc.dataset.vision.enums import ConvertMode
from mscc.dataset.vision.pil import pillow
from mscc.ir.dtypes import Array


class ToNumpy(ImageTransform):
    """Turns a PIL image, or a sequence of them, into an array."""

    _columns = None

    def _run(self, inputs: Sequence[Any]) -> Any:
        return np.array(inputs[0] if len(inputs) == 1 else inputs)


class ToPIL(ImageTransform):
    """Turns an array into a PIL image. One with several channels must hold uint8."""

    def _apply(self, image: Image) -> Image:
        if is_pil(image):
            return image
        pixels = with_channels(image)
        self._require(pixels.ndim == 3 and pixels.shape[2] <= 4, f"{image.shape} is not [height, width, 1 to 4]")
        if pixels.shape[2] > 1 and pixels.dtype != np.uint8:
            raise TypeError(f"ToPIL: an image with several channels must hold uint8, but holds {image.dtype}")
        return pillow().fromarray(np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


class ToType(TypeCast):
    """Is `TypeCast` under another name."""


class HWC2CHW(ArrayTransform):
    """Moves the channels to the front. An image of rank 2 stays as it is."""

    def _apply(self, image: Array) -> Array:
        if image.ndim > 3:
            raise UnfitInput(f"it takes one image, but the shape is {image.shape}; apply it before `batch`")
        return image if image.ndim == 2 else image.transpose(2, 0, 1)


@dataclass(eq=False)
class ToTensor(ImageTransform):
    """Divides by 255, and gives an array of [channels, height, width]."""

    output_type: Any = np.float32

    def __post_init__(self) -> None:
        column_dtype(self.output_type)

    def _apply(self, image: Image) -> Array:
        pixels, dtype = with_channels(np.asarray(image)), column_dtype(self.output_type)
        if pixels.ndim > 3:
            raise UnfitInput(f"it takes one image, but the shape is {pixels.shape}; apply it before `batch`")
        planes = pixels.transpose(2, 0, 1).astype(np.promote_types(dtype, np.float32), order="C")
        return np.asarray(planes / 255 if is_pil(image) else planes * np.float32(1 / 255), dtype)


@dataclass(eq=False)
class Rescale(ArrayTransform):
    """Returns `image * rescale + shift` as float32."""

    rescale: float
    shift: float

    def _take(self, image: Any) -> Any:
        # Programs also rescale vectors and scalars with it.
        is_numeric = isinstance(image, np.ndarray) and image.dtype.kind in "buif"
        return image if is_numeric else super()._take(image)

    def _apply(self, image: Array) -> Array:
        result = image.astype(np.float32)
        result *= np.float32(self.rescale)
        result += np.float32(self.shift)
        return result


@dataclass(eq=False)
class _Standardize(ArrayTransform):
    mean: Sequence[float]
    std: Annotated[Sequence[float], Limits(0, excludes_low=True)]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(len(self.mean) == len(self.std), "mean and std must have one length")

    def _standardize(self, image: Array, is_hwc: bool) -> Array:
        """Gives an image of rank 2 its axis of channels."""
        axis = -1 if is_hwc else -3
        result = (np.expand_dims(image, axis) if image.ndim == 2 else image).astype(np.float32, order="C")
        if len(self.mean) not in (1, result.shape[axis]):
            raise UnfitInput(
                f"there are {len(self.mean)} means, but with is_hwc={is_hwc} an image of the shape {image.shape} has "
                f"{result.shape[axis]} channels"
            )
        mean, std = (
            along_rows(each, result) if is_hwc else np.array(each, np.float32)[:, None, None]
            for each in (self.mean, self.std)
        )
        result -= mean
        result /= std
        return result


@dataclass(eq=False)
class Normalize(_Standardize):
    """Returns `(image - mean) / std` for each channel, as float32."""

    is_hwc: bool = True

    def _apply(self, image: Array) -> Array:
        return self._standardize(image, self.is_hwc).reshape(image.shape)


@dataclass(eq=False)
class NormalizePad(_Standardize):
    """Normalizes, and appends a channel of zeros."""

    dtype: str = "float32"
    is_hwc: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.dtype in ("float32", "float16"), f"dtype must be 'float32' or 'float16', not {self.dtype!r}")

    def _apply(self, image: Array) -> Array:
        result, axis = self._standardize(image, self.is_hwc).astype(self.dtype), -1 if self.is_hwc else -3
        return np.concatenate([result, np.zeros_like(result.take([0], axis))], axis)


@dataclass(eq=False)
class LinearTransformation(ArrayTransform):
    """Flattens an image, subtracts a vector, multiplies by a square matrix, and restores the shape."""

    transformation_matrix: Array
    mean_vector: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        shape, count = self.transformation_matrix.shape, self.mean_vector.size
        self._require(shape == (count, count), f"the matrix must be {count} x {count}, to suit the mean, not {shape}")

    def _apply(self, image: Array) -> Array:
        self._require(image.size == self.mean_vector.size, f"the matrix does not suit an image of {image.shape}")
        return np.reshape((image.ravel() - self.mean_vector.ravel()) @ self.transformation_matrix, image.shape)


@dataclass(eq=False)
class ConvertColor(ArrayTransform):
    """Reorders the channels, adds or drops alpha, or converts from or to gray, which has rank 2."""

    convert_mode: ConvertMode

    def _apply(self, image: Array) -> Array:
        source, target = self.convert_mode.name.removeprefix("COLOR_").split("2")
        pixels = with_channels(image)
        if pixels.ndim != 3 or pixels.shape[2] not in ((1,) if source == "GRAY" else (3, 4)):
            raise UnfitInput(f"an image of the shape {image.shape} is not {source}")
        planes = dict.fromkeys("RGB", pixels[..., 0])
        planes["A"] = np.full_like(planes["R"], 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max)
        if source != "GRAY":
            planes.update(zip(f"{source[:3]}A", np.moveaxis(pixels, -1, 0), strict=False))
        result = np.stack([planes[name] for name in ("RGB" if target == "GRAY" else target)], axis=-1)
        return tones.gray(result) if target == "GRAY" else result


@dataclass(eq=False)
class _ColorSpace(ArrayTransform):
    is_hwc: bool = False

    def _convert(self, image: Array, convert: Callable[..., list[Array]]) -> Array:
        axis = -1 if self.is_hwc else -3
        if image.ndim < 3 or image.shape[axis] != 3:
            raise TypeError(f"with is_hwc={self.is_hwc}, an image of the shape {image.shape} has not 3 channels")
        return np.stack(convert(*np.moveaxis(image.astype(np.float64), axis, 0)), axis)


class RgbToHsv(_ColorSpace):
    """Converts an image or a batch of floats in [0, 1] from RGB to HSV."""

    def _apply(self, image: Array) -> Array:
        return self._convert(image, tones.rgb_to_hsv)


class HsvToRgb(_ColorSpace):
    """Converts an image or a batch of floats in [0, 1] from HSV to RGB."""

    def _apply(self, image: Array) -> Array:
        return self._convert(image, tones.hsv_to_rgb)
