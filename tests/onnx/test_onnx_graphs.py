"""Graphs whose sizes are open give what ONNX Runtime gives, and a loaded model is a Cell like any other."""

import numpy as np
import pytest
from support.onnx_checks import assert_as_onnx_runtime, normal, saved, with_open_sizes

import mscc as ms
import mscc.onnx
from mscc import nn
from mscc.functional.subprograms import Interpreted

W = normal(4, 3)
POLICY = "g (float[batch, 4] x) => (float[batch, 3] y) { h = MatMul(x, w)  y = Tanh(h) }"
HEADS = """g (float[n, 4] x) => (float[n, 2, 2] y) {
    shape = Shape(x)  zero = Constant<value_ints=[0]>()  rows = Gather(shape, zero)
    rest = Constant<value_ints=[2, -1]>()  wanted = Concat<axis=0>(rows, rest)  y = Reshape(x, wanted) }"""
# Each takes one float32[n, 4], and has the weights that its name is listed with.
GRAPHS = {
    "shape arithmetic": (HEADS, {}),
    "fourier transforms": (
        """g (float[n, 4] x) => (float[n, 1, 2, 2] y, float[n, 5, 2] waves) {
            last = Constant<value_ints=[-1]>()  signal = Unsqueeze(x, last)  five = Constant<value_int=5>()
            waves = DFT<inverse=1>(signal, five)  step = Constant<value_int=2>()  three = Constant<value_int=3>()
            window = HammingWindow(three)  y = STFT(signal, step, window) }""",
        {},
    ),
    "if": (
        """g (float[n, 4] x) => (float[n, 4] y) {
            total = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  up = Greater(total, zero)
            y = If(up) <then_branch = a () => (float[n, 4] p) { p = Exp(x) },
                        else_branch = b () => (float[n, 4] q) { q = Neg(x) }> }""",
        {},
    ),
    "loop that data ends": (
        """g (float[n, 4] x) => (float[n, 4] y, float[?] peaks) {
            go = Constant<value=bool {1}>()  limit = Constant<value_float=100.0>()
            y, peaks = Loop("", go, x) <body = b (int64 i, bool c, float[n, 4] v) => (bool d, float[n, 4] u, float p) {
                u = Add(v, v)  size = Abs(u)  p = ReduceMax<keepdims=0>(size)  d = Less(p, limit) }> }""",
        {},
    ),
    "nodes out of order": (
        """g (float[n, 4] x) => (float[n, 4] y) {
            y = Add(chosen, s)  s = Sin(chosen)
            chosen = If(go) <then_branch = a () => (float[n, 4] p) { p = Neg(h) },
                             else_branch = b () => (float[n, 4] q) { q = Neg(x) }>
            h = Exp(x)  go = Constant<value=bool {1}>() }""",
        {},
    ),
    "loop that only its body ends": (
        """g (float[n, 4] x) => (float[n, 4] y) {
            y = Loop(most, "", x) <body = b (int64 i, bool c, float[n, 4] v) => (bool d, float[n, 4] u) {
                u = Add(v, v)  d = Less(i, last) }> }""",
        {"most": np.array(9), "last": np.array(2)},
    ),
    "slices with bounds beyond the axis": (
        """g (float[n, 4] x) => (float[?, 4] back, float[?, 4] one) {
            back = Slice(x, before, least, zero, down)  one = Slice(x, zero, most, zero, most) }""",
        {"before": np.int64([-5]), "zero": np.int64([0]), "down": np.int64([-1])}
        | {"least": np.int64([-(2**63)]), "most": np.int64([2**63 - 1])},
    ),
    "lstm with a clip and an empty sequence": (
        """g (float[n, 4] x) => (float[n, 1, 2, 3] y, float[1, 2, 3] h, float[1, 2, 3] c) {
            steps = Reshape(x, shape)  y, h, c = LSTM<hidden_size=3, clip=0.5>(steps, w, r, "", lengths, h0, c0) }""",
        {"w": normal(1, 12, 2), "r": normal(1, 12, 3), "h0": normal(1, 2, 3), "c0": 4 * normal(1, 2, 3)}
        | {"shape": np.int64([-1, 2, 2]), "lengths": np.int32([0, 1])},
    ),
    "scan": (
        """g (float[n, 4] x) => (float[4] last, float[n, 4] all) {
            last, all = Scan(start, x) <num_scan_inputs=1, scan_input_directions=[1],
                body = b (float[4] s, float[4] row) => (float[4] t, float[4] o) {
                    m = Add(s, row)  t = Tanh(m)  o = Neg(t) }> }""",
        {"start": normal(4)},
    ),
    "local function": (
        """g (float[n, 4] x) => (float[n, 4] y) { h = local.Leak<slope=0.3>(x)  y = local.Leak<slope=2.0>(h) }
        <domain: "local", opset_import: ["" : 21]> Leak <slope> (a) => (b) {
            b = LeakyRelu<alpha: float = @slope>(a) }""",
        {},
    ),
    "lstm both ways": (
        """g (float[n, 4] x) => (float[n, 2, 1, 3] y, float[2, 1, 3] h) {
            one = Constant<value_ints=[1]>()  steps = Unsqueeze(x, one)
            y, h = LSTM<hidden_size=3, direction="bidirectional">(steps, w, r, b) }""",
        {"w": normal(2, 12, 4), "r": normal(2, 12, 3), "b": normal(2, 24)},
    ),
    "gru": (
        """g (float[n, 4] x) => (float[n, 1, 1, 3] y) {
            one = Constant<value_ints=[1]>()  steps = Unsqueeze(x, one)
            y = GRU<hidden_size=3, linear_before_reset=1>(steps, w, r, b) }""",
        {"w": normal(1, 9, 4), "r": normal(1, 9, 3), "b": normal(1, 18)},
    ),
    "resize": (
        """g (float[n, 4] x) => (float[?, 6] y) { y = Resize<mode="linear">(x, "", scales) }""",
        {"scales": np.float32([2, 1.5])},
    ),
    "non-max suppression": (
        """g (float[n, 4] x) => (int64[?, 3] kept) {
            zero = Constant<value_ints=[0]>()  last = Constant<value_ints=[2]>()  boxes = Unsqueeze(x, zero)
            column = ReduceSum(boxes, last)  scores = Transpose<perm=[0, 2, 1]>(column)
            most = Constant<value_ints=[4]>()  overlap = Constant<value_floats=[0.05]>()
            kept = NonMaxSuppression(boxes, scores, most, overlap) }""",
        {},
    ),
    "quantize and dequantize": (
        """g (float[n, 4] x) => (float[n, 4] y) {
            q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero) }""",
        {"scale": np.float32([0.01, 0.02, 0.1, 1]), "zero": np.int8([0, 3, -7, 1])},
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_one_staged_program_serves_every_size(name, tmp_path):
    text, weights = GRAPHS[name]
    path = saved(tmp_path, text, **weights)
    function = with_open_sizes(path, Interpreted)
    for x in (normal(1, 4), normal(7, 4), -normal(7, 4)):
        assert_as_onnx_runtime(function, path, x)
        assert_as_onnx_runtime(mscc.onnx.load(path), path, x)
    assert len(function.variants()) == 1


@pytest.mark.parametrize("name", ["loop that data ends", "lstm both ways", "non-max suppression"])
def test_control_flow_compiles(name, tmp_path):
    text, weights = GRAPHS[name]
    path = saved(tmp_path, text, **weights)
    assert_as_onnx_runtime(with_open_sizes(path, ms.jit), path, normal(7, 4))


def test_regions_and_deformed_filters(tmp_path):
    text = """g (float[2, 4, 5, 6] x) => (float[3, 4, 2, 2] mean, float[3, 4, 2, 2] peak, float[2, 2, 3, 5] y) {
        mean = RoiAlign<output_height=2, output_width=2, spatial_scale=0.5>(x, rois, images)
        peak = RoiAlign<output_height=2, output_width=2, mode="max",
                        coordinate_transformation_mode="output_half_pixel">(x, rois, images)
        y = DeformConv<offset_group=2, strides=[2, 1], pads=[1, 0, 0, 0]>(x, filters, offsets, "", mask) }"""
    regions = {"rois": np.float32([[1, 2, 9, 8], [-3, 0, 14, 5], [2, 2, 2.5, 3]]), "images": np.int64([1, 0, 1])}
    fields = {"filters": normal(2, 4, 2, 2), "offsets": normal(2, 16, 3, 5), "mask": normal(2, 8, 3, 5)}
    path = saved(tmp_path, text, **regions, **fields)
    assert_as_onnx_runtime(mscc.onnx.load(path), path, normal(2, 4, 5, 6))


def test_a_bit_cast_keeps_every_bit(tmp_path):
    text = """g (int32[n] x) => (float[n] y, uint32[n] z) { y = BitCast<to=1>(x)  z = BitCast<to=12>(y) }"""
    bits = np.random.default_rng(0).integers(-(2**31), 2**31, 999, np.int32)
    results = with_open_sizes(saved(tmp_path, text, opset=26), ms.jit)(ms.Tensor(bits))
    assert [(each.dtype, each.asnumpy().tobytes()) for each in results] == [
        (dtype, bits.tobytes()) for dtype in (ms.float32, ms.uint32)
    ]


def test_causal_attention_with_shared_heads(tmp_path):
    text = """g (float[1, 4, n, 8] q, float[1, 2, n, 8] k, float[1, 2, n, 8] v) => (float[1, 4, n, 8] y) {
        y = Attention<is_causal=1>(q, k, v) }"""
    path = saved(tmp_path, text, opset=23)
    q, k = normal(1, 4, 5, 8), normal(1, 2, 5, 8)
    assert_as_onnx_runtime(with_open_sizes(path, Interpreted), path, q, k, k[..., ::-1].copy())


def test_an_open_axis_may_meet_a_fixed_update(tmp_path):
    text = "g (float[1, 4, n] cache) => (float[1, 4, n] y) { y = TensorScatter(cache, row, at) }"
    path = saved(tmp_path, text, opset=24, row=normal(1, 1, 3), at=np.int64([2]))
    assert_as_onnx_runtime(with_open_sizes(path, Interpreted), path, normal(1, 4, 3))


def test_gradients_and_vmap_apply(run, tmp_path):
    net, x = mscc.onnx.load(saved(tmp_path, POLICY, w=W)), normal(5, 4)
    slope = 1 - np.tanh(x @ W) ** 2

    def gradients(x):
        by_row = ms.vmap(ms.grad(lambda row: net(row[None]).sum()))(x)
        return by_row, *ms.grad(lambda x: net(x).sum(), None, net.trainable_params())(x)

    by_input, by_weight = run(gradients)(ms.Tensor(x))
    np.testing.assert_allclose(by_input.asnumpy(), slope @ W.T, atol=1e-5)
    np.testing.assert_allclose(by_weight.asnumpy(), x.T @ slope, atol=1e-5)


@pytest.mark.parametrize("operator", ["BatchNormalization", "local.Norm"])
def test_an_optimizer_trains_the_weights_and_leaves_the_statistics(tmp_path, operator):
    text = f"""g (float[n, 4] x) => (float[n, 4] y) {{ y = {operator}(x, scale, bias, mean, variance) }}
        <domain: "local", opset_import: ["" : 21]> Norm (a, b, c, d, e) => (f) {{
            f = BatchNormalization(a, b, c, d, e) }}"""
    ones, x = np.ones(4, np.float32), normal(5, 4)
    net = mscc.onnx.load(saved(tmp_path, text, scale=ones, bias=0 * ones, mean=ones, variance=4 * ones))
    optimizer = nn.SGD(net.trainable_params(), 0.5)
    optimizer(ms.grad(lambda: net(x).sum(), None, optimizer.parameters)())
    after = {each.name: each.asnumpy() for each in net.get_parameters()}
    expected = {"scale": 1 - 0.5 * ((x - 1) / 2).sum(0), "bias": -2.5 * ones, "mean": ones, "variance": 4 * ones}
    assert after.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(after[name], value, atol=1e-4)


def test_inputs_go_by_position_or_name_and_are_checked(tmp_path):
    net, x = mscc.onnx.load(saved(tmp_path, POLICY, w=W)), normal(2, 4)
    assert (net.input_names, net.output_names) == (["x"], ["y"])
    for function in (net, net.as_function(), Interpreted(net)):
        np.testing.assert_allclose(function(x=ms.Tensor(x)).asnumpy(), np.tanh(x @ W), atol=1e-6)
    with pytest.raises(TypeError, match="'x' is float32, but it is given float64"):
        net(x.astype(np.float64))
    with pytest.raises(ValueError, match=r"'x' has shape \['batch', 4\]"):
        net(normal(2, 5))
    with pytest.raises(TypeError, match=r"takes the inputs \['x'\]"):
        net(x, x)


def test_an_axis_that_data_decides_is_refused_at_its_node(tmp_path):
    text = "g (float[2, 2] x, int64[1] axes) => (float[?, ?] y) { [summing] y = ReduceSum(x, axes) }"
    with pytest.raises(NotImplementedError, match=r"(?s)axes must be known when compiling.*summing"):
        Interpreted(mscc.onnx.load(saved(tmp_path, text)))(ms.Tensor(normal(2, 2)), ms.Tensor([0]))


def test_a_model_runs_within_a_network_of_mixed_precision(tmp_path):
    net, x = nn.SequentialCell(mscc.onnx.load(saved(tmp_path, POLICY, w=W))), normal(2, 4)
    expected = np.tanh(x.astype(np.float16) @ W).astype(np.float16)
    np.testing.assert_array_max_ulp(net.to_float(ms.float16)(ms.Tensor(x)).asnumpy(), expected)


def test_resize_leaves_an_open_axis_that_keeps_its_size(tmp_path):
    text = """g (float[n, 4] x) => (float[3, 6] y) {
        y = Resize<mode="linear", coordinate_transformation_mode="tf_half_pixel_for_nn">(x, none, none, sizes) }"""
    path = saved(tmp_path, text, opset=11, none=np.float32([]), sizes=np.int64([3, 6]))
    for rows in (2, 3):
        assert_as_onnx_runtime(with_open_sizes(path, Interpreted), path, normal(rows, 4))
