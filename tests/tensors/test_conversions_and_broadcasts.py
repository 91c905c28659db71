"""A write through a conversion, a broadcast or `contiguous` reaches the original where it does in MindSpore."""

import warnings
from types import SimpleNamespace

import pytest
from support.jit_checks import ramp

import mscc as ms
import mscc.numpy as mnp
from mscc import Tensor, mint, nn, ops
from mscc.functional.subprograms import Interpreted

both_modes = pytest.mark.parametrize("wrap", [Interpreted, lambda function: function], ids=["staged", "eager"])
UNCHANGED = nn.Identity().to_float(ms.float32)


def marks(take):
    """Writes 100 to the first element of each tensor that is taken, and tells where the original has it."""

    def mark(x):
        sources = [x * 1 for _ in take(x)]
        for at, source in enumerate(sources):
            taken = take(source)[at]
            taken[(0,) * taken.ndim] = 100
        return ops.stack([source.max() == 100 for source in sources])

    return mark


@both_modes
def test_what_shares_with_the_original(wrap):
    def take(x):
        same = x.to(ms.float32), x.to(x), x.float(), x.type(ms.float32), x.type_as(x), ops.Cast()(x, ms.float32)
        spread = x.expand(1, 3, -1), x.expand_as(x), mint.broadcast_to(x[0], (1, 4))
        dense = x, x[0], x[:2], x[0, :2], x[:, :4], x[None], x.reshape(4, 3), x.permute(0, 1)
        return *same, UNCHANGED(x), *spread, *(each.contiguous() for each in dense)

    assert all(wrap(marks(take))(ramp(3, 4)).tolist())


@both_modes
def test_what_is_a_copy(wrap):
    def take(x):
        new = x.to(ms.float32, copy=True), x.astype(ms.float32), x.half(), mnp.full((2, 3, 4), x), mnp.full((3, 4), x)
        strided = x.T, x[1], x[:, 0], x[:, :2], x[::2], x.diagonal(), x.T[:2], x.expand(2, 3, 4)
        return *new, x.expand(2, 3, 4).copy(), *(each.contiguous() for each in strided)

    assert not any(wrap(marks(take))(ramp(3, 4)).tolist())


@both_modes
def test_a_conversion_that_changes_nothing_sees_later_writes(wrap):
    def f(x):
        same = x.float(), x.contiguous()
        x[0] = 5
        return same

    assert [each.tolist() for each in wrap(f)(ramp(2))] == [[5, 1], [5, 1]]


@both_modes
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.expand(2, 3).add_(1),
        lambda x: ops.assign(ops.broadcast_to(x, (2, 3))[0], 1),
        lambda x: ms.vmap(lambda row: row.zero_())(x.expand(2, 3)),
        lambda x: (x.expand(2, 3) if x[1] > 0 else ops.zeros((2, 3))).zero_(),
        lambda x: (lambda wide, own: (wide if x[1] > 0 else own)[0].zero_())(x.expand(2, 3), ops.zeros((2, 3))),
    ],
)
def test_a_write_to_repeated_elements_is_refused(wrap, write):
    with pytest.raises(RuntimeError, match="several of its elements are one"):
        wrap(write)(ramp(3))


def test_a_broadcast_cannot_be_written_across_a_compiled_call():
    warnings.simplefilter("ignore", ms.CallbackWarning)
    clear, box = Interpreted(lambda x: x[0].zero_()), SimpleNamespace()
    clear(ramp(2, 3))
    Interpreted(lambda x: setattr(box, "wide", x.expand(2, 3)))(ramp(3))
    for write in (lambda: clear(ramp(3).expand(2, 3)), box.wide.zero_):
        with pytest.raises(RuntimeError, match="several of its elements are one"):
            write()


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_contiguous_follows_the_layout_of_each_argument(order):
    clear = Interpreted(lambda x: x.contiguous().zero_())
    for is_transposed in order:
        x = ramp(2, 2)
        clear(x.T if is_transposed else x[:])
        assert x.sum().item() == (6 if is_transposed else 0)


def test_a_write_is_refused_where_only_run_time_tells_whether_contiguous_copies():
    assert Interpreted(lambda x, i: x[i].contiguous() * 2)(ramp(2, 2), Tensor(1)).tolist() == [4, 6]
    with pytest.raises(NotImplementedError, match="may or may not copy"):
        Interpreted(lambda x, i: x[i].contiguous().zero_())(ramp(2, 2), Tensor(0))
