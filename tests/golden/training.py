import mindspore as ms
from mindspore import nn

ms.set_seed(0)
layer = nn.Dense(12, 4)
optimizer = nn.SGD(layer.trainable_params(), learning_rate=0.1)


def loss(x, target):
    return ((layer(x) - target) ** 2).mean()


@ms.jit(input_signature=(ms.Tensor(shape=[8, 12], dtype=ms.float32), ms.Tensor(shape=[8, 4], dtype=ms.float32)))
def training(x, target):
    value, gradients = ms.value_and_grad(loss, None, optimizer.parameters)(x, target)
    optimizer(gradients)
    return value
