"""Sources of data, samplers, and the pipelines that prepare batches while a step runs."""

import importlib
from typing import TYPE_CHECKING

from mscc.dataset import config, transforms
from mscc.dataset.arranging import (
    ConcatDataset,
    ProjectDataset,
    RenameDataset,
    RepeatDataset,
    ShuffleDataset,
    SkipDataset,
    TakeDataset,
    ZipDataset,
)
from mscc.dataset.arranging import PartDataset as PartDataset
from mscc.dataset.arranging import zip_datasets as zip
from mscc.dataset.base import Dataset
from mscc.dataset.batching import BatchDataset, BatchInfo, BucketBatchByLengthDataset, PaddedBatchDataset
from mscc.dataset.generators import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from mscc.dataset.image_folder import ImageFolderDataset
from mscc.dataset.iterators import DictIterator, Iterator, TupleIterator
from mscc.dataset.mapping import FilterDataset, MapDataset
from mscc.dataset.packed_images import Cifar10Dataset, Cifar100Dataset, FashionMnistDataset, KMnistDataset, MnistDataset
from mscc.dataset.samplers import (
    BuiltinSampler,
    DistributedSampler,
    IterSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    Shuffle,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from mscc.dataset.schemas import Schema
from mscc.dataset.sources import MappableDataset, SourceDataset
from mscc.dataset.synthetic import FakeImageDataset, RandomDataset
from mscc.dataset.text_files import CSVDataset, TextFileDataset
from mscc.names import missing_name

__all__ = [
    "BatchDataset",
    "BatchInfo",
    "BucketBatchByLengthDataset",
    "BuiltinSampler",
    "CSVDataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "ConcatDataset",
    "Dataset",
    "DictIterator",
    "DistributedSampler",
    "FakeImageDataset",
    "FashionMnistDataset",
    "FilterDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "IterSampler",
    "Iterator",
    "KMnistDataset",
    "MapDataset",
    "MappableDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedBatchDataset",
    "PaddedDataset",
    "ProjectDataset",
    "RandomDataset",
    "RandomSampler",
    "RenameDataset",
    "RepeatDataset",
    "Sampler",
    "Schema",
    "SequentialSampler",
    "Shuffle",
    "ShuffleDataset",
    "SkipDataset",
    "SourceDataset",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TakeDataset",
    "TextFileDataset",
    "TupleIterator",
    "WeightedRandomSampler",
    "ZipDataset",
    "config",
    "transforms",
    "zip",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("audio", "text", "vision"):
            return importlib.import_module(f"{__name__}.{name}")
        raise missing_name(__name__, name, __all__)
