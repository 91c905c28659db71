"""What training loops that are written by hand import from `mindspore.train`'s modules, beside its public names."""

from mscc.tensors.ranks import ParallelMode as ParallelMode
from mscc.train.callbacks import callback as _callback

_CallbackManager = _callback.CallbackList
_InternalCallbackParam = _callback.Progress
