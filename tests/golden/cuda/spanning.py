import mindspore as ms
from mindspore import ops

host_erf = ops.Erf().set_device("CPU")


@ms.jit(input_signature=ms.Tensor(shape=[4, 8], dtype=ms.float32))
def spanning(x):
    scaled = x * 2
    bent = host_erf(scaled)
    return bent + scaled
