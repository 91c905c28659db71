"""Emits the loop IR as C++ or CUDA. Python prints the functions, and `templates/` lays out the files around them."""

from mscc.codegen.package import ExtraLevel, PackageEntry, PackageOptions, PackageTarget, package_files
from mscc.codegen.render import data_directory, runtime_source
from mscc.codegen.source import Source, hosted_source

__all__ = [
    "ExtraLevel",
    "PackageEntry",
    "PackageOptions",
    "PackageTarget",
    "Source",
    "data_directory",
    "hosted_source",
    "package_files",
    "runtime_source",
]
