"""Applies identical code folding: kernels and callees become one function if they differ only in names.

void dense_add(const float* bias_0, float* y) {...}       void dense_add(const float* bias_0, float* y) {...}
void dense_add_2(const float* bias_1, float* y) {...}
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, cast

from mscc.ir import Polynomial
from mscc.loops.host import Try
from mscc.loops.ir import LEAF_TYPES, SEQUENCES, Comment, Const, Field, Node, Procedure, Var
from mscc.loops.module import Module

# A callee is a kernel, or the number of a driver.
Callee: TypeAlias = Procedure | int


def type_of(var: Var) -> Hashable:
    return var.dtype, var.lanes, var.length, var.pointer, var.record


class Folding:
    """Finds, for each function of a module, the one that is emitted in its place."""

    def __init__(self, module: Module) -> None:
        self.module = module
        # An entry keeps a function of its own name.
        self._representatives: dict[Callee, Any] = {number: number for number in range(module.entry_count)}
        self._by_key: dict[Hashable, Callee] = {}
        self.kernels = [kernel for kernel in module.kernels if self.representative(kernel) is kernel]
        self.drivers = {n: driver for n, driver in enumerate(module.drivers) if self.representative(n) == n}

    def representative(self, function: Callee) -> Any:
        if function not in self._representatives:
            self._representatives[function] = function  # A recursive call finds this.
            self._representatives[function] = self._by_key.setdefault(self._function_key(function), function)
        return self._representatives[function]

    def key(self, item: Any, abstract: Callable[[Any], Hashable]) -> Hashable:
        """Return a key that is equal for equal code, apart from comments. `abstract` gives the key of a variable."""

        def key(item: Any) -> Hashable:
            leaf: Hashable = item
            if type(item) in LEAF_TYPES:
                return leaf
            if isinstance(item, Var):
                return (key(item.owner), item.name) if isinstance(item, Field) else abstract(item)
            if isinstance(item, SEQUENCES):
                return tuple([key(part) for part in item if not isinstance(part, Comment)])
            if isinstance(item, Polynomial):
                return Polynomial, *[(factor, *map(key, monomial)) for monomial, factor in item.terms]
            if isinstance(item, Const):
                return repr(item.value), item.dtype  # Comparing the values would equate 0.0 with -0.0.
            if isinstance(item, Node):
                fields = vars(item)
                if isinstance(item, Try):
                    callee = self.representative(item.function) if isinstance(item.function, int) else item.function
                    fields = fields | {"function": callee, "location": item.location if item.cites else None}
                return type(item), *map(key, fields.values())
            if isinstance(item, Procedure):
                return cast("Callee", self.representative(item))
            return leaf

        return key(item)

    def _function_key(self, function: Callee) -> Hashable:
        module, keys = self.module, dict[Var, Hashable]()

        def abstract(var: Var) -> Hashable:
            if var not in keys:
                is_global = var in module.constants or var in module.gpu_constants
                keys[var] = var if is_global else (len(keys), type_of(var), var.mutable)
            return keys[var]

        if isinstance(function, Procedure):
            kind = [function.inline, function.on_gpu, function.is_part, function.is_ordered]
            return self.key([kind, function.params, function.body], abstract)
        driver = module.drivers[function]
        sizes = [(each.arena_bytes, each.slot_count) for each in (driver.storage, driver.gpu_storage) if each]
        frame = [
            sizes,
            driver.storage.log_bytes,
            driver.team,
            driver.shares_arena,
            driver.arrays,
            driver.updated_weights,
        ]
        return self.key([driver.params, frame, driver.pointers(), driver.body], abstract)
