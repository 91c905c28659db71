"""Lowers a contraction to simpler primitives. A target chooses among the forms, and eager mode takes the first.

The three tensors get roles that do not depend on which of them is the result, so a convolution and its two gradients
agree on their layouts:

    image [group, point, depth]  x  filter [group, depth, feature]  =  output [group, point, feature]

The image is the tensor with sliding axes. Its stops are among the points, and its taps among the depth.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Shape, TensorType, Value, product
from mscc.primitives.contractions import Indexing, Sliding, Subscripts, loop_sizes, loops_of
from mscc.primitives.index_maps import Labels

RESULT = 2
# With more taps than this, a loop adds up their terms.
_MAX_UNROLLED_TAPS = 9


class LoopNest:
    """Holds one contraction's operands and loops. A tensor is named by its position: left, right or `RESULT`."""

    def __init__(self, operands: Sequence[Value], attrs: Attrs) -> None:
        self._operands = operands
        self._subscripts: Subscripts = attrs["subscripts"]
        self._shapes: list[Shape] = [operands[0].shape, operands[1].shape, attrs["shape"]]
        self._dtype = attrs.get("accumulator", operands[0].dtype)
        self._sizes = loop_sizes(self._subscripts, self._shapes)
        loops = self.loops = [loops_of(own) for own in self._subscripts]
        sliding = {x: at for at, own in enumerate(self._subscripts) for x in own if isinstance(x, Sliding)}
        self._padding = dict(zip(sliding, attrs["padding"], strict=True))
        self.taps = tuple(axis.tap for axis in sliding)
        if sliding:
            self.image = next(iter(sliding.values()))
            self.filter = next(at for at in range(3) if at != self.image and self.taps[0] in loops[at])
        else:  # The result's last axis makes the columns, so that it is computed in its own order.
            self.image = 1 if loops[RESULT] and loops[RESULT][-1] not in loops[1] else 0
            self.filter = 1 - self.image
        self.output = 3 - self.image - self.filter
        image, filter, output = (loops[at] for at in (self.image, self.filter, self.output))
        self.groups = tuple(label for label in output if label in image and label in filter)
        self.points = tuple(label for label in output if label not in filter)
        self.features = tuple(label for label in output if label not in image)
        self.channels = tuple(label for label in filter if label not in output and label not in self.taps)

    def size(self, labels: Labels) -> Dim:
        return product(self._sizes[label] for label in labels)

    def as_matmul(
        self, *, has_point_rows: bool = True, has_inner_channels: bool = False, has_left_image: bool = False
    ) -> Value:
        """Emits one GEMM, whose image operand is the matrix of its windows (im2col).

        With `has_left_image`, that is the left operand of a filter's gradient too.
        """
        depth = (*self.taps, *self.channels) if has_inner_channels else (*self.channels, *self.taps)
        loops = {"point": self.points, "depth": depth, "feature": self.features}
        sides = {self.image: ("point", "depth"), self.output: ("point", "feature"), self.filter: ("depth", "feature")}
        if not has_point_rows:
            sides = {at: (second, first) for at, (first, second) in sides.items()}
        elif self.filter == RESULT and not has_left_image:
            sides[RESULT] = ("feature", "depth")
        rows, cols = sides[RESULT]
        (inner,) = loops.keys() - {rows, cols}
        batch = tuple(self._sizes[label] for label in self.groups)
        layout = self._image_order((*self.groups, *self.points, *depth) if has_inner_channels else ())

        def matrix(*wanted: str) -> Value:
            at = 0 if set(sides[0]) == set(wanted) else 1
            down, across = (loops[side] for side in sides[at])
            x = self._arranged(at, (*self.groups, *down, *across), layout)
            x = p.reshape(x, shape=(*batch, self.size(down), self.size(across)))
            return x if sides[at] == wanted else p.swap_last(x)

        result = p.matmul.accumulated(self._dtype, matrix(rows, inner), matrix(inner, cols))
        labels = (*self.groups, *loops[rows], *loops[cols])
        return self._as_result(p.reshape(result, shape=tuple(self._sizes[label] for label in labels)), labels, layout)

    def as_sum(self, *, reduces_first: bool, order: Labels = ()) -> Value:
        """Emits a sum of elementwise products, for a result that is not the image."""
        every = tuple(dict.fromkeys((*order, *self.loops[RESULT], *self.loops[0], *self.loops[1])))
        kept = tuple(label for label in every if label in self.loops[RESULT])
        summed = tuple(label for label in every if label not in kept)
        labels, layout = (*summed, *kept) if reduces_first else (*kept, *summed), self._image_order(order)
        terms = p.multiply(*(self._broadcast(self._arranged(at, labels, layout), at, labels) for at in (0, 1)))
        return self._as_result(p.reduce_sum(terms, axes=tuple(map(labels.index, summed))), kept, layout)

    def as_direct(self, order: Labels) -> Value:
        """Emits loops with no GEMM, for a contraction with few features or none.

        `order` lists the loops from the outermost in memory to the innermost.
        """
        layout = self._image_order(order)
        if self.filter == RESULT:
            return self.as_sum(reduces_first=order[-1] in self.loops[RESULT], order=order)
        if self.image == RESULT:
            return self._added_by_taps(layout)
        left, right, result = (tuple(label for label in order if label in own) for own in self.loops)
        attrs: Attrs = {
            "subscripts": Subscripts(left, right, result),
            "shape": tuple(self._sizes[label] for label in result),
        }
        a, b = self._arranged(0, left, layout), self._arranged(1, right, layout)
        return self._as_result(p.contract.accumulated(self._dtype, a, b, **attrs, padding=()), result, layout)

    def as_windows(self, order: Labels) -> Value:
        """Emits the contraction with its sliding axes and its padding, and with each tensor's axes in `order`."""
        at = max((order.index(label) + 1 for label in self.groups), default=0)
        order = (*order[:at], *(label for label in self.features if label not in order), *order[at:])
        arranged = [tuple(sorted(own, key=lambda axis: order.index(loops_of((axis,))[-1]))) for own in self._subscripts]
        if self.filter == RESULT:  # It stays in the order of the weight that it will update.
            arranged[RESULT] = self._subscripts.result
        a, b = (
            p.permute(self._operands[at], axes=tuple(map(self._subscripts[at].index, arranged[at]))) for at in (0, 1)
        )
        attrs: Attrs = {
            "subscripts": Subscripts(*arranged),
            "shape": self._result_shape(arranged[RESULT]),
            "padding": tuple(self._padding[axis] for axis in arranged[self.image] if isinstance(axis, Sliding)),
        }
        result = p.contract.accumulated(self._dtype, a, b, **attrs)
        return p.permute(result, axes=tuple(map(arranged[RESULT].index, self._subscripts.result)))

    def _image_order(self, order: Labels) -> Indexing:
        """Returns the image's axes in the order in which it is padded, or added up."""
        own = self._subscripts[self.image]
        return tuple(sorted(own, key=lambda axis: order.index(loops_of((axis,))[-1]))) if order else own

    def _arranged(self, at: int, labels: Labels, layout: Indexing) -> Value:
        """Returns a view of an operand with an axis for each of its loops. Only the padding makes a copy."""
        x, own = self._operands[at], self._subscripts[at]
        if at == self.image and self.taps:
            x, own = p.permute(x, axes=tuple(map(own.index, layout))), layout
            starts, shape = self._padded(x.shape, layout)
            if shape != x.shape:
                background = p.zeros(x.type.with_shape(shape))
                x = p.write_slice(background, x, starts=starts, steps=(1,) * x.rank, accumulate=False)
            for position, axis in reversed(list(enumerate(layout))):
                if isinstance(axis, Sliding):
                    taps, stops = self._sizes[axis.tap], self._sizes[axis.stop]
                    x = p.slide(x, axis=position, taps=taps, stops=stops, stride=axis.stride, dilation=axis.dilation)
        return p.permute(x, axes=tuple(loops_of(own).index(label) for label in labels if label in self.loops[at]))

    def _broadcast(self, x: Value, at: int, labels: Labels) -> Value:
        """Broadcasts an arranged operand along the loops that it lacks."""
        lacking = tuple(axis for axis, label in enumerate(labels) if label not in self.loops[at])
        return p.repeat_along(p.cast(x, dtype=self._dtype), tuple(self._sizes[label] for label in labels), lacking)

    def _padded(self, shape: Shape, layout: Indexing) -> tuple[Shape, Shape]:
        """Returns where the image starts in its padded form, and the shape of that form."""
        widths = [self._padding[axis] if isinstance(axis, Sliding) else (0, 0) for axis in layout]
        sizes = (before + size + after for size, (before, after) in zip(shape, widths, strict=True))
        return tuple(before for before, _ in widths), tuple(sizes)

    def _result_shape(self, layout: Indexing) -> Shape:
        return tuple(self._shapes[RESULT][self._subscripts.result.index(axis)] for axis in layout)

    def _as_result(self, x: Value, labels: Labels, layout: Indexing) -> Value:
        """Makes the result from a tensor that has an axis for each of its loops."""
        if self.image != RESULT:
            return p.permute(x, axes=tuple(map(labels.index, self.loops[RESULT])))
        x = p.permute(x, axes=tuple(map(labels.index, loops_of(layout))))
        _, padded = self._padded(self._result_shape(layout), layout)
        for position, axis in enumerate(layout):
            if isinstance(axis, Sliding):
                steps = {"stride": axis.stride, "dilation": axis.dilation}
                x = p.overlap_add.expand(x, axis=position, length=padded[position], **steps)
        return self._cropped(x, layout)

    def _cropped(self, x: Value, layout: Indexing) -> Value:
        sizes = self._result_shape(layout)
        x = p.strided_slice(x, starts=self._padded(sizes, layout)[0], sizes=sizes, steps=(1,) * x.rank)
        return p.permute(x, axes=tuple(map(layout.index, self._subscripts.result)))

    def _added_by_taps(self, layout: Indexing) -> Value:
        """Adds each tap's term to the image in place."""
        labels = tuple(axis if isinstance(axis, int) else axis.stop for axis in layout)
        every, steps = (*self.taps, *labels), tuple(1 if isinstance(axis, int) else axis.stride for axis in layout)
        factors = [self._broadcast(self._arranged(at, every, ()), at, every) for at in (0, 1)]
        shape = tuple(self._sizes[label] for label in labels)

        def add(total: Value, taps: Shape) -> Value:
            window = {"starts": (*taps, *(0,) * len(shape)), "sizes": (*(1,) * len(taps), *shape)}
            one_tap = (p.strided_slice(x, **window, steps=(1,) * x.rank) for x in factors)
            term = p.multiply(*(p.reshape(x, shape=shape) for x in one_tap))
            starts = tuple(0 if isinstance(x, int) else taps[self.taps.index(x.tap)] * x.dilation for x in layout)
            return p.write_slice(total, term, starts=starts, steps=steps, accumulate=True)

        zeros = p.zeros(TensorType(self._dtype, self._padded(self._result_shape(layout), layout)[1]))
        return self._cropped(_for_each(tuple(self._sizes[tap] for tap in self.taps), zeros, add), layout)


def _for_each(sizes: Shape, total: Value, step: Callable[[Value, Shape], Value], outer: Shape = ()) -> Value:
    """Applies `step` at every index below `sizes`."""
    if isinstance(count := product(sizes), int) and count <= _MAX_UNROLLED_TAPS:
        for index in itertools.product(*(range(size) for size in sizes if isinstance(size, int))):
            total = step(total, (*outer, *index))
        return total
    return p.repeat(sizes[0], [total], lambda at, own: [_for_each(sizes[1:], own[0], step, (*outer, p.as_dim(at)))])[0]
