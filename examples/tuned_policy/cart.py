"""Puts the exported policy in a simulation of the real cart, and tunes it by the gradient through that loop.

The controller that the policy imitates knows nothing of this cart's slow motor, so the pole swings.
"""

import mscc as ms
import mscc.onnx
from mscc import nn, ops

GRAVITY, CART_MASS, POLE_MASS, POLE_LENGTH = 9.81, 1.0, 0.3, 0.6
MOTOR_LAG, TIME_STEP, STEPS = 0.12, 0.02, 150

policy = mscc.onnx.load("policy.onnx")
optimizer = nn.Adam(policy.trainable_params(), learning_rate=2e-3)


def cost(start):
    """Returns how far the carts stray on average. Each row of `start` is a position, an angle and their speeds."""
    position, speed, angle, spin = ops.unstack(start, 1)
    force, total = ops.zeros_like(position), 0.0
    for _ in range(STEPS):
        command = policy(ops.stack([position, speed, angle, spin], 1))[:, 0]
        force += (command - force) * (TIME_STEP / MOTOR_LAG)
        sin, cos = ops.sin(angle), ops.cos(angle)
        push = (force + POLE_MASS * sin * (POLE_LENGTH * spin**2 - GRAVITY * cos)) / (CART_MASS + POLE_MASS * sin**2)
        speed = speed + push * TIME_STEP
        spin = spin + (GRAVITY * sin - push * cos) * (TIME_STEP / POLE_LENGTH)
        position = position + speed * TIME_STEP
        angle = angle + spin * TIME_STEP
        total += (position**2 + 10 * angle**2 + 1e-3 * command**2).mean()
    return total / STEPS


def train_step(start):
    value, gradients = ms.value_and_grad(cost, None, optimizer.parameters)(start)
    optimizer(ops.clip_by_global_norm(gradients, 1.0))
    return value
