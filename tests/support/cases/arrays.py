"""Cases for creation, layouts, diagonals, gathers, scatters, segments and searches."""

import itertools

import numpy as np

import mscc as ms
from support.cases.table import (
    COLUMNS,
    CUBE,
    INTS,
    LABELS,
    MASK,
    POSITIVE,
    ROW,
    ROWS,
    TIES,
    UNIT,
    VECTOR,
    Table,
    X,
    Y,
    updated,
)

CORE, CASES = Table(), Table()
case = CASES.add


def layout_cases():
    for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
        case(name, getattr(np, name)(ROW), ROW)
    for name in ("hstack", "vstack", "dstack", "column_stack"):
        case(name, getattr(np, name)([ROW, X[0]]), [ROW, X[0]])
    for name in ("hsplit", "vsplit", "dsplit"):
        case(name, getattr(np, name)(CUBE, [1]), CUBE, [1])
    for name in ("fliplr", "flipud"):
        case(name, getattr(np, name)(CUBE), CUBE)
    for turns in range(-1, 3):
        case("rot90", np.rot90(CUBE, turns, (2, 0)), CUBE, turns, (2, 0))
    case("tensor_split", np.array_split(X, 3, 1), X, 3, 1)
    case("SplitV", (X[:, :1], X[:, 1:]), X, size_splits=[1, -1], split_dim=1, num_split=2)
    case("adjoint", CUBE.swapaxes(1, 2), CUBE)
    case("expand", np.broadcast_to(ROW, (2, 4)), ROW, (2, 4))
    case("Tensor.resize", np.append(VECTOR, np.float32(0)).reshape(2, 2), VECTOR, 2, 2)
    case("Tensor.resize", X[0, :2], X, 2)
    case("cartesian_prod", np.array(list(itertools.product(VECTOR, ROW))), VECTOR, ROW)
    case("combinations", np.array(list(itertools.combinations(ROW, 3))), ROW, 3)
    case("repeat_elements", X.repeat(2, 0), X, 2)
    case("reverse_sequence", np.stack([X[0, [1, 0, 2, 3]], X[1], X[2, [2, 1, 0, 3]]]), X, LABELS, 1)
    case("sequence_mask", np.arange(3) < LABELS[:, None], LABELS)


def diagonal_cases():
    case("diagonal", CUBE.diagonal(-1, 2, 1), CUBE, -1, 2, 1)
    case("diagonal", X.diagonal(5), X, 5)
    case("diagonal_scatter", updated(X, ([0, 1, 2], [1, 2, 3]), VECTOR), X, VECTOR, 1)
    case("diag_embed", np.stack([np.diag(row, -1) for row in X], 1), X, 1, 2, 0)
    case("diagflat", np.diagflat(TIES, -1), TIES, -1)
    case("Tensor.diag", np.diag(X, 1), X, 1)
    case("DiagPart", X[:, :3].diagonal(), X[:, :3])
    case("trace", X.trace(), X)
    case("Tensor.trace", CUBE.trace(1, 1, 2), CUBE, 1, 1, 2)
    case("Tensor.fill_diagonal", updated(X, ([0, 1, 2], [0, 1, 2]), 9), X, 9)
    case("FillDiagonal", updated(X.T[:, :2], ([0, 1, 3], [0, 1, 0]), 9), X.T[:, :2], fill_value=9, wrap=True)
    case("block_diag", np.int32([[7, -7, 0], [0, 0, 1], [0, 0, 2]]), INTS[:2], TIES[:, :1])
    packed, band = np.float32([[0, 4, 5], [1, 2, 3], [6, 7, 0]]), np.float32([[1, 4, 0], [6, 2, 5], [0, 7, 3]])
    case("matrix_diag", band, packed, (-1, 1))
    case("matrix_diag", np.diag(VECTOR, 1)[:3], VECTOR, 1, 3)
    case("matrix_diag_part", packed, band, (-1, 1))
    case("matrix_diag_part", np.float32([[4, 5, 9], [1, 2, 3], [9, 6, 7]]), band, (-1, 1), 9, "LEFT_RIGHT")
    case("matrix_set_diag", np.where(band > 0, band, X[:, :3]), X[:, :3], packed, (-1, 1))


