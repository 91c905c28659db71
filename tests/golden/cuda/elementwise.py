import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=(ms.Tensor(shape=[None, 64], dtype=ms.float32), ms.Tensor(shape=[64], dtype=ms.float32)))
def elementwise(x, bias):
    return ops.relu(x + bias) * 2
