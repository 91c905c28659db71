"""Optimizers, schedules and steps of training, against their formulas in NumPy."""

import math
from collections import defaultdict

import numpy as np
import pytest
from support.layer_checks import assert_close, normal, staged

import mscc as ms
from mscc import Parameter, Tensor, amp, nn, ops
from mscc.experimental import optim
from mscc.experimental.optim import lr_scheduler

START, GRADIENTS = normal(2, 3), normal(7, 2, 3)
norm = np.linalg.norm


# Each formula gives the step at a rate of 0.1, from the weight, its gradient, a state of zeros at first, and the count.
def follow(s, name, sample, beta):
    s[name] = beta * s[name] + (1 - beta) * sample
    return s[name]


def total(s, name, part):
    s[name] = s[name] + part
    return s[name]


def corrected(g, s, t):
    return follow(s, "m", g, 0.9) / (1 - 0.9**t), np.sqrt(follow(s, "v", g * g, 0.999) / (1 - 0.999**t))


def adam(w, g, s, t):
    m, root = corrected(g, s, t)
    return 0.1 * m / (root + 0.01)


def lamb(w, g, s, t):
    direction = 10 * adam(w, g, s, t) + 0.5 * w
    return 0.1 * norm(w) / norm(direction) * direction


def adamax(w, g, s, t):
    s["v"] = np.maximum(0.999 * s["v"], np.abs(g))
    return 0.1 * follow(s, "m", g, 0.9) / (1 - 0.9**t) / s["v"]


def nadam(w, g, s, t):
    mus = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    root = corrected(g, s, t)[1]
    return 0.1 * (mus[-1] * s["m"] / (1 - mus.prod()) + (1 - mus[-2]) * g / (1 - mus[:-1].prod())) / root


def radam(w, g, s, t):
    (m, root), rho = corrected(g, s, t), 1999 - 2 * t * 0.999**t / (1 - 0.999**t)
    return 0.1 * m * (math.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho)) / root if rho > 5 else 1)


def adadelta(w, g, s, t):
    step = g * np.sqrt((s["u"] + 0.01) / (follow(s, "v", g * g, 0.9) + 0.01))
    follow(s, "u", step * step, 0.9)
    return 0.1 * step


def asgd(w, g, s, t):
    return 0.1 / (1 + 0.05 * (t - 1)) ** 0.75 * (g + 0.5 * w)


def rprop(w, g, s, t):
    s["size"] = (s["size"] if t > 1 else 0.1) * np.select([g * s["g"] > 0, g * s["g"] < 0], [1.2, 0.5], 1)
    s["g"] = np.where(g * s["g"] < 0, 0, g)
    return s["size"] * np.sign(s["g"])


def ftrl(w, g, s, t):
    before, after = np.sqrt(0.1 + s["n"]), np.sqrt(0.1 + total(s, "n", g * g))
    z = total(s, "z", g - (after - before) / 0.1 * w)
    return w + (z - z.clip(-0.5, 0.5)) / (after / 0.1 + 2)


def adafactor(w, g, s, t):
    rows, columns = (follow(s, axis, (g * g).sum(axis), 1 - t**-0.8) for axis in (1, 0))
    direction = g / np.sqrt(np.outer(rows, columns) / rows.sum())
    return follow(s, "m", 0.01 * norm(w) / 6**0.5 * direction / max(1, norm(direction) / 6**0.5), 0.9)


def lars(w, g, s, t):
    return 0.1 * 0.2 * norm(w) / (norm(g / 4) + 0.5 * norm(w)) * (g / 4 + 0.5 * w)


def centred(w, g, s, t):
    return 0.1 * g / (np.sqrt(follow(s, "v", g * g, 0.99) - follow(s, "m", g, 0.99) ** 2) + 0.01)


