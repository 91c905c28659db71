"""A folder that has a folder of images for each class."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import arguments, config, folders, workers
from mscc.dataset.rows import Row, make_row
from mscc.dataset.runs import Failure, Run, Stopped, checked
from mscc.dataset.samplers import Population, within
from mscc.dataset.sources import Loader, MappableDataset


@dataclass
class _Index:
    classes: dict[str, int]
    paths: list[str]
    labels: list[int]


class ImageFolderDataset(MappableDataset):
    """Reads `dataset_dir/CLASS/FILE` as an "image" and an int32 "label". Classes are numbered in their names' order.

    The image is the file's bytes as uint8, or with `decode` uint8[height, width, 3].
    """

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: dict[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
        decrypt: Any = None,
    ) -> None:
        super().__init__(num_parallel_workers, sampler, num_samples, shuffle, num_shards, shard_id, cache)
        if not isinstance(extensions, list | tuple | None):
            raise TypeError(f'`extensions` must be a list, such as [".jpg"], not {type(extensions).__name__}')
        self.dataset_dir, self.column_names = folders.checked_folder(dataset_dir), ["image", "label"]
        self.extensions, self.class_indexing = list(extensions or ()), dict(class_indexing or {})
        self.decode = arguments.flag("decode", decode)
        self.decrypt = None if decrypt is None else arguments.function("decrypt", decrypt)

    def _is_wanted(self, name: str) -> bool:
        return not self.extensions or os.path.splitext(name)[1] in self.extensions

    @functools.cached_property
    def _index(self) -> _Index:
        root = self.dataset_dir
        names = folders.listing(root)[0]
        index = _Index(self.class_indexing or {name: label for label, name in enumerate(names)}, [], [])
        left_out: list[str] = []
        nested: list[str] = []
        for name in filter(index.classes.__contains__, names):
            inner, files = folders.listing(folder := os.path.join(root, name))
            nested += [os.path.join(folder, each) for each in inner if self._is_wanted(each) or not files]
            for file in files:
                (index.paths if self._is_wanted(file) else left_out).append(os.path.join(folder, file))
            index.labels += [index.classes[name]] * (len(index.paths) - len(index.labels))
        if nested and not (self.extensions and index.paths):
            raise RuntimeError(
                f"{root} must hold a folder of images for each class, but there are folders within those: "
                f"{folders.some_of(nested)}; perhaps `dataset_dir` should be {os.path.dirname(nested[0])}"
            )
        if not index.paths:
            raise RuntimeError(f"{root} has no images: {self._why_empty(names, left_out)}")
        folded = {extension.lower() for extension in self.extensions}
        if near := [path for path in left_out if os.path.splitext(path)[1].lower() in folded]:
            log.warning("`extensions` is case-sensitive, so %s leaves out %s", self.extensions, folders.some_of(near))
        if lacking := [name for name in index.classes if name not in names]:
            log.warning("%s has no folder for %s of `class_indexing`", root, folders.some_of(lacking))
        return index

    def _why_empty(self, names: list[str], left_out: list[str]) -> str:
        if left_out:
            found = sorted({os.path.splitext(path)[1] for path in left_out})
            return f"`extensions` is {self.extensions}, and is case-sensitive, but the files have {found}"
        if names and self.class_indexing and not self.class_indexing.keys() & set(names):
            return f"`class_indexing` names none of its folders, {folders.some_of(names)}"
        if names:
            return f"its folders {folders.some_of(names)} are empty"
        return "it needs a folder for each class; " + folders.advice(self.dataset_dir, self._is_wanted)

    def _population(self, seed: int | None = None) -> Population:
        return Population(len(self._index.paths), seed, self._index.labels)

    def _loader(self, run: Run) -> Loader:
        index = self._index
        decode = importlib.import_module("mscc.dataset.vision").Decode() if self.decode else None

        def load(at: int) -> Row | Failure:
            if run.is_stopped:
                raise Stopped
            path = index.paths[at]
            try:
                if self.decrypt is None:
                    image = np.fromfile(path, np.uint8)
                else:
                    image = np.frombuffer(self.decrypt(path), np.uint8).copy()
                return make_row(
                    [image if decode is None else decode(image), np.array(index.labels[at], np.int32)], path
                )
            except Exception as error:
                return Failure(f"cannot read the image {path}", error)

        count = 1 if self.decrypt else self.num_parallel_workers or config.get_num_parallel_workers()
        mapper = workers.on_threads_if_large(run, load, count, workers.ROWS_PER_MESSAGE)
        return lambda indices, number: map(checked, mapper(within(indices, len(index.paths))))

    def num_classes(self) -> int:
        return len(self._index.classes)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._index.classes)
