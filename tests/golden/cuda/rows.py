import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=ms.Tensor(shape=[None, 256], dtype=ms.float32))
def rows(logits):
    peak = logits.max(axis=1, keepdims=True)
    weights = ops.exp(logits - peak)
    return weights / weights.sum(axis=1, keepdims=True)