OPTIMIZERS = [
    (
        lambda ws: nn.SGD(ws, 0.1, weight_decay=nn.WarmUpLR(1.0, 10), loss_scale=4),
        lambda w, g, s, t: 0.1 * (g / 4 + (t - 1) / 10 * w),
    ),
    (
        lambda ws: nn.SGD([{"params": ws, "lr": nn.ExponentialDecayLR(0.1, 0.5, 1)}]),
        lambda w, g, s, t: 0.2 * 0.5**t * g,
    ),
    (lambda ws: nn.Lamb(ws, 0.1, eps=0.01, weight_decay=0.5), lamb),
    (lambda ws: nn.AdaMax(ws, 0.1), adamax),
    (lambda ws: nn.Adagrad(ws, 0.5, 0.1), lambda w, g, s, t: 0.1 * g / np.sqrt(0.5 + total(s, "v", g * g))),
    (
        lambda ws: nn.ProximalAdagrad(ws, 0.5, 0.1, l2=1),
        lambda w, g, s, t: (g + w) / (1 + 10 * np.sqrt(0.5 + total(s, "v", g * g))),
    ),
    (lambda ws: nn.Adadelta(ws, 0.1, epsilon=0.01), adadelta),
    (lambda ws: nn.FTRL(ws, 0.1, 0.1, l1=0.5, l2=1), ftrl),
    (lambda ws: nn.ASGD(ws, lambd=0.5), asgd),
    (nn.Rprop, rprop),
    (nn.AdaFactor, adafactor),
    (lambda ws: nn.LARS(nn.Momentum(ws, 0.1, 0, 0.5, 4), coefficient=0.2), lars),
    (lambda ws: optim.SGD(ws, 0.1, weight_decay=0.5, maximize=True), lambda w, g, s, t: 0.1 * (0.5 * w - g)),
    (lambda ws: optim.Adam(ws, 0.1, eps=0.01, weight_decay=0.5), lambda w, g, s, t: adam(w, g + 0.5 * w, s, t)),
    (lambda ws: optim.AdamW(ws, 0.1, eps=0.01, weight_decay=0.5), lambda w, g, s, t: adam(w, g, s, t) + 0.05 * w),
    (lambda ws: optim.Adamax(ws, 0.1), adamax),
    (lambda ws: optim.NAdam(ws, 0.1), nadam),
    (lambda ws: optim.RAdam(ws, 0.1), radam),
    (lambda ws: optim.Adadelta(ws, 0.1, eps=0.01), adadelta),
    (lambda ws: optim.Adagrad(ws, 0.1, 1.0), lambda w, g, s, t: 0.1 / t * g / np.sqrt(total(s, "v", g * g))),
    (lambda ws: optim.RMSprop(ws, 0.1, eps=0.01, centered=True), centred),
    (lambda ws: optim.ASGD(ws, 0.1, 0.5), asgd),
    (lambda ws: optim.Rprop(ws, 0.1), rprop),
]


def after_all_gradients(formula):
    weight, state = START.astype(np.float64), defaultdict(float)
    for count, gradient in enumerate(GRADIENTS, 1):
        weight = weight - formula(weight, gradient.astype(np.float64), state, count)
    return weight


@pytest.mark.parametrize(("make", "formula"), OPTIMIZERS)
def test_an_optimizer_follows_its_formula(make, formula):
    weight = Parameter(START, name="w")
    optimizer = make([weight])
    for gradient in GRADIENTS:
        optimizer((Tensor(gradient),))
    assert_close(weight, after_all_gradients(formula))


def test_all_of_them_compile():
    optimizers = [make([Parameter(START, name="w")]) for make, _ in OPTIMIZERS]
    step = ms.jit(lambda gradient: [optimizer((gradient,)) for optimizer in optimizers])
    for gradient in GRADIENTS:
        step(Tensor(gradient))
    assert_close([each.parameters[0] for each in optimizers], [after_all_gradients(each) for _, each in OPTIMIZERS])


def test_asgd_averages_the_weights_after_t0():
    weight = Parameter(START, name="w")
    optimizer, history = nn.ASGD([weight], t0=2), []
    for gradient in GRADIENTS:
        optimizer((Tensor(gradient),))
        history.append(weight.asnumpy().copy())
    assert_close(optimizer.ax[0], np.mean(history[3:], 0))


def test_groups_have_their_order_rates_decays_and_centred_gradients():
    filters, beta = Parameter(np.ones((2, 3, 1), np.float32), "filters"), Parameter(START, "beta")
    groups = [
        {"params": [filters], "lr": [1.0, 0.5], "grad_centralization": True},
        {"params": [beta], "weight_decay": 0.5},
    ]
    optimizer = nn.SGD([*groups, {"order_params": [beta, filters]}], 0.1)
    optimizer((Tensor(0 * START), Tensor(START[..., None])))
    assert_close((beta, filters[..., 0]), (0.95 * START, 1 - START + START.mean(1, keepdims=True)))
    assert_close(optimizer.get_lr(), (0.1, 0.5))
    assert {"learning_rate", "learning_rate_group_0"} < optimizer.parameters_dict().keys()
    with pytest.raises(RuntimeError, match="more than once"):
        nn.SGD([*groups, {"params": [beta]}])


