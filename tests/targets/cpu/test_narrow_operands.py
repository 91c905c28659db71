"""A float product reads 16-bit and 8-bit operands as they are stored, at any height and on either side."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc.loops import ir


def products(x, rows, columns, codes):
    wide = codes.astype(ms.float32)
    return x @ rows.T, x @ columns, x @ wide.T, x[:, :75] @ wide, rows.astype(ms.float32) @ x[0]


def test_narrow_operands_are_decoded_by_the_gemm():
    x, codes = single(30, 2100), (single(75, 2100, seed=3) * 30).astype(ms.int8)
    weights = single(131, 2100, seed=1).astype(ms.bfloat16), single(2100, 333, seed=2).astype(ms.float16), codes
    (driver,) = Lowered(products, x, *weights).module.drivers
    assert sum(isinstance(each, ir.NarrowArray) for each in ir.walk(driver.body)) == 5
    compiled = ms.jit(products, (with_open_axes(x, 0), *weights))
    for count in (1, 2, 3, 5, 30):
        own, rows, columns, wide = doubles(x[:count], *weights)
        expected = own @ rows.T, own @ columns, own @ wide.T, own[:, :75] @ wide, rows @ own[0]
        assert_close(compiled(x[:count], *weights), expected, 1e-5, scaled=True)
    x[0, 2099] = np.inf
    assert np.isinf(compiled(x[:1], *weights)[0].asnumpy()).all()
