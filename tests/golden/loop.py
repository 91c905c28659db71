import mindspore as ms


def decay(level, rate):
    while level > 1:
        level = level * rate
    return level


@ms.jit(input_signature=(ms.Tensor(shape=[], dtype=ms.float32), ms.Tensor(shape=[], dtype=ms.float32)))
def loop(level, rate):
    return ms.value_and_grad(decay, grad_position=1)(level, rate)
