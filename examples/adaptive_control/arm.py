"""Steers a robot's arm, and learns the torque that its textbook model misses: friction, and an unknown load."""

import mindspore as ms
from mindspore import nn, ops

ms.set_seed(0)

INERTIA, STIFFNESS, DAMPING = 1.0, 25.0, 10.0

missing_torque = nn.SequentialCell(nn.Dense(2, 32), nn.Tanh(), nn.Dense(32, 1, weight_init="zeros", bias_init="zeros"))
optimizer = nn.Adam(missing_torque.trainable_params(), learning_rate=0.01)
lessons = ms.Parameter(ms.Tensor(0, ms.int64), name="lessons", requires_grad=False)


def act(state, goal):
    """The torque for a state (angle, speed) and a goal (angle, speed, acceleration)."""
    assert ops.isfinite(state).all(), f"the sensors read {state}"
    wanted = goal[2] + STIFFNESS * (goal[0] - state[0]) + DAMPING * (goal[1] - state[1])
    return INERTIA * wanted + missing_torque(state[None])[0, 0]


def loss(states, torques, accelerations):
    predicted = INERTIA * accelerations + missing_torque(states)[:, 0]
    return ((predicted - torques) ** 2).mean()


def learn(states, torques, accelerations):
    """One step of Adam on what was measured."""
    error, gradients = ms.value_and_grad(loss, None, optimizer.parameters)(states, torques, accelerations)
    optimizer(gradients)
    ops.assign_add(lessons, 1)
    return error
