import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=ms.Tensor(shape=[6, 37], dtype=ms.float32))
def softmax(logits):
    scaled = logits * 0.5
    peak = scaled.max(axis=1, keepdims=True)
    weights = ops.exp(scaled - peak)
    return weights / weights.sum(axis=1, keepdims=True)
