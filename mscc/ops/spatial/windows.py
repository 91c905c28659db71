"""Windows that slide over the last axes of a tensor: what convolution, pooling and patches have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value
from mscc.ops.arrays.padding import Widths, padded, require_at_most
from mscc.ops.operands import check_choice
from mscc.tensors.shapes import floor_quotient, larger, smaller

CHANNELS_FIRST = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
CHANNELS_LAST = {1: "NWC", 2: "NHWC", 3: "NDHWC"}


@dataclass(frozen=True)
class Window:
    """Describes how a window of `size` taps moves along one axis, and the padding of that axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def stops(self, length: Dim) -> Dim:
        """Returns at how many places the window fits an axis of this length, once that is padded."""
        room = self.before + length + self.after
        require_at_most(self.span, room, f"a window of {self.span} does not fit an axis of ", room)
        return floor_quotient(room - self.span, self.stride) + 1

    def reach(self, stops: Dim) -> Dim:
        """Returns how many elements a number of stops cover, padding included."""
        return (stops - 1) * self.stride + self.span

    def keeping_size(self, length: Dim) -> Window:
        """Returns the window with the padding that gives ceil(length / stride) stops. An odd element goes after."""
        total = larger(self.reach(floor_quotient(length - 1, self.stride) + 1) - length, 0)
        return replace(self, before=floor_quotient(total, 2), after=total - floor_quotient(total, 2))

    def rounded_up(self, length: Dim) -> Window:
        """Returns the window with more padding after, for a last stop that hangs over the end but starts before the
        padding.
        """
        last = floor_quotient(self.before + length + self.after - self.span + self.stride - 1, self.stride)
        last = smaller(last, floor_quotient(self.before + length - 1, self.stride))
        return replace(self, after=larger(self.reach(last + 1) - self.before - length, self.after))


def per_axis(name: str, setting: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """Returns an int for each of `rank` axes from one for all, one each, or one each after batch and channels."""
    sizes = tuple(map(index, setting)) if isinstance(setting, tuple | list) else (index(setting),)
    sizes = sizes * rank if len(sizes) == 1 else sizes[2:] if sizes[:-rank] == (least, least) else sizes
    if len(sizes) != rank or min(sizes) < least:
        raise ValueError(f"{name} is an int of at least {least}, or {rank} of them, not {setting}")
    return sizes


def given_widths(pad_mode: str, padding: Any, rank: int) -> Widths:
    """Reads one width for all sides, one for each axis, or two for each axis. Only the mode "pad" takes any."""
    check_choice("pad_mode", str(pad_mode).lower(), "valid", "same", "pad")
    given = list(map(index, padding if isinstance(padding, tuple | list) else [padding]))
    if len(given) not in (1, rank, 2 * rank) or min(given) < 0:
        raise ValueError(f"padding is 1, {rank} or {2 * rank} widths that are not negative, not {padding}")
    if pad_mode.lower() != "pad" and any(given):
        raise ValueError(f"padding must be 0 unless pad_mode is 'pad', but it is {pad_mode!r}")
    sides = [width for width in given for _ in range(2 * rank // len(given))]
    return list(zip(sides[::2], sides[1::2], strict=True))


def windows_over(lengths: Shape, size: Any, stride: Any, dilation: Any, pad_mode: str, padding: Any) -> list[Window]:
    """Returns a window for each axis, from an operator's arguments."""
    rank = len(lengths)
    settings = (
        per_axis("kernel_size", size, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
    )
    widths = given_widths(pad_mode, padding, rank)
    windows = [Window(a, b, c, *pair) for a, b, c, pair in zip(*settings, widths, strict=True)]
    return list(map(Window.keeping_size, windows, lengths)) if pad_mode.lower() == "same" else windows


def check_output_padding(output_padding: Any, stride: Any, dilation: Any, pad_mode: str, rank: int) -> tuple[int, ...]:
    """Checks what a transposed convolution adds to the end of each axis."""
    extras = per_axis("output_padding", output_padding, rank, 0)
    limits = map(max, per_axis("stride", stride, rank), per_axis("dilation", dilation, rank))
    if any(extra >= limit for extra, limit in zip(extras, limits, strict=True)):
        raise ValueError(f"output_padding must be less than the stride or the dilation, but is {output_padding}")
    if any(extras) and pad_mode.lower() != "pad":
        raise ValueError(f"output_padding must be 0 unless pad_mode is 'pad', but it is {pad_mode!r}")
    return extras


def check_rank(x: Value, rank: int, *, needs_batch: bool = True) -> None:
    """Raises unless `x` has `rank` axes after its channels."""
    if x.rank != rank + 2 and (needs_batch or x.rank != rank + 1):
        without = "" if needs_batch else f", or {rank + 1} without the batch"
        raise ValueError(
            f"expected a tensor of rank {rank + 2}, with batch and channels{without}, not of rank {x.rank}"
        )


def is_channels_last(data_format: str, rank: int) -> bool:
    check_choice("data_format", data_format, CHANNELS_FIRST[rank], CHANNELS_LAST[rank])
    return data_format == CHANNELS_LAST[rank]


def channels_first(x: Value, rank: int, data_format: str) -> Value:
    """Returns a view of a tensor in `data_format` that has its `rank` spatial axes last."""
    return p.move_axis(x, x.rank - 1, x.rank - 1 - rank) if is_channels_last(data_format, rank) else x


def in_format(x: Value, rank: int, data_format: str) -> Value:
    """Returns the inverse of `channels_first`."""
    return p.move_axis(x, x.rank - 1 - rank, x.rank - 1) if is_channels_last(data_format, rank) else x


def with_padding(x: Value, windows: Sequence[Window], fill: Any = 0) -> Value:
    return padded(x, [*[(0, 0)] * (x.rank - len(windows)), *((w.before, w.after) for w in windows)], fill)


def _taps_first(lead: int, rank: int) -> p.Axes:
    return (*range(lead), *range(lead, lead + 2 * rank, 2), *range(lead + 1, lead + 2 * rank, 2))


def under_windows(x: Value, windows: Sequence[Window], fill: Any = 0) -> Value:
    """Returns what the windows meet on the last axes, in the shape (..., *taps, *stops).

    Only the padding makes a copy.
    """
    lead = x.rank - len(windows)
    counts = list(map(Window.stops, windows, x.shape[lead:]))
    x = with_padding(x, windows, fill)
    for axis, w, stops in reversed(list(zip(range(lead, x.rank), windows, counts, strict=True))):
        x = p.slide(x, axis=axis, taps=w.size, stops=stops, stride=w.stride, dilation=w.dilation)
    return p.permute(x, axes=_taps_first(lead, len(windows)))


def overlapped(x: Value, windows: Sequence[Window], lengths: Shape) -> Value:
    """Returns the transpose of `under_windows`, for axes of these lengths that the windows are known to fit."""
    lead = x.rank - 2 * len(windows)
    x = p.permute(x, axes=p.inverse_permutation(_taps_first(lead, len(windows))))
    for axis, (w, length) in enumerate(zip(windows, lengths, strict=True), lead):
        x = p.overlap_add(x, axis=axis, length=w.before + length + w.after, stride=w.stride, dilation=w.dilation)
        x = p.slice_axis(x, axis, w.before, length)
    return x


def taken_along(x: Value, axis: int, positions: Value) -> Value:
    """Returns `x` with the axes of `positions`, which are in range, in place of `axis`."""
    return p.gather(x, positions, axes=(axis,))
