"""The errors for what mscc lacks. Each suggests the nearest names that it has, or what to do instead."""

from __future__ import annotations

import functools
import importlib
import opcode
import sys
from collections import UserString
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any

_Known = Iterable[str] | Callable[[], Iterable[str]]
PUBLIC_MODULES = (
    "mscc",
    "mscc.ops",
    "mscc.nn",
    "mscc.nn.probability.distribution",
    "mscc.mint",
    "mscc.mint.nn",
    "mscc.mint.nn.functional",
    "mscc.mint.linalg",
    "mscc.mint.special",
    "mscc.mint.optim",
    "mscc.numpy",
    "mscc.numpy.fft",
    "mscc.scipy.fft",
    "mscc.scipy.linalg",
    "mscc.onnx",
    "mscc.common.initializer",
    "mscc.amp",
    "mscc.train",
    "mscc.boost",
    "mscc.boost.grad_accumulation",
    "mscc.dataset",
    "mscc.dataset.config",
    "mscc.dataset.transforms",
    "mscc.dataset.vision",
    "mscc.dataset.audio",
    "mscc.dataset.text",
    "mscc.experimental.optim",
    "mscc.experimental.optim.lr_scheduler",
    "mscc.dtype",
    "mscc.context",
    "mscc.communication",
    "mscc.log",
    "mscc.compat",
    "mscc.graphs",
)
_LEAST_LIKENESS = 0.5


def _hint(name: str, known: _Known) -> str:
    import difflib

    spellings: dict[str, list[str]] = {}
    for each in sorted(set(known() if callable(known) else known)):
        if not each.startswith("_") and each != name:
            spellings.setdefault(each.lower(), []).append(each)
    close = difflib.get_close_matches(name.lower(), spellings, cutoff=_LEAST_LIKENESS)
    nearest = [each for folded in close for each in spellings[folded]]
    return f"; the nearest names are {', '.join(nearest)}" if nearest else ""


def _elsewhere(name: str) -> str:
    places = []
    for path in () if name.startswith("_") else PUBLIC_MODULES:
        if name in getattr(importlib.import_module(path), "__all__", ()):
            places.append(f"{path}.{name}")
    return f"; see {' or '.join(places)}" if places else ""


class _Message(UserString):
    """Builds its text only when it is read, since most of these errors just answer `hasattr`."""

    def __init__(self, text: str | Callable[[], str]) -> None:
        self._text = text

    @functools.cached_property
    def data(self) -> str:  # type: ignore[override]
        return self._text() if callable(self._text) else self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.data,)


def _unlisted(start: str, name: str, known: _Known) -> _Message:
    return _Message(lambda: f"{start}{_hint(name, known)}{_elsewhere(name)}")


def missing_name(module: str, name: str, known: _Known) -> Exception:
    """Returns what a module's `__getattr__` raises for a name that it lacks."""
    lacks = f"{module} has no `{name}`" if module.startswith("mscc") else f"mscc does not offer `{module}.{name}`"
    message = _unlisted(lacks, name, known)
    asker = sys._getframe(1).f_back
    # `from module import name` would replace an AttributeError by an error of its own, without the hint.
    is_import = asker is not None and opcode.opname[asker.f_code.co_code[asker.f_lasti]] == "IMPORT_FROM"
    if is_import and f"{module}.{name}" not in sys.modules:
        return ImportError(str(message), name=module)
    return AttributeError(message, name=name)


def explains_missing_names(namespace: dict[str, Any]) -> Callable[[str], Any]:
    """Returns the `__getattr__` for a module whose `globals()` hold all that it has."""

    def explain(name: str) -> Any:
        raise missing_name(namespace["__name__"], name, namespace.get("__all__", namespace))

    return explain


def missing_attribute(thing: object, name: str) -> AttributeError:
    """Returns what an object's `__getattr__` raises for a name that it lacks."""
    kind = type(thing)
    lacks = f"'{kind.__name__}' object has no attribute '{name}'"
    return AttributeError(_unlisted(lacks, name, lambda: dir(kind)), name=name)


class Placeholder:
    """Stands, under the `mindspore` alias, for something that MindSpore has and mscc lacks."""

    def _refusal(self) -> NotImplementedError:
        raise NotImplementedError


def is_feature_test(frame: FrameType | None, name: str) -> bool:
    """Tells whether the frame is in `hasattr(module, "name")` or `getattr(module, "name", default)`.

    Code that spells a name out in this way has a fallback, so it is told the truth. Python hides from `__getattr__`
    who is asking, which leaves only the caller's bytecode to tell.
    """
    if frame is None or name not in frame.f_code.co_consts:
        return False
    import dis

    *earlier, asking = (each for each in dis.get_instructions(frame.f_code) if each.offset <= frame.f_lasti)
    if "CALL" in asking.opname:
        for each in reversed(earlier):
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval in ("getattr", "hasattr"):
                return (each.argval, asking.arg) in (("getattr", 3), ("hasattr", 2))
            if each.opname.startswith("CALL"):
                break
    return False


def is_pytorch_module(thing: object) -> bool:
    """Tells whether it is a `torch.nn.Module`, without importing PyTorch."""
    return any(kind.__name__ == "Module" and kind.__module__.startswith("torch.nn") for kind in type(thing).__mro__)


def pytorch_advice() -> str:
    """Returns the clause that tells how a PyTorch model gets into mscc."""
    return (
        'export the model with `torch.onnx.export(model, (example,), "model.onnx")`, and then use '
        '`mscc.onnx.load("model.onnx")` or `mscc compile model.onnx -o DIR`'
    )


def refuse_import(module: str, known: _Known) -> None:
    """Lets a finder fail an `import` with a hint. It returns if the question came from `importlib.util.find_spec`."""
    if sys._getframe(3).f_code.co_name == "_find_and_load_unlocked":
        hint = _hint(module.rpartition(".")[2], known)
        raise ModuleNotFoundError(f"No module named '{module}': mscc does not offer it{hint}", name=module)


class _LastFinder:
    """Sees only the modules that no other finder has found."""

    def __init__(self, submodules: Sequence[str]) -> None:
        self.submodules = submodules

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> None:
        if fullname.startswith("mscc."):
            import pkgutil

            below = (module.name for module in pkgutil.iter_modules(path))
            refuse_import(fullname, self.submodules if fullname.count(".") == 1 else below)


def explain_missing_submodules(public: Sequence[str]) -> None:
    sys.meta_path.append(_LastFinder(public))
