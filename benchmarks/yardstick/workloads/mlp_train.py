"""One Adam training step of a 784-256-128-10 ReLU classifier, batch 128; returns the loss."""

import kit
import numpy as np

CLASS = "dense"
STATE_TOLERANCE = 1e-2  # Adam magnifies the rounding of gradients that are nearly zero
BATCH, SIZES = 128, (784, 256, 128, 10)
# Engines add EPS on different sides of the bias correction; one this small makes them agree.
LR, BETA1, BETA2, EPS = 1e-4, 0.9, 0.999, 1e-12
LAYERS = kit.mlp(np.random.default_rng(6), *SIZES)  # no ReLU starts within rounding of its kink
FLOPS = 2 * BATCH * (3 * sum(w.size for w, _ in LAYERS) - LAYERS[0][0].size)


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, BATCH, SIZES[0]), rng.integers(0, 10, BATCH, dtype=np.int32)


def build_mindspore() -> kit.Stateful:
    import mindspore as ms
    from mindspore import Tensor, nn

    cells = []
    for w, b in LAYERS:
        cells += [nn.Dense(w.shape[1], w.shape[0], Tensor(w), Tensor(b)), nn.ReLU()]
    net, criterion = nn.SequentialCell(cells[:-1]), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), LR, BETA1, BETA2, EPS)

    def forward(x, labels):
        return criterion(net(x), labels)

    loss_and_grads = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(x, labels):
        loss, grads = loss_and_grads(x, labels)
        optimizer(grads)
        return loss

    return kit.Stateful(step, net.trainable_params)


def build_jax() -> kit.Stateful:
    import jax
    import jax.numpy as jnp
    from jax.tree import map as each

    def forward(params, x, labels):
        for w, b in params[:-1]:
            x = jax.nn.relu(x @ w + b)
        log_p = jax.nn.log_softmax(x @ params[-1][0] + params[-1][1])
        return -jnp.take_along_axis(log_p, labels[:, None], 1).mean()

    def update(state, x, labels):
        t, params, m, v = state
        loss, grads = jax.value_and_grad(forward)(params, x, labels)
        t += 1
        rate = LR * jnp.sqrt(1 - BETA2**t) / (1 - BETA1**t)
        m = each(lambda m, g: BETA1 * m + (1 - BETA1) * g, m, grads)
        v = each(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, v, grads)
        params = each(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + EPS), params, m, v)
        return (t, params, m, v), loss

    update = jax.jit(update, donate_argnums=0)
    params = [(jnp.array(w.T), jnp.array(b)) for w, b in LAYERS]
    state = jnp.zeros(()), params, each(jnp.zeros_like, params), each(jnp.zeros_like, params)

    def step(x, labels):
        nonlocal state
        state, loss = update(state, x, labels)
        return loss

    return kit.Stateful(step, lambda: [(np.array(w).T, b) for w, b in state[1]])


def build_torch(jit: kit.Jit) -> kit.Stateful:
    import torch
    from torch import nn

    modules = []
    for w, b in LAYERS:
        modules += [kit.torch_fill(nn.Linear(w.shape[1], w.shape[0]), w, b), nn.ReLU()]
    net = nn.Sequential(*modules[:-1])
    optimizer = torch.optim.Adam(net.parameters(), LR, (BETA1, BETA2), EPS, fused=True)

    @jit
    def forward(x, labels):
        return nn.functional.cross_entropy(net(x), labels)

    def step(x, labels):
        optimizer.zero_grad()
        loss = forward(x, labels)
        loss.backward()
        optimizer.step()
        return loss

    return kit.Stateful(step, lambda: list(net.parameters()))
