import mindspore as ms
from mindspore import ops


@ms.jit(
    input_signature=(ms.Tensor(shape=[3, 40, 24], dtype=ms.float32), ms.Tensor(shape=[3, 50, 24], dtype=ms.float32))
)
def product(queries, keys):
    return ops.tanh(queries @ keys.swapaxes(1, 2) * 0.25)
