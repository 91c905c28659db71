"""Has CasADi write the Jacobians, the EKF and the two steps of iLQR as C: casadi_functions.py FOLDER."""

import sys
from types import SimpleNamespace

import casadi as ca
from plant import BEACONS, NU, NX, NZ, make

xp = SimpleNamespace(sin=ca.sin, cos=ca.cos, exp=ca.exp, sum=ca.sum1, stack=lambda items: ca.vertcat(*items))
step, cost, _, _ = make(xp, ca.DM)


def solve(matrix, right):
    return ca.ldl_solve(right, *ca.ldl(ca.triu2symm(ca.triu(matrix)), False))


x, u, z, k, xr, ur, vx = (ca.SX.sym("v", n) for n in (NX, NU, NZ, NU, NX, NU, NX))
p, gain, alpha = ca.SX.sym("p", NX, NX), ca.SX.sym("gain", NU, NX), ca.SX.sym("alpha")
following = step(x, u)
a, b = ca.jacobian(following, x), ca.jacobian(following, u)

# In the EKF, `p` is the covariance.
measured = ca.vertcat(*[ca.norm_2(x[:3] - beacon) for beacon in BEACONS], x[3:6], x[9:])
predicted, h = ca.Function("measure", [x], [measured, ca.jacobian(measured, x)])(following)
prior = a @ p @ a.T + 1e-4 * ca.SX.eye(NX)
s = h @ prior @ h.T + 1e-2 * ca.SX.eye(NZ)
kalman = solve(s, h @ prior).T

# In iLQR, `p` is the Hessian of the value function.
stage = cost(x, u)
qux, quu = b.T @ p @ a, ca.hessian(stage, u)[0] + b.T @ p @ b + 1e-6 * ca.SX.eye(NU)
new_k, new_gain = -solve(quu, ca.gradient(stage, u) + b.T @ vx), -solve(quu, qux)
vxx = ca.hessian(stage, x)[0] + a.T @ p @ a + qux.T @ new_gain
control = ur + alpha * k + gain @ (x - xr)

FUNCTIONS = {
    "linearize": ([x, u], [a, b]),
    "ekf": ([x, p, u, z], [following + kalman @ (z - predicted), prior - kalman @ s @ kalman.T]),
    "backward": ([x, u, vx, p], [new_k, new_gain, ca.gradient(stage, x) + a.T @ vx + qux.T @ new_k, (vxx + vxx.T) / 2]),
    "forward": ([x, xr, ur, k, gain, alpha], [step(x, control), control, cost(x, control)]),
}

generator = ca.CodeGenerator("casadi_functions.c")
for name, (inputs, outputs) in FUNCTIONS.items():
    generator.add(ca.Function(name, inputs, [ca.densify(output) for output in outputs], {"cse": True}))
generator.generate(f"{sys.argv[1]}/")
print(ca.__version__)
