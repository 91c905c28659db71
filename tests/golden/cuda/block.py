import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=(ms.Tensor(shape=[16, 16], dtype=ms.float32), ms.Tensor(shape=[16], dtype=ms.float32)))
def block(matrix, state):
    while (state * state).sum() > 1:
        state = ops.tanh(matrix @ state) * 0.2 + state * 0.5
    return state
