"""The code of a `@jit` function, and all that Python needs to call it. It is plain data, which the cache can keep."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mscc.ir import Dim, DType, Entry, Weight
from mscc.primitives import Action
from mscc.toolchain import Platform
from mscc.toolchain.cache import is_cached
from mscc.toolchain.linking import Dependencies
from mscc.toolchain.memo import memoized

if TYPE_CHECKING:
    from mscc.loops.module import Argument, Module


class TensorSpec(NamedTuple):
    """Describes an input or an output. A run-time size has a name; without a shape, the sizes depend on data."""

    dtype: DType
    shape: tuple[int | str, ...] | None
    on_gpu: bool


class EffectSite(NamedTuple):
    action: Action
    operand_count: int


@dataclass(frozen=True)
class Generated:
    source: str
    is_cuda: bool
    dependencies: Dependencies
    dims: list[str]
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    weights: list[Weight]
    gpu_weights: set[Weight]
    # Their owners must report each change.
    watched_weights: set[Weight]
    sites: list[EffectSite]

    @property
    def files(self) -> dict[str, str]:
        return {"program.cu" if self.is_cuda else "program.cpp": self.source}


def generate(program: Entry | Module, target: Platform) -> Generated:
    """Generates the code of a staged entry, unless the cache has it, or of a module that is already lowered."""
    if not isinstance(program, Entry):
        return _describe(program)

    def lower() -> Generated:
        from mscc.toolchain.pipeline import lower_entries  # A warm start does without the back end's slow imports.

        return _describe(lower_entries([program], target).module)

    # Text from a memo cannot be split into parts that build side by side, so it serves only with its library.
    return memoized((program, target), lower, lambda old: is_cached(old.files, old.dependencies.added_to(target)))


def _describe(module: Module) -> Generated:
    from mscc.codegen import hosted_source

    driver = module.drivers[0]
    names: dict[Dim, str] = {dim.dim: f"dim{position}" for position, dim in enumerate(driver.dims)}

    def spec(argument: Argument) -> TensorSpec:
        sizes = (size if isinstance(size, int) else names.get(size, "?") for size in argument.shape or ())
        shape = None if argument.shape is None else tuple(sizes)
        return TensorSpec(argument.dtype, shape, argument.on_gpu)

    return Generated(
        source=hosted_source(module),
        is_cuda=module.is_cuda,
        dependencies=Dependencies.of(module),
        dims=list(names.values()),
        inputs=list(map(spec, driver.inputs)),
        outputs=list(map(spec, driver.outputs)),
        weights=list(module.weights),
        gpu_weights=module.gpu_weights,
        watched_weights=module.watched_weights,
        sites=[EffectSite(site.action, site.operand_count) for site in module.sites],
    )
