"""One Adam update, in place, of the 60 tensors (1 M values) of a small transformer.

The arguments are the gradients; the result is the step count.
"""

import kit
import numpy as np

CLASS = "fusion"
LR, BETA1, BETA2, EPS = 1e-2, 0.9, 0.999, 1e-8
_BLOCK = [(384, 128), (384,), (128, 128), (128,), (512, 128), (512,), (128, 512)] + [(128,)] * 5
SHAPES = _BLOCK * 5
_rng = np.random.default_rng(0)
PARAMS = [kit.normal(_rng, *shape, scale=0.1) for shape in SHAPES]


def inputs(rng: kit.Rng) -> kit.Arrays:
    return tuple(kit.normal(rng, *shape) for shape in SHAPES)


def reference_steps() -> kit.Stateful:
    params = [p.astype(np.float64) for p in PARAMS]
    ms, vs = [0 * p for p in params], [0 * p for p in params]
    t = 0.0

    def step(*grads):
        nonlocal t
        t += 1
        for p, m, v, g in zip(params, ms, vs, grads, strict=False):
            m += (1 - BETA1) * (g - m)
            v += (1 - BETA2) * (g * g - v)
            p -= LR * m / (1 - BETA1**t) / (np.sqrt(v / (1 - BETA2**t)) + EPS)
        return t

    return kit.Stateful(step, lambda: params)


def build_mindspore() -> kit.Stateful:
    import mindspore as ms
    from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

    update = ops.MultitypeFuncGraph("update")

    @update.register("Tensor", "Tensor", "Tensor", "Tensor", "Tensor", "Tensor")
    def update_tensor(rate, v_scale, p, m, v, g):
        new_m = BETA1 * m + (1 - BETA1) * g
        new_v = BETA2 * v + (1 - BETA2) * g * g
        ops.assign(m, new_m)
        ops.assign(v, new_v)
        ops.assign(p, p - rate * new_m / (ops.sqrt(new_v * v_scale) + EPS))
        return True

    class Adam(nn.Cell):
        def __init__(self, params):
            super().__init__()
            self.weights = ParameterTuple(params)
            self.m = self.weights.clone("m", init="zeros")
            self.v = self.weights.clone("v", init="zeros")
            self.t = Parameter(Tensor(0.0, ms.float32), name="t")
            self.hyper_map = ops.HyperMap()

        @ms.jit
        def construct(self, *grads):
            t = self.t + 1
            ops.assign(self.t, t)
            fn = ops.partial(update, LR / (1 - BETA1**t), 1 / (1 - BETA2**t))
            self.hyper_map(fn, self.weights, self.m, self.v, grads)
            return t

    adam = Adam([Parameter(Tensor(p), name=f"p{i}") for i, p in enumerate(PARAMS)])
    return kit.Stateful(adam, lambda: adam.weights)


def build_jax() -> kit.Stateful:
    import jax
    import jax.numpy as jnp

    def update(state, grads):
        t, params, ms, vs = state
        t += 1
        rate, v_scale = LR / (1 - BETA1**t), 1 / (1 - BETA2**t)
        ms = [BETA1 * m + (1 - BETA1) * g for m, g in zip(ms, grads, strict=False)]
        vs = [BETA2 * v + (1 - BETA2) * g * g for v, g in zip(vs, grads, strict=False)]
        params = [p - rate * m / (jnp.sqrt(v * v_scale) + EPS) for p, m, v in zip(params, ms, vs, strict=False)]
        return (t, params, ms, vs), t

    update = jax.jit(update, donate_argnums=0)
    ms, vs = ([jnp.zeros(shape) for shape in SHAPES] for _ in range(2))
    state = jnp.zeros(()), [jnp.array(p) for p in PARAMS], ms, vs

    def step(*grads):
        nonlocal state
        state, t = update(state, grads)
        return t

    return kit.Stateful(step, lambda: state[1])


def build_torch(jit: kit.Jit) -> kit.Stateful:
    import torch

    params = [kit.torch_tensor(p) for p in PARAMS]
    adam = torch.optim.Adam(params, LR, (BETA1, BETA2), EPS, fused=True)

    def step(*grads):
        for p, g in zip(params, grads, strict=False):
            p.grad = g
        adam.step()
        return adam.state[params[0]]["step"].clone()

    return kit.Stateful(step, lambda: params)


def build_inductor(jit: kit.Jit) -> kit.Stateful:
    import torch

    params, t = [kit.torch_tensor(p) for p in PARAMS], torch.zeros(())
    ms, vs = ([torch.zeros(shape) for shape in SHAPES] for _ in range(2))

    @jit
    def step(*grads):
        t.add_(1)
        rate, v_scale = LR / (1 - BETA1**t), 1 / (1 - BETA2**t)
        for p, m, v, g in zip(params, ms, vs, grads, strict=False):
            m.copy_(BETA1 * m + (1 - BETA1) * g)
            v.copy_(BETA2 * v + (1 - BETA2) * g * g)
            p.sub_(rate * m / ((v * v_scale).sqrt() + EPS))
        return t.clone()

    return kit.Stateful(step, lambda: params)


def build_numba() -> kit.Stateful:
    import numba

    b1, c1, b2, c2, eps = np.float32([BETA1, 1 - BETA1, BETA2, 1 - BETA2, EPS])

    def loop(p, m, v, g, rate, v_scale):
        rate32, v_scale32 = np.float32(rate), np.float32(v_scale)
        for i in numba.prange(p.size):
            m[i] = b1 * m[i] + c1 * g[i]
            v[i] = b2 * v[i] + c2 * g[i] * g[i]
            p[i] -= rate32 * m[i] / (np.sqrt(v[i] * v_scale32) + eps)

    small = numba.njit(loop, fastmath=True, error_model="numpy")
    large = numba.njit(loop, fastmath=True, error_model="numpy", parallel=True)
    flat = [p.flatten() for p in PARAMS]
    slots = [(large if p.size > 8192 else small, p, 0 * p, 0 * p) for p in flat]
    t = 0.0

    def step(*grads):
        nonlocal t
        t += 1
        rate, v_scale = LR / (1 - BETA1**t), 1 / (1 - BETA2**t)
        for (update, p, m, v), g in zip(slots, grads, strict=False):
            update(p, m, v, g.ravel(), rate, v_scale)
        return t

    return kit.Stateful(step, lambda: list(map(np.reshape, flat, SHAPES)))
