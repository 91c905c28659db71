"""The `mindspore` modules. Each has the names of mscc's module at its path, and all that MindSpore has there."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import mscc
from mscc.compat import api_table
from mscc.compat.resolution import (
    MISSING,
    at_same_path,
    is_public,
    listed_as,
    public_names,
    public_submodules,
    real_object,
)
from mscc.names import Placeholder, is_feature_test, missing_name, refuse_import


def _is_module(path: str) -> bool:
    return is_public(path) or api_table.is_module(path)


def _submodules(package: str) -> list[str]:
    return [*public_submodules(package), *api_table.submodules(package)]


def _find(module: str, name: str) -> Any:
    """Returns mscc's object, a module or a placeholder; or MISSING, if MindSpore has no such name either."""
    if (is_public(module) or name == "__version__") and (thing := at_same_path(module, name)) is not MISSING:
        return thing
    if name.startswith("__"):
        return MISSING
    if is_public(path := f"{module}.{name}"):
        return importlib.import_module(path)
    listed = listed_as(module)
    if (definition := api_table.definition_of(listed, name)) is None:
        return importlib.import_module(path) if _is_module(path) else MISSING
    if definition.kind == "module":
        return importlib.import_module(definition.detail)
    if (thing := real_object(definition, listed)) is not MISSING:
        return thing
    return mscc._load("compat.placeholders").placeholder_for(definition)


class _Alias(ModuleType):
    """Is a module of its own, since importing `mindspore.common.tensor` would otherwise replace `mscc.tensor`."""

    def __getattr__(self, name: str) -> Any:
        module = self.__name__
        if name == "__all__":
            own = public_names(module) if is_public(module) else ()
            return list(dict.fromkeys((*own, *api_table.exported_names(listed_as(module)))))
        thing = _find(module, name)
        if thing is MISSING:
            raise missing_name(module, name, lambda: [*dir(self), *_submodules(module)])
        if not isinstance(thing, Placeholder):
            vars(self)[name] = thing
        elif is_feature_test(sys._getframe().f_back, name):
            raise AttributeError(f"mscc does not offer `{module}.{name}`")
        return thing

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a submodule must not replace the function of its name, such as `mindspore.common.mutable`.
        path = f"{self.__name__}.{name}"
        is_import = isinstance(value, _Alias) and value.__name__ == path and not is_public(path)
        if not (is_import and api_table.definition_of(self.__name__, name)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        """Lists only what mscc offers."""
        return [name for name in self.__all__ if not isinstance(getattr(self, name), Placeholder)]


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if fullname.partition(".")[0] != "mindspore":
            return None
        if _is_module(fullname):
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        refuse_import(fullname, _submodules(fullname.rpartition(".")[0]))
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Lets `importlib.metadata.version("mindspore")` agree with `mindspore.__version__`."""
        if (getattr(context, "name", None) or "").lower() != "mindspore":
            return []
        return [importlib.import_module("mscc.compat.distribution").Distribution()]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__file__"] = None


def install() -> None:
    """From now on, `import mindspore` gives mscc, even where MindSpore is installed."""
    if "mindspore" in sys.modules and not isinstance(sys.modules["mindspore"], _Alias):
        raise RuntimeError(
            "MindSpore itself is already imported; call mscc.compat.install() before any `import mindspore`"
        )
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