sign_step = ops.MultitypeFuncGraph("sign_step")


@sign_step.register("Tensor", "Tensor", "Tensor", "Tensor", "Bool")
def _sign_step(rate, decay, weight, gradient, decays):
    return ops.assign_sub(weight, rate * (ops.sign(gradient) + (decay * weight if decays else 0)))


class SignDescent(nn.Optimizer):
    @nn.opt_init_args_register
    def __init__(self, params, learning_rate=0.1, weight_decay=0.5):
        super().__init__(learning_rate, params, weight_decay)

    def construct(self, gradients):
        step = ops.partial(sign_step, self.get_lr(), self.get_weight_decay())
        if self._is_dynamic_lr_or_weight_decay():
            self.assignadd(self.global_step, self.global_step_increase_tensor)
        return self.hyper_map(step, self._parameters, self.scale_grad(gradients), self.decay_flags)


def test_a_subclass_builds_on_the_base():
    weights = [Parameter(START, name) for name in ("w", "gamma")]
    optimizer = SignDescent(weights, [0.0, 0.2])
    step = staged(optimizer)
    for _ in range(2):
        step((Tensor(START),) * 2)
    assert_close(weights, (0.9 * START - 0.2 * np.sign(START), START - 0.2 * np.sign(START)))
    assert optimizer.init_args == {"learning_rate": [0.0, 0.2], "weight_decay": 0.5}


STEPS = np.arange(9)
COSINE = (1 + np.cos(np.pi * STEPS / 4)) / 2


