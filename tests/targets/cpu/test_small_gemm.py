"""A matmul of small, fixed sizes is an ordinary kernel."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, normal, tensor

import mscc as ms
from mscc.codegen import hosted_source


def test_small_products_of_any_layout_need_no_gemm():
    def products(a, b, row):
        return (
            a @ b,
            a[:11, :9].T @ a[:11, 1:] + 1,
            a[::-1, :9] @ b[:7, :9].T,
            a @ b[:, 3],
            a @ b.T[row, :],
            b[row, :13] @ b[:13, :13].T,
            a[row, :] @ b - b[0],
        )

    a, b = normal(13, 19), normal(19, 15, seed=1)
    a[2, 3], b[5, 14] = np.inf, np.nan
    args = tensor(a), tensor(b), ms.Tensor(4)
    source = hosted_source(Lowered(products, *args).module)
    assert source.count("multiply_small<") == 7 and "gemm/call" not in source
    assert_close(ms.jit(products)(*args), products(a, b, 4), 1e-12)
