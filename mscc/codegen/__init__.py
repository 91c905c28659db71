"""Emits the loop IR as C++ or CUDA. Python prints the functions, and `templates/` lays out the files around them."""

from mscc.codegen.package import ExtraLevel, PackageEntry, PackageOptions, PackageTarget, package_files
from mscc.codegen.source import Source, hosted_source
from mscc.data_files import data_directory

__all__ = [
    "ExtraLevel",
    "PackageEntry",
    "PackageOptions",
    "PackageTarget",
    "Source",
    "data_directory",
    "hosted_source",
    "package_files",
]
