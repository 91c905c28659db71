"""Ten iterations of iLQR with a line search, and an EKF, in float64. All derivatives come from autodiff."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from mindspore import ops
from plant import ITERATIONS, NU, NX, NZ, STEPS, X0, make


def f64(array):
    return ms.Tensor(array, ms.float64)


def zeros(*shape):
    return ops.zeros(shape, ms.float64)


step, cost, final_cost, measure = make(mnp, f64)


def rollout(x, xs, us, ks, gains, alpha):
    new_xs, new_us, total = [x], [], 0.0
    for t in range(STEPS):
        u = us[t] + alpha * ks[t] + gains[t] @ (x - xs[t])
        total = total + cost(x, u)
        x = step(x, u)
        new_xs.append(x)
        new_us.append(u)
    return ops.stack(new_xs), ops.stack(new_us), total + final_cost(x)


def backward(xs, us):
    ks, gains = zeros(STEPS, NU), zeros(STEPS, NU, NX)
    vx, vxx = ms.grad(final_cost)(xs[-1]), ms.jacfwd(ms.grad(final_cost))(xs[-1])
    for t in reversed(range(STEPS)):
        x, u = xs[t], us[t]
        a, b = ms.jacfwd(step, (0, 1))(x, u)
        lx, lu = ms.grad(cost, (0, 1))(x, u)
        lxx = ms.jacfwd(ms.grad(cost, 0), 0)(x, u)
        lux, luu = ms.jacfwd(ms.grad(cost, 1), (0, 1))(x, u)
        qx, qu = lx + a.T @ vx, lu + b.T @ vx
        qxx, qux, quu = lxx + a.T @ vxx @ a, lux + b.T @ vxx @ a, luu + b.T @ vxx @ b
        factor = ops.cholesky(quu + 1e-6 * ops.eye(NU, dtype=ms.float64))
        k, gain = -ops.cholesky_solve(qu[:, None], factor)[:, 0], -ops.cholesky_solve(qux, factor)
        vx, vxx = qx + qux.T @ k, qxx + qux.T @ gain
        vxx = (vxx + vxx.T) / 2
        ks[t], gains[t] = k, gain
    return ks, gains


def ilqr(x0, us):
    xs, us, best = rollout(x0, zeros(STEPS + 1, NX), us, zeros(STEPS, NU), zeros(STEPS, NU, NX), 0.0)
    for _ in range(ITERATIONS):
        ks, gains = backward(xs, us)
        alpha = 1.0
        while alpha > 1e-3:
            new_xs, new_us, total = rollout(x0, xs, us, ks, gains, alpha)
            if total < best + 1e-9:
                xs, us, best = new_xs, new_us, total
                break
            alpha /= 2
    return us, best


def linearize(x, u):
    return ms.jacfwd(step, (0, 1))(x, u)


mean, covariance = ms.Parameter(f64(X0), name="mean"), ms.Parameter(f64(np.eye(NX)), name="covariance")


def ekf(u, z):
    a, x = ms.jacfwd(step)(mean, u), step(mean, u)
    p = a @ covariance @ a.T + 1e-4 * ops.eye(NX, dtype=ms.float64)
    h = ms.jacfwd(measure)(x)
    s = h @ p @ h.T + 1e-2 * ops.eye(NZ, dtype=ms.float64)
    gain = ops.cholesky_solve(h @ p, ops.cholesky(s)).T
    x = x + gain @ (z - measure(x))
    ops.assign(mean, x)
    ops.assign(covariance, p - gain @ s @ gain.T)
    return x
