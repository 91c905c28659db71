"""A call of a Cell and then its gradient at the same arguments are one forward pass."""

import gc
import threading
import weakref

import numpy as np
import pytest

import mscc as ms
from mscc import Parameter, Tensor, nn, ops
from mscc.functional.subprograms import Interpreted

# No two sets of these have one sum, so a loss tells which were kept.
POWERS = 2.0 ** np.arange(40)
BY_WEIGHTS = ops.GradOperation(get_by_list=True)

eagerly_and_staged = pytest.mark.parametrize("run", [lambda f: f, Interpreted], ids=["eager", "staged"])
with_and_without_set_grad = pytest.mark.parametrize("set_grad", [True, False], ids=["set_grad", "plain"])


class Net(nn.Cell):
    """Its loss is the sum of its gradient, if the two have one mask. `passes` counts the moves of its statistics."""

    def __init__(self, set_grad=False):
        super().__init__()
        self.w = Parameter(np.ones(40))
        self.drop, self.norm = nn.Dropout(p=0.5), nn.BatchNorm1d(1, momentum=0.5)
        self.set_train().set_grad(set_grad)

    def construct(self, x, scale=1):
        self.norm(x)
        return self.drop(self.w * Tensor(POWERS)).sum() * scale

    @property
    def passes(self):
        return round(-np.log2(1 - self.norm.moving_mean.item() / 10), 3)


class Square(nn.Cell):
    def __init__(self, set_grad=True):
        super().__init__()
        self.w, self.calls = Parameter(2.0), Parameter(0, requires_grad=False)
        self.set_grad(set_grad)

    def construct(self, x, y=1):
        self.calls += 1
        return ((self.w * x) ** 2 * y).sum()


def batch():
    return Tensor([[9.0], [11.0]])


def gradient(net, *args, **kwargs):
    return BY_WEIGHTS(net, [net.w])(*args, **kwargs)[0]


GRADIENTS = {
    "GradOperation": gradient,
    "sens": lambda net, x: ops.GradOperation(get_by_list=True, sens_param=True)(net, [net.w])(x, Tensor(1.0))[0],
    "get_all": lambda net, x: ops.GradOperation(get_all=True, get_by_list=True)(net, [net.w])(x)[1][0],
    "grad": lambda net, x: ms.grad(net, None, net.w)(x),
    "value_and_grad": lambda net, x: ms.value_and_grad(net, 0, net.w)(x)[1][1],
    "vjp": lambda net, x: ms.vjp(net, x, weights=net.w)[1](Tensor(1.0))[1],
}


@eagerly_and_staged
@with_and_without_set_grad
@pytest.mark.parametrize("spelling", GRADIENTS)
def test_the_gradient_is_that_of_the_loss_before_it(run, set_grad, spelling):
    net, differentiate = Net(set_grad), GRADIENTS[spelling]
    step, losses = run(lambda x: (net(x), differentiate(net, x))), set()
    for count in (1, 2):
        loss, slope = step(batch())
        assert (slope.sum().item(), net.passes) == (loss.item(), count)
        losses.add(loss.item())
    assert len(losses) == 2


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_a_hand_written_step_trains_as_the_ready_made_one(mode):
    class HandWritten(nn.TrainOneStepCell):
        def construct(self, x):
            loss = self.network(x)
            self.optimizer(self.grad(self.network, self.weights)(x, ops.ones_like(loss)))
            return loss

    def train(kind):
        ms.set_seed(3)
        net = Net()
        step = kind(net, nn.SGD([net.w], 2.0**-40))
        return [step(batch()).item() for _ in range(3)], net.w.tolist(), net.passes

    expected = train(nn.TrainOneStepCell)
    ms.set_context(mode=mode)
    assert train(HandWritten) == expected


@eagerly_and_staged
def test_with_set_grad_python_runs_once(run, capsys):
    class Talker(Square):
        def construct(self, x):
            print("forward")
            return self.w * x

    net = Talker()
    assert [each.item() for each in run(lambda x: (net(x), gradient(net, x)))(Tensor(3.0))] == [6, 3]
    assert capsys.readouterr().out == "forward\n"


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_with_set_grad_a_compiled_cell_runs_once(mode):
    class Compiled(Square):
        @ms.jit
        def construct(self, x):
            self.calls += 1
            return self.w * x

    ms.set_context(mode=mode)
    net, x = Compiled().set_train(), Tensor(3.0)
    assert (net(x).item(), gradient(net, x).item(), net.calls.item()) == (6, 3, 1)


def other_tensor(net, x):
    net(x)
    gradient(net, x * 1.5 - 5)


def other_number(net, x):
    net(x, 2)
    gradient(net, x, 3)


def other_keyword(net, x):
    net(x, scale=2)
    gradient(net, x)


def rewritten_argument(net, x):
    net(x)
    x[:, 0] = Tensor([8.0, 12.0])
    gradient(net, x)


def second_gradient(net, x):
    net(x)
    gradient(net, x)
    gradient(net, x)


def two_gradients(net, x):
    gradient(net, x)
    gradient(net, x)


def two_calls(net, x):
    net(x)
    net(x)
    gradient(net, x)


def call_afterwards(net, x):
    gradient(net, x)
    net(x)


