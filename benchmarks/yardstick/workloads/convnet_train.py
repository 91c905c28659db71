"""One momentum-SGD training step of LeNet-5 on 64 images of 1 x 32 x 32; returns the loss."""

import kit
import numpy as np

CLASS = "dense"
STATE_TOLERANCE = 1e-2  # rounding can flip a ReLU or the winner of a pooling window
BATCH, LR, MOMENTUM = 64, 2e-3, 0.9
_rng = np.random.default_rng(0)
CONVS = [kit.layer(_rng, 6, 1, 5, 5), kit.layer(_rng, 16, 6, 5, 5)]
DENSES = kit.mlp(_rng, 400, 120, 84, 10)
FLOPS = 2 * BATCH * (2 * 150 * 28**2 + 3 * 2400 * 10**2 + 3 * sum(w.size for w, _ in DENSES))


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, BATCH, 1, 32, 32), rng.integers(0, 10, BATCH, dtype=np.int32)


def build_mindspore() -> kit.Stateful:
    import mindspore as ms
    from mindspore import Tensor, nn

    cells = []
    for w, b in CONVS:
        init = {"has_bias": True, "weight_init": Tensor(w), "bias_init": Tensor(b)}
        conv = nn.Conv2d(w.shape[1], w.shape[0], 5, pad_mode="valid", **init)
        cells += [conv, nn.ReLU(), nn.MaxPool2d(2, 2)]
    cells.append(nn.Flatten())
    for w, b in DENSES:
        cells += [nn.Dense(w.shape[1], w.shape[0], Tensor(w), Tensor(b)), nn.ReLU()]
    net, criterion = nn.SequentialCell(cells[:-1]), nn.CrossEntropyLoss()
    optimizer = nn.Momentum(net.trainable_params(), LR, MOMENTUM)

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
    from jax import lax
    from jax.tree import map as each

    def forward(params, x, labels):
        x, layout = x.transpose(0, 2, 3, 1), ("NHWC", "OIHW", "NHWC")
        for w, b in params[:2]:
            x = lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layout) + b
            n, size, _, channels = x.shape
            x = jax.nn.relu(x.reshape(n, size // 2, 2, size // 2, 2, channels).max((2, 4)))
        x = x.transpose(0, 3, 1, 2).reshape(BATCH, -1)
        for w, b in params[2:-1]:
            x = jax.nn.relu(x @ w.T + b)
        log_p = jax.nn.log_softmax(x @ params[-1][0].T + params[-1][1])
        return -jnp.take_along_axis(log_p, labels[:, None], 1).mean()

    def update(state, x, labels):
        params, speed = state
        loss, grads = jax.value_and_grad(forward)(params, x, labels)
        speed = each(lambda s, g: MOMENTUM * s + g, speed, grads)
        return (each(lambda p, s: p - LR * s, params, speed), speed), loss

    update = jax.jit(update, donate_argnums=0)
    state = each(jnp.array, CONVS + DENSES), each(jnp.zeros_like, CONVS + DENSES)

    def step(x, labels):
        nonlocal state
        state, loss = update(state, x, labels)
        return loss

    return kit.Stateful(step, lambda: state[0])


def build_torch(jit: kit.Jit) -> kit.Stateful:
    import torch
    from torch import nn

    modules = []
    for w, b in CONVS:
        conv = kit.torch_fill(nn.Conv2d(w.shape[1], w.shape[0], 5), w, b)
        modules += [conv, nn.ReLU(), nn.MaxPool2d(2)]
    modules.append(nn.Flatten())
    for w, b in DENSES:
        modules += [kit.torch_fill(nn.Linear(w.shape[1], w.shape[0]), w, b), nn.ReLU()]
    net = nn.Sequential(*modules[:-1]).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), LR, MOMENTUM, foreach=True)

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
