"""Distributions agree with their closed forms, and their samples with their moments."""

import math

import numpy as np
import pytest
from support.layer_checks import assert_close, staged

import mscc as ms
from mscc import Tensor
from mscc.nn.probability.distribution import Bernoulli, Categorical, Distribution, Normal, Uniform

P, Q = np.float32([[0.2, 0.8, 0.0], [0.5, 0.25, 0.25]]), np.float32([0.25, 0.25, 0.5])
HALF_LOG = 0.5 * math.log(2 * math.pi)


def test_the_functions_have_their_closed_forms():
    normal, uniform, coin, die = Normal(1.0, 2.0), Uniform(), Bernoulli(0.25), Categorical()

    def functions(x, p, q):
        low, high = x - 1, x + 3
        return (
            *(normal.log_prob(x), normal("cdf", x), normal.var(), normal.entropy(), normal.kl_loss("Normal", x, x)),
            *(uniform.prob(x, low, high), uniform.prob(x + 4, low, high), uniform.survival_function(x, low, high)),
            *(coin.prob(x / 3), coin.sd(), coin.cross_entropy("Bernoulli", x / 6), coin.cdf(x - 3)),
            *(die.prob(Tensor([1, 2]), p), die.log_prob(Tensor(3), q), die.entropy(p), die.mode(p), die.mean(probs=q)),
            *(die.kl_loss("Categorical", q, p), die.cdf(Tensor(1), p)),
        )

    logs = np.log(np.where(P > 0, P, 1))
    expected = (
        *(-0.5 - math.log(2) - HALF_LOG, 0.841345, 4, 0.5 + HALF_LOG + math.log(2), math.log(1.5) + 8 / 18 - 0.5),
        *(0.25, 0, 0.75),
        *(0.25, math.sqrt(3 / 16), math.log(2), 0.75),
        *([0.8, 0.25], np.nan, -(P * logs).sum(1), [1, 0], [1.25]),
        *((P * (logs - np.log(Q))).sum(1), [1, 0.75]),
    )
    for function in (functions, staged(functions)):
        for result, wanted in zip(function(Tensor(3.0), Tensor(P), Tensor(Q)), expected, strict=True):
            np.testing.assert_allclose(result.asnumpy(), wanted, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "distribution", [Normal([0.0, 3.0], 2.0), Uniform(1.0, [2.0, 5.0]), Bernoulli([0.1, 0.7]), Categorical(P)], ids=type
)
def test_samples_have_the_moments(distribution):
    ms.set_seed(0)
    draws = staged(lambda: distribution.sample((50, 80)))().asnumpy()
    assert draws.shape == (50, 80, 2) and distribution.sample().shape == (2,)
    np.testing.assert_allclose(draws.mean((0, 1)), distribution.mean().asnumpy().ravel(), atol=0.15)
    np.testing.assert_allclose(draws.std((0, 1)), distribution.sd().asnumpy().ravel(), atol=0.15)


def test_a_parameter_of_a_distribution_can_be_trained():
    normal = Normal(ms.Parameter([1.0], name="mean"), 2.0)
    assert_close(ms.grad(normal.log_prob, None, normal.trainable_params())(Tensor(3.0))[0], np.float32([0.5]))


def test_a_subclass_gets_what_follows_from_its_own_functions():
    class Exponential(Distribution):
        def __init__(self, rate):
            super().__init__(None, ms.float32, "Exponential", {"param_dict": {"rate": rate}})
            self._add_parameter(rate, "rate")

        def _log_survival(self, value, rate=None):
            return -self._check_param_type(rate) * value

    assert_close(Exponential(2.0).cdf(Tensor(1.0)), 1 - math.exp(-2))
    assert_close(Exponential(2.0).log_cdf(Tensor(1.0)), math.log(1 - math.exp(-2)))
    with pytest.raises(NotImplementedError, match="Exponential has no `mean`"):
        Exponential(2.0).mean()


@pytest.mark.parametrize(
    "mistake",
    ["Normal(0.0, 0.0)", "Uniform(1.0, 0.0)", "Categorical([0.5, 0.1])", "Normal().mean()", "Bernoulli(0.5)('median')"],
)
def test_a_mistake_is_refused(mistake):
    with pytest.raises(ValueError):
        eval(mistake)