@eagerly_and_staged
@with_and_without_set_grad
@pytest.mark.parametrize(
    "step",
    [
        other_tensor,
        other_number,
        other_keyword,
        rewritten_argument,
        second_gradient,
        two_gradients,
        two_calls,
        call_afterwards,
    ],
)
def test_anything_else_is_two_passes(run, set_grad, step):
    net = Net(set_grad)
    run(step)(net, batch())
    assert net.passes == 2


@with_and_without_set_grad
def test_an_evaluation_in_between_makes_two_passes(set_grad):
    net, x = Net(set_grad), batch()
    net(x)
    net.set_train(False)(x)
    gradient(net.set_train(), x)
    assert net.passes == 2


@eagerly_and_staged
@with_and_without_set_grad
def test_two_networks_each_keep_their_pass(run, set_grad):
    first, second = Net(set_grad), Net(set_grad)

    def step(x):
        losses = first(x), second(x, scale=2)
        ops.rand(3)
        return losses, (gradient(first, x).sum(), gradient(second, x, scale=2).sum())

    losses, sums = run(step)(batch())
    assert [each.item() for each in losses] == [each.item() for each in sums]
    assert (first.passes, second.passes) == (1, 1)


@eagerly_and_staged
@pytest.mark.parametrize(("set_grad", "expected"), [(True, (4, 1)), (False, (100, 2))])
def test_only_a_tape_outlasts_an_update_of_other_weights(run, set_grad, expected):
    class Judged(Square):
        def construct(self, x):
            return super().construct(x * self.judge)

    net = Judged(set_grad)
    net.judge = Parameter(1.0)

    def step(x):
        net(x)
        ops.assign(net.judge, 5)
        return gradient(net, x)

    assert (run(step)(Tensor(1.0)).item(), net.calls.item()) == expected


@eagerly_and_staged
@with_and_without_set_grad
def test_a_loss_that_is_taken_after_its_gradient_leaves_the_next_one_fresh(run, set_grad):
    net, x = Square(set_grad), Tensor(1.0)

    def step(x):
        slope = gradient(net, x)
        net(x)
        ops.assign_sub(net.w, slope / 4)
        return slope

    assert [run(step)(x).item() for _ in range(3)] == [4, 2, 1]


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_a_call_from_before_other_training_is_forgotten(wrap):
    net, x = Square(), Tensor(1.0)
    net(x)
    wrap(lambda other: ops.assign_add(net.w, gradient(net, other) * 0 + 3))(Tensor(7.0))
    assert gradient(net, x).item() == 10


@eagerly_and_staged
@with_and_without_set_grad
def test_one_tensor_in_two_places_has_two_gradients(run, set_grad):
    net = Square(set_grad)
    slopes = run(lambda x: (net(x, x), ms.grad(net, (0, 1))(x, x))[1])(Tensor(3.0))
    assert ([each.item() for each in slopes], net.calls.item()) == ([72, 36], 1)


@eagerly_and_staged
@with_and_without_set_grad
def test_the_pair_can_be_differentiated_again(run, set_grad):
    net = Square(set_grad)
    by_x, by_w = run(ms.grad(lambda x: net(x * net.w) + gradient(net, x), 0, net.w))(Tensor(3.0))
    assert (by_x.item(), by_w.item(), net.calls.item()) == (96 + 24, 288 + 18, 2)
    by_x, by_w = run(ms.grad(lambda x: net(x) + gradient(net, x), 0, net.w))(Tensor(3.0))
    assert (by_x.item(), by_w.item(), net.calls.item()) == (24 + 24, 36 + 18, 3)


@with_and_without_set_grad
def test_in_native_branches_and_loops(set_grad):
    net = Net(set_grad)

    @Interpreted
    def steps(x, count):
        error = Tensor(0.0, ms.float64)
        for _ in range(count):
            loss = net(x)
            if loss >= 0:
                error += abs(gradient(net, x).sum() - loss)
        return error

    assert (steps(batch(), Tensor(3)).item(), net.passes) == (0, 3)


@with_and_without_set_grad
def test_each_gradient_in_a_loop_after_the_call_has_its_own_mask(set_grad):
    net = Net(set_grad)

    @Interpreted
    def sums(x, count):
        net(x)
        return ops.stack([gradient(net, x).sum() for _ in range(count)])

    assert len(set(sums(batch(), Tensor(4)).tolist())) == 4


def test_a_new_seed_between_them_is_heeded():
    net, x = Net(), batch()
    ms.set_seed(2)
    expected = net(x).item()
    net(x)
    ms.set_seed(2)
    assert gradient(net, x).sum().item() == expected


@with_and_without_set_grad
def test_a_waiting_call_keeps_neither_its_argument_nor_its_cell(set_grad):
    net, x = Net(set_grad), batch()
    net(x)
    references = [weakref.ref(each) for each in (x, net, net.norm.moving_mean)]
    del net, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_a_repeat_loses_no_write_of_another_thread():
    class Interrupted(Square):
        def construct(self, x):
            if others:
                others[0].start()
                others[0].join(0.1)
            return super().construct(x)

    net, x, others = Interrupted(set_grad=False), Tensor(1.0), []
    net(x)
    others.append(threading.Thread(target=ops.assign_add, args=(net.calls, 10)))
    gradient(net, x)
    others[0].join()
    assert net.calls.item() == 11