def gather_cases():
    for mode in ("clip", "wrap"):
        case("take", X.take(INTS, 1, mode=mode), X, INTS, 1, mode)
    case("Tensor.choose", np.choose(TIES, [X[:2], ROW], mode="clip"), TIES, [X[:2], ROW])
    case("Tensor.select", X[:, 2], X, 1, 2)
    case("Tensor.select", np.where(MASK, X, Y), X, MASK, Y)
    case("argwhere", np.argwhere(TIES), TIES)


def scatter_cases():
    own_rows = np.arange(3)[:, None]
    for name, ufunc in {"mul": np.multiply, "div": np.divide}.items():
        for prefix, indices in (("tensor_scatter", ROWS[:, None]), ("scatter_nd", ROWS[:, None]), ("scatter", ROWS)):
            case(f"{prefix}_{name}", updated(X, ROWS, POSITIVE, ufunc), X, indices, POSITIVE)
    for name, ufunc in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}.items():
        case(f"Tensor.scatter_{name}", updated(X, ROWS, POSITIVE, ufunc), X, ROWS[:, None], POSITIVE)
    for name, ufunc in {"max": np.maximum, "min": np.minimum}.items():
        case(f"Tensor.scatter_{name}", updated(TIES, [0, 0], INTS, ufunc), TIES, np.int32([[0], [0]]), INTS)
    for name, ufunc in {"update": None, "add": np.add, "sub": np.subtract}.items():
        case(f"inplace_{name}", updated(X, [2, 0], Y[:2], ufunc), X, Y[:2], (2, 0))
    case("InplaceUpdateV2", updated(X, ROWS, Y), X, ROWS, Y)
    case("Tensor.scatter_add", updated(X, (own_rows, COLUMNS), Y[:, :2], np.add), X, 1, COLUMNS, Y)
    case("Tensor.index_add", updated(X, ROWS, 2 * Y, np.add), X, 0, ROWS, Y, alpha=2)
    case("inplace_index_add", updated(X, ROWS, Y, np.add), X, ROWS, Y, 0)
    case("index_fill", updated(X, np.s_[:, ROWS], 9), X, 1, ROWS, 9)
    case("Tensor.index_copy", updated(X, np.s_[:, LABELS], Y[:, :3]), X, 1, LABELS, Y[:, :3])
    case("Tensor.index_put", updated(X, (ROWS, LABELS), VECTOR), X, (ROWS, LABELS), VECTOR)
    case("IndexPut", updated(X, (ROWS, ROWS), VECTOR, np.add), X, VECTOR, (ROWS, ROWS), accumulate=1)
    case("Tensor.put", updated(X.ravel(), 4 * ROWS, VECTOR, np.add).reshape(3, 4), X, 4 * ROWS, VECTOR, True)
    case("masked_scatter", updated(X, MASK, Y.ravel()[: MASK.sum()]), X, MASK, Y)
    case("select_scatter", updated(X, np.s_[:, 1], VECTOR), X, VECTOR, 1, 1)
    case("slice_scatter", updated(X, np.s_[:, 1::2], Y[:, :2]), X, Y[:, :2], 1, 1, None, 2)
    case("Tensor.itemset", updated(X, (1, 1), 9), X, 5, 9)


