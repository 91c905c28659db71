"""MNIST, CIFAR and their kin, whose few files hold all the images. They are read whole, at first use."""

from __future__ import annotations

import functools
import gzip
import math
import os
import re
import zlib
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import folders
from mscc.dataset.rows import Row
from mscc.dataset.samplers import Population
from mscc.dataset.sources import MappableDataset
from mscc.ir.dtypes import Array

_IDX_NAME = re.compile(r"(.*)(train|t10k)[-_.](images[-_.]idx3|labels[-_.]idx1)[-_.]ubyte(\.gz)?", re.IGNORECASE)
_CIFAR_SHAPE = (3, 32, 32)


class _PackedImages(MappableDataset):
    # The names of the columns after "image".
    _label_columns: tuple[str, ...] = ("label",)

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__(num_parallel_workers, sampler, num_samples, shuffle, num_shards, shard_id, cache)
        if usage not in (None, "train", "test", "all"):
            raise ValueError(f'`usage` must be "train", "test" or "all", but is {usage!r}')
        self.dataset_dir, self.usage = folders.checked_folder(dataset_dir), usage or "all"
        self.column_names = ["image", *self._label_columns]

    def _read(self) -> list[tuple[Array, Array]]:
        """Returns the images of each file, and their labels with a column for each kind."""
        raise NotImplementedError

    def _warn_of_copies(self, paths: list[str], usual: str) -> None:
        """Takes the pattern of the usual names. Beside those, another is likely a second download."""
        others = [path for path in paths if not re.fullmatch(usual, os.path.basename(path))]
        if 0 < len(others) < len(paths):
            log.warning("the dataset also has the rows of %s; if that is a copy, remove it", folders.some_of(others))

    @functools.cached_property
    def _arrays(self) -> tuple[Array, Array]:
        images, labels = zip(*self._read(), strict=True)
        return images[0] if len(images) == 1 else np.concatenate(images), np.concatenate(labels).astype(np.uint32)

    def _population(self, seed: int | None = None) -> Population:
        return Population(len(self._arrays[0]), seed, self._arrays[1][:, 0])

    def _row(self, index: int) -> Row:
        images, labels = self._arrays
        return Row([images[index].copy(), *map(np.array, labels[index])])


