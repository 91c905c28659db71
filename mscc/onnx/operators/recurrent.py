"""RNN, GRU and LSTM. One matmul serves the inputs of all steps, and a native loop the rest."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Value
from mscc.onnx.table import RULES, rule
from mscc.ops.arrays.layout import dims_of
from mscc.ops.math.scans import counted_loop
from mscc.ops.operands import check_choice, read
from mscc.tensors.tensor import Tensor, wrap

Activation = Callable[[Tensor], Tensor]
# Takes a direction's number, its activations, the inputs' share of one step's gates, and the states.
Step = Callable[[int, Sequence[Activation], Tensor, list[Tensor]], list[Tensor]]

_SETTINGS = "activations activation_alpha activation_beta clip direction layout"
# The activations that take an alpha or a beta too, with the defaults.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "Affine": (1.0, 0.0),
    "Elu": (1.0,),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    "ScaledTanh": (1.0, 1.0),
    "ThresholdedRelu": (1.0,),
}
_NAMES = {name.lower(): name for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh", *_PARAMETERS)}
_NO_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Affine": lambda x, alpha, beta: x * alpha + beta,
    "ScaledTanh": lambda x, alpha, beta: ops.tanh(x * beta) * alpha,
}


def _activation(given: str, parameters: Sequence[Iterator[float]], clip: float | None) -> Activation:
    check_choice("an activation", name := _NAMES.get(given.lower(), given), *_NAMES.values())
    function = _NO_OPERATORS.get(name) or RULES[name].function
    settings = list(map(next, parameters, _PARAMETERS.get(name, ())))
    return lambda x: function(x if clip is None else ops.clamp(x, -clip, clip), *settings)


def _recur(
    step: Step,
    defaults: Sequence[str],
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initials: Sequence[Tensor | None],
    width: Any,
    *,
    direction: str,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> list[Tensor]:
    """Returns the first state after every step, and then each final state."""
    check_choice("direction", direction, "forward", "reverse", "bidirectional")
    parameters = iter(activation_alpha), iter(activation_beta)
    # As in ONNX Runtime, only gates are clipped. An LSTM's third activation takes its cell state.
    clips = itertools.cycle([clip, clip, None][: len(defaults)])
    functions = [_activation(name, parameters, next(clips)) for name in activations or [*defaults, *defaults]]
    steps, runs = x.swapaxes(0, 1) if layout else x, []
    for number, is_reversed in enumerate((False, True) if direction == "bidirectional" else (direction == "reverse",)):
        gates = steps @ weights[number].T
        empty = ops.zeros((steps.shape[1], width), x.dtype)
        states = [empty if each is None else each[:, number] if layout else each[number] for each in initials]
        advance = partial(step, number, functions[number * len(defaults) :])
        runs.append(_run(advance, gates if bias is None else gates + bias[number], states, lengths, is_reversed))
    sequences, *finals = zip(*runs, strict=True)
    outputs = ops.stack(sequences, 1)
    return [ops.transpose(outputs, (2, 0, 1, 3)) if layout else outputs, *(ops.stack(each, layout) for each in finals)]


def _run(
    advance: Callable[[Tensor, list[Tensor]], list[Tensor]],
    gates: Tensor,
    initials: list[Tensor],
    lengths: Tensor | None,
    is_reversed: bool,
) -> list[Tensor]:
    count = dims_of(gates)[0]

    def step(iteration: Value, carries: list[Value]) -> list[Value]:
        time = p.subtract(p.dim_value(count - 1), iteration) if is_reversed else iteration
        old = list(map(wrap, carries))
        new = advance(wrap(p.gather(read(gates), time)), old)
        if lengths is None:
            return list(map(read, (*new, new[0])))
        is_running = (wrap(time) < lengths)[:, None]
        return [read(ops.where(is_running, a, b)) for a, b in zip((*new, new[0]), (*old, 0), strict=True)]

    if lengths is not None:  # As in ONNX Runtime, an empty sequence ends in zeros.
        initials = [ops.where((lengths > 0)[:, None], each, 0) for each in initials]
    if count == 0:
        return [initials[0][None][:0], *initials]
    *finals, outputs = counted_loop(count, list(map(read, initials)), step)
    return list(map(wrap, (p.flip(outputs, 0) if is_reversed else outputs, *finals)))


def _summed(bias: Tensor | None) -> Tensor | None:
    """Adds the inputs' bias to the state's."""
    return None if bias is None else ops.addn(ops.chunk(bias, 2, 1))


@rule("RNN", since=7, ignores="hidden_size", passes=_SETTINGS)
def _rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    **settings: Any,
) -> list[Tensor]:
    def step(number: int, f: Sequence[Activation], gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [f[0](gates + states[0] @ r[number].T)]

    return _recur(step, ["Tanh"], x, w, _summed(bias), lengths, [h], r.shape[2], **settings)


@rule("GRU", since=7, ignores="hidden_size", passes=_SETTINGS)
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    *,
    linear_before_reset: int,
    **settings: Any,
) -> list[Tensor]:
    width = r.shape[2]

    def step(number: int, f: Sequence[Activation], gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        (state,) = states
        own = state @ (r[number] if linear_before_reset else r[number, : 2 * width]).T
        own_bias = ops.zeros(3 * width, x.dtype) if bias is None else bias[number, 3 * width :]
        update, reset = ops.chunk(f[0](gates[:, : 2 * width] + own[:, : 2 * width] + own_bias[: 2 * width]), 2, 1)
        if linear_before_reset:
            recurrent = reset * (own[:, 2 * width :] + own_bias[2 * width :])
        else:
            recurrent = (reset * state) @ r[number, 2 * width :].T + own_bias[2 * width :]
        return [(1 - update) * f[1](gates[:, 2 * width :] + recurrent) + update * state]

    input_bias = None if bias is None else bias[:, : 3 * width]
    return _recur(step, ["Sigmoid", "Tanh"], x, w, input_bias, lengths, [h], width, **settings)


@rule("LSTM", since=7, ignores="hidden_size", passes=_SETTINGS)
def _lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int,
    **settings: Any,
) -> list[Tensor]:
    def step(number: int, f: Sequence[Activation], gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        *parts, candidate = ops.chunk(gates + states[0] @ r[number].T, 4, 1)

        def gate(at: int, cell: Tensor) -> Tensor:
            return f[0](parts[at] if peepholes is None else parts[at] + ops.chunk(peepholes[number], 3)[at] * cell)

        admitted = gate(0, states[1])
        cell = (1 - admitted if input_forget else gate(2, states[1])) * states[1] + admitted * f[1](candidate)
        return [gate(1, cell) * f[2](cell), cell]

    return _recur(step, ["Sigmoid", "Tanh", "Tanh"], x, w, _summed(bias), lengths, [h, c], r.shape[2], **settings)
