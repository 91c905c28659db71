"""Decodes, encodes, reads and writes image files, through Pillow."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Limits, UnfitInput, check_arguments
from mscc.dataset.vision.base import Image, ImageTransform, with_channels
from mscc.dataset.vision.enums import ImageReadMode
from mscc.dataset.vision.pil import pillow
from mscc.ir.dtypes import Array

# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_Name = str | os.PathLike[str]
_Quality = Annotated[int, Limits(1, 100)]
_Compression = Annotated[int, Limits(0, 9)]


def encoded_bytes(data: Any) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if isinstance(data, np.ndarray):
        if data.dtype.kind in "SO" and data.size == 1 and isinstance(data.item(), bytes):
            # `item` drops the zeros that end a fixed-width string.
            return data.tobytes() if data.dtype.kind == "S" else bytes(data.item())
        if data.ndim == 1 and data.dtype.kind in "iu" and data.itemsize == 1:
            return data.tobytes()
    given = f"{data.dtype} of the shape {data.shape}" if isinstance(data, np.ndarray) else f"a {type(data).__name__}"
    advice = "; it may be decoded already" if is_pil(data) or getattr(data, "ndim", 0) > 1 else ""
    raise TypeError(f"an encoded image is bytes or a vector of uint8, not {given}{advice}")


def _load(data: bytes, *, as_gray: bool = False) -> Image:
    module = pillow()
    try:
        image = module.open(io.BytesIO(data), formats=_FORMATS)
        if as_gray:
            image.draft("L", None)  # A JPEG holds its gray levels as they are.
        image.load()
    except module.UnidentifiedImageError:
        start = f"start with {data[:8]!r}" if data else "are empty"
        raise UnfitInput(f"the {len(data)} bytes {start}, and are no image in {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, module.DecompressionBombError) as error:
        raise UnfitInput(f"the image of {len(data)} bytes is damaged: {error}") from error
    return image


def _is_deep(image: Image) -> bool:
    return bool(image.mode.startswith("I"))


def _convert(image: Image, mode: str) -> Image:
    """Drops alpha, and keeps the upper byte of 16 bits, where Pillow would clip."""
    if _is_deep(image):
        image = pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and image.format == "JPEG" and "adobe" not in image.info:
        image = pillow("ImageChops").invert(image)  # Pillow takes the inks of every JPEG for inverted, as Adobe's are.
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def decode(data: bytes) -> Image:
    return _convert(_load(data), "RGB")


@dataclass(eq=False)
class Decode(ImageTransform):
    """Turns a file's bytes into RGB, as uint8 of [height, width, 3] or a PIL image. It ignores the EXIF orientation."""

    to_pil: bool = False

    def _take(self, image: Any) -> Any:
        return encoded_bytes(image)

    def _apply(self, data: bytes) -> Image:
        if not self.to_pil:
            return np.array(decode(data))
        try:
            return decode(data)
        except UnfitInput as error:
            raise ValueError(f"Decode: {error}") from error.__cause__


def read_file(filename: _Name) -> Array:
    """Returns a file's bytes as a vector of uint8."""
    check_arguments(read_file, locals())
    try:
        return np.frombuffer(bytearray(Path(filename).read_bytes()), np.uint8)
    except OSError as error:
        raise RuntimeError(f"cannot read {filename}: {error.strerror}") from error


def read_image(filename: _Name, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """Returns an array of [height, width, 1 or 3]. Every mode but `UNCHANGED` follows the EXIF orientation."""
    check_arguments(read_image, locals())
    try:
        image = _load(read_file(filename).tobytes(), as_gray=mode == ImageReadMode.GRAYSCALE)
    except UnfitInput as error:
        raise RuntimeError(f"cannot read {filename}: {error}") from error.__cause__
    if mode != ImageReadMode.UNCHANGED:
        image = pillow("ImageOps").exif_transpose(_convert(image, "RGB" if mode == ImageReadMode.COLOR else "L"))
    elif _is_deep(image):
        return with_channels(np.array(image, np.int32 if image.format == "TIFF" and image.mode == "I" else np.uint16))
    elif image.mode != "F":
        image = _convert(image, "L" if image.mode in ("1", "L") else "RGB")
    return with_channels(np.array(image))


def _encode(image: Any, **options: Any) -> Array:
    if not hasattr(image, "__array__"):
        raise TypeError(f"the image must be a NumPy array or a Tensor, not a {type(image).__name__}")
    pixels = with_channels(np.asarray(image))
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3):
        raise RuntimeError(f"an image to encode is uint8 of [height, width, 1 or 3], not {pixels.dtype} {pixels.shape}")
    stream = io.BytesIO()
    pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stream, **options)
    return np.frombuffer(bytearray(stream.getvalue()), np.uint8)


def encode_jpeg(image: Any, quality: _Quality = 75) -> Array:
    """Returns the bytes of a JPEG file, as a vector of uint8."""
    check_arguments(encode_jpeg, locals())
    return _encode(image, format="JPEG", quality=int(quality))


def encode_png(image: Any, compression_level: _Compression = 6) -> Array:
    """Returns the bytes of a PNG file, as a vector of uint8."""
    check_arguments(encode_png, locals())
    return _encode(image, format="PNG", compress_level=int(compression_level))


def write_file(filename: _Name, data: Any) -> None:
    """Writes a vector of uint8 to a file."""
    check_arguments(write_file, locals())
    data = np.asarray(data)
    if data.dtype != np.uint8 or data.ndim != 1:
        raise RuntimeError(f"the data to write is a vector of uint8, not {data.dtype} of the shape {data.shape}")
    try:
        Path(filename).write_bytes(data.tobytes())
    except OSError as error:
        raise RuntimeError(f"cannot write {filename}: {error.strerror}") from error


def write_jpeg(filename: _Name, image: Any, quality: _Quality = 75) -> None:
    """Writes an image of uint8, gray or RGB, as a JPEG file."""
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: _Name, image: Any, compression_level: _Compression = 6) -> None:
    """Writes an image of uint8, gray or RGB, as a PNG file."""
    write_file(filename, encode_png(image, compression_level))
