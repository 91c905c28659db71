import mindspore as ms
from mindspore import ops


@ms.jit(input_signature=(ms.Tensor(shape=[10, 6], dtype=ms.float32), ms.Tensor(shape=[None], dtype=ms.int32)))
def indexing(table, tokens):
    totals = ops.cumsum(table[tokens], 1)
    return ops.tensor_scatter_add(table, tokens[:, None], totals)
