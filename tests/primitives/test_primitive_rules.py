"""Every primitive's vjp and jvp against finite differences, and its batching rule against a Python loop."""

import itertools
import math

import numpy as np
import pytest
from support.compiler_checks import arrays, assert_close, normal, numeric_gradient

import mscc as ms
from mscc import primitives as p
from mscc.functional.subprograms import Interpreted
from mscc.ir import dtypes
from mscc.tensors.tensor import value_of, wrap

A, B = normal(2, 3), normal(2, 3, seed=1)
POSITIVE, UNIT = np.abs(A) + 0.5, np.tanh(A) * 0.9
CUBE = normal(2, 3, 4)
WHOLE, OTHER = np.array([[7, -3, 12], [0, 5, -9]]), np.array([[2, 2, 5], [3, 1, 4]])
MASK, OTHER_MASK = A > 0, B > 0
ROWS, COLS = np.array([1, 0, 1, 1]), np.array([2, 2, 0, 2])
INDPTR = np.array([0, 3, 3, 4])
CONVOLUTION = p.Subscripts((0, 1, p.Sliding(2, 3, 2, 3)), (4, 1, 2), (0, 4, 3))


def each(names, *operands, **attrs):
    return [(name, operands, attrs) for name in names.split()]


CASES = [
    *each("negative relu abs sign floor ceil trunc round exp expm1 tanh sigmoid erf erfc sin cos atan sinh cosh", A),
    *each("identity stop_gradient unordered jacobian_seed jacobian_end sort_order", A),
    *each("running_sum running_product running_logsumexp running_max running_min", CUBE, axis=1),
    *each("recurrence", A, B, axis=1),
    *each("top_positions", CUBE, count=2, descending=True),
    *each("rank_positions", A, COLS.reshape(2, 2)),
    *each("first_positions", OTHER),
    *each("search_sorted", CUBE[:, 0], np.sort(A), right=False),
    *each("segment_winners", A.T, np.array([2, 0, 2]), size=4),
    *each("count_bins", WHOLE, size=8),
    *each("exp2 asinh cbrt", A),
    *each("sqrt log log2 log10 log1p", POSITIVE),
    *each("tan asin acos atanh erfinv", UNIT),
    *each("acosh", POSITIVE + 1),
    *each("lgamma digamma", np.array([[0.3, 1.7, 12], [-0.4, -3.6, 5]])),
    *each("add subtract multiply divide maximum minimum atan2 hypot floor_divide remainder fmod", A, B),
    *each("overwrite", A, B),
    *each("equal not_equal less less_equal", A, B),
    *each("power", POSITIVE, B),
    *each("trunc_divide bitwise_and bitwise_or bitwise_xor shift_left shift_right", WHOLE, OTHER),
    *each("bitwise_not", WHOLE),
    *each("to_bits", A),
    *each("from_bits", A.view(np.uint64)),
    *each("logical_and logical_or logical_xor", MASK, OTHER_MASK),
    *each("logical_not", MASK),
    *each("select", MASK, A, B),
    *each("cast", A, dtype=dtypes.float64),
    *each("cast", WHOLE, dtype=dtypes.float64),
    *each("reshape", CUBE, shape=(4, 6)),
    *each("permute", CUBE, axes=(2, 0, 1)),
    *each("broadcast", normal(2, 1, 4), shape=(2, 3, 4)),
    *each("slice", CUBE, starts=(1, 2, 0), sizes=(1, 2, 2), steps=(1, -2, 3)),
    *each("reduce_sum reduce_prod reduce_max reduce_min", CUBE, axes=(0, 2)),
    *each("reduce_sum reduce_prod reduce_max reduce_min", CUBE, axes=(1,)),
    *each("reduce_all reduce_any", MASK, axes=(1,)),
    *each("matmul", CUBE, normal(2, 4, 5)),
    *each("matmul", A, normal(3, 1)),
    *each("gather", CUBE, ROWS, COLS, axes=(0, 1)),
    *each("gather", CUBE, ROWS, COLS, axes=(0, 2)),
    *each("gather", CUBE, COLS.reshape(2, 2), axes=(1,)),
    *each("gather", CUBE, np.array(1), axes=(2,)),
    *each("scatter", CUBE, normal(4, 4), ROWS, COLS, axes=(0, 1), accumulate=True),
    *each("scatter", CUBE, normal(4, 3), ROWS, COLS, axes=(0, 2), accumulate=False),
    *each("scatter", CUBE, normal(2, 2, 2, 4), COLS.reshape(2, 2), axes=(1,), accumulate=False),
    *each("scatter", CUBE, normal(2, 4), np.array(1), axes=(1,), accumulate=False),
    *each("write_slice", CUBE, normal(1, 2, 2), starts=(1, 2, 0), steps=(1, -2, 3), accumulate=True),
    *each("write_slice", CUBE, normal(1, 2, 2), starts=(1, 2, 0), steps=(1, -2, 3), accumulate=False),
    *each("concat", A, B, normal(2, 1), axis=1),
    *each("sliding_view", normal(2, 9), axis=1, taps=3, stops=2, stride=3, dilation=2),
    *each("overlap_add", normal(5, 2, 2), axis=0, length=12, stride=3, dilation=2),
    *each(
        "contract",
        CUBE,
        normal(4, 5, 2),
        subscripts=p.Subscripts((0, 1, 2), (2, 3, 0), (3, 0, 1)),
        padding=(),
        shape=(5, 2, 3),
    ),
    *each("contract", normal(2, 3, 9), normal(4, 3, 2), subscripts=CONVOLUTION, padding=((1, 2),), shape=(2, 4, 5)),
    *each("overlap_add", normal(2, 19, 2), axis=1, length=30, stride=8, dilation=1),
    *each("complex_fourier", normal(2, 3, 2, 2), axis=1, inverse=True, scaling=1),
    *each("real_to_half", CUBE, axis=2, size=3, adjoint=False, scaling=2),
    *each("half_to_real", normal(2, 2, 2), axis=0, size=3, adjoint=False, scaling=0),
    *each("wrap_index", WHOLE, size=13),
    *each("true_positions", np.array([[0, 1, 1, 1], [1, 0, 0, 1]], bool), count=2),
]
# `tests/ops/test_sparse.py` runs these natively, which for every choice of mapped operands would take long.
SPARSE = [
    *each("csr_product", normal(4), A.T, INDPTR, COLS),
    *each("coo_product", normal(4), A.T, ROWS, COLS, size=3),
    *each("sampled_product", A, normal(3, 3), ROWS, COLS),
    *each("entry_rows", INDPTR, COLS),
    *each("row_starts row_order", COLS, size=4),
]
# These have no operands, and so no rules.
SOURCES = {"constant", "iota", "fourier_table"}
# Their rules hold only for the operands that `mscc.ops.linalg.factorizations` gives them, and are tested through it.
LINEAR_ALGEBRA = {"cholesky_factor", "lu_factors", "orthogonal_factor", "triangular_solve", "linear_solve"}
LINEAR_ALGEBRA |= {"householder_factors", "triangle_pseudo_inverse"}
LINEAR_ALGEBRA |= {"symmetric_eigen", "singular_decomposition", "known_value", "singular_vectors", "spectrum_check"}
LINEAR_ALGEBRA |= {"matrix_inverse", "pseudo_inverse", "signed_pivot_product"}
LINEAR_ALGEBRA |= {"determinant", "cofactors", "cofactors_tangent"}
# They take or give complex numbers. Their tests are in tests/ops/test_complex.py.
COMPLEX = {"real_part", "imaginary_part", "make_complex", "as_real", "as_complex"}
# Passes make these after all transforms, so they have no rules. Their tests are in tests/passes.
SCHEDULED = {"multiply_add", "pack_matrix", "pack_panels", "packed_matmul", "tile_window"}
SCHEDULED |= {
    name for name, each in p.REGISTRY.items() if isinstance(each, p.MatrixRoutine | p.FourierRoutine | p.Decode)
}
SCHEDULED |= {"bytes_to_words", "byte_matmul", "packed_byte_matmul"}
ALL = CASES + SPARSE
every_case = pytest.mark.parametrize("case", ALL, ids=[f"{case[0]}-{number}" for number, case in enumerate(ALL)])


