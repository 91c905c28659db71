"""Sparse tensors against NumPy's dense arithmetic."""

import copy
import pickle

import numpy as np
import pytest
from support.cases.table import assert_matches
from support.compiler_checks import assert_close, normal

import mscc as ms
from mscc import COOTensor, CSRTensor, Parameter, Tensor, nn, ops
from mscc.functional.subprograms import Interpreted
from mscc.ops.sparse.functions import UNARY

staged_too = pytest.mark.parametrize("mode", [lambda function: function, Interpreted], ids=["eager", "staged"])


def thinned(rows, cols, seed=0):
    return normal(rows, cols, seed=seed) * (normal(rows, cols, seed=seed + 50) > 0.2)


def csr(dense, index_type=np.int32):
    rows, cols = np.nonzero(dense)
    indptr = np.searchsorted(rows, np.arange(len(dense) + 1))
    return CSRTensor(*(Tensor(x.astype(index_type)) for x in (indptr, cols)), Tensor(dense[rows, cols]), dense.shape)


def coo(dense):
    """Each element is two entries, and they are in no order."""
    places = np.random.default_rng(0).permutation(np.repeat(np.argwhere(dense), 2, 0))
    return COOTensor(Tensor(places), Tensor(dense[tuple(places.T)] / 2), dense.shape)


def densified(result):
    return result.to_dense() if isinstance(result, CSRTensor | COOTensor) else result


A, B, X, CUBE = thinned(5, 7), thinned(5, 7, 1), normal(7, 3), normal(2, 7, 3)
A[2] = 0
DENSE, COLUMN = normal(5, 7, seed=2), normal(5, 1)


@staged_too
@pytest.mark.parametrize("form", [csr, coo])
def test_arithmetic_is_that_of_the_dense_matrices(mode, form):
    def compute(a, b, x, cube, dense, column):
        products = [a @ x, a @ x[:, 0], a @ cube, a.T @ dense, dense.T @ a, column[:, 0] @ a, a @ b.T]
        scaled = [a * 2, 0.5 * a, a / 4, a * dense, column * a, a / dense[0], -a]
        return [*products, *scaled, a + b, a - b, a + dense, dense - a, a - dense]

    def others(a, x):
        return [a.mv(x[:, :1]), a.mm(x), a.sum(0), a.sum(-1), abs(a.coalesce()), a.astype(ms.float32)]

    dense = X, CUBE, DENSE, COLUMN
    got = mode(compute)(form(A), form(B), *map(Tensor, dense)) + mode(others)(form(A), Tensor(X))

    expected = [A @ X[:, :1], A @ X, A.sum(0)[None], A.sum(1)[:, None], abs(A), A.astype(np.float32)]
    assert_matches(list(map(densified, got)), compute(A, B, *dense) + expected, form.__name__)


@staged_too
def test_the_operators_agree_with_numpy(mode):
    def compute(a, b, c, d, x):
        return [
            *(ops.csr_mv(a, x[:, :1]), ops.csr_mm(a, x), ops.csr_mm(a, b, trans_a=True), ops.csr_reduce_sum(a, 1)),
            *(ops.csr_add(a, b, Tensor(2), Tensor(-3)), ops.csr_mul(a, x.T[:1]), ops.csr_div(a, x.T[:1])),
            *(ops.csr_softmax(a * 1000, ms.float64), ops.csr_to_coo(a), ops.csr_to_dense(a), c.to_csr()),
            *(ops.coo_add(c, d, Tensor(0)), ops.coo_concat([c, d], -1), x.to_csr(), x.to_coo()),
            *(ops.dense_to_sparse_csr(x), ops.dense_to_sparse_coo(x), nn.SparseToDense()(c.coalesce())),
            nn.SparseTensorDenseMatmul()(*c.to_tuple(), x),
        ]

    got = mode(compute)(csr(A), csr(B, np.int16), coo(A), coo(B), Tensor(X))

    weights = (A != 0) * np.exp(np.minimum(1000 * (A - np.where(A != 0, A, -9).max(1, keepdims=True)), 0))
    softmax = weights / np.maximum(weights.sum(1, keepdims=True), 1)
    expected = [A @ X[:, :1], A @ X, A.T @ B, A.sum(1)[:, None], 2 * A - 3 * B, A * X.T[:1], A / X.T[:1], softmax]
    expected += [A, A, A, A + B, np.hstack([A, B]), X, X, X, X, A, A @ X]
    assert_matches(list(map(densified, got)), expected, "operators")


