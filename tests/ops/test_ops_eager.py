"""The table of operators, run eagerly: every alias, and every gradient."""

import numpy as np
import pytest
from support.cases import linalg, random, sparse
from support.cases.catalog import CORE, EXTENDED
from support.cases.table import Case, assert_matches

import mscc as ms
from mscc.ir.tree import leaves
from mscc.ops.registry import PUBLIC_NAMES

CASES = CORE + EXTENDED


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_alias_gives_the_expected_result(case):
    for alias in PUBLIC_NAMES[case.name]:
        args = case.tensors()
        if alias.endswith("_"):
            case.run(args, alias)
            assert_matches(args[0], case.expected.astype(case.args[0].dtype), alias)
        else:
            assert_matches(case.run(args, alias), case.expected, alias)


@pytest.mark.parametrize("case", [each for each in CASES if each.is_differentiable], ids=lambda case: case.name)
def test_gradient_matches_finite_differences(case):
    args, step, directions = case.tensors(np.float64), 1e-6, np.random.default_rng(1)
    for position in case.floats:
        gradients = leaves(ms.grad(case.total, position)(*args))
        for tensor, gradient in zip(leaves(args[position]), gradients, strict=True):
            start, direction, totals = tensor.asnumpy().copy(), directions.standard_normal(tensor.shape), []
            for distance in (step, -step, 0):
                tensor.asnumpy()[...] = start + distance * direction
                totals.append(float(case.total(*args)))
            slope = (totals[0] - totals[1]) / (2 * step)
            assert (gradient.asnumpy() * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", random.CORE_DRAWS)
def test_draws_have_their_distribution_and_follow_the_seed(name):
    args, mean, variance = random.CORE_DRAWS[name]
    draw = Case(name, None, args)

    ms.set_seed(3)
    first, second = (draw.run(draw.tensors()).asnumpy() for _ in range(2))
    ms.set_seed(3)

    assert (draw.run(draw.tensors()).asnumpy() == first).all()
    assert (first != second).any()
    assert (first.mean(), first.var()) == pytest.approx((mean, variance), abs=0.03)


def test_every_operator_has_a_case():
    elsewhere = {*random.CORE_DRAWS, *random.DRAWS, *random.OTHERS, *linalg.BY_PROPERTY, *sparse.ON_SPARSE_TENSORS}
    elsewhere |= {"AllGather", "AllReduce", "Broadcast", "ReduceScatter"}  # In tests/end_to_end/mpi.
    elsewhere |= {"FloatStatus", "HistogramSummary", "ImageSummary", "ScalarSummary", "TensorSummary"}  # tests/train
    assert set(PUBLIC_NAMES) == {each.name for each in CASES} | elsewhere
