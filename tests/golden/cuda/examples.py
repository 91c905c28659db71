import mindspore as ms


def decay(level):
    while level > 1:
        level = level * level * 0.001
    return level


@ms.jit(input_signature=ms.Tensor(shape=[None], dtype=ms.float32))
def examples(levels):
    return ms.vmap(ms.value_and_grad(decay))(levels)