def test_the_unary_operators_change_only_the_stored_values():
    for name in UNARY:
        for prefix, matrix in (("csr", csr(A)), ("coo", coo(A))):
            result = getattr(ops, f"{prefix}_{name}")(matrix)
            np.testing.assert_array_equal(result.values, getattr(ops, name)(matrix.values))
            np.testing.assert_array_equal(result.indices, matrix.indices)


def test_sums_are_coalesced_and_a_threshold_drops_only_what_both_have():
    a = COOTensor(Tensor([[1, 1], [0, 1], [2, 0]]), Tensor([0.5, -2, 3]), (3, 2))
    b = COOTensor(Tensor([[0, 1], [0, 0], [2, 0]]), Tensor([2, 0.25, -2]), (3, 2))

    assert ((a + b).indices.tolist(), (a + b).values.tolist()) == ([[0, 0], [0, 1], [1, 1], [2, 0]], [0.25, 0, 0.5, 1])
    assert a.add(b, Tensor(1.0)).indices.tolist() == [[0, 0], [1, 1], [2, 0]]
    assert ops.csr_div(a.to_csr(), 2).tolist() == [-1, 0.25, 1.5]


def test_values_may_span_further_axes():
    blocks, other = normal(2, 3), normal(3, 2, 3)
    matrix = CSRTensor(Tensor([0, 1, 1, 2]), Tensor([1, 0]), Tensor(blocks), (3, 2, 3))
    dense = np.zeros((3, 2, 3))
    dense[[0, 2], [1, 0]] = blocks

    got = [(matrix * Tensor(other)).to_dense(), (matrix + matrix).to_dense(), *map(matrix.sum, range(3))]

    assert_close(got, [dense * other, 2 * dense, *(dense.sum(axis, keepdims=True) for axis in range(3))])


@staged_too
def test_complex_matrices_and_their_gradients(mode):
    a, x = A + 1j * A[:, ::-1], X + 1j * X[::-1]

    def compute(matrix, x):
        return matrix @ x, matrix @ ops.real(x), ms.grad(lambda x: (abs(matrix @ x) ** 2).sum())(x)

    for got, expected in zip(mode(compute)(csr(a), Tensor(x)), (a @ x, a @ X, 2 * a.conj().T @ a @ x), strict=True):
        np.testing.assert_allclose(got.asnumpy(), expected, atol=1e-12)


@staged_too
def test_matrices_without_entries_or_rows(mode):
    for dense in (np.zeros((3, 7)), np.zeros((0, 7))):
        for form in (csr, coo):
            got = mode(lambda a, x: [a @ x, (a + a).to_dense(), (a.T @ a).to_dense()])(form(dense), Tensor(X))
            assert_matches(got, [dense @ X, dense, np.zeros((7, 7))], form.__name__)


@staged_too
@pytest.mark.parametrize("form", [csr, coo])
def test_derivatives_by_a_sparse_argument_keep_its_structure(mode, form):
    def compute(a, x):
        def loss(a, x):
            return ((a @ x) ** 2).sum() / 2

        by_a, by_x = ms.grad(loss, (0, 1))(a, x)
        second = ms.grad(lambda x: ms.grad(loss)(a, x).values.sum())(x)
        return by_a, by_x, second, ms.jvp(lambda a: a @ x, (a,), (a,))[1], ms.vmap(ops.csr_mv, (None, 1))(csr(A), x)

    by_a, *others = mode(compute)(form(A), Tensor(X))

    counts = (A != 0) * (1 if form is csr else 2)
    assert type(by_a) is type(form(A))
    expected = [counts * (A @ X @ X.T), A.T @ A @ X, (A.T @ counts + counts.T @ A) @ X, A @ X, (A @ X).T]
    assert_close([by_a.to_dense(), *others], expected)


