"""Ordinary operations at ordinary sizes, spelled as both `mint` and PyTorch spell them.

`m` is either library, with its `nn.functional` as `m.F` and its linear algebra as `m.la`.
"""

from case import Case, bf16, f16, f32, f64, ints, positive_definite

GROUPS: dict[str, list[Case]] = {}


def attention(m, q, k, v):
    return m.matmul(m.F.softmax(m.matmul(q, m.permute(k, (0, 1, 3, 2))) * 0.125, -1), v)


def perceptron(m, x, a, b):
    return m.F.linear(m.tanh(m.F.linear(x, a)), b)


GROUPS["Products"] = [
    Case("matmul 1024", lambda m, a, b: m.matmul(a, b), f32(1024, 1024), f32(1024, 1024)),
    Case("matmul float64 512", lambda m, a, b: m.matmul(a, b), f64(512, 512), f64(512, 512)),
    Case("matmul, transposed left", lambda m, a, b: m.matmul(a.T, b), f32(4096, 256), f32(4096, 256)),
    Case("matmul, 10,000 of 4x4", lambda m, a, b: m.matmul(a, b), f32(10000, 4, 4), f32(10000, 4, 4)),
    Case("matmul, 256 of 64x64", lambda m, a, b: m.matmul(a, b), f32(256, 64, 64), f32(256, 64, 64)),
    Case("linear, one row", lambda m, x, w: m.F.linear(x, w), f32(1, 2048), f32(4096, 2048)),
    Case(
        "linear, one row, bfloat16", lambda m, x, w: m.F.linear(x, w), bf16(1, 2048), bf16(4096, 2048), tolerance=2e-2
    ),
    Case("linear, one row, float16", lambda m, x, w: m.F.linear(x, w), f16(1, 2048), f16(4096, 2048), tolerance=4e-3),
    Case("linear, 8 rows", lambda m, x, w: m.F.linear(x, w), f32(8, 2048), f32(4096, 2048)),
    Case("linear, open rows", lambda m, x, w: m.F.linear(x, w), f32(200, 768), f32(768, 768), open_sizes=True),
    Case(
        "perceptron gradient, open rows",
        perceptron,
        f32(2000, 32),
        f32(64, 32),
        f32(8, 64),
        grad=True,
        open_sizes=True,
        tolerance=1e-3,
    ),
    Case("attention, 1024 tokens", attention, *[f32(1, 8, 1024, 64)] * 3),
    Case(
        "einsum, three operands",
        lambda m, a, b, c: m.einsum("bi,ijk,bj->bk", a, b, c),
        f32(256, 64),
        f32(64, 64, 32),
        f32(256, 64),
    ),
]

GROUPS["Convolutions"] = [
    Case("conv2d 3x3", lambda m, x, w: m.F.conv2d(x, w, padding=1), f32(4, 64, 56, 56), f32(64, 64, 3, 3)),
    Case("conv2d 3x3, odd size", lambda m, x, w: m.F.conv2d(x, w, padding=1), f32(4, 256, 13, 13), f32(256, 256, 3, 3)),
    Case(
        "conv2d 3x3, open batch",
        lambda m, x, w: m.F.conv2d(x, w, padding=1),
        f32(4, 64, 56, 56),
        f32(64, 64, 3, 3),
        open_sizes=True,
    ),
    Case(
        "conv2d 3x3 gradient",
        lambda m, x, w: m.F.conv2d(x, w, padding=1),
        f32(16, 64, 32, 32),
        f32(64, 64, 3, 3),
        grad=True,
    ),
    Case(
        "conv2d stride 2 gradient",
        lambda m, x, w: m.F.conv2d(x, w, None, 2, 1),
        f32(16, 64, 32, 32),
        f32(128, 64, 3, 3),
        grad=True,
    ),
    Case("conv2d 1x1", lambda m, x, w: m.F.conv2d(x, w), f32(4, 256, 28, 28), f32(128, 256, 1, 1)),
    Case("conv2d to 3 channels", lambda m, x, w: m.F.conv2d(x, w, padding=1), f32(1, 64, 256, 256), f32(3, 64, 3, 3)),
    Case(
        "conv2d depthwise 3x3",
        lambda m, x, w: m.F.conv2d(x, w, None, 1, 1, 1, 144),
        f32(4, 144, 56, 56),
        f32(144, 1, 3, 3),
    ),
    Case(
        "conv2d depthwise 7x7",
        lambda m, x, w: m.F.conv2d(x, w, None, 1, 3, 1, 96),
        f32(2, 96, 56, 56),
        f32(96, 1, 7, 7),
    ),
    Case(
        "conv2d depthwise gradient",
        lambda m, x, w: m.F.conv2d(x, w, None, 1, 1, 1, 96),
        f32(8, 96, 28, 28),
        f32(96, 1, 3, 3),
        grad=True,
    ),
    Case(
        "conv2d 32 groups", lambda m, x, w: m.F.conv2d(x, w, None, 1, 1, 1, 32), f32(4, 256, 28, 28), f32(256, 8, 3, 3)
    ),
    Case(
        "conv_transpose2d stride 2",
        lambda m, x, w: m.F.conv_transpose2d(x, w, None, 2, 1),
        f32(4, 128, 32, 32),
        f32(128, 64, 4, 4),
    ),
    Case("conv3d", lambda m, x, w: m.F.conv3d(x, w, padding=1), f32(1, 16, 32, 32, 32), f32(32, 16, 3, 3, 3)),
]

