"""Chooses the device of each value of a CUDA program, so that the fewest copies run between the two.

Tensor work is on the GPU unless the user placed it on the CPU. Sizes, conditions and effects are the host's. The rest
is free: arithmetic on single numbers, carries, results of branches, arguments and weights. A value costs one copy if
any of its users is on the other side, and more inside a loop, so the best choice is a minimum cut. Where copies
do not decide, what depends on data goes to the GPU, and bookkeeping stays on the host.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from mscc import primitives as p
from mscc.ir import Block, Device, Entry, Op, Value
from mscc.ir.nodes import values_in
from mscc.machine.cost import USUAL_TRIP_COUNT
from mscc.machine.min_cut import UNCUTTABLE, Network
from mscc.primitives.score_reductions import reduce_scores
from mscc.transforms.dataflow import depending_on_data

CPU, GPU = Device.CPU, Device.GPU
# A copy costs this much, and missing a mere preference for the GPU costs 1.
_COPY = 1 << 24
_MAX_LOOP_DEPTH = 16


class Placement:
    """Assigns a device to each Value, Weight and (function, position) of an output. Without entries, it is the CPU."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        # Types mention these values. The host needs each as soon as it is made.
        self.sizes: set[Value] = set()
        self._network = Network()
        # These places are tied together: a view and its source, a carry and its final value, a fixed device.
        self._same: dict[Hashable, Hashable] = {}
        self._everywhere: set[Value] = set()
        # Each place has its users, and whether they need it in memory: a number can also be a kernel's argument.
        self._users: dict[Hashable, dict[tuple[Hashable, bool], None]] = defaultdict(dict)
        self._depths: dict[Hashable, int] = defaultdict(int)
        self._data: set[Value] = set()
        for entry in entries:
            if entry.function.team is None:
                self._entry(entry)
        for place, users in self._users.items():
            self._charge(place, users)
        self._on_gpu = self._network.smallest_source_side(GPU, CPU)

    def of(self, place: Hashable) -> Device:
        return GPU if self._resolve(place) in self._on_gpu else CPU

    def _resolve(self, place: Hashable) -> Hashable:
        while place in self._same:
            place = self._same[place]
        return place

    def _charge(self, place: Hashable, users: Iterable[tuple[Hashable, bool]]) -> None:
        cost = _COPY * USUAL_TRIP_COUNT ** min(self._depths[place], _MAX_LOOP_DEPTH)
        home, download, upload = self._resolve(place), (place, "download"), (place, "upload")
        self._network.connect(home, download, cost)
        self._network.connect(upload, home, cost)
        for user, needs_memory in users:
            self._network.connect(download, self._resolve(user), UNCUTTABLE)
            if needs_memory:
                self._network.connect(self._resolve(user), upload, UNCUTTABLE)

    def _use(self, value: Value, user: Hashable) -> None:
        while value.op is not None and isinstance(value.op.operator, p.View):
            value = value.op.operands[0]
        if value not in self._everywhere:
            self._users[value][user, value.type.size != 1] = None

    def _prefer_gpu(self, value: Value) -> None:
        if value in self._data or value.type.size != 1:
            self._network.connect(GPU, self._resolve(value), 1)

    def _entry(self, entry: Entry) -> None:
        body = entry.function.body
        self._data |= depending_on_data(body, {*entry.inputs, *entry.weight_params})
        self.sizes.update(size for param in body.params for size in values_in(param.shape))
        for op in body.walk():
            self.sizes.update(values_in((*op.attrs.values(), *(result.shape for result in op.results))))
            self.sizes.update(size for region in op.regions for x in region.params for size in values_in(x.shape))
        self._same.update(zip(entry.weight_params, entry.weights, strict=True))
        # A weight that is a size here is the host's in every entry.
        on_host = (param for param in body.params if param in self.sizes or param in entry.dims)
        self._same.update(dict.fromkeys({self._resolve(param) for param in on_host} - {CPU}, CPU))
        for weight in entry.weights:
            if weight.derivation is not None:
                function = weight.derivation.function
                places = (weight, *weight.derivation.sources, *function.body.params, (function, 0))
                self._same.update(dict.fromkeys(places, GPU))
        for param in entry.weight_params:
            self._prefer_gpu(param)
        self._block(body, 0)
        for position, value in enumerate(entry.outputs):
            self._use(value, (entry.function, position))
            if value.type.size != 1:
                self._network.connect(GPU, (entry.function, position), 1)
        for weight, value in zip(entry.updated, entry.updates, strict=True):
            self._use(value, weight)

    def _block(self, block: Block, depth: int) -> None:
        for op in block.ops:
            self._depths.update(dict.fromkeys(op.results, depth))
            if isinstance(op.operator, p.Primitive):
                self._primitive(op)
            elif op.operator is p.cond:
                self._cond(op, depth)
            elif op.operator is p.loop:
                self._loop(op, depth)
            else:
                self._call(op)
            for size in self.sizes.intersection(op.results):
                self._use(size, CPU)

    def _primitive(self, op: Op) -> None:
        result = op.result
        if op.operator in (p.constant, p.iota):
            self._everywhere.add(result)
            return
        if isinstance(op.operator, p.Collective | p.JobFact):
            is_direct = isinstance(op.operator, p.Collective) and op.operator.reads_gpu and result.type.size != 1
            self._same[result] = GPU if is_direct and op.device is not CPU else CPU
        elif op.device is not None or any(value.type.size != 1 for value in (*op.operands, result)):
            self._same[result] = op.device or GPU
        if not isinstance(op.operator, p.View):
            self._prefer_gpu(result)
            for operand in op.operands:
                self._use(operand, result)

    def _hand_over(self, values: Iterable[Value], places: Iterable[Value]) -> None:
        for value, place in zip(values, places, strict=True):
            if place in self.sizes:
                self._same[place] = CPU
            self._prefer_gpu(place)
            self._use(value, place)

    def _cond(self, op: Op, depth: int) -> None:
        self._use(op.operands[0], CPU)
        for arm in op.regions:
            self._block(arm, depth)
            self._hand_over(arm.results, op.results)

    def _loop(self, op: Op, depth: int) -> None:
        (body,), (limit, proceed, *initials) = op.regions, op.operands
        (index, *carries), end = body.params, len(body.params)
        self._same[index] = CPU
        self._same.update(zip(op.results, body.params, strict=False))
        self._depths.update(dict.fromkeys(body.params, depth + 1))
        self._hand_over(initials, carries)
        self._block(body, depth + 1)
        self._hand_over(body.results[1:], [*carries, *op.results[end:]])
        for control in (limit, proceed, body.results[0]):
            self._use(control, CPU)

    def _call(self, op: Op) -> None:
        callee = op.attrs.get("callee")
        outputs: Sequence[Hashable]
        if callee is None or callee.team is not None:
            device = CPU if callee is None and op.operator is not reduce_scores else GPU
            params, outputs = [device] * len(op.operands), [device] * len(op.results)
        else:
            params, outputs = callee.body.params, [(callee, position) for position in range(len(op.results))]
        self._same.update(zip(op.results, outputs, strict=True))
        for operand, param in zip(op.operands, params, strict=True):
            self._use(operand, param)