@pytest.mark.parametrize(
    ("schedule", "by_epoch", "expected"),
    [
        (
            nn.ExponentialDecayLR(2, 0.5, 4, True),
            nn.exponential_decay_lr(2, 0.5, 18, 2, 4, True),
            2 * 0.5 ** (STEPS // 4),
        ),
        (nn.NaturalExpDecayLR(2, 2, 4), nn.natural_exp_decay_lr(2, 0.5, 18, 2, 4), 2 * np.exp(-STEPS / 2)),
        (nn.InverseDecayLR(2, 0.5, 4), nn.inverse_decay_lr(2, 0.5, 18, 2, 4), 2 / (1 + STEPS / 8)),
        (nn.CosineDecayLR(1, 2, 4), nn.cosine_decay_lr(1, 2, 18, 2, 4), 1 + COSINE * (STEPS < 4)),
        (
            nn.PolynomialDecayLR(2, 1, 4, 2, True),
            nn.polynomial_decay_lr(2, 1, 18, 2, 4, 2, True),
            1 + (1 - STEPS / np.where(STEPS > 4, 8, 4)) ** 2,
        ),
        (nn.WarmUpLR(2, 4), nn.warmup_lr(2, 18, 2, 4), STEPS.clip(0, 4) / 2),
        (nn.WarmUpLR(2, 1), nn.piecewise_constant_lr([2, 18], [0, 2]), 2.0 * (STEPS > 0)),
    ],
)
def test_schedules_as_cells_and_as_lists(schedule, by_epoch, expected):
    assert_close((schedule(Tensor(STEPS)), np.array(by_epoch)), (expected, expected.repeat(2)))


def in_sequence(optimizer):
    parts = [lr_scheduler.ConstantLR(optimizer, 0.1), lr_scheduler.ExponentialLR(optimizer, 0.5)]
    return lr_scheduler.SequentialLR(optimizer, parts, [3])


@pytest.mark.parametrize(
    ("make", "factors"),
    [
        (lambda o: lr_scheduler.StepLR(o, 3, 0.5), 0.5 ** (STEPS // 3)),
        (lambda o: lr_scheduler.MultiStepLR(o, [2, 7, 7], 0.5), [1, 1, *[0.5] * 5, 0.125, 0.125]),
        (lambda o: lr_scheduler.LinearLR(o, 0.5, 1, 4), 0.5 + STEPS.clip(0, 4) / 8),
        (lambda o: lr_scheduler.PolynomialLR(o, 4, 2), (1 - STEPS / 4).clip(0) ** 2),
        (lambda o: lr_scheduler.CosineAnnealingLR(o, 4, 1.0), 0.5 + COSINE / 2),
        (lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 1, 2), [1, 1, 0.5, *COSINE[:4], 1, 0.96194]),
        (lambda o: lr_scheduler.LambdaLR(o, lambda epoch: 1 / (epoch + 1)), 1 / (STEPS + 1)),
        (lambda o: lr_scheduler.MultiplicativeLR(o, [lambda epoch: 0.5]), 0.5**STEPS),
        (lambda o: lr_scheduler.CyclicLR(o, 0, 2, 1, 2, "triangular2"), [0, 1, 0.5, 0, 0.5, 0.25, 0, 0.25, 0.125]),
        (in_sequence, [0.1] * 3 + list(0.5 ** STEPS[:6])),
    ],
)
def test_a_scheduler_writes_its_rates_when_staged_and_when_it_jumps(make, factors):
    scheduler, rates = make(optim.SGD([Parameter(START)], 2.0)), []
    step = staged(lambda: scheduler.step())
    for _ in STEPS:
        rates.append(float(scheduler.optimizer.param_groups[0]["lr"]))
        step()
    assert_close(np.array(rates), 2 * np.array(factors))
    if not isinstance(scheduler, lr_scheduler.MultiplicativeLR):
        scheduler.step(5)
        assert_close(scheduler.get_last_lr(), [2 * factors[5]])


def test_the_rate_falls_on_a_plateau():
    scheduler = lr_scheduler.ReduceLROnPlateau(optim.SGD([Parameter(START)], 8.0), "max", 0.5, 1, cooldown=1, min_lr=3)
    rates = [scheduler.step(metric) or float(scheduler.get_last_lr()[0]) for metric in (1, 2, 2, 2, 1, 1, 1, 3)]
    assert rates == [8, 8, 8, 4, 4, 4, 3, 3]


def test_staged_code_sees_changes_to_the_groups():
    first, second = Parameter(0.0, "first"), Parameter(0.0, "second")
    optimizer = optim.SGD([first], 1.0)
    step = staged(lambda: optimizer([Tensor(1.0) for _ in optimizer.parameters]))
    step()
    optimizer.param_groups[0]["lr"] = 10
    step()
    optimizer.param_groups[0].update(maximize=True)
    step()
    optimizer.add_param_group({"params": second, "lr": 0.5})
    step()
    assert (float(first), float(second)) == (9, -0.5)


@pytest.mark.parametrize("wrap", [lambda step: step, ms.jit])
def test_a_step_that_overflows_is_left_out_and_the_scale_follows(wrap):
    net = nn.Dense(1, 1, weight_init=0, has_bias=False)
    manager = amp.DynamicLossScaleManager(8, 2, 2)
    trainer = amp.build_train_network(net, nn.SGD(net.trainable_params(), 1.0), loss_scale_manager=manager)
    step, seen, in_python = wrap(trainer), [], []
    for x in (1, 1, 1, 1e38, 1, 1):
        _, overflow, scale = step(Tensor([[float(x)]]))
        manager.update_loss_scale(overflow)
        seen.append((bool(overflow), float(scale), float(net.weight)))
        in_python.append(manager.get_loss_scale())
    assert seen == [(False, 8, -1), (False, 16, -2), (False, 16, -3), (True, 8, -3), (False, 8, -4), (False, 16, -5)]
    assert in_python == [scale for _, scale, _ in seen]
    assert trainer.optimizer.global_step.tolist() == [5]


def test_cells_that_wrap_a_network():
    net, x, y = nn.Dense(3, 1, weight_init=1, has_bias=False), Tensor(START), Tensor([[0.0], [0.0]])
    output = START.sum(1, keepdims=True)
    gradient = output.T @ START
    assert_close(nn.WithEvalCell(net, nn.MSELoss())(x, y), ((output**2).mean(), output, y))
    assert_close(nn.WithGradCell(net, nn.MSELoss(), Tensor(2.0))(x, y), 2 * gradient)
    both = nn.ForwardValueAndGrad(net, net.trainable_params(), get_all=True, get_by_list=True)(x)
    assert_close(both, (output, np.ones((2, 3)), START.sum(0, keepdims=True)))
    nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 1, loss_scale=2), 4)(x, y)
    assert_close(net.weight, 1 - 2 * gradient)
