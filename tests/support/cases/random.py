"""Operators without one right answer: their arguments, and the mean and variance of what they draw."""

import math

import numpy as np

MANY = (20000,)
ZEROS, WEIGHTS = np.zeros(MANY, np.float32), np.float32([[1, 0, 3]])
TRUNCATED_VARIANCE = 1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2))
CORE_DRAWS = {
    "rand": (((20000,),), 0.5, 1 / 12),
    "rand_like": ((np.zeros(20000),), 0.5, 1 / 12),
    "randn": ((100, 200), 0, 1),
    "randn_like": ((np.zeros(20000),), 0, 1),
    "standard_normal": (((20000,),), 0, 1),
    "StandardNormal": (((20000,),), 0, 1),
    "normal": (((20000,), 3, 0.5), 3, 0.25),
    "uniform": (((20000,), -1, 2), 0.5, 0.75),
    "randint": ((-1, 2, (20000,)), 0, 2 / 3),
    "randperm": ((50,), 24.5, 208.25),
    "dropout": ((np.ones(20000, np.float32), 0.2), 1, 0.25),
}
DRAWS = {
    "UniformReal": ((MANY,), 0.5, 1 / 12),
    "UniformInt": ((MANY, 1, 3), 1.5, 0.25),
    "randint_like": ((ZEROS, 1, 3), 1.5, 0.25),
    "standard_laplace": ((MANY,), 0, 2),
    "StandardLaplace": ((MANY,), 0, 2),
    "laplace": ((MANY, 1, 0.5), 1, 0.5),
    "TruncatedNormal": ((MANY,), 0, TRUNCATED_VARIANCE),
    "bernoulli": ((ZEROS, 0.2), 0.2, 0.16),
    "Bernoulli": ((ZEROS, ZEROS + 0.2), 0.2, 0.16),
    "Tensor.bernoulli": ((ZEROS + 0.2,), 0.2, 0.16),
    "Tensor.bernoulli_": ((ZEROS, 0.2), 0.2, 0.16),
    "Tensor.uniform": ((ZEROS, -1, 2), 0.5, 0.75),
    "Tensor.uniform_": ((ZEROS, -1, 2), 0.5, 0.75),
    "Tensor.normal_": ((ZEROS, 3, 0.5), 3, 0.25),
    "Tensor.exponential_": ((ZEROS, 2), 0.5, 0.25),
    "Tensor.random_": ((ZEROS.astype(np.uint8), 254), 254.5, 0.25),
    "Tensor.log_normal": ((ZEROS, 0, 0.5), math.exp(0.125), math.exp(0.5) - math.exp(0.25)),
    "shuffle": ((np.arange(50),), 24.5, 208.25),
    "RandomShuffle": ((np.arange(50),), 24.5, 208.25),
    "multinomial": ((WEIGHTS, *MANY), 1.5, 0.75),
    "Multinomial": ((WEIGHTS[0], *MANY), 1.5, 0.75),
    "random_categorical": ((np.float32([[1000, -np.inf, 1000 + math.log(3)]]), *MANY), 1.5, 0.75),
    "gamma": ((MANY, 0.5, 2), 1, 2),
    "Gamma": ((MANY, 4, 0.5), 2, 1),
    "random_gamma": ((MANY, np.float32([1, 3])), 2, 3),
    "RandomGamma": ((MANY, np.float32(100)), 100, 100),
    "poisson": ((MANY, 0.5), 0.5, 0.5),
    "Poisson": ((MANY, 10), 10, 10),
    "random_poisson": ((MANY, np.float32([9, 11])), 10, 11),
    "RandomPoisson": ((MANY, np.float32(1e6)), 1e6, 1e6),
}
# `test_ops_random.py` checks each of these by itself.
OTHERS = {"Tensor.cauchy", "Randperm", "Dropout", "dropout1d", "dropout2d", "dropout3d", "Dropout2D", "Dropout3D"}
# And `test_ops_detection.py` these.
OTHERS |= {"choice_with_mask", "RandomChoiceWithMask"}
