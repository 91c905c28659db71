"""A quadrotor (12 states, 4 thrusts) and its costs, for any NumPy-like module `xp`."""

import numpy as np

NX, NU, NZ = 12, 4, 10  # The numbers of states, controls and measurements.
STEPS, DT, ITERATIONS = 30, 0.05, 10
MASS, G, ARM, DRAG, IX, IY, IZ = 1.0, 9.81, 0.2, 0.02, 0.01, 0.01, 0.02
HOVER = MASS * G / 4
Q = np.array([10.0] * 3 + [1.0] * 3 + [1.0] * 3 + [0.1] * 3)
OBSTACLE = np.array([0.5, 0.4, 0.0])
X0 = np.array([1.0, 1.0, -0.5, 0.1, -0.1, 0.3] + [0.0] * 6)
U0 = np.full((STEPS, NU), HOVER)
BEACONS = np.array([[3.0, 0, 0], [0, 3, 0], [-3, 0, 2], [0, -3, 2]])


def make(xp, constant):
    """The RK4 step, the two costs and the measurement. `constant` turns a NumPy array into one of `xp`."""
    q_weights, obstacle, beacons = constant(Q), constant(OBSTACLE), constant(BEACONS)

    def rates(x, u):
        roll, pitch, yaw, p, q, r = x[3], x[4], x[5], x[9], x[10], x[11]
        sr, cr, sp, cp, sy, cy = xp.sin(roll), xp.cos(roll), xp.sin(pitch), xp.cos(pitch), xp.sin(yaw), xp.cos(yaw)
        thrust = (u[0] + u[1] + u[2] + u[3]) / MASS
        return xp.stack([
            x[6], x[7], x[8],
            p + (q * sr + r * cr) * sp / cp, q * cr - r * sr, (q * sr + r * cr) / cp,
            thrust * (cr * sp * cy + sr * sy), thrust * (cr * sp * sy - sr * cy), thrust * cr * cp - G,
            (ARM * (u[1] - u[3]) + (IY - IZ) * q * r) / IX,
            (ARM * (u[2] - u[0]) + (IZ - IX) * p * r) / IY,
            (DRAG * (u[0] - u[1] + u[2] - u[3]) + (IX - IY) * p * q) / IZ,
        ])  # fmt: skip

    def step(x, u):
        k1 = rates(x, u)
        k2 = rates(x + DT / 2 * k1, u)
        k3 = rates(x + DT / 2 * k2, u)
        k4 = rates(x + DT * k3, u)
        return x + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def cost(x, u):
        near = xp.exp(-4 * xp.sum((x[:3] - obstacle) ** 2))
        return xp.sum(q_weights * x**2) / 2 + xp.sum((u - HOVER) ** 2) / 2 + near

    def final_cost(x):
        return 5 * xp.sum(q_weights * x**2)

    def measure(x):
        return xp.concatenate([xp.sqrt(xp.sum((x[:3] - beacons) ** 2, 1)), x[3:6], x[9:]])

    return step, cost, final_cost, measure
