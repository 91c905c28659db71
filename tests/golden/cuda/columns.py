import mindspore as ms


@ms.jit(input_signature=ms.Tensor(shape=[None, 24], dtype=ms.float32))
def columns(x):
    energy = x * x
    return energy.sum(axis=0), energy.sum()
