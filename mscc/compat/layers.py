"""The private names below `mindspore.nn` that libraries import."""

from functools import partial

from mscc.nn.activations import _BY_NAME as _activation
from mscc.nn.losses import LossBase as _Loss
from mscc.nn.recurrent import RNNCellBase, one_step

__all__ = ["RNNCellBase", "_Loss", "_activation", "_gru_cell", "_lstm_cell", "_rnn_relu_cell", "_rnn_tanh_cell"]

_gru_cell, _lstm_cell = partial(one_step, "gru"), partial(one_step, "lstm")
_rnn_relu_cell, _rnn_tanh_cell = partial(one_step, "relu"), partial(one_step, "tanh")
