"""Data-parallel training: each rank has the whole model and a share of the batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Value
from mscc.nn.cell import Cell
from mscc.ops.program.collectives import broadcast
from mscc.tensors.context import is_ahead_of_time
from mscc.tensors.mutation import assign
from mscc.tensors.ranks import (
    WORLD_GROUP,
    LaunchNumber,
    check_group,
    get_auto_parallel_context,
    rank_count,
    resolved,
    world,
)
from mscc.tensors.tensor import Tensor, as_tensor, value_of, wrap
from mscc.tensors.trace import current

# Large enough that a message's latency is small beside its bytes, and small enough that most are sent before
# the backward pass ends.
BUCKET_BYTES = 1 << 20


def _buckets(gradients: Sequence[Value]) -> Iterator[list[int]]:
    """Groups the gradients' positions, last first, since the backward pass produces them in that order."""
    filling: dict[DType, tuple[list[int], int]] = {}
    for position in reversed(range(len(gradients))):
        dtype, size = gradients[position].dtype, gradients[position].type.size
        if not isinstance(size, int) or size * dtype.itemsize >= BUCKET_BYTES:
            yield [position]  # It travels without being copied.
            continue
        members, filled = filling.pop(dtype, ([], 0))
        members.append(position)
        if (filled := filled + size * dtype.itemsize) >= BUCKET_BYTES:
            yield members
        else:
            filling[dtype] = members, filled
    yield from (members for members, _ in filling.values())


class DistributedGradReducer(Cell):
    """Sums a tuple of gradients over the ranks, and with `mean` divides them by `degree`, or by the number of ranks.

    In compiled code they travel in buckets, each of which leaves while the backward pass is still running.
    """

    def __init__(
        self,
        parameters: Any,
        mean: bool | None = None,
        degree: Any = None,
        fusion_type: int = 1,
        group: str = WORLD_GROUP,
    ) -> None:
        super().__init__(auto_prefix=False)
        check_group(group)
        if not (degree is None or isinstance(degree, LaunchNumber) or (type(degree) is int and degree > 0)):
            raise ValueError(f"degree must be a positive int, not {degree!r}")
        self.mean = get_auto_parallel_context("gradients_mean") if mean is None else mean
        self.degree, self.group, self._count = world.size if degree is None else degree, group, len(parameters)
        broadcast_if_asked(parameters)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if len(grads) != self._count:
            raise ValueError(f"this reducer is for {self._count} parameters, and was given {len(grads)} gradients")
        ranks, values = rank_count(self.group), [value_of(as_tensor(gradient)) for gradient in grads]
        buckets = list(_buckets(values))
        # All leave before any is read, since reading one waits for it.
        totals = [p.all_reduce(_packed([values[at] for at in bucket]), ranks=ranks) for bucket in buckets]
        results: dict[int, Tensor] = {}
        for bucket, total in zip(buckets, totals, strict=True):
            start: Dim = 0
            for at in bucket:
                own = values[at].type
                part = wrap(p.reshape(p.slice_axis(total, 0, start, own.size), shape=own.shape))
                part = part / resolved(self.degree) if self.mean else part
                results[at], start = wrap(p.cast(value_of(part), dtype=own.dtype)), start + own.size
        return tuple(results[at] for at in range(len(values)))


def _packed(values: list[Value]) -> Value:
    flat = p.concat(*(p.reshape(value, shape=(value.type.size,)) for value in values), axis=0)
    return p.cast(flat, dtype=p.summed_as(flat.dtype))


def broadcast_if_asked(parameters: Iterable[Any]) -> None:
    """Implements the `parameter_broadcast` setting.

    A library's ranks all read one weights file, so only a running job does it.
    """
    if get_auto_parallel_context("parameter_broadcast") and not (is_ahead_of_time() or current.trace.is_staging):
        for parameter in parameters:
            assign(parameter, broadcast((parameter,), 0)[0])