def segment_cases():
    ids, lowest = np.int32([0, 2, 2]), np.finfo(np.float32).min
    for name, empty in {"Sum": 0, "Prod": 1, "Max": 0, "Min": 0, "Mean": 0}.items():
        case(f"Segment{name}", np.stack([X[0], np.full_like(ROW, empty), getattr(X[1:], name.lower())(0)]), X, ids)
    case("unsorted_segment_prod", np.stack([X[1], 0 * ROW + 1, X[0] * X[2]]), X, ROWS, 3)
    case("unsorted_segment_min", X[::2].min(0)[None], X, np.int32([0, -1, 0]), 1)
    case("unsorted_segment_max", np.float32([-np.inf, lowest]), np.float32([-np.inf]), np.int32([0]), 2)
    case("bincount", np.float32([1, 0, 2, 0]), ROWS, None, 4)
    case("bincount", np.bincount(ROWS, VECTOR).astype(np.float32), ROWS, VECTOR)
    case("Bincount", np.float32([VECTOR[1], 0]), ROWS, 2, VECTOR)
    case("histc", np.histogram(TIES, 3)[0].astype(np.int32), TIES, 3)
    case("histc", np.histogram(X, 4, (-1, 1))[0].astype(np.float32), X, 4, -1, 1)
    case("HistogramFixedWidth", np.int32([4, 4]), TIES, np.int32([1, 3]), nbins=2)


def search_cases():
    ordered, wanted = np.float32([0, 1, 1, 3, np.nan]), np.float32([[-1, 0, 1], [2, 4, np.nan]])
    for side in ("left", "right"):
        case("searchsorted", ordered.searchsorted(wanted, side), ordered, wanted, side=side)
    found = np.stack([np.sort(row).searchsorted(values) for row, values in zip(X, Y, strict=True)])
    case("SearchSorted", found, X, Y, X.argsort())
    case("Tensor.searchsorted", np.int32([2, 0, 2, 0]), np.int32([-6, 0]), INTS)
    case("bucketize", np.digitize(TIES, [1, 3], True).astype(np.int32), TIES, [1, 3])
    case("Bucketize", np.digitize(TIES, [1, 3]).astype(np.int32), TIES, boundaries=[1, 3])
    case("ListDiff", (np.int32([7, 7, -6]), np.int32([0, 2, 3])), INTS, np.int32([3, -7]))
    case("intopk", (X > X[np.arange(3), LABELS, None]).sum(1) < 2, X, LABELS, 2)
    case("InvertPermutation", (1, 2, 0), (2, 0, 1))
    case("msort", np.sort(X, 0), X)
    case("topk", (np.int32([[1, 3, 3]]), np.int32([[0, 1, 2]])), TIES[:1], 3, sorted=False)
    runs = np.int32([1, 3, 1, 2, 0]), np.int64([[0, 1, 1, 2], [3, 3, 4, 4]]), np.int64([1, 2, 1, 2, 2])
    case("unique_consecutive", runs, TIES, True, True)
    case("UniqueConsecutive", runs, TIES, return_inverse=True, return_counts=True)
    values, places, counts = np.unique(TIES, return_inverse=True, return_counts=True, axis=1)
    case("Tensor.unique", (values, places.ravel(), counts), TIES, True, True, True, 1)
    case("Tensor.unique", np.unique(X), X)


layout_cases()
diagonal_cases()
gather_cases()
scatter_cases()
segment_cases()
search_cases()


