"""The `mindspore` modules, each of which shows the names of one or more mscc modules."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import re
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from mscc.names import missing_name, refuse_import

# MindSpore offers one name under many paths, and programs use them all.
_SOURCES = {
    r"": ("mscc.compat.version", "mscc.compat.strict", "mscc"),
    r"\.version": ("mscc.compat.version",),
    r"\.(context|dtype|numpy|amp|log)": (r"mscc.\1",),
    r"\.communication(\.management)?": ("mscc.communication",),
    r"\.parallel(\._utils)?": ("mscc.compat.parallel",),
    r"\.(mint(\.(linalg|special|nn(\.functional)?))?)": (r"mscc.\1",),
    r"\.train(\.(serialization|callback|metrics|model|summary|dataset_helper))?": (
        "mscc.compat.training",
        "mscc.train",
    ),
    r"\.(boost(\.grad_accumulation)?|nn\.metrics)": (r"mscc.\1",),
    r"\.(scipy(\.linalg)?)": (r"mscc.\1",),
    r"\.common\.dtype": ("mscc.dtype",),
    r"\.common\.initializer": ("mscc.common.initializer",),
    r"\.common\.api": ("mscc", "mscc.compat.internals"),
    r"\.common(\.(tensor|parameter|mutable|seed|generator|symbol|jit_config|recompute))?": ("mscc", "mscc.dtype"),
    r"\.nn(\.(cell|layer|optim|loss|wrap|grad|utils|dynamic_lr|learning_rate_schedule)"
    r"(\.(basic|container|activation|normalization|embedding|conv|pooling|rnns|rnn_cells|transformer|loss|loss_scale"
    r"|adam|momentum|sgd|rmsprop|lamb|optimizer|cell_wrapper|grad_reducer|cell_grad))?)?": (
        "mscc.compat.internals",
        "mscc.nn",
    ),
    r"\.(dataset(\.(config|transforms|text|vision|audio))?)(\.(engine(\.datasets)?|transforms|utils))?": (r"mscc.\1",),
    r"\.utils(\.dlpack)?": ("mscc.compat.dlpack",),
    r"\.train\.(amp|loss_scale_manager)": ("mscc.amp",),
    r"\.(experimental(\.optim(\.(lr_scheduler|optimizer))?)?)": (r"mscc.\1",),
    r"\.ops(\.(operations|functional|function|composite|primitive|auto_generate)"
    r"(\.(_?\w+_(ops|func)|base|grad(\.grad_func)?))?)?": (
        "mscc.compat.strict",
        "mscc.ops",
    ),
}


def _sources_of(name: str) -> list[str]:
    for pattern, sources in _SOURCES.items():
        if found := re.fullmatch(f"mindspore{pattern}", name):
            return [found.expand(source) for source in sources]
    return []


def _submodules_of(name: str) -> list[str]:
    return [word for word in re.findall(r"\w+", " ".join(_SOURCES)) if _sources_of(f"{name}.{word}")]


def _names_of(module: ModuleType) -> list[str]:
    return getattr(module, "__all__", None) or dir(module)


class _Alias(ModuleType):
    """Is a module of its own, since importing `mindspore.common.tensor` would otherwise replace `mscc.tensor`."""

    def __getattr__(self, name: str) -> Any:
        sources = [importlib.import_module(source) for source in _sources_of(self.__name__)]
        if name == "__all__":
            return [each for source in sources for each in _names_of(source) if not each.startswith("_")]
        holder = next((source for source in sources if name in _names_of(source)), sources[-1])
        is_plain = hasattr(holder, name) and not isinstance(getattr(holder, name), ModuleType)
        if not is_plain and _sources_of(f"{self.__name__}.{name}"):
            return importlib.import_module(f"{self.__name__}.{name}")
        if not hasattr(holder, name):
            raise missing_name(self.__name__, name, lambda: [*self.__all__, *_submodules_of(self.__name__)])
        value = getattr(holder, name)
        if not name.startswith("__"):
            setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return list(self.__all__)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if _sources_of(fullname):
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        if fullname.startswith("mindspore."):
            refuse_import(fullname, _submodules_of(fullname.rpartition(".")[0]))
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
