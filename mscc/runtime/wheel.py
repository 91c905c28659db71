"""Lets `pip install` take a folder that mscc generated. The folder carries a copy of this file as its build backend.

It needs only the standard library, so an install downloads nothing but NumPy.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import subprocess
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).absolute().parent
_BUILD_INPUTS = (".cpp", ".cu", ".inc", "CMakeLists.txt", "pyproject.toml", "_wheel.py")


class _Project:
    def __init__(self) -> None:
        manifest = json.loads((_FOLDER / "manifest.json").read_bytes())
        self.name: str = manifest["name"]
        self.library = f"lib{self.name}.so"
        distribution, version = re.sub("_+", "_", self.name).rstrip("_").lower(), f"0+build{manifest['build_id']}"
        self.stem = f"{distribution}-{version}"
        self.metadata = f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\nRequires-Python: >=3.10\n"
        self.metadata += "Requires-Dist: numpy\n"
        headers = [path.relative_to(_FOLDER).as_posix() for path in sorted((_FOLDER / "include/mscc").rglob("*.h"))]
        self.sources: list[str] = [*manifest["files"], *headers]
        # The C++ quotes the user's Python, and an installed package runs without it.
        self.installed = [file for file in manifest["files"] if not file.endswith(_BUILD_INPUTS)]

    def built_library(self) -> bytes:
        """Return the library in the folder, or else one that CMake builds now."""
        if (library := self._library_in(_FOLDER)).exists():
            return library.read_bytes()
        with tempfile.TemporaryDirectory() as build:
            try:
                subprocess.run(["cmake", "-S", _FOLDER, "-B", build, "-DBUILD_SHARED_LIBS=ON"], check=True)
                subprocess.run(["cmake", "--build", build], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise SystemExit(f"{_FOLDER} has no {self.library}, and CMake could not build it: {error}") from None
            return self._library_in(Path(build)).read_bytes()

    def _library_in(self, folder: Path) -> Path:
        """On macOS, CMake names it `.dylib`."""
        usual = folder / self.library
        return usual if usual.exists() else usual.with_suffix(".dylib")


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    """Writes a wheel for any Python 3 on this platform, and returns its name."""
    project = _Project()
    tag, info = f"py3-none-{re.sub('[-.]', '_', sysconfig.get_platform())}", f"{project.stem}.dist-info"
    files = {f"{project.name}/{file}": (_FOLDER / file).read_bytes() for file in project.installed}
    files[f"{project.name}/{project.library}"] = project.built_library()
    files[f"{project.name}/py.typed"] = b""
    files[f"{info}/METADATA"] = project.metadata.encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: mscc\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = [
        f"{file},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b'=').decode()},{len(data)}\n"
        for file, data in files.items()
    ]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = Path(wheel_directory, f"{project.stem}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for file, data in files.items():
            member = zipfile.ZipInfo(file)
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    """Writes an archive of the sources, without the library, and returns its name."""
    project = _Project()
    path = Path(sdist_directory, f"{project.stem}.tar.gz")
    with tarfile.open(path, "w:gz", dereference=True) as archive, tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "PKG-INFO").write_text(project.metadata, encoding="utf-8")
        for source in (Path(scratch, "PKG-INFO"), *(_FOLDER / file for file in project.sources)):
            inside = source.relative_to(_FOLDER) if source.is_relative_to(_FOLDER) else source.name
            archive.add(source, f"{project.stem}/{inside}")
    return path.name
