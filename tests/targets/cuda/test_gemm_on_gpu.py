"""The pipelined GEMM, with each loader, multiplier and tile, against NumPy."""

import itertools
import re

import numpy as np
import pytest
from support.cuda_checks import assert_close, cuda_of, integers, normal, open_sizes, tensors

import mscc as ms
from mscc import ops
from mscc.ir.dtypes import float16, float32
from mscc.targets.cuda import gemm_tiling

pytestmark = pytest.mark.usefixtures("gpu")


def operands(m, k, n, dtype, order):
    """Returns small whole numbers, whose products are exact. `order` tells which of the two are stored transposed."""
    a, b = ((integers(9, *shape) - 4).astype(dtype) for shape in [(m, k), (k, n)])
    return [x.T.copy() if flips else x for x, flips in zip((a, b), order, strict=True)]


def product(a, b, order, dtype):
    return (a.T if order[0] else a).astype(dtype) @ (b.T if order[1] else b).astype(dtype)


def check_products(cases):
    """Compiles one program for all the cases, each of which has sizes, a dtype, an order and the dtype of the sums."""
    groups = [operands(*sizes, dtype, order) for sizes, dtype, order, _ in cases]
    rest = [(order, ms.Tensor(np.zeros(1, total)).dtype) for *_, order, total in cases]
    compiled = ms.jit(lambda groups: [product(*group, *more) for group, more in zip(groups, rest, strict=True)])
    wanted = [product(*group, order, total) for group, (*_, order, total) in zip(groups, cases, strict=True)]
    assert_close(compiled([tensors(*group) for group in groups]), wanted, tolerance=0)


ORDERS = list(itertools.product((False, True), repeat=2))


def test_each_type_is_right_in_either_major_order_at_any_alignment():
    cases = [((48, 160, 80), dtype, order, total) for dtype, total in ("ff", "ef", "bi") for order in ORDERS[1:3]]
    ragged = [((35, 70, 21), "f", "f"), ((34, 37, 22), "e", "e"), ((20, 67, 19), "B", "i"), ((19, 38, 9), "d", "d")]
    check_products([*cases, *((sizes, dtype, ORDERS[0], total) for sizes, dtype, total in ragged)])


@pytest.mark.slow
@pytest.mark.parametrize("tile", [(128, 128), (64, 128), (128, 16), (16, 128)])
def test_large_and_thin_tiles_are_right(tile, monkeypatch, tmp_path):
    monkeypatch.setattr(gemm_tiling, "TILES", [tile])
    monkeypatch.setenv("MSCC_CACHE_DIR", str(tmp_path))  # The cache does not know of the change above.
    sizes = (tile[0] + 8, 40, tile[1] + 8)
    check_products([(sizes, "f", ORDERS[0], "f"), (sizes, "e", ORDERS[3], "f")])


def test_tiles_and_parts_follow_the_shape():
    def chosen(m, n, k, element=float32):
        tiling = gemm_tiling.choose_tiling((1, m, n, k), element, float32, on_tensor_cores=element is float16)
        assert gemm_tiling.shared_bytes(tiling, element, float32) <= 64 << 10
        return tiling.rows, tiling.cols, tiling.parts > 1

    assert chosen(4096, 4096, 4096) == chosen(4096, 4096, 4096, float16) == (128, 128, False)
    assert chosen(100_000, 64, 576) == (128, 64, False)
    assert chosen(4, 4096, 4096, float16) == (16, 128, True)
    assert chosen(576, 64, 100_000)[2]


def test_batches_views_prologues_and_a_split_depth_are_right(tiny_caches):
    def several(a, b, deep, codes, scales, picks):
        decoded = codes.astype(ms.float32) if isinstance(codes, ms.Tensor) else codes
        weights = (decoded.reshape(40, 8, 32) * scales[:, :, None]).reshape(40, 256)
        return a[:, :1] @ abs(b), a[0, 0, picks] @ b[0, 0, ::-1], (deep @ deep.T + 1) * 2, deep[:3, :256] @ weights.T

    given = [normal(2, 3, 19, 36), normal(2, 3, 36, 20), normal(12, 4000), integers(99, 40, 256, dtype="b")]
    given += [normal(40, 8), integers(19, 11)]
    assert_close(ms.jit(several)(*tensors(*given)), several(*(x.astype(float) for x in given[:-1]), given[-1]))
    source = cuda_of(several, *tensors(*given))
    assert "_parts(" in source and "gpu::computed<float" in source


def test_run_time_sizes_take_wide_copies_where_they_can_and_read_nothing_past_an_edge():
    def inner(a, b):
        return a[:, :-8] @ b[:-8]

    compiled = ms.jit(inner, open_sizes(*operands(1, 1, 1, "e", ORDERS[0])))
    for m, k, n in [(9, 48, 24), (5, 43, 19), (3, 8, 4), (0, 16, 8)]:
        a, b = operands(m, k, n, "e", ORDERS[0])
        a[:, -8:], b[-8:] = np.nan, np.inf
        assert_close(compiled(*tensors(a, b)), inner(a, b), tolerance=0)


def test_tf32_is_used_only_on_request_and_rounds_as_tensor_cores_do():
    def rounded(x):
        return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32).astype(float)

    a, b = normal(37, 50), normal(50, 28)
    compiled = ms.jit(lambda a, b: a @ b)
    assert_close(compiled(*tensors(a, b)), a.astype(float) @ b, tolerance=2e-6)
    ms.set_context(gpu_config={"matmul_allow_tf32": True})
    assert_close(compiled(*tensors(a, b)), rounded(a) @ rounded(b), tolerance=5e-6)


def convolved(x, w, **options):
    def loss(x, w):
        y = ops.conv2d(x, w, pad_mode="pad", padding=1, **options)
        return (y * y).sum(), y

    return ms.grad(loss, (0, 1), has_aux=True)(x, w)


def test_a_convolution_and_its_gradients_are_right():
    def both(x, w):
        return convolved(x, w, stride=(2, 1), dilation=(1, 2), groups=2)

    x, w = tensors(normal(2, 16, 7, 8), normal(12, 8, 3, 3))
    assert_close(ms.jit(both)(x, w), both(x, w))


@pytest.mark.parametrize(("channels", "stride", "dtype"), [(32, 1, "f"), (32, 2, "e"), (3, 1, "f")])
def test_a_convolution_and_its_gradients_store_no_windows(channels, stride, dtype):
    x, w = np.zeros((8, channels, 64, 64), dtype), np.zeros((channels, channels, 7, 7), dtype)
    source = cuda_of(lambda x, w: convolved(x, w, stride=stride), *tensors(x, w))
    windows = 8 * channels * (59 // stride + 1) ** 2 * 7 * 7 * x.itemsize
    assert max(map(int, re.findall(r"gpu_frame\.open\((\d+)", source))) < windows / 2
