import mindspore as ms
from mindspore import nn, ops

ms.set_seed(0)
layer = nn.Dense(24, 20)


@ms.jit(input_signature=ms.Tensor(shape=[None, 24], dtype=ms.float32))
def dense(x):
    return ops.tanh(layer(x)) * 2