GROUPS["Images"] = [
    Case("max_pool2d gradient", lambda m, x: m.F.max_pool2d(x, 3, 2, 1), f32(8, 64, 56, 56), grad=True),
    Case("avg_pool2d", lambda m, x: m.F.avg_pool2d(x, 3, 1, 1), f32(8, 64, 56, 56)),
    Case("bilinear resize", lambda m, x: m.F.interpolate(x, (128, 128), mode="bilinear"), f32(2, 64, 64, 64)),
    Case(
        "bilinear resize gradient",
        lambda m, x: m.F.interpolate(x, (128, 128), mode="bilinear"),
        f32(2, 32, 64, 64),
        grad=True,
    ),
    Case(
        "grid_sample",
        lambda m, x, g: m.F.grid_sample(x, g * 0.5, align_corners=True),
        f32(2, 32, 64, 64),
        f32(2, 64, 64, 2),
    ),
    Case("reflect pad", lambda m, x: m.F.pad(x, (3, 3, 3, 3), "reflect"), f32(4, 32, 128, 128)),
    Case(
        "group_norm gradient",
        lambda m, x, g: m.F.group_norm(x, 8) * g,
        f32(8, 64, 32, 32),
        f32(8, 64, 32, 32),
        grad=True,
    ),
]

GROUPS["Layout"] = [
    Case("transpose", lambda m, x: m.permute(x, (1, 0)), f32(2048, 2048)),
    Case("channels first to last", lambda m, x: m.permute(x, (0, 2, 3, 1)), f32(8, 64, 56, 56)),
    Case("stack on the last axis", lambda m, a, b, c: m.stack((a, b, c), -1), *[f32(500000)] * 3),
    Case("roll", lambda m, x: m.roll(x, (3, 3), (1, 2)), f32(8, 56, 56, 96)),
]

GROUPS["Reductions and scans"] = [
    Case("column sums", lambda m, x: m.sum(x, 0), f32(4096, 1000)),
    Case("sums of rows of 3", lambda m, x: m.sum(x * x, 1), f32(1000000, 3)),
    Case("softmax over channels", lambda m, x: m.F.softmax(x, 1), f32(2, 21, 256, 256)),
    Case("argmax of rows", lambda m, x: m.argmax(x, 1), f32(64, 50000)),
    Case("cumsum of rows", lambda m, x: m.cumsum(x, 1), f32(1024, 2048)),
    Case("cummax of one row", lambda m, x: m.cummax(x, 0)[0], f32(200000)),
    Case("cumprod of rows", lambda m, x: m.cumprod(1 + x * 0.01, 1), f32(4096, 192)),
    Case("median of rows", lambda m, x: m.median(x, 1)[0], f32(512, 1001)),
]

GROUPS["Order and indices"] = [
    Case("sort of one row", lambda m, x: m.sort(x)[0], f32(1000000)),
    Case("sort of rows", lambda m, x: m.sort(x, dim=1)[1], f32(4096, 128)),
    Case("top 50 of 50,000", lambda m, x: m.topk(x, 50)[0], f32(8, 50000)),
    Case(
        "searchsorted", lambda m, x, y: m.searchsorted(m.cumsum(m.ones_like(x), 0), y * 3000), f32(10000), f32(300000)
    ),
    Case("unique", lambda m, i: m.unique(i), ints(5000, 300000)),
    Case("boolean mask", lambda m, x: x[x > 0], f32(2000000)),
    Case("embedding gradient", lambda m, w, i: w[i], f32(20000, 128), ints(20000, 16384), grad=True),
    Case(
        "scatter_add of rows",
        lambda m, o, i, x: m.index_add(o, 0, i, x),
        f32(5000, 64),
        ints(5000, 50000),
        f32(50000, 64),
    ),
    Case("bincount", lambda m, i: m.bincount(i, minlength=256), ints(256, 2000000)),
]

GROUPS["Functions"] = [
    Case("exp and log, float64", lambda m, x: m.log(1 + m.exp(x)), f64(1000000)),
    Case("sin and cos, float64", lambda m, x: m.sin(x) * m.cos(2 * x), f64(1000000)),
    Case("power", lambda m, x, y: m.pow(m.abs(x), y * 0.1), f32(1000000), f32(1000000)),
    Case("atan2", lambda m, x, y: m.atan2(x, y), f32(1000000), f32(1000000)),
    Case("erfinv", lambda m, x: m.erfinv(m.tanh(x) * 0.9), f32(500000)),
    Case("gelu, bfloat16", lambda m, x: m.F.gelu(x), bf16(2048, 1024), tolerance=2e-2),
]

GROUPS["Linear algebra"] = [
    Case("cholesky 512, float64", lambda m, a: m.la.cholesky(a), positive_definite("float64", 512, 512)),
    Case("cholesky, 5,000 of 6x6", lambda m, a: m.la.cholesky(a), positive_definite("float32", 5000, 6, 6)),
    Case("solve 256, float64", lambda m, a, b: m.la.solve(a, b), positive_definite("float64", 256, 256), f64(256, 8)),
    Case("inverse, 5,000 of 4x4", lambda m, a: m.la.inv(a), positive_definite("float32", 5000, 4, 4)),
    Case("singular values 96, float64", lambda m, a: m.la.svdvals(a), f64(96, 96)),
    Case("eigenvalues 96, float64", lambda m, a: m.la.eigvalsh(a), positive_definite("float64", 96, 96)),
]
