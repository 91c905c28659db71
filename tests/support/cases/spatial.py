"""Cases for convolution, pooling and resampling, with answers worked out one element at a time."""

import itertools
import math
from functools import partial

import numpy as np

import mscc as ms
from support import numerics
from support.cases import table
from support.cases.table import CUBE, FILTERS, ROW, SQUARE, Table, X, correlated, updated, windows

rng = np.random.default_rng(2)
normal = partial(numerics.normal, seed=rng)


LINE, IMAGE, VOLUME = normal(2, 2, 7), normal(2, 4, 6, 5), normal(2, 2, 3, 4, 3)
INPUTS = {1: LINE, 2: IMAGE, 3: VOLUME}
CORE, CASES = Table(), Table()
case = CASES.add


def window_at(stop, size, stride, before, dilation=1):
    """Each tap of one window, with the place that it meets."""
    for tap in np.ndindex(*size):
        yield tap, tuple(at * stride + offset * dilation - before for at, offset in zip(stop, tap, strict=True))


def is_inside(place, shape):
    return all(0 <= at < size for at, size in zip(place, shape[2:], strict=True))


def convolved(x, filters, stops, stride=1, before=0, dilation=1, groups=1, spread=None):
    """A convolution. Given the result's cotangent to `spread`, it gives the transpose instead."""
    result, back = np.zeros((len(x), len(filters), *stops), np.float32), np.zeros_like(x)
    for out, stop in itertools.product(range(len(filters)), np.ndindex(*stops)):
        first = out // (len(filters) // groups) * filters.shape[1]
        for tap, place in window_at(stop, filters.shape[2:], stride, before, dilation):
            if is_inside(place, x.shape):
                source, weights = (
                    (slice(None), slice(first, first + filters.shape[1]), *place),
                    filters[(out, ..., *tap)],
                )
                result[(..., out, *stop)] += x[source] @ weights
                back[source] += 0 if spread is None else np.outer(spread[(..., out, *stop)], weights)
    return result if spread is None else back


def transposed(x, filters, lengths, *settings, groups=1):
    like = np.zeros((len(x), filters.shape[1] * groups, *lengths), np.float32)
    return convolved(like, filters, x.shape[2:], *settings, groups=groups, spread=x)


def pooled(x, stops, places_of):
    """For each window: the largest element, its flat position, the sum, and the number of elements."""
    found = []
    for stop in np.ndindex(*stops):
        places = np.array([place for place in places_of(stop) if is_inside(place, x.shape)]).T
        values, flat = x[(..., *places)], np.ravel_multi_index(places, x.shape[2:])
        found.append((values.max(-1), flat[values.argmax(-1)], values.sum(-1), np.ones_like(values).sum(-1)))
    return [np.stack(each, -1).reshape(*x.shape[:2], *stops) for each in zip(*found, strict=True)]


def slid(x, stops, size, *settings):
    return pooled(x, stops, lambda stop: [place for _, place in window_at(stop, (size,) * len(stops), *settings)])