def as_function(case):
    name, _, attrs = case
    return lambda *operands: wrap(p.REGISTRY[name](*map(value_of, operands), **attrs))


def evaluate(case, operands):
    return p.REGISTRY[case[0]].run([np.asarray(operand) for operand in operands], case[2])


def derivatives(case):
    """For each float operand: functions that give its vjp and jvp, and what finite differences say of both."""
    name, operands, _ = case
    output = evaluate(case, operands)
    for position, operand in enumerate(operands):
        if operand.dtype.kind != "f" or output.dtype.kind != "f":
            continue
        cotangent, tangent = normal(*output.shape, seed=5), normal(*operand.shape, seed=6)

        def varied(x, position=position):
            return [*operands[:position], x, *operands[position + 1 :]]

        def function(x, varied=varied):
            return as_function(case)(*(each if each is x else ms.Tensor(each) for each in varied(x)))

        def both(x, function=function, cotangent=cotangent, tangent=tangent):
            return ms.vjp(function, x)[1](ms.Tensor(cotangent))[0], ms.jvp(function, x, ms.Tensor(tangent))[1]

        backward = numeric_gradient(lambda x: evaluate(case, varied(x)) * cotangent, operand)  # noqa: B023
        forward = (
            evaluate(case, varied(operand + 1e-6 * tangent)) - evaluate(case, varied(operand - 1e-6 * tangent))
        ) / 2e-6
        if name == "stop_gradient" or (name, position) == ("overwrite", 1):
            backward, forward = 0 * backward, 0 * forward
        elif name == "overwrite":
            backward, forward = cotangent, tangent
        yield both, ms.Tensor(operand), (backward, forward)


