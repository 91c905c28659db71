"""Renders the loop IR through `templates/`. Python decides and spells expressions; the templates lay them out."""

from mscc.codegen.package import ExtraLevel, PackageEntry, PackageOptions, PackageTarget, package_files
from mscc.codegen.render import data_directory, hosted_source, runtime_source

__all__ = [
    "ExtraLevel",
    "PackageEntry",
    "PackageOptions",
    "PackageTarget",
    "data_directory",
    "hosted_source",
    "package_files",
    "runtime_source",
]