def adapted(x, stops):
    def places_of(stop):
        spans = zip(stop, x.shape[2:], stops, strict=True)
        return itertools.product(
            *(range(at * size // parts, math.ceil((at + 1) * size / parts)) for at, size, parts in spans)
        )

    return pooled(x, stops, places_of)


def convolution_cases():
    line, square, cube = normal(2, 2, 5), normal(4, 2, 3, 2), normal(2, 1, 2, 2, 2)
    case("conv1d", convolved(LINE, line, (4,), 2, 2), LINE, line, None, 2, "same")
    case("conv2d", convolved(IMAGE, square, (2, 3), 2, 1, 2, 2), IMAGE, square, None, 2, "pad", 1, 2, 2)
    settings = {"out_channel": 2, "kernel_size": 2, "group": 2}
    case("Conv3D", convolved(VOLUME, cube, (2, 3, 2), groups=2), VOLUME, cube, **settings)
    last = [np.moveaxis(x, 1, 3).copy() for x in (convolved(IMAGE, square, (4, 4), groups=2), IMAGE, square)]
    case("Conv2D", *last, out_channel=4, kernel_size=(3, 2), group=2, data_format="NHWC")
    each = convolved(IMAGE, square.reshape(8, 1, 3, 2), (4, 4), groups=4)
    case("DepthwiseConv2dNative", each, IMAGE, square.swapaxes(0, 1).copy(), channel_multiplier=2, kernel_size=(3, 2))
    case("conv_transpose1d", transposed(LINE, line, (16,), 2, 1) + line[0, :, :1], LINE, line, line[0, :, 0], 2, 1, 1)
    case("conv_transpose2d", transposed(IMAGE, square, (8, 5), 1, 1, 2, groups=2), IMAGE, square, None, 1, 1, 0, 2, 2)
    case("conv_transpose3d", transposed(VOLUME, cube, (6, 8, 6), 2), VOLUME, cube, stride=2)
    case("conv3d_transpose", transposed(VOLUME, cube, (9, 12, 9), 3), VOLUME, cube, stride=3)
    for name in ("Conv2DTranspose", "Conv2DBackpropInput"):
        settings = {"out_channel": 4, "kernel_size": (3, 2), "pad_mode": "same", "stride": 2}
        case(name, transposed(IMAGE, square, (12, 9), 2), IMAGE, square, (2, 2, 12, 9), **settings)


def pooling_cases():
    for rank, x in INPUTS.items():
        # Without the rule that a last window starts before the padding, an odd axis would have one more.
        stops = tuple(size // 2 + 1 for size in x.shape[2:])
        largest, places, sums, counts = slid(x, stops, 3, 2, 1)
        assert (counts > 0).all()
        case(f"max_pool{rank}d", (largest, places), x, 3, 2, 1, return_indices=True, ceil_mode=True)
        case(f"avg_pool{rank}d", sums / counts, x, 3, 2, 1, True, False)
        case(f"max_pool{rank}d", slid(x, stops, 2, 2, 1)[0], x, 2, 2, 1, ceil_mode=True)
        largest, places, sums, counts = adapted(x, (4, 2, 1)[:rank])
        case(f"adaptive_avg_pool{rank}d", sums / counts, x, (4, 2, 1)[:rank])
        case(f"adaptive_max_pool{rank}d", (largest, places), x, (4, 2, 1)[:rank], True)
        if rank > 1:
            case(f"AdaptiveAvgPool{rank}D", sums / counts, x, output_size=(4, 2, 1)[:rank])
        largest, places, _, _ = slid(x, tuple(size // 2 for size in x.shape[2:]), 2, 2, 0)
        kept = np.where(np.isin(x, largest), x, 0)
        case(f"max_unpool{rank}d", kept, largest, places, 2, output_size=x.shape)
        if rank > 1:
            case(f"MaxUnpool{rank}D", kept, largest, places, ksize=2, output_shape=x.shape)
        if rank < 3:
            sums = slid(x**2, tuple(size - 2 for size in x.shape[2:]), 3, 1, 0)[2]
            case(f"lp_pool{rank}d", np.sqrt(sums), x, 2, 3, 1)
    case("max_pool1d", slid(LINE, (2,), 5, 2, 0)[0], LINE, 5, 2)
    case("avg_pool1d", slid(LINE, (3,), 4, 3, 1)[2] / np.float32([4, 4, 3]), LINE, 4, 3, 1, True)
    case("adaptive_avg_pool2d", IMAGE.mean((2, 3), keepdims=True), IMAGE, 1)
    case("AdaptiveMaxPool2D", adapted(IMAGE, (4, 5))[:2], IMAGE, output_size=(4, None))
    largest, places, _, _ = adapted(VOLUME, (2, 2, 2))
    case("AdaptiveMaxPool3D", (largest, places.astype(np.int32)), VOLUME, 2)
    largest, places, sums, _ = slid(VOLUME, (2, 3, 2), 2, 1, 0)
    case("MaxPool3D", largest, VOLUME, kernel_size=2)
    case("AvgPool3D", sums / 5, VOLUME, kernel_size=2, divisor_override=5)
    case("MaxPool3DWithArgmax", (largest, places), VOLUME, ksize=2, strides=1, pads=0)
    largest, places, _, _ = slid(IMAGE, (3, 2), 2, 2, 0)
    in_example = (places + IMAGE[0, 0].size * np.arange(4)[:, None, None]).astype(np.int32)
    case("MaxPoolWithArgmax", (largest, in_example), IMAGE, kernel_size=2, strides=2)
    largest, places, _, _ = slid(IMAGE, (2, 2), 2, 2, 0, 2)
    case(
        "MaxPoolWithArgmaxV2",
        (largest, places.astype(np.int32)),
        IMAGE,
        kernel_size=2,
        dilation=2,
        argmax_type=ms.int32,
    )


def rearranging_cases():
    widths = ((0, 0), (0, 0), (2, 0), (1, 3))
    case("mirror_pad", np.pad(IMAGE, widths, "symmetric"), IMAGE, widths, "SYMMETRIC")
    case("PadV3", np.pad(IMAGE, widths, "edge"), IMAGE, (1, 2, 3, 0), mode="edge", paddings_contiguous=False)
    case("pad", np.pad(LINE, ((0, 0), (0, 0), (2, 0)), "reflect")[..., :-1], LINE, (2, -1), "reflect")

    taps = np.stack([IMAGE[..., i : i + 5 : 2, j : j + 3 : 2] for i, j in np.ndindex(2, 3)], 2)
    summed = np.zeros_like(IMAGE)
    for tap, (i, j) in enumerate(np.ndindex(2, 3)):
        summed[..., i : i + 5 : 2, j : j + 3 : 2] += taps[:, :, tap]
    columns = taps.reshape(2, 4, 6, 6)
    case("Im2Col", columns, IMAGE, ksizes=(2, 3), strides=2)
    case("unfold", columns.reshape(2, 24, 6), IMAGE, (2, 3), stride=2)
    case("fold", summed, columns.reshape(2, 24, 6), (6, 5), (2, 3), stride=2)
    case("col2im", summed, columns, (6, 5), (2, 3), 1, 0, 2)
    case("Col2Im", summed, columns, (6, 5), kernel_size=(2, 3), stride=2)
    case(
        "ExtractImagePatches", taps.swapaxes(1, 2).reshape(2, 24, 3, 2), IMAGE, ksizes=(1, 1, 2, 3), strides=2, rates=1
    )
    pairs = np.concatenate([VOLUME[:, :, :-1], VOLUME[:, :, 1:]], 1)
    case("ExtractVolumePatches", pairs, VOLUME, kernel_size=(2, 1, 1), strides=1, padding="valid")

    image = IMAGE[:, :2, :, :4].copy()
    corners = [image[..., i::2, j::2] for i, j in np.ndindex(2, 2)]
    by_channel, by_corner = np.stack(corners, 2).reshape(2, 8, 3, 2), np.concatenate(corners, 1)
    case("pixel_unshuffle", by_channel, image, 2)
    case("pixel_shuffle", image, by_channel, 2)
    case("SpaceToDepth", by_corner, image, block_size=2)
    case("DepthToSpace", image, by_corner, block_size=2)
    wider = np.pad(IMAGE, ((0, 0), (0, 0), (0, 0), (1, 0)))
    batches = np.concatenate([wider[..., i::2, j::3] for i, j in np.ndindex(2, 3)])
    case("space_to_batch_nd", batches, IMAGE, (2, 3), ((0, 0), (1, 0)))
    case("batch_to_space_nd", IMAGE, batches, (2, 3), ((0, 0), (1, 0)))
    case("SpaceToBatch", np.concatenate(corners), image, block_size=2, paddings=((0, 0), (0, 0)))
    case("BatchToSpace", image[:, :, 1:], np.concatenate(corners), block_size=2, crops=((1, 0), (0, 0)))
    case("channel_shuffle", IMAGE[:, [0, 2, 1, 3]], IMAGE, 2)
    case("ChannelShuffle", IMAGE[:, [0, 2, 1, 3]], IMAGE, group=2)


def resampled(x, sizes, place_of, sample=lambda row, at: np.interp(at, range(len(row)), row)):
    for axis, size in enumerate(sizes, 2):
        places = place_of(np.arange(size), x.shape[axis], size)
        x = np.apply_along_axis(sample, axis, x, places).astype(np.float32)
    return x


def nearest(row, at):
    return row[np.floor(at + 0.5).astype(int)]


def cubic(row, at, sharpness=-0.75, repeats_edge=True):
    places = np.arange(-2, len(row) + 2) if repeats_edge else np.arange(len(row))
    far, a = np.abs(at[:, None] - places), sharpness
    outer = np.where(far < 2, a * far**3 - 5 * a * far**2 + 8 * a * far - 4 * a, 0)
    weights = np.where(far <= 1, (a + 2) * far**3 - (a + 3) * far**2 + 1, outer)
    return weights @ row[places.clip(0, len(row) - 1)] / weights.sum(1)


def corners(at, old, new):
    return at * (old - 1) / (new - 1)


def centers(at, old, new):
    return (at + 0.5) * old / new - 0.5


def sampled(x, grid, align_corners, beyond):
    """Linear interpolation in an input that NumPy has padded far enough."""
    margin = 20
    wide = np.pad(x, [(0, 0), (0, 0), *[(margin, margin)] * (x.ndim - 2)], beyond)
    result = np.zeros((*x.shape[:2], *grid.shape[1:-1]), np.float32)
    for example, *point in np.ndindex(*grid.shape[:-1]):
        values = wide[example]
        for unit, size in zip((grid[(example, *point)] + 1) / 2, x.shape[:1:-1], strict=True):
            at = margin + (unit * (size - 1) if align_corners else unit * size - 0.5)
            values = values[..., int(at)] * (1 - at % 1) + values[..., int(at) + 1] * (at % 1)
        result[(example, ..., *point)] = values
    return result


def resizing_cases():
    sizes = (9, 3)
    case("interpolate", IMAGE.repeat(2, 2).repeat(3, 3), IMAGE, scale_factor=(2.0, 3.0))
    case("interpolate", LINE[..., (np.arange(11) / 1.7).astype(int)], LINE, scale_factor=1.7)
    case("interpolate", resampled(IMAGE, sizes, centers), IMAGE, sizes, mode="bilinear")
    case("interpolate", resampled(IMAGE, (5, 3), centers, nearest), IMAGE, (5, 3), mode="nearest-exact")
    case("interpolate", IMAGE.reshape(2, 4, 3, 2, 5).mean(3), IMAGE, (3, 5), mode="area")
    sharper = resampled(IMAGE, sizes, centers, lambda row, at: cubic(row, at, -0.5, repeats_edge=False))
    case("interpolate", sharper, IMAGE, sizes, mode="bicubic")
    case("ResizeBicubic", resampled(IMAGE, sizes, corners, cubic), IMAGE, sizes, align_corners=True)
    case("ResizeBilinearV2", resampled(IMAGE, sizes, lambda at, old, new: at * old / new), IMAGE, sizes)
    case("ResizeLinear1D", resampled(LINE, (4,), corners), LINE, (4,))
    case("ResizeNearestNeighbor", resampled(IMAGE, sizes, corners, nearest), IMAGE, size=sizes, align_corners=True)
    case("ResizeNearestNeighborV2", IMAGE[:, :, [0, 1, 3, 4]][..., [0, 2]], IMAGE, (4, 2))
    case("UpsampleNearest3D", VOLUME.repeat(2, 3), VOLUME, None, (1.0, 2.0, 1.0))
    case("UpsampleTrilinear3D", resampled(VOLUME, (4, 2, 5), centers), VOLUME, (4, 2, 5))

    grid, points = normal(2, 3, 2, 2), normal(2, 1, 2, 2, 3)
    case("grid_sample", sampled(IMAGE, grid, False, "constant"), IMAGE, grid)
    case("grid_sample", sampled(IMAGE, grid, True, "reflect"), IMAGE, grid, "bilinear", "reflection", True)
    case("GridSampler2D", sampled(IMAGE, grid, False, "symmetric"), IMAGE, grid, padding_mode="reflection")
    case("GridSampler3D", sampled(VOLUME, points, False, "edge"), VOLUME, points, padding_mode="border")
    regular = np.float32([np.stack(np.meshgrid(*(np.linspace(-0.9, 0.9, size) for size in (4, 8))), -1)] * 2)
    for mode, sample in (("bicubic", cubic), ("nearest", nearest)):
        expected = resampled(IMAGE, (8, 4), lambda at, old, new: (0.05 + 0.9 * at / (new - 1)) * (old - 1), sample)
        case("grid_sample", expected, IMAGE, regular, mode, "border", True)
    maps, plain = normal(2, 2, 3), np.stack([*np.meshgrid([-0.5, 0.5], [-2 / 3, 0, 2 / 3]), np.ones((3, 2))], -1)
    case("affine_grid", np.einsum("hwj,nij->nhwi", plain, maps).astype(np.float32), maps, (2, 1, 3, 2))


convolution_cases()
# The size of a filter must be known when compiling.
WITH_FILTERS = {each.name for each in CASES}
pooling_cases()
rearranging_cases()
resizing_cases()


def core_window_cases(case):
    halves = [
        correlated(table.IMAGE[:, 2 * g : 2 * g + 2], FILTERS[3 * g : 3 * g + 3], [(1, 1), (0, 1)]) for g in (0, 1)
    ]
    cubes, ones = table.normal(2, 2, 2, 2, 1), windows(np.ones_like(table.IMAGE), (2, 2), [(0, 1)] * 2).sum((4, 5))
    case("conv1d", correlated(CUBE, SQUARE, [(1, 1)]) + ROW[:2, None], CUBE, SQUARE, ROW[:2], 1, "pad", 1)
    case("conv2d", np.concatenate(halves, 1)[:, :, ::2], table.IMAGE, FILTERS, None, (2, 1), "same", groups=2)
    case("conv3d", correlated(table.VOLUME, cubes), table.VOLUME, cubes)
    dilated = updated(np.zeros((6, 2, 5, 3), np.float32), np.s_[..., ::2, ::2], FILTERS)
    case(
        "Conv2D",
        correlated(table.IMAGE[:, :2], dilated),
        table.IMAGE[:, :2],
        FILTERS,
        out_channel=6,
        kernel_size=(3, 2),
        dilation=2,
    )
    spread = np.zeros((1, 2, 4, 6, 4), np.float32)
    for d, h, w in np.ndindex(2, 3, 2):
        spread[0, :, 2 * d : 2 * d + 2, 2 * h : 2 * h + 2, 2 * w : 2 * w + 1] += np.tensordot(
            table.VOLUME[0, :, d, h, w], cubes, 1
        )
    case("Conv3DTranspose", spread, table.VOLUME, cubes, in_channel=2, out_channel=2, kernel_size=(2, 2, 1), stride=2)
    case(
        "max_pool2d",
        windows(table.IMAGE, (3, 3), [(1, 1)] * 2, -np.inf).max((4, 5))[..., ::2, ::2],
        table.IMAGE,
        3,
        2,
        1,
    )
    case("avg_pool2d", windows(table.IMAGE, (2, 2), [(1, 1)] * 2).mean((4, 5)), table.IMAGE, 2, 1, 1)
    case("MaxPool", windows(table.IMAGE, (2, 2)).max((4, 5)), table.IMAGE, kernel_size=2)
    case(
        "AvgPool",
        windows(table.IMAGE, (2, 2), [(0, 1)] * 2).sum((4, 5)) / ones,
        table.IMAGE,
        kernel_size=2,
        pad_mode="same",
    )
    case("lrn", X / np.sqrt(1 + windows(X[None] ** 2, 3, [(1, 1)]).sum(-1)[0]), X, 1)


core_window_cases(CORE.add)
