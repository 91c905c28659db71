"""Recurrent layers. The loop over time is native in compiled code, so its length may be known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.functional.scan import scan
from mscc.ir import Dim, Shape, TensorType
from mscc.ir.dtypes import float32, int64
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive, new_weight
from mscc.ops.arrays.joining import cat, stack
from mscc.ops.arrays.layout import dims_of, flip, swapaxes
from mscc.ops.linalg.matmul import dense
from mscc.ops.math.elementwise import sigmoid, tanh, where
from mscc.ops.math.reductions import all_
from mscc.ops.neural.activations import relu
from mscc.ops.neural.dropout import dropout
from mscc.ops.operands import check_choice, count, read
from mscc.tensors.parameter import ParameterTuple
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

State = Sequence[Tensor]
# The next state, from the projections of the input and of the hidden state, and the last state.
Rule = Callable[[Tensor, Tensor, State], State]


def _gates(joined: Tensor, number: int) -> list[Tensor]:
    width = joined.shape[-1] // number
    return [joined[..., at * width : (at + 1) * width] for at in range(number)]


def _lstm(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    admit, keep, candidate, emit = _gates(from_input + from_hidden, 4)
    memory = sigmoid(keep) * state[1] + sigmoid(admit) * tanh(candidate)
    return sigmoid(emit) * tanh(memory), memory


def _gru(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    inputs, hiddens = _gates(from_input, 3), _gates(from_hidden, 3)
    candidate = tanh(inputs[2] + sigmoid(inputs[0] + hiddens[0]) * hiddens[2])
    return (candidate + sigmoid(inputs[1] + hiddens[1]) * (state[0] - candidate),)


# Each kind's rule, its number of gates, and the number of tensors in its state.
_KINDS: dict[str, tuple[Rule, int, int]] = {
    "tanh": (lambda from_input, from_hidden, _: (tanh(from_input + from_hidden),), 1, 1),
    "relu": (lambda from_input, from_hidden, _: (relu(from_input + from_hidden),), 1, 1),
    "lstm": (_lstm, 4, 2),
    "gru": (_gru, 3, 1),
}


def one_step(kind: str, inputs: Any, hidden: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any) -> Any:
    """Returns the next state of a cell of this kind: `(h, c)` for an LSTM, and otherwise `h`."""
    state = tuple(hidden) if isinstance(hidden, tuple | list) else (hidden,)
    new = _KINDS[kind][0](dense(inputs, w_ih, b_ih), dense(state[0], w_hh, b_hh), state)
    return new if len(new) > 1 else new[0]


def _require_shape(name: str, tensor: Tensor, wanted: Shape) -> None:
    own = dims_of(tensor)
    for a, b in zip((len(own), *own), (len(wanted), *wanted), strict=False):
        require_equal(a, b, f"{name} has shape ", own, ", but must have ", wanted)


class _Recurrent(Cell):
    _kind: str

    def __init__(self, input_size: int, hidden_size: int, has_bias: bool, num_chunks: int) -> None:
        super().__init__()
        check_positive(input_size=input_size, hidden_size=hidden_size, num_chunks=num_chunks)
        self.input_size, self.hidden_size, self.has_bias = input_size, hidden_size, has_bias
        self._rows = num_chunks * hidden_size

    def _new(self, name: str, dtype: Any, *columns: int) -> Any:
        weight = new_weight(None, (self._rows, *columns), self.hidden_size, dtype)
        weight.name = name
        return weight

    def _as_state(self, hx: Any, shape: Shape) -> State:
        state = tuple(hx) if isinstance(hx, tuple | list) else (hx,)
        if len(state) != _KINDS[self._kind][2]:
            raise TypeError(
                f"the state of {self.cls_name} is {'a pair (h, c)' if self._kind == 'lstm' else 'one tensor'}"
            )
        for part in state:
            _require_shape("the state", part, shape)
        return state

    def _advance(self, from_input: Tensor, state: State, weight: Tensor, bias: Any) -> State:
        return _KINDS[self._kind][0](from_input, dense(state[0], weight, bias), state)

    def extend_repr(self) -> str:
        return f"input_size={self.input_size}, hidden_size={self.hidden_size}"


class RNNCellBase(_Recurrent):
    """Holds the weights of one step with `num_chunks` gates. A subclass defines `construct`."""

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, num_chunks: int, dtype: Any = float32
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, num_chunks)
        self.weight_ih = self._new("weight_ih", dtype, input_size)
        self.weight_hh = self._new("weight_hh", dtype, hidden_size)
        self.bias_ih = self._new("bias_ih", dtype) if has_bias else None
        self.bias_hh = self._new("bias_hh", dtype) if has_bias else None

    def reset_parameters(self, dtype: Any = float32) -> None:
        """Draws every Parameter anew, within ±1/sqrt(hidden_size)."""
        for weight in self.get_parameters():
            weight.set_data(new_weight(None, weight.shape, self.hidden_size, dtype))


class _OneStep(RNNCellBase):
    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Any = float32) -> None:
        super().__init__(input_size, hidden_size, has_bias, _KINDS[self._kind][1], dtype)

    def construct(self, x: Tensor, hx: Any) -> Any:
        state = self._as_state(hx, (*dims_of(x)[:-1], self.hidden_size))
        weights = map(self._cast_float, (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh))
        return one_step(self._kind, x, state, *weights)


class RNNCell(_OneStep):
    """Computes one step of `h = tanh(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)`, or the same with "relu"."""

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, nonlinearity: str = "tanh", dtype: Any = float32
    ) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self._kind = self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, has_bias, dtype)


class LSTMCell(_OneStep):
    """Computes one step of an LSTM, from `x` and `(h, c)` to `(h, c)`.

    Its gates are, in order: input, forget, cell, output.
    """

    _kind = "lstm"


class GRUCell(_OneStep):
    """Computes one step of a GRU, from `x` and `h` to `h`. The gates lie in the order reset, update, new."""

    _kind = "gru"


class _OverTime(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = float32,
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, _KINDS[self._kind][1])
        check_positive(num_layers=num_layers)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must lie in [0, 1), but is {dropout}")
        self.num_layers, self.batch_first, self.dropout, self.bidirectional = (
            num_layers,
            batch_first,
            dropout,
            bidirectional,
        )
        directions = ("", "_reverse") if bidirectional else ("",)
        widths = {
            f"l{layer}{direction}": hidden_size * len(directions) if layer else input_size
            for layer in range(num_layers)
            for direction in directions
        }
        self.w_ih_list = ParameterTuple(self._new(f"weight_ih_{name}", dtype, width) for name, width in widths.items())
        self.w_hh_list = ParameterTuple(self._new(f"weight_hh_{name}", dtype, hidden_size) for name in widths)
        self.b_ih_list = ParameterTuple(self._new(f"bias_ih_{name}", dtype) for name in widths if has_bias)
        self.b_hh_list = ParameterTuple(self._new(f"bias_hh_{name}", dtype) for name in widths if has_bias)

    def construct(self, x: Tensor, hx: Any = None, seq_length: Any = None) -> tuple[Tensor, Any]:
        x = as_tensor(x)
        check_choice(f"the rank of {self.cls_name}'s input", x.ndim, 3)
        x = swapaxes(x, 0, 1) if self.batch_first else x
        steps, batch, _ = dims_of(x)
        shape, directions = (len(self.w_ih_list), batch, self.hidden_size), 2 if self.bidirectional else 1
        zeros = (wrap(p.zeros(TensorType(x.dtype, shape))),) * _KINDS[self._kind][2]
        first = zeros if hx is None else self._as_state(hx, shape)
        is_live = None if seq_length is None else _live_steps(as_tensor(seq_length), steps, batch)
        finals = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for at in range(layer * directions, (layer + 1) * directions):
                final, output = self._sweep(at, x, [part[at] for part in first], is_live, bool(at % directions))
                finals.append(final)
                outputs.append(output)
            x = cat(outputs, -1)
        last = tuple(stack(parts) for parts in zip(*finals, strict=True))
        return swapaxes(x, 0, 1) if self.batch_first else x, last if len(last) > 1 else last[0]

    def _sweep(self, at: int, x: Tensor, state: State, is_live: Tensor | None, backward: bool) -> tuple[State, Tensor]:
        """Runs one direction of one layer."""
        lists = self.w_ih_list, self.b_ih_list, self.w_hh_list, self.b_hh_list
        w_ih, b_ih, w_hh, b_hh = (self._cast_float(each[at]) if each else None for each in lists)
        # The inputs of all steps take one matmul. Padding, which may hold anything, must not reach a gradient.
        from_inputs, steps = dense(x if is_live is None else where(is_live, x, 0), w_ih, b_ih), dims_of(x)[0]
        last = x.shape[0] - 1

        def step(iteration: Any, old: State) -> State:
            time = last - iteration if backward else iteration
            new = self._advance(from_inputs[time], old, w_hh, b_hh)  # type: ignore[arg-type]
            return new if is_live is None else [where(is_live[time], *pair) for pair in zip(new, old, strict=True)]

        final, outputs = scan(step, [part.astype(from_inputs.dtype) for part in state], steps)
        outputs = flip(outputs, (0,)) if backward else outputs
        return final, outputs if is_live is None else where(is_live, outputs, 0)


def _live_steps(lengths: Tensor, steps: Dim, batch: Dim) -> Tensor:
    """Returns a mask of shape (steps, batch, 1), which holds where the step lies within the example's length."""
    if not lengths.dtype.is_integer:
        raise TypeError(f"seq_length holds integers, not {lengths.dtype.name}")
    _require_shape("seq_length", lengths, (batch,))
    fits = all_((lengths >= 0) & (lengths <= count(steps, int64)))
    p.require(read(fits), ValueError, "each seq_length must lie between 0 and the ", steps, " steps of the input")
    return wrap(p.positions((steps, 1, 1), 0, int64)) < lengths[:, None]


class RNN(_OverTime):
    """Runs layers of `RNNCell` over a sequence.

    It has the arguments of `LSTM`, and `nonlinearity`; its state is `h`.
    """

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self._kind = self.nonlinearity = nonlinearity
        super().__init__(*args, **kwargs)


class LSTM(_OverTime):
    """Runs layers of `LSTMCell` over a sequence of shape (steps, batch, input_size). Gives `output, (h, c)`.

    `h` and `c` have shape (layers * directions, batch, hidden_size), and start as zeros unless `hx` gives them.
    Beyond an example's `seq_length`, its output is zero and its state stands still.
    """

    _kind = "lstm"


class GRU(_OverTime):
    """Runs layers of `GRUCell` over a sequence. It has the arguments of `LSTM`; its state is `h`."""

    _kind = "gru"