def core_layout_cases(case):
    case("shape", (3, 4), X)
    case("dtype", ms.float32, X)
    for name, expected in {"rank": 2, "Tensor.dim": 2, "size": 12, "Tensor.numel": 12}.items():
        case(name, expected, X)
    for name in ("identity", "Tensor.contiguous", "Tensor.copy", "Tensor.init_data", "stop_gradient", "Tensor.detach"):
        case(name, X, X)
    case("reshape", X.reshape(2, 6), X, (2, -1))
    case("Tensor.reshape", X.reshape(6, 2), X, -1, 2)
    case("reshape_as", X.reshape(4, 3), X, MASK.T)
    case("flatten", CUBE.reshape(2, 12), CUBE)
    case("Flatten", ROW[:, None], ROW)
    case("Tensor.flatten", CUBE.flatten("F"), CUBE, order="F")
    case("ravel", CUBE.ravel(), CUBE)
    case("expand_dims", X[..., None], X, -1)
    case("squeeze", X[None], X[None, :, None], 2)
    case("transpose", CUBE.transpose(2, 0, 1), CUBE, (2, 0, 1))
    case("Tensor.transpose", CUBE.swapaxes(1, 2), CUBE, 1, 2)
    case("Tensor.permute", CUBE.transpose(1, 2, 0), CUBE, 1, 2, 0)
    case("swapaxes", CUBE.swapaxes(0, 2), CUBE, 0, -1)
    case("moveaxis", np.moveaxis(CUBE, 0, -1), CUBE, 0, -1)
    case("t", X.T, X)
    case("broadcast_to", np.broadcast_to(ROW, (2, 4)), ROW, (2, -1))
    case("Tensor.expand", np.broadcast_to(ROW, (2, 4)), ROW, 2, 4)
    case("expand_as", np.broadcast_to(ROW, (3, 4)), ROW, MASK)
    case("tile", np.tile(X, (2, 1, 2)), X, (2, 1, 2))
    case("Tensor.repeat", np.tile(X, (2, 3)), X, 2, 3)
    case("flip", CUBE[::-1, :, ::-1], CUBE, (0, 2))
    case("narrow", X[:, 1:3], X, 1, -3, 2)
    case("slice", X[1:, 1:3], X, (1, 1), (-1, 2))
    case("strided_slice", CUBE[1, :2, 3:0:-2], CUBE, (1, 1, 3), (2, 2, 0), (1, 1, -2), 2, 0, 0, 0, 1)
    case("cat", np.concatenate([X, Y[:, :2]], 1), [X, Y[:, :2]], -1)
    case("stack", np.stack([X, Y], 1), (X, Y), 1)
    case("addn", X + Y + X, [X, Y, X])
    case("split", (X[:, :3], X[:, 3:]), X, 3, 1)
    case("split", (X[:1], X[1:]), X, [1, 2])
    case("Split", (X[:, :2], X[:, 2:]), X, axis=1, output_num=2)
    case("chunk", (X[:2], X[2:]), X, 2)
    case("unstack", tuple(X.T), X, 1)
    case("pad", np.pad(X[1:], ((0, 1), (1, 2)), constant_values=5), X, (1, 2, -1, 1), value=5)
    for mode, numpy_mode in {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}.items():
        case("pad", np.pad(X, ((1, 0), (2, 1)), numpy_mode), X, (2, 1, 1, 0), mode)
    case("Pad", np.pad(X, ((1, 0), (0, 2))), X, paddings=((1, 0), (0, 2)))
    case("padding", np.pad(X[:, :1], ((0, 0), (0, 2))), X[:, :1], 3)
    case("make_tuple", (X, Y), X, Y)
    case("tuple_getitem", Y, (X, Y), 1)


def core_creation_cases(case):
    for name in ("zeros", "ones"):
        case(name, getattr(np, name)((2, 3), np.float32), (2, 3))
        case(f"{name}_like", getattr(np, f"{name}_like")(INTS), INTS)
        case(f"Tensor.new_{name}", getattr(np, name)(2, np.int32), INTS, 2)
    case("full", np.float32([1.5, 1.5]), (2,), 1.5)
    case("fill", np.int8([3, 3]), ms.int8, (2,), 3)
    case("full_like", np.full_like(INTS, 3), INTS, 3)
    case("scalar_to_tensor", np.float32(2), 2)
    case("eye", np.eye(2, 3, dtype=np.float32), 2, 3)
    case("arange", np.arange(7, 0, -3), 7, 0, -3)
    case("arange", np.float32([0, 0.4, 0.8]), 0, 1, 0.4)
    case("arange", np.int32([1, 3, 5]), np.array(1, np.int32), np.array(6, np.int32), np.array(2, np.int32))
    case("linspace", np.linspace(VECTOR, 2 * VECTOR, 4, axis=-1, dtype=np.float32), VECTOR, 2 * VECTOR, 4)
    case("one_hot", np.eye(4, dtype=np.int64)[LABELS].T, LABELS, 4, axis=0)
    case("meshgrid", tuple(np.meshgrid(VECTOR, ROW)), VECTOR, ROW)
    case("Meshgrid", tuple(np.meshgrid(VECTOR, ROW, indexing="ij")), (VECTOR, ROW), indexing="ij")


