"""Black-Scholes prices of 500,000 calls, with delta, vega and the time derivative by autodiff."""

import math

import kit
import numpy as np

CLASS = "fusion"
OPTIONS, RATE, SQRT_HALF = 500_000, 0.03, math.sqrt(0.5)


def inputs(rng: kit.Rng) -> kit.Arrays:
    """Spot, volatility, years to expiry, strike."""
    ranges = (80, 120), (0.15, 0.5), (0.25, 2), (80, 120)
    return tuple(kit.uniform(rng, low, high, OPTIONS) for low, high in ranges)


def reference(spot: kit.Array, vol: kit.Array, years: kit.Array, strike: kit.Array) -> kit.Arrays:
    root = np.sqrt(years)
    d1 = (np.log(spot / strike) + (RATE + 0.5 * vol**2) * years) / (vol * root)
    n1, n2 = (0.5 + 0.5 * np.vectorize(math.erf)(d * SQRT_HALF) for d in (d1, d1 - vol * root))
    bond = strike * np.exp(-RATE * years) * n2
    vega = spot * root * np.exp(-0.5 * d1**2) / math.sqrt(2 * math.pi)
    return spot * n1 - bond, n1, vega, vega * vol / (2 * years) + RATE * bond


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import ops

    def cdf(x):
        return 0.5 + 0.5 * ops.erf(x * SQRT_HALF)

    def price(spot, vol, years, strike):
        spread = vol * ops.sqrt(years)
        d1 = (ops.log(spot / strike) + (RATE + 0.5 * vol * vol) * years) / spread
        return spot * cdf(d1) - strike * ops.exp(-RATE * years) * cdf(d1 - spread)

    @ms.jit
    def step(spot, vol, years, strike):
        return ms.value_and_grad(price, (0, 1, 2))(spot, vol, years, strike)

    return step


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    def cdf(x):
        return 0.5 + 0.5 * jax.lax.erf(x * SQRT_HALF)

    def price(spot, vol, years, strike):
        spread = vol * jnp.sqrt(years)
        d1 = (jnp.log(spot / strike) + (RATE + 0.5 * vol * vol) * years) / spread
        return spot * cdf(d1) - strike * jnp.exp(-RATE * years) * cdf(d1 - spread)

    return jax.jit(jax.vmap(jax.value_and_grad(price, (0, 1, 2))))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    def cdf(x):
        return 0.5 + 0.5 * torch.erf(x * SQRT_HALF)

    def total(spot, vol, years, strike):
        spread = vol * years.sqrt()
        d1 = ((spot / strike).log() + (RATE + 0.5 * vol * vol) * years) / spread
        price = spot * cdf(d1) - strike * (-RATE * years).exp() * cdf(d1 - spread)
        return price.sum(), price

    @jit
    def step(spot, vol, years, strike):
        greeks, price = torch.func.grad(total, (0, 1, 2), has_aux=True)(spot, vol, years, strike)
        return price, greeks

    return step
