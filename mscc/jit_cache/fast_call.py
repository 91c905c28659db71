"""This module writes the Python function through which a repeated call goes: identity checks, one native call, and the
results.

    def call(args):
        x0, = args
        if type(x0) is not c0: return MISS
        ...  # Begins its transaction.
        if epoch.count != 17 or c1['net'] is not c2: return MISS
        out = native(x0._data)
        ...

It never decides that a variant is wrong. When it cannot tell at once, the slow path looks more closely.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir.tree import is_sparse_class
from mscc.jit_cache.guard_code import Constants, guard_lines, miss_if
from mscc.staging.arguments import HELD_AS, Constant, NumberInput, SparseInput, Spec, StackedInput, TensorInput
from mscc.staging.objects.patterns import Dynamic, Fixed, Kind, Nested, Pattern
from mscc.staging.objects.stand_ins import StandIn, same_constant
from mscc.staging.values.packing import OwnCopy
from mscc.tensors import transactions
from mscc.tensors.context import settings
from mscc.tensors.memory import may_be_lent
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current, epoch
from mscc.tensors.traits import PLAIN

if TYPE_CHECKING:
    from mscc.jit_cache.variant import Variant

MISS = object()


class _TooComplex(Exception):
    pass


def fast_call(variant: Variant) -> Callable[[Sequence[Any]], Any]:
    staged = variant.staged
    changes = staged.stored_slots or staged.changed_inputs or staged.changed_containers
    has_epilogue = changes or staged.returns_containers or staged.returned_array is not None
    try:
        if staged.stage.calls_back:
            raise _TooComplex
        if has_epilogue or variant.depends_on_aliasing or variant.fixed_inputs or staged.arguments.items[1].items:
            raise _TooComplex
        if variant.program.binds_shared_memory:
            raise _TooComplex
        writer = _Writer(variant)
        source = writer.source()
    except _TooComplex:
        return lambda args: MISS
    names = dict(writer.constants)  # CPython caches global lookups only in an exact dict.
    exec(_compiled(source), names)
    call: Callable[[Sequence[Any]], Any] = names["call"]
    return call


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<mscc call>", "exec")


class _Writer:
    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self.constants = Constants(
            MISS=MISS,
            Tensor=Tensor,
            Transaction=transactions.Transaction,
            array=np.array,
            as_tensor=variant.program.as_tensor,
            current=current,
            epoch=epoch,
            may_be_lent=may_be_lent,
            native=variant.program.native,
            new=object.__new__,
            program=variant.program,
            queue=transactions.queue,
            same=same_constant,
            thread=threading.get_ident,
            transactions=transactions,
        )
        self._name = self.constants.name
        self._lines: list[str] = []
        self._inputs: list[str] = []
        self._arrays: list[str] = []
        self._variables = 0

    def _miss_if(self, condition: str) -> None:
        self._lines.append(miss_if(condition))

    def source(self) -> str:
        variant, staged = self._variant, self._variant.staged
        self._miss_if(f"current.weight_dtype is not {self._name(variant.weight_dtype)}")
        if settings["check_finite"]:  # The epoch changes with it.
            self._miss_if(f"current.allows_nonfinite is {staged.stage.checks_finite}")
        self._argument(staged.arguments.items[0], "args")
        before_transaction, self._lines = self._lines, []
        self._miss_if(f"epoch.count != {self._name(variant.epoch_seen)}")
        assert variant.program.executable is not None
        checks = guard_lines(variant.guards, self.constants, variant.program.executable)
        self._lines += ["try:", *(f"    {line}" for line in checks or ["pass"]), "except Exception: return MISS"]
        if variant.program.executable.watched_weights:
            self._lines.append("if epoch.writes != program.writes_seen: program.report_changes()")
        for name in self._inputs if staged.entry.updated else ():
            if f"{name}._data" in self._arrays:
                self._miss_if(f"{name}._data.base is not None and may_be_lent({name}._data)")
        call = f"out = native({', '.join(self._arrays)})"
        written = (variant.program.tensors[weight] for weight in staged.entry.updated)
        notes = [f"    {self._name(tensor)}._changed()" for tensor in written if getattr(tensor, "_is_watched", False)]
        # Ctrl-C may be raised just as the call returns.
        self._lines += [f"try: {call}", "finally:", *notes] if notes else [call]
        self._lines = [*before_transaction, *self._in_transaction(self._lines)]
        self._miss_if("out is None")
        assert isinstance(staged.outcome, Nested)
        result = self._result(staged.outcome.items[0], iter(range(len(staged.entry.outputs))))
        return "\n    ".join(["def call(args):", *self._lines, f"return {result}"])

    def _in_transaction(self, lines: list[str]) -> list[str]:
        """Inline `transactions.run`, whose calls would cost as much as a small function does."""
        variant = self._variant
        read = "".join(f"{name}, " for name in (*self._inputs, *map(self._name, variant.plain_weights)))
        return [
            "transaction = Transaction(); transaction.thread = thread()",
            f"transaction.accesses = {self._name(variant.accesses)}; transaction.read = ({read})",
            "try:",
            "    queue[transaction] = None",
            "    if len(queue) > 1: transactions.wait(transaction)",
            *(f"    {line}" for line in lines),
            "finally:",
            "    del queue[transaction]",
            "    if queue: transactions.wake()",
        ]

    def _argument(self, spec: Spec, name: str) -> None:
        if isinstance(spec, Constant):
            value = self._name(spec.value)
            self._miss_if(f"{name} is not {value} and not same({name}, {value})")
            return
        if isinstance(spec, StackedInput):
            raise _TooComplex
        if isinstance(spec, TensorInput) and spec.same_as is not None:
            self._miss_if(f"{name} is not {self._inputs[spec.same_as]}")
            return
        if name != "args":
            self._miss_if(f"type({name}) is not {self._name(spec.kind)}")
        if isinstance(spec, TensorInput) and spec.kind is np.ndarray:
            self._array(spec, name)
            return
        if isinstance(spec, TensorInput | NumberInput):
            if isinstance(spec, TensorInput):
                self._tensor(spec, name)
            self._inputs.append(name)
            if isinstance(spec, NumberInput):
                self._arrays.append(f"array({name}, {self._name(HELD_AS[spec.kind])})")
            else:
                self._arrays.append(name if self._variant.program.as_tensor else f"{name}._data")
            return
        if isinstance(spec, SparseInput):
            self._sparse(spec, name)
            return
        self._miss_if(
            f"len({name}) != {len(spec.items)}"
            if spec.keys is None
            else f"not same(tuple({name}), {self._name(spec.keys)})"
        )
        items = [f"x{self._variables + position}" for position in range(len(spec.items))]
        self._variables += len(items)
        if items:
            self._lines.append(f"{', '.join(items)}, = {name}{'' if spec.keys is None else '.values()'}")
        for item, variable in zip(spec.items, items, strict=True):
            self._argument(item, variable)

    def _sparse(self, spec: SparseInput, name: str) -> None:
        self._miss_if(f"len({name}._parts) != {len(spec.items)}")
        for position, item in enumerate(spec.items):
            variable, part = f"x{self._variables}", f"{name}._parts[{position}]"
            self._variables += 1
            self._lines.append(f"{variable} = {self._name(item.kind) if isinstance(item, NumberInput) else ''}({part})")
            self._argument(item, variable)

    def _array(self, spec: TensorInput, name: str) -> None:
        if spec.limits or self._variant.program.as_tensor or self._variant.staged.entry.updated:
            raise _TooComplex
        self._miss_if(f"{name}.dtype != {self._name(np.dtype(spec.type.dtype.numpy))} or not {name}.flags.carray")
        self._inputs.append(name)
        self._arrays.append(name)

    def _tensor(self, spec: TensorInput, name: str) -> None:
        """Check what the native code does not."""
        self._miss_if(f"{name}._hooks != {self._name(spec.hooks)}" if spec.hooks else f"{name}._hooks")
        staged = self._variant.staged
        for trait in self._variant.fixed_traits:
            traits = staged.stage.inputs.traits.get(staged.entry.inputs[len(self._inputs)], PLAIN)
            self._miss_if(f"{name}._traits.{trait} is not {getattr(traits, trait)}")
        if spec.limits:
            self._lines.append(f"shape = {name}.shape")
            self._miss_if(f"len(shape) != {spec.type.rank}")
        for axis, limit in spec.limits.items():
            self._miss_if(f"not {self._name(limit.allows)}(shape[{axis}])")

    def _result(self, pattern: Pattern, outputs: Iterator[int]) -> str:
        if isinstance(pattern, Fixed) and not isinstance(pattern.thing, StandIn | OwnCopy):
            return self._name(pattern.thing)
        if isinstance(pattern, Dynamic) and pattern.kind is not Kind.RAW:
            position = next(outputs)
            if pattern.kind is Kind.NUMBER:
                return f"out[{position}].item()"
            if pattern.kind in (Kind.ARRAY, Kind.SCALAR):
                if self._variant.program.as_tensor:
                    raise _TooComplex
                return f"out[{position}][()]" if pattern.kind is Kind.SCALAR else f"out[{position}]"
            if self._variant.program.as_tensor:
                return f"as_tensor(out[{position}])"
            self._lines += [f"y{position} = new(Tensor)", f"y{position}._data = out[{position}]"]
            return f"y{position}"
        if not isinstance(pattern, Nested) or not (
            pattern.kind in (tuple, list, dict) or is_sparse_class(pattern.kind)
        ):
            raise _TooComplex
        items = [self._result(item, outputs) for item in pattern.items]
        if is_sparse_class(pattern.kind):
            return f"{self._name(pattern.kind)}._of([{', '.join(items)}])"
        if pattern.kind is dict:
            entries = (f"{self._name(key.thing)}: {item}" for key, item in zip(pattern.keys, items, strict=True))
            return f"{{{', '.join(entries)}}}"
        return f"[{', '.join(items)}]" if pattern.kind is list else f"({''.join(f'{item}, ' for item in items)})"
