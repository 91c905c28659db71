"""The sources whose rows are random, for trying a pipeline without data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.randomness import current_seed, or_entropy
from mscc.dataset.rows import Row
from mscc.dataset.samplers import Population
from mscc.dataset.schemas import Schema
from mscc.dataset.sources import MappableDataset

# The bounds for what a schema leaves open.
_MOST_ROWS, _LARGEST_SIZE = 1024, 32


class RandomDataset(MappableDataset):
    """Has rows of random numbers with a schema's types and shapes. Floats lie in [0, 1)."""

    def __init__(
        self,
        total_rows: int | None = None,
        schema: Schema | str | None = None,
        columns_list: list[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        cache: None = None,
        shuffle: bool | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        arguments.flag("shuffle", shuffle)  # The rows are in a random order as they are.
        super().__init__(num_parallel_workers, None, num_samples, False, num_shards, shard_id, cache)
        self.schema = schema if isinstance(schema, Schema) else Schema(schema)
        self._columns = dict(self.schema.columns) or {"c0": (np.dtype(np.uint8), None)}
        self.column_names = arguments.column_names("columns_list", columns_list) or list(self._columns)
        arguments.positions("columns_list", self.column_names, list(self._columns))
        self._seed = or_entropy(current_seed())
        rows = arguments.optional_integer("total_rows", total_rows, 0) or self.schema.num_rows or num_samples
        self.total_rows = rows or int(np.random.default_rng(self._seed).integers(_MOST_ROWS)) + 1

    def _population(self, seed: int | None = None) -> Population:
        return Population(self.total_rows, seed)

    def _row(self, index: int) -> Row:
        generator, row = np.random.default_rng([self._seed, index]), Row()
        for dtype, declared in map(self._columns.__getitem__, self.column_names):
            shape = [size if size >= 0 else int(generator.integers(_LARGEST_SIZE)) + 1 for size in declared or [-1]]
            words = generator.integers(2**64, size=math.prod(shape), dtype=np.uint64).reshape(shape)
            # Every float type holds these fractions exactly.
            values = words % 256 / 256 if dtype.kind in "fV" else words % 2 if dtype.kind == "b" else words
            row.append(values.astype(dtype))
        return row


class FakeImageDataset(MappableDataset):
    """Has random uint8 images, with uint32 labels. They depend only on `base_seed`."""

    def __init__(
        self,
        num_images: int = 1000,
        image_size: Sequence[int] = (224, 224, 3),
        num_classes: int = 10,
        base_seed: int = 0,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__(num_parallel_workers, sampler, num_samples, shuffle, num_shards, shard_id, cache)
        self.column_names, self.base_seed = ["image", "label"], arguments.integer("base_seed", base_seed, 0)
        self.image_size = [arguments.integer("image_size", size, 1) for size in image_size]
        classes, count = (
            arguments.integer("num_classes", num_classes, 1),
            arguments.integer("num_images", num_images, 1),
        )
        self._labels = np.random.default_rng(base_seed).integers(classes, size=count).tolist()

    def _population(self, seed: int | None = None) -> Population:
        return Population(len(self._labels), seed, self._labels)

    def _row(self, index: int) -> Row:
        image = np.random.default_rng([self.base_seed, 1, index]).integers(256, size=self.image_size, dtype=np.uint8)
        return Row([image, np.array(self._labels[index], np.uint32)])
