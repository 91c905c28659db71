"""A physics-informed network learns the heat equation u_t = u_xx / 10 from its initial and border values alone.

The loss holds second derivatives of the network, so a training step is third-order differentiation.

    python examples/heat_pinn.py [PLOT.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mscc as ms
from mscc import nn, ops

DIFFUSIVITY, POINTS, STEPS = 0.1, 256, 4000

ms.set_seed(0)
network = nn.SequentialCell(nn.Dense(2, 32), nn.Tanh(), nn.Dense(32, 32), nn.Tanh(), nn.Dense(32, 1))
optimizer = nn.Adam(network.trainable_params(), learning_rate=1e-2)


def temperature(x: ms.Tensor, t: ms.Tensor) -> ms.Tensor:
    """At one point. By its form it starts as two sine waves, and stays zero at both ends."""
    start = ops.sin(np.pi * x) + ops.sin(2 * np.pi * x) / 2
    return start + t * x * (1 - x) * 10 * network(ops.stack([4 * x - 2, 2 * t - 1]))[0]


def residual(x: ms.Tensor, t: ms.Tensor) -> ms.Tensor:
    return ms.grad(temperature, 1)(x, t) - DIFFUSIVITY * ms.grad(ms.grad(temperature))(x, t)


def loss() -> ms.Tensor:
    x, t = ops.rand((2, POINTS))
    return (ms.vmap(residual)(x, t) ** 2).mean()


@ms.jit
def train_step() -> ms.Tensor:
    value, gradients = ms.value_and_grad(loss, None, optimizer.parameters)()
    optimizer(gradients)
    optimizer.learning_rate *= 0.999
    return value


def exact(x: np.ndarray, t: float) -> np.ndarray:
    return sum(np.sin(k * np.pi * x) * np.exp(-DIFFUSIVITY * (k * np.pi) ** 2 * t) / k for k in (1, 2))


def main(plot: str = "heat_pinn.png") -> None:
    losses = [float(train_step()) for _ in range(STEPS)]
    profile, x = ms.jit(ms.vmap(temperature, (0, None))), np.linspace(0, 1, 101, dtype=np.float32)
    learned = {t: profile(ms.Tensor(x), ms.Tensor(t)).asnumpy() for t in (0.0, 0.25, 0.5, 1.0)}
    print(f"largest error {max(np.abs(u - exact(x, t)).max() for t, u in learned.items()):.4f}")

    figure, (profiles, progress) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for t, u in learned.items():
        profiles.plot(x, u, label=f"t = {t}")
        profiles.plot(x[::5], exact(x[::5], t), "k.")
    profiles.set(xlabel="x", ylabel="temperature", title="the network (lines) and the exact solution (dots)")
    profiles.legend()
    progress.semilogy(losses)
    progress.set(xlabel="step", ylabel="mean squared residual")
    figure.savefig(plot)
    print(f"wrote {plot}")


if __name__ == "__main__":
    main(*sys.argv[1:])