def _read_idx(path: str, rank: int) -> Array:
    data = folders.read_file(path)
    if data.startswith(b"\x1f\x8b"):  # Browsers unpack and rename independently, so the suffix tells nothing.
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise RuntimeError(f"{path} is truncated or damaged ({error}); download it again") from None
    start = 4 + 4 * rank
    if len(data) < start or data[:4] != bytes([0, 0, 8, rank]):
        raise RuntimeError(f"{path} is damaged: it has {len(data)} bytes, and starts with {data[:16]!r}, no IDX header")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if len(data) != (size := start + math.prod(shape)):
        problem = "truncated" if len(data) < size else "damaged"
        raise RuntimeError(f"{path} is {problem}: its header promises {size} bytes, but it has {len(data)}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


class MnistDataset(_PackedImages):
    """Reads IDX files, plain or gzipped, as a uint8[28, 28, 1] "image" and a uint32 "label". Test rows come first."""

    def _match(self, name: str) -> re.Match[str] | None:
        found = _IDX_NAME.fullmatch(name)
        return found if found and self.usage in ("all", "train" if found[2].lower() == "train" else "test") else None

    def _read(self) -> list[tuple[Array, Array]]:
        folder = self.dataset_dir
        pairs: dict[str, dict[str, str]] = {}
        # A plain file sorts before its archive, and is preferred.
        for found in filter(None, map(self._match, folders.listing(folder)[1])):
            pairs.setdefault(found[1] + found[2], {}).setdefault(found[3][:6].lower(), os.path.join(folder, found[0]))
        if not pairs:
            example = "t10k" if self.usage == "test" else "train"
            advice = folders.advice(folder, lambda name: self._match(name) is not None)
            raise RuntimeError(f"{folder} has no file like {example}-images-idx3-ubyte; {advice}")
        parts = []
        for stem, paths in pairs.items():
            for kind, name in (("images", f"{stem}-images-idx3-ubyte"), ("labels", f"{stem}-labels-idx1-ubyte")):
                if kind not in paths:
                    raise RuntimeError(f"{os.path.join(folder, name)} is missing; it goes with {min(paths.values())}")
            images, labels = _read_idx(paths["images"], 3), _read_idx(paths["labels"], 1)
            if len(images) != len(labels):
                raise RuntimeError(
                    f"{paths['images']} has {len(images)} images, but {paths['labels']} has {len(labels)} labels"
                )
            parts.append((images[..., None], labels[:, None]))
        self._warn_of_copies([paths["images"] for paths in pairs.values()], r"(train|t10k).*")
        return parts


class FashionMnistDataset(MnistDataset):
    """Reads Fashion-MNIST, whose files are laid out as MNIST's."""


class KMnistDataset(MnistDataset):
    """Reads Kuzushiji-MNIST, whose files are laid out as MNIST's."""


class _Cifar(_PackedImages):
    # How many values each label has, and how the training and the test files are named.
    _classes: tuple[int, ...]
    _names: dict[str, str]

    def _is_wanted(self, name: str, suffix: str = ".bin") -> bool:
        stems = [stem for usage, stem in self._names.items() if self.usage in ("all", usage)]
        return name.endswith(suffix) and any(stem in name for stem in stems)

    def _read(self) -> list[tuple[Array, Array]]:
        folder = self.dataset_dir
        files = folders.listing(folder)[1]
        if not (names := list(filter(self._is_wanted, files))):
            advice = folders.advice(folder, self._is_wanted)
            if any("." not in name and self._is_wanted(name, "") for name in files):
                advice = "it holds CIFAR's Python version, so download the binary version instead"
            stem = self._names["test" if self.usage == "test" else "train"]
            raise RuntimeError(f"{folder} has no file like {stem}*.bin; {advice}")
        numbers = {int(found[1]) for name in names if (found := re.fullmatch(r"data_batch_([1-5])\.bin", name))}
        if len(numbers) > 1 and (lacking := [f"data_batch_{each}.bin" for each in range(1, 6) if each not in numbers]):
            log.warning("%s lacks %s, so the dataset has only a part of CIFAR-10", folder, ", ".join(lacking))
        paths = [os.path.join(folder, name) for name in names]
        self._warn_of_copies(paths, r"(data_batch_\d+|test_batch|train|test)\.bin")
        return list(map(self._read_records, paths))

    def _read_records(self, path: str) -> tuple[Array, Array]:
        data, kinds = folders.read_file(path), len(self._classes)
        size = kinds + math.prod(_CIFAR_SHAPE)
        if not data or len(data) % size:
            raise RuntimeError(f"{path} is truncated or damaged: its {len(data)} bytes are not records of {size} each")
        records = np.frombuffer(data, np.uint8).reshape(-1, size)
        if (wrong := np.flatnonzero((records[:, :kinds] >= self._classes).any(axis=1))).size:
            raise RuntimeError(f"{path} is damaged: record {wrong[0]} has the label {records[wrong[0], :kinds]}")
        return records[:, kinds:].reshape(-1, *_CIFAR_SHAPE).transpose(0, 2, 3, 1), records[:, :kinds]


class Cifar10Dataset(_Cifar):
    """Reads CIFAR-10's binary version, as a uint8[32, 32, 3] "image" and a uint32 "label"."""

    _classes = (10,)
    _names = {"train": "data_batch", "test": "test_batch"}  # noqa: RUF012


class Cifar100Dataset(_Cifar):
    """Reads CIFAR-100's binary version, as a uint8[32, 32, 3] "image", a "coarse_label" and a "fine_label"."""

    _label_columns, _classes = ("coarse_label", "fine_label"), (20, 100)
    _names = {"train": "train", "test": "test"}  # noqa: RUF012
