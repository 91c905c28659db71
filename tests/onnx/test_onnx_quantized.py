"""A quantized file multiplies its integers as they are stored, and gives what ONNX Runtime gives."""

import numpy as np
import onnx
import pytest
from support.compiler_checks import Lowered
from support.onnx_checks import assert_as_onnx_runtime, model_of, normal, saved, with_open_sizes

import mscc as ms
import mscc.onnx
from mscc.functional.subprograms import Interpreted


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
