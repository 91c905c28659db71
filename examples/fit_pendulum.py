"""Fits a pendulum's length and damping to noisy measurements, by differentiating through an adaptive ODE solver.

The solver's `while` takes as many steps as its error estimate asks for. The whole optimizer step, with the solver
and its gradient, is one native call.

    python examples/fit_pendulum.py [PLOT.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mscc as ms
from mscc import nn, ops

GRAVITY, SAMPLES, INTERVAL, TOLERANCE = 9.81, 60, 0.05, 1e-4


class Pendulum(nn.Cell):
    def __init__(self, length: float, damping: float) -> None:
        super().__init__()
        self.length, self.damping = ms.Parameter(length), ms.Parameter(damping)

    def slope(self, state: ms.Tensor) -> ms.Tensor:
        angle, speed = state
        return ops.stack([speed, -GRAVITY / self.length * ops.sin(angle) - self.damping * speed])

    def advance(self, state: ms.Tensor) -> ms.Tensor:
        """Heun's method over one interval. The gap to Euler's method says whether a step was short enough."""
        left, step = ms.Tensor(INTERVAL), ms.Tensor(INTERVAL)
        while left > 0:
            step = ops.minimum(step, left)
            first = self.slope(state)
            second = self.slope(state + step * first)
            if step * ops.abs(second - first).max() / 2 > TOLERANCE:
                step = step / 2
                continue
            state, left, step = state + step * (first + second) / 2, left - step, step * 1.5
        return state

    def construct(self) -> ms.Tensor:
        """The angle at each sample time, after release from one radian."""
        state, angles = ms.Tensor([1.0, 0.0]), []
        for _ in range(SAMPLES):
            state = self.advance(state)
            angles.append(state[0])
        return ops.stack(angles)


def main(plot: str = "fit_pendulum.png") -> None:
    measured = ms.jit(Pendulum(length=1.3, damping=0.4))() + ms.Tensor(
        np.random.default_rng(0).normal(0, 0.03, SAMPLES), ms.float32
    )
    model = Pendulum(length=0.9, damping=0.1)
    simulate, optimizer = ms.jit(model), nn.Adam(model.trainable_params(), learning_rate=0.02)
    loss_and_gradients = ms.value_and_grad(lambda: ((model() - measured) ** 2).mean(), None, optimizer.parameters)

    @ms.jit
    def train_step() -> ms.Tensor:
        loss, gradients = loss_and_gradients()
        optimizer(gradients)
        return loss

    guess = simulate().asnumpy()
    losses = [float(train_step()) for _ in range(200)]
    print(f"length {float(model.length):.3f} (truly 1.3), damping {float(model.damping):.3f} (truly 0.4)")

    times = INTERVAL * np.arange(1, SAMPLES + 1)
    figure, (motion, progress) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    motion.plot(times, measured.asnumpy(), "k.", label="measured")
    motion.plot(times, guess, "--", label="first guess")
    motion.plot(times, simulate().asnumpy(), label="fitted")
    motion.set(xlabel="time (s)", ylabel="angle (rad)")
    motion.legend()
    progress.semilogy(losses)
    progress.set(xlabel="step", ylabel="mean squared error")
    figure.savefig(plot)
    print(f"wrote {plot}")


if __name__ == "__main__":
    main(*sys.argv[1:])