@staged_too
def test_a_tangent_must_have_the_structure_of_its_matrix(mode):
    along = mode(lambda a, v: ms.jvp(lambda a: a @ Tensor(X), a, v)[1])
    assert_close(along(csr(A), csr(2 * A, np.int64)), 2 * A @ X)
    for other in (csr(A[:, ::-1]), csr(A).to_coo()):
        with pytest.raises(ValueError, match="the form and the indices"):
            along(csr(A), other)


def test_a_transpose_that_was_made_earlier_has_the_values_of_its_matrix():
    weight = Parameter(Tensor([1.0, 2]), "weight")
    a, x = CSRTensor(Tensor([0, 1, 2]), Tensor([1, 0]), weight, (2, 2)), Tensor([1.0, 10])
    transposed, listed = a.T, a.to_coo()
    assert ms.grad(lambda: (transposed @ x + 2 * (listed @ x)).sum(), None, weight)().tolist() == [21, 12]


def test_multitype_functions_tell_the_forms_apart():
    form = ops.MultitypeFuncGraph("form")
    for name in ("Tensor", "CSRTensor", "COOTensor"):
        form.register(name)(lambda _, name=name: name)
    assert ops.HyperMap()(form, (csr(A), coo(A), Tensor(A))) == ("CSRTensor", "COOTensor", "Tensor")


def test_only_a_cast_drops_the_imaginary_parts_of_the_values():
    a = csr(A)
    assert_close((a * (2 + 1j)).astype(ms.float64).to_dense(), 2 * A)
    with pytest.raises(TypeError, match="complex"):
        a.add(a, 1j, 1)


def test_vmap_maps_the_values_and_refuses_to_split_the_structure():
    a = csr(A)

    def product(values, x):
        return CSRTensor(a.indptr, a.indices, values, a.shape) @ x

    assert_close(ms.vmap(product)(ops.stack([a.values, -a.values]), Tensor(CUBE)), np.stack([A, -A]) @ CUBE)
    with pytest.raises(TypeError, match="cannot stack or split a CSRTensor"):
        ms.vmap(lambda a: a.sum(0))(a)
    with pytest.raises(TypeError, match="cannot stack or split a CSRTensor"):
        ms.vmap(lambda factor: a * factor, out_axes=0)(Tensor([1.0, 2.0]))


@staged_too
def test_loops_and_branches_carry_sparse_tensors(mode):
    def compute(a, b, steps):
        while steps > 0:
            a, steps = (a + b if steps % 2 else a * 2), steps - 1
        return a, (b if a.values.sum() > 1e9 else b.astype(ms.float32).T)

    total, chosen = mode(compute)(csr(A), csr(B), Tensor(3))

    assert_close([total.to_dense(), chosen.to_dense()], [2 * (A + B) + B, B.T.astype(np.float32)])


def test_other_matrices_need_no_new_compile():
    holder = nn.Identity()
    captured, passed = Interpreted(lambda x: holder.matrix @ x), Interpreted(lambda a, x: a.T @ (a @ x), dynamic=True)

    for dense in (A, A[::-1]):
        holder.matrix = csr(dense)
        assert_close(captured(Tensor(X)), dense @ X)
    for dense in (A, thinned(9, 7), thinned(11, 7), thinned(12, 7)):
        assert_close(passed(csr(dense), Tensor(X)), dense.T @ dense @ X)

    assert (len(captured.variants()), len(passed.variants())) == (1, 2)


