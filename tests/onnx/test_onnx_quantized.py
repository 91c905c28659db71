"""A quantized file multiplies its integers as they are stored, and gives what ONNX Runtime gives."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.compiler_checks import Lowered
from support.onnx_checks import assert_as_onnx_runtime, model_of, normal, saved, with_open_sizes

import mscc as ms
import mscc.onnx
from mscc.functional.subprograms import Interpreted
from mscc.kernels.prologues import narrow_format
from mscc.staging.entry import stage_call
from mscc.targets.cpu.target import CpuTarget
from mscc.transforms.quantization import choose_layouts


def drawn(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def scales(*shape):
    return (abs(normal(*shape)) + 1) / 4096


def test_qdq_pairs_around_a_product_become_a_product_of_bytes(tmp_path):
    text = """g (uint8[1, 8, 6, 6] q) => (float[1, 40, 6, 6] c, float[8, 40] m, float[8, 40] e, float[8, 40] f,
                                     float[8, 36] h) {
        x = DequantizeLinear(q, s, z)  w = DequantizeLinear<axis=0>(filters, ws, wz)
        c = Conv<pads=[1, 1, 1, 1]>(x, w, bias)
        flat = Reshape(q, shape)  a = DequantizeLinear(flat, s, z)
        b = DequantizeLinear(columns, ws)  m = MatMul(a, b)
        t = DequantizeLinear<axis=0>(rows, ws, wz)  e = Gemm<transB=1, alpha=0.5, beta=2.0>(a, t, bias)
        along_depth = DequantizeLinear<axis=0>(columns, ds)  f = MatMul(a, along_depth)
        unquantized = Abs(m)  wide = DequantizeLinear<axis=0>(columns, ds, dz)
        h = Gemm<transB=1>(unquantized, wide) }"""
    arrays = {"filters": drawn(np.int8, 40, 8, 3, 3), "columns": drawn(np.int8, 36, 40), "rows": drawn(np.int8, 40, 36)}
    arrays |= {"s": np.array(0.01, np.float32), "z": np.array(99, np.uint8), "shape": np.int64([8, 36])}
    arrays |= {
        "ws": scales(40),
        "wz": drawn(np.int8, 40),
        "ds": scales(36),
        "dz": drawn(np.int8, 36),
        "bias": normal(40),
    }
    path, q = saved(tmp_path, text, **arrays), drawn(np.uint8, 1, 8, 6, 6)
    x, w = (q - 99.0) * 0.01, {name: each.astype(float) for name, each in arrays.items()}
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    filters, a = (w["filters"].T - w["wz"]) * w["ws"], x.reshape(8, 36)
    expected = (
        (np.einsum("chwij,jico->hwo", windows, filters) + w["bias"]).transpose(2, 0, 1)[None],
        a @ (w["columns"] * w["ws"]),
        0.5 * a @ ((w["rows"].T - w["wz"]) * w["ws"]) + 2 * w["bias"],
        a @ (w["columns"] * w["ds"][:, None]),
        abs(a @ (w["columns"] * w["ws"])) @ ((w["columns"].T - w["dz"]) * w["ds"]),
    )
    net = mscc.onnx.load(path)
    for got, exact in zip(net(ms.Tensor(q)), expected, strict=True):
        np.testing.assert_allclose(got.asnumpy(), exact, atol=1e-6 * abs(exact).max())
    assert Lowered(net, ms.Tensor(q)).operations.count("packed_byte_matmul") == 3


@pytest.mark.parametrize(
    ("bits", "block", "depth", "zero_dtype"),
    [(4, 64, 128, None), (4, 32, 70, np.uint8), (4, 16, 96, np.float32), (8, 32, 64, np.uint8)],
)
def test_matmul_n_bits(bits, block, depth, zero_dtype, tmp_path):
    path = saved_n_bits(tmp_path, bits, block, depth, 5, zero_dtype)
    assert_as_onnx_runtime(with_open_sizes(path, Interpreted), path, normal(3, depth))


def test_an_infinite_input_does_not_cancel_against_the_zero_points(tmp_path):
    path, x = saved_n_bits(tmp_path, 4, 32, 64, 40, np.uint8), normal(3, 64)
    x[1:, 5], x[2, 6] = np.inf, -np.inf
    assert_as_onnx_runtime(with_open_sizes(path, Interpreted), path, x)


def test_the_gemm_decodes_four_bits_with_float32_scales(tmp_path):
    path = saved_n_bits(tmp_path, 4, 32, 544, 301, None)
    compiled = with_open_sizes(path, ms.jit)
    for rows in (1, 40):
        assert_as_onnx_runtime(compiled, path, normal(rows, 544))


def saved_n_bits(tmp_path, bits, block, depth, cols, zero_dtype):
    blocks = -(-depth // block)
    arrays = {"b": drawn(np.uint8, cols, blocks, block * bits // 8), "s": scales(cols * blocks), "bias": normal(cols)}
    if zero_dtype:
        arrays["z"] = (
            drawn(np.uint8, cols * -(-blocks * bits // 8)) if zero_dtype is np.uint8 else normal(cols * blocks)
        )
    text = f"""g (float[n, {depth}] x) => (float[n, {cols}] y) {{
        y = com.microsoft.MatMulNBits<K={depth}, N={cols}, bits={bits}, block_size={block}>(
            x, b, s, {"z" if zero_dtype else '""'}, "", bias) }}"""
    model = model_of(text, **arrays)
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, path := tmp_path / "model.onnx")
    return path


def saved_dequantized(tmp_path, text, kind, shape, axis=None, block=0, has_zeros=False):
    """Writes a graph in which `w` is dequantized. Returns its path, and `w` by NumPy."""
    bits, rng = int(kind[-1]), np.random.default_rng(shape)
    low = 0 if kind.startswith("U") else -(2 ** (bits - 1))
    each = () if axis is None else (shape[axis],)
    if block:
        each = tuple(-(-size // block) if at == axis else size for at, size in enumerate(shape))
    q, z = (rng.integers(low, low + 2**bits, size) for size in (shape, each))
    s = np.array(rng.uniform(1, 2, each) / 2**bits, np.float32)
    node = f"w = DequantizeLinear<axis={axis or 0}, block_size={block}>(q, s{', z' * has_zeros})"
    model = model_of(text.replace("{", "{" + node, 1), s=s)
    element_type = getattr(TensorProto, kind)
    for name, x in {"q": q, "z": z}.items():
        array = np.asarray(x).astype(helper.tensor_dtype_to_np_dtype(element_type))
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path := tmp_path / "model.onnx")

    def spread(x):
        if block:
            return x.take(np.arange(shape[axis]) // block, axis)
        return np.reshape(x, [-1 if at == axis else 1 for at in range(len(shape))])

    return path, (q - spread(z) * has_zeros) * spread(s).astype(float)


def assert_near(got, exact):
    assert got.shape == exact.shape
    np.testing.assert_allclose(got.asnumpy(), exact, rtol=0, atol=2e-6 * abs(exact).max())


def stored_bytes(net):
    return sum(each.asnumpy().nbytes for each in net.weights)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", ["INT4", "UINT4", "INT8", "UINT8"])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (0, 0), (1, 0), (1, 64), (1, 24), (1, 7), (0, 32)])
def test_a_dequantized_matrix_in_products_and_lookups(kind, axis, block, has_zeros, tmp_path):
    text = """g (float[187, 3] x, int64[2, 2] ids) => (float[3, 5] y, float[2, 2, 187] rows) {
        rows = Gather(w, ids)  c = Constant<value_float=0.25>()
        y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(x, w, c) }"""
    path, w = saved_dequantized(tmp_path, text, kind, (5, 187), axis, block, has_zeros)
    x, ids, net = normal(187, 3), np.array([[4, 0], [-2, 4]]), mscc.onnx.load(path)
    y, rows = net(ms.Tensor(x), ms.Tensor(ids))
    assert_near(y, 0.5 * x.T @ w.T + 0.5)
    np.testing.assert_array_equal(rows.asnumpy(), w[ids].astype(np.float32))
    codes = next(each for each in net.weights if each.name in ("q", "q.codes"))
    assert codes.asnumpy().nbytes <= 5 * 192 * int(kind[-1]) // 8


@pytest.mark.parametrize(
    ("kind", "axis", "block", "has_zeros"), [("INT4", 1, 0, False), ("UINT4", 0, 64, True), ("UINT8", 0, 32, True)]
)
def test_the_gemm_decodes_a_dequantized_matrix_in_registers(kind, axis, block, has_zeros, tmp_path):
    text = "g (float[n, 701] x) => (float[n, 601] y) { y = MatMul(x, w) }"
    path, w = saved_dequantized(tmp_path, text, kind, (701, 601), axis, block, has_zeros)
    net, x = mscc.onnx.load(path), normal(2, 701)
    assert_near(with_open_sizes(path, Interpreted)(ms.Tensor(x)), x @ w)
    assert stored_bytes(net) < w.size * (int(kind[-1]) / 8 + (0.17 if block else 0.01))
    lowered = Lowered(net, ms.Tensor(x))
    formats = [narrow_format(each, True, CpuTarget()) for each in lowered.prologues]
    assert f"Int{kind[-1]}Blocks<float>" in formats
    assert lowered.largest_temporary < w.size // 4


@pytest.mark.parametrize(("kind", "has_zeros"), [("INT8", False), ("UINT8", True), ("INT4", False), ("UINT4", True)])
def test_a_float_convolution_keeps_no_float_copy_of_a_large_filter(kind, has_zeros, tmp_path):
    text = "g (float[1, 190, 7, 7] x) => (float[1, 201, 5, 5] y) { y = Conv(x, w) }"
    path, w = saved_dequantized(tmp_path, text, kind, (201, 190, 3, 3), 0, 0, has_zeros)
    net, x = mscc.onnx.load(path), normal(1, 190, 7, 7)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    assert_near(net(ms.Tensor(x)), np.einsum("nchwij,ocij->nohw", windows, w, optimize=True))
    lowered = Lowered(net, ms.Tensor(x))
    held = sum(each.type.size * each.dtype.itemsize for each in lowered.function.body.params[1:])
    assert held < w.size * (int(kind[-1]) / 8 + 0.01)
    assert lowered.largest_temporary < w.size


def test_quantize_leaves_the_quantized_weights_of_a_file_alone(tmp_path):
    text = """g (int64[n] ids) => (float[n, 1400] y) { x = Gather(w, ids)  y = Gemm<transB=1>(x, w) }"""
    path, _ = saved_dequantized(tmp_path, text, "UINT4", (1400, 70), 1, 32, True)
    entry = stage_call(mscc.onnx.load(path), (ms.Tensor(np.int64([1])),), {}, {}, allows_callbacks=False).entry
    entry.weights = [replace(each, bits=4) for each in entry.weights]
    assert not choose_layouts([entry])