def reversed_operand(x):
    """Reversing keeps an operand valid: indices stay in range, and domains hold. An `indptr` has its rows reversed."""
    return x[-1] - np.flip(x) if x is INDPTR else np.flip(x)


def batches(case):
    """For each choice of mapped operands: the mapped function, its arguments, and what a loop gives."""
    operands = case[1]
    for in_axes in itertools.product((0, None), repeat=len(operands)):
        if 0 not in in_axes:
            continue
        examples = [
            operands,
            [reversed_operand(x) if axis == 0 else x for x, axis in zip(operands, in_axes, strict=True)],
        ]
        stacked = [np.stack(both) if axis == 0 else both[0] for *both, axis in zip(*examples, in_axes, strict=True)]
        expected = np.stack([evaluate(case, example) for example in examples])
        yield ms.vmap(as_function(case), in_axes), tuple(map(ms.Tensor, stacked)), expected


def test_every_primitive_has_a_case():
    # Their tests are in tests/end_to_end/mpi.
    across_ranks = {name for name, each in p.REGISTRY.items() if isinstance(each, p.Collective | p.JobFact)}
    assert {case[0] for case in ALL} | SOURCES | SCHEDULED | LINEAR_ALGEBRA | COMPLEX | across_ranks == set(p.REGISTRY)


@every_case
@pytest.mark.parametrize("mode", [lambda function: function, Interpreted], ids=["eager", "staged"])
def test_derivatives_match_finite_differences(case, mode):
    checked = [(mode(both)(x), expected) for both, x, expected in derivatives(case)]
    assert checked or evaluate(case, case[1]).dtype.kind != "f" or all(x.dtype.kind != "f" for x in case[1])
    for got, expected in checked:
        assert_close(got, expected, 1e-6)


@every_case
def test_batching_matches_a_loop(case):
    for mapped, arguments, expected in batches(case):
        assert_close(mapped(*arguments), expected)


@pytest.mark.parametrize("part", range(6))
def test_the_same_rules_hold_in_native_code(part):
    cases = CASES[part::6]
    slopes = [(both, (x,), expected) for case in cases for both, x, expected in derivatives(case)]
    checks = [*slopes, *(check for case in cases for check in batches(case))]
    functions = tuple(function for function, _, _ in checks)

    @ms.jit
    def everything(arguments):
        return [function(*each) for function, each in zip(functions, arguments, strict=True)]

    for got, (_, _, expected) in zip(arrays(everything([each for _, each, _ in checks])), checks, strict=True):
        assert_close(got, expected, 1e-6)


@every_case
def test_each_cut_of_an_index_map_gives_the_whole_in_parts(case):
    name, operands, attrs = case
    primitive, whole, values = p.REGISTRY[name], evaluate(case, operands), [value_of(ms.Tensor(x)) for x in operands]
    attrs = {"axes": tuple(range(len(operands) - 1))} | attrs if name == "gather" else attrs
    mapping = primitive.index_map(*(x.type for x in values), **attrs)
    for cut in mapping.cuts() if mapping else ():
        pairs = [(x, axis) for x, axis in zip((*operands, whole), (*cut.operands, cut.result), strict=True)]
        count = math.gcd(*(x.shape[axis] for x, axis in pairs if axis is not None))
        *chunks, expected = ([x] * count if axis is None else np.split(x, count, axis) for x, axis in pairs)
        own = attrs if cut.result is None else primitive.resized_attrs(attrs, cut.result, expected[0].shape[cut.result])
        parts = [primitive.run(each, own) for each in zip(*chunks, strict=True)]
        if cut.result is None:
            assert_close(primitive.reduction.run([np.stack(parts)], {"axes": (0,)}), whole)
        else:
            assert_close(parts, expected)