def test_the_structure_is_a_copy_and_the_values_are_shared():
    indices, values = Tensor([0, 1]), Parameter(Tensor([1.0, 2.0]))
    matrix = CSRTensor(Tensor([0, 1, 2]), indices, values, (2, 2))

    indices[0] = matrix.indices[1] = 99
    values.set_data(Tensor([3.0, 4.0]))

    for each in (matrix, CSRTensor(csr_tensor=matrix), copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix))):
        assert each.to_dense().tolist() == [[3, 0], [0, 4]]
    assert (matrix.size, matrix.ndim, matrix.itemsize, ops.shape(matrix), ops.dtype(matrix)) == (
        2,
        2,
        4,
        (2, 2),
        ms.float32,
    )
    assert repr(matrix).startswith(
        "CSRTensor(shape=[2, 2], dtype=Float32, indptr=Tensor(shape=[3], dtype=Int64, value=[0 1"
    )
    assert Interpreted(lambda x: ms.RowTensor(indices, x, (5,)))(values).dense_shape == (5,)
    with pytest.raises(TypeError, match=r"to_dense\(\)"):
        ops.exp(matrix)


@staged_too
@pytest.mark.parametrize(
    ("indptr", "indices", "error", "message"),
    [
        ([0, 1, 2], [0, 3], IndexError, "index 3 is out of range for an axis of size 3"),
        ([0, 1, 2], [-1, 0], IndexError, "index -1 is out of range"),
        ([1, 1, 2], [0, 1], ValueError, "must rise from 0"),
        ([0, 1, 3], [0, 1], ValueError, "must rise from 0"),
        ([0, 2, 1], [0, 1], ValueError, "must rise from 0"),
        ([0, 2], [0, 1], ValueError, "does not fit shape"),
        ([0, 1, 2], [0], ValueError, "do not fit values"),
        ([0, 1, 2], [0.0, 1.0], TypeError, "holds int16, int32 or int64"),
    ],
)
def test_a_bad_structure_is_an_error(mode, indptr, indices, error, message):
    with pytest.raises(error, match=message):
        mode(lambda *parts: CSRTensor(*parts, Tensor([1.0, 2.0]), (2, 3)).sum(0))(Tensor(indptr), Tensor(indices))


def test_scipy_s_matrices_come_and_go():
    sparse = pytest.importorskip("scipy.sparse")
    for kind in (CSRTensor, COOTensor):
        np.testing.assert_array_equal(kind.from_scipy(sparse.csc_array(A)).to_scipy().toarray(), A)


def test_a_compiled_training_step_learns_values_and_follows_a_new_structure():
    """The rows have equal, short and long lengths, and the widths fill some vectors and leave a part of one."""
    lengths = np.r_[[3] * 9, 0, 1, 9, 17, 70, 600, np.arange(90) % 7]
    dense = normal(len(lengths), 610) * (np.arange(610) < lengths[:, None])
    x, holder = normal(610, 110, seed=1), nn.Identity()
    values = Parameter(csr(dense).values)

    @ms.jit
    def step(x, other):
        def loss(x):
            return sum(((holder.matrix @ part) ** 2).sum() for part in (x[:, :1], x[:, 1:])) / 2

        by_x, by_values = ms.grad(loss, 0, values)(x)
        ops.assign_sub(values, by_values / 1024)
        return by_x, other.T @ (other @ x), other.T @ (other @ x[:, 0]), other * 2

    for structure in (dense, dense[::-1, ::-1]):
        own = csr(structure)
        holder.matrix = CSRTensor(own.indptr, own.indices, values.set_data(own.values), own.shape)
        for _ in range(2):
            a = holder.matrix.to_dense().asnumpy()
            *got, doubled = step(Tensor(x), csr(dense))

            assert_close(
                [*got, doubled.to_dense()], [a.T @ a @ x, dense.T @ dense @ x, dense.T @ dense @ x[:, 0], 2 * dense]
            )
            assert_close(holder.matrix.to_dense(), a - (structure != 0) * (a @ x @ x.T) / 1024)
