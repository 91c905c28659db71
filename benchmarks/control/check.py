"""Compares FOLDER/quad with NumPy, whose derivatives are by complex step or in closed form: check.py FOLDER."""

import importlib
import sys
from functools import partial

import numpy as np
from plant import HOVER, ITERATIONS, NU, NX, NZ, OBSTACLE, STEPS, U0, X0, Q, make

step, cost, final_cost, measure = make(np, np.asarray)


def jacobian(f, x):
    return np.stack([f(x + 1e-30j * e).imag / 1e-30 for e in np.eye(len(x))], -1)


def linearize(x, u):
    return jacobian(partial(step, u=u), x), jacobian(partial(step, x), u)


def rollout(xs, us, ks, gains, alpha):
    new_xs, new_us = [X0], []
    for t in range(STEPS):
        new_us.append(us[t] + alpha * ks[t] + gains[t] @ (new_xs[t] - xs[t]))
        new_xs.append(step(new_xs[t], new_us[t]))
    return np.array(new_xs), np.array(new_us), sum(map(cost, new_xs, new_us)) + final_cost(new_xs[-1])


def ilqr():
    ks, gains = np.zeros((STEPS, NU)), np.zeros((STEPS, NU, NX))
    xs, us, best = rollout(np.zeros((STEPS, NX)), U0, ks, gains, 0)
    for _ in range(ITERATIONS):
        vx, vxx = 10 * Q * xs[-1], np.diag(10 * Q)
        for t in reversed(range(STEPS)):
            x, u, d = xs[t], us[t], xs[t, :3] - OBSTACLE
            a, b = linearize(x, u)
            lxx = np.diag(Q)
            lxx[:3, :3] += np.exp(-4 * d @ d) * (64 * np.outer(d, d) - 8 * np.eye(3))
            qx, qu = jacobian(partial(cost, u=u), x) + a.T @ vx, u - HOVER + b.T @ vx
            qux, quu = b.T @ vxx @ a, (1 + 1e-6) * np.eye(NU) + b.T @ vxx @ b
            ks[t], gains[t] = -np.linalg.solve(quu, qu), -np.linalg.solve(quu, qux)
            vx, vxx = qx + qux.T @ ks[t], lxx + a.T @ vxx @ a + qux.T @ gains[t]
            vxx = (vxx + vxx.T) / 2
        for alpha in 0.5 ** np.arange(10):
            trial = rollout(xs, us, ks, gains, alpha)
            if trial[2] < best + 1e-9:
                xs, us, best = trial
                break
    return us


def ekf_error(model, us):
    """The largest difference between the two filters, along a flight with noisy measurements."""
    x, p, truth, rng, errors = X0, np.eye(NX), X0 + 0.05, np.random.default_rng(0), []
    for u in us:
        truth = step(truth, u)
        z = measure(truth) + rng.normal(0, 0.1, NZ)
        a, x = jacobian(partial(step, u=u), x), step(x, u)
        p, h = a @ p @ a.T + 1e-4 * np.eye(NX), jacobian(measure, x)
        s = h @ p @ h.T + 1e-2 * np.eye(NZ)
        gain = np.linalg.solve(s, h @ p).T
        x, p = x + gain @ (z - measure(x)), p - gain @ s @ gain.T
        errors.append(model.ekf(u, z) - x)
    return np.abs(errors).max()


def main(folder: str) -> int:
    sys.path.insert(0, folder)
    model, us = importlib.import_module("quad").Model(), ilqr()
    controls = np.abs(model.ilqr(X0, U0)[0] - us).max()
    jacobians = np.abs(np.hstack(model.linearize(X0, U0[0])) - np.hstack(linearize(X0, U0[0]))).max()
    states = ekf_error(model, us)
    print(f"errors against NumPy: ilqr {controls:.1e}, linearize {jacobians:.1e}, ekf {states:.1e}")
    return 0 if controls < 1e-7 and jacobians < 1e-9 and states < 1e-9 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
