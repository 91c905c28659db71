"""Burgers' residual (u_t + u u_x - nu u_xx) of a 2-32-32-32-1 network at 256 points.

Returns the mean squared residual and its gradient by the parameters: third-order autodiff.
"""

import kit
import numpy as np

CLASS = "program"
POINTS, NU = 256, 0.1
LAYERS = kit.mlp(np.random.default_rng(0), 2, 32, 32, 32, 1)


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.uniform(rng, -1, 1, POINTS, 1), kit.uniform(rng, 0, 1, POINTS, 1)


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import Tensor, nn, ops

    cells = []
    for w, b in LAYERS:
        cells += [nn.Dense(w.shape[1], w.shape[0], Tensor(w), Tensor(b)), nn.Tanh()]
    net = nn.SequentialCell(cells[:-1])

    def field(x, t):
        return net(ops.cat((x, t), 1))

    # Points are independent, so the gradient of the summed output is each point's derivative.
    def slope(x, t):
        return ms.grad(field, 0)(x, t)

    def loss(x, t):
        u, (u_x, u_t) = ms.value_and_grad(field, (0, 1))(x, t)
        residual = u_t + u * u_x - NU * ms.grad(slope, 0)(x, t)
        return (residual * residual).mean()

    loss_and_grads = ms.value_and_grad(loss, None, net.trainable_params())

    @ms.jit
    def step(x, t):
        return loss_and_grads(x, t)

    return step


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    def u(params, x, t):
        h = jnp.concatenate((x, t), 1)
        for w, b in params[:-1]:
            h = jnp.tanh(h @ w.T + b)
        return h @ params[-1][0].T + params[-1][1]

    def loss(params, x, t):
        ones = (jnp.ones_like(x),)

        def u_and_u_x(x):
            return jax.jvp(lambda x: u(params, x, t), (x,), ones)

        (value, u_x), (_, u_xx) = jax.jvp(u_and_u_x, (x,), ones)
        _, u_t = jax.jvp(lambda t: u(params, x, t), (t,), ones)
        return jnp.mean((u_t + value * u_x - NU * u_xx) ** 2)

    params, step = jax.device_put(LAYERS), jax.jit(jax.value_and_grad(loss))
    return lambda x, t: step(params, x, t)


def _torch_u(params, x, t):
    import torch

    h = torch.cat((x, t), 1)
    for w, b in zip(params[:-2:2], params[1:-2:2], strict=False):
        h = torch.addmm(b, h, w.T).tanh()
    return torch.addmm(params[-1], h, params[-2].T)


def build_torch(jit: kit.Jit) -> kit.Step:
    from torch.autograd import grad

    params = [kit.torch_tensor(a).requires_grad_() for layer in LAYERS for a in layer]

    def step(x, t):
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = _torch_u(params, x, t)
        u_x, u_t = grad(u.sum(), (x, t), create_graph=True)
        (u_xx,) = grad(u_x.sum(), x, create_graph=True)
        loss = (u_t + u * u_x - NU * u_xx).square().mean()
        return loss, grad(loss, params)

    return step


def build_inductor(jit: kit.Jit) -> kit.Step:
    """torch.compile has no double backward, but it does trace nested torch.func transforms."""
    from torch.func import grad, grad_and_value

    params = [kit.torch_tensor(a) for layer in LAYERS for a in layer]

    def total(x, t, params):
        u = _torch_u(params, x, t)
        return u.sum(), u

    def total_u_x(x, t, params):
        (u_x, u_t), u = grad(total, (0, 1), has_aux=True)(x, t, params)
        return u_x.sum(), (u, u_x, u_t)

    def loss(params, x, t):
        u_xx, (u, u_x, u_t) = grad(total_u_x, has_aux=True)(x, t, params)
        return (u_t + u * u_x - NU * u_xx).square().mean()

    @jit
    def step(x, t):
        grads, value = grad_and_value(loss)(params, x, t)
        return value, grads

    return step
