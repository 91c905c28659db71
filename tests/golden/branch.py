import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=ms.Tensor(shape=[19], dtype=ms.float32))
def branch(x):
    norm = ops.sqrt((x * x).sum())
    if norm > 1:
        x = x / norm
    else:
        x = ops.sin(x)
    return x