def core_indexing_cases(case):
    own_rows = np.arange(3)[:, None]
    case("gather", CUBE[:, :, COLUMNS], CUBE, COLUMNS, 2)
    case("gather", np.stack([CUBE[0][:, [3, 0]], CUBE[1][:, [1, 2]]]), CUBE, COLUMNS[:2], 2, 1)
    case("index_select", X[:, ROWS], X, 1, ROWS)
    case("take", X.take(COLUMNS), X, COLUMNS)
    case("gather_nd", X.T[COLUMNS[:, 0], COLUMNS[:, 1]], X.T, COLUMNS)
    case("gather_elements", X[own_rows, COLUMNS], X, 1, COLUMNS)
    case("Tensor.gather", X[own_rows, COLUMNS], X, 1, COLUMNS)
    case("Tensor.gather", X[ROWS], X, ROWS, 0)
    case("nonzero", np.argwhere(TIES), TIES)
    case("masked_select", Y[MASK], Y, MASK)
    case("repeat_interleave", X.repeat(2, 1), X, 2, 1)
    case("repeat_interleave", X.repeat(ROWS, 0), X, ROWS, 0)
    case("roll", np.roll(X, (1, -2), (0, 1)), X, (1, -2), (0, 1))
    for name, ufunc in {
        "update": None,
        "add": np.add,
        "sub": np.subtract,
        "max": np.maximum,
        "min": np.minimum,
    }.items():
        case(f"tensor_scatter_{name}", updated(X, ROWS, Y, ufunc), X, ROWS[:, None], Y)
        case(f"scatter_nd_{name}", updated(X, ROWS, Y, ufunc), X, ROWS[:, None], Y)
        case(f"scatter_{name}", updated(X, ROWS, Y, ufunc), X, ROWS, Y)
    case("scatter_nd", updated(0 * X, ROWS, Y, np.add), ROWS[:, None], Y, (3, 4))
    case("tensor_scatter_elements", updated(X, (own_rows, COLUMNS), Y[:, :2], np.add), X, COLUMNS, Y[:, :2], 1, "add")
    case("scatter", updated(X, (own_rows, COLUMNS), Y[:, :2]), X, 1, COLUMNS, Y)
    for name in ("index_add", "Tensor.index_add"):
        case(name, updated(X.T, ROWS, Y[:, :3].T, np.add).T, X, ROWS, Y[:, :3], 1)
    case("unsorted_segment_sum", np.stack([0 * ROW, X[0] + X[2]]), X, ROWS - 1, 2)
    case("sort", (np.sort(X, 0), X.argsort(0).astype(np.int32)), X, 0)
    case("argsort", np.int32([[1, 2, 0, 3], [0, 1, 2, 3]]), TIES, descending=True)
    case("topk", (np.sort(X, 0)[:2], X.argsort(0)[:2].astype(np.int32)), X, 2, 0, False)
    case("top_k", (np.int32([[3], [2]]), np.int32([[1], [0]])), TIES, 1)
    case("unique", (np.int32([7, -7, -6]), np.int32([0, 1, 0, 2])), INTS)
    case("unique_with_pad", (np.int32([7, -7, -6, 9]), np.int32([0, 1, 0, 2])), INTS, 9)
    case("assign", np.broadcast_to(ROW, (3, 4)), X, ROW)
    case("Tensor.copy_", Y, X, Y)
    case("Tensor.fill_", 0 * INTS + 3, INTS, 3)
    case("assign_add", X + Y, X, Y)
    case("assign_sub", X - Y, X, Y)
    case("Tensor.zero_", 0 * INTS, INTS)
    m, v = 0.9 * Y + 0.1 * UNIT, 0.5 * POSITIVE + 0.5 * UNIT**2
    case("Adam", (X - 0.2 * m / (np.sqrt(v) + 0.01), m, v), X, Y, POSITIVE, 0.75, 0.75, 0.1, 0.9, 0.5, 0.01, UNIT)


core_layout_cases(CORE.add)
core_creation_cases(CORE.add)
core_indexing_cases(CORE.add)
