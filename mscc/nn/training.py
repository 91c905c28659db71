"""Cells that wrap a network for training."""

from __future__ import annotations

from typing import Any

from mscc.functional.grad import GradOperation, value_and_grad
from mscc.functional.recompute import recompute
from mscc.ir.dtypes import float32
from mscc.ir.tree import map_tree
from mscc.nn.cell import Cell
from mscc.nn.distributed import DistributedGradReducer, broadcast_if_asked
from mscc.nn.layers import Identity
from mscc.ops.math.elementwise import cast
from mscc.ops.operands import check_at_least, check_offers
from mscc.staging.objects.source import is_mscc
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter
from mscc.tensors.ranks import get_auto_parallel_context, is_data_parallel
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import invoke


class WithLossCell(Cell):
    """Computes `loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Any, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return invoke(self._loss_fn, invoke(self._backbone, data), label)

    @property
    def backbone_network(self) -> Any:
        """Returns the network without its loss."""
        return self._backbone


class WithEvalCell(Cell):
    """Gives the loss, the network's output and the label. `add_cast_fp32` computes the loss in float32."""

    def __init__(self, network: Any, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = invoke(self._network, data)
        if self.add_cast_fp32:
            outputs, label = self.cast_inputs((outputs, label), float32)
        return invoke(self._loss_fn, outputs, label), outputs, label


class WithGradCell(Cell):
    """Gives the gradients of a network's trainable Parameters. `sens` weighs the elements of its loss."""

    def __init__(self, network: Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        check_offers("the network", network, "a Cell", "trainable_params")
        self.network_with_loss = (network if loss_fn is None else WithLossCell(network, loss_fn)).set_train()
        self.weights, self.sens = tuple(network.trainable_params()), sens

    def construct(self, *inputs: Any) -> Any:
        seed = () if self.sens is None else (self.sens,)
        return value_and_grad(self.network_with_loss, None, self.weights, sens_param=bool(seed))(*inputs, *seed)[1]


class ParameterUpdate(Cell):
    """Writes its input to a Parameter."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(param, Parameter):
            raise TypeError(f"expected a Parameter, not {type(param).__name__}")
        self._param = param

    def construct(self, x: Any) -> Any:
        assign(self._param, x)
        return x


class GradAccumulationCell(Cell):
    """Cuts a batch into `micro_size` parts, and adds up the network's results for them.

    The backward pass runs each part again, so that it holds the activations of only one. `Model` steps by the mean of
    the parts' gradients.
    """

    def __init__(self, network: Cell, micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        check_offers("the network", network, "a Cell", "set_train")
        check_at_least(1, micro_size=micro_size)
        self.network, self.micro_size = network, micro_size

    def construct(self, *inputs: Any) -> Any:
        count, total = self.micro_size, None
        for size in (x.shape[0] for x in inputs):
            if isinstance(size, int) and size % count:
                raise ValueError(f"a batch of {size} cannot be cut into micro_size={count} equal parts")
        parts = [x.reshape((count, x.shape[0] // count, *x.shape[1:])) for x in inputs]
        for number in range(count):
            result = recompute(self.network, *(each[number] for each in parts))
            total = result if total is None else total + result
        return total


class TrainOneStepCell(Cell):
    """Takes one optimizer step on a network that returns its loss, and returns that loss. `sens` scales gradients.

    If it is made under `ParallelMode.DATA_PARALLEL`, it steps by the gradients of all the ranks.
    """

    def __init__(self, network: Any, optimizer: Any, sens: float | None = None, return_grad: bool = False) -> None:
        super().__init__(auto_prefix=False)
        check_offers("optimizer", optimizer, "an Optimizer", "parameters")
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        if isinstance(network, Cell) and not is_mscc(type(self)):
            network.set_grad()  # A subclass usually calls the network, and then `self.grad` of it.
        if not isinstance(sens, Tensor) and sens == 0:
            raise ValueError("with a `sens` of 0 every gradient would be zero")
        self.sens, self.sense_flag, self.return_grad = 1.0 if sens is None else sens, sens is not None, return_grad
        self.grad_no_sens = GradOperation(get_by_list=True)
        self.grad, self.reducer_flag = GradOperation(get_by_list=True, sens_param=True), is_data_parallel()
        self.parallel_mode = get_auto_parallel_context("parallel_mode")
        self.grad_reducer = DistributedGradReducer(self.weights) if self.reducer_flag else Identity()
        if self.reducer_flag:
            self.mean, self.degree = map(get_auto_parallel_context, ("gradients_mean", "device_num"))
            # The reducer has seen to the weights. Ranks whose optimizers' states differ would drift apart too.
            weights = set(map(id, self.weights))
            broadcast_if_asked(each for _, each in self.parameters_and_names() if id(each) not in weights)

    def _loss_and_gradients(self, inputs: Any, scale: Any) -> Any:
        """The scale acts on the loss, so that the backward pass already has the larger numbers."""

        def scaled_loss(*args: Any) -> tuple[Any, Any]:
            loss = invoke(self.network, *args)
            return map_tree(lambda x: cast(x * scale, x.dtype) if isinstance(x, Tensor) else x, loss), loss

        if not isinstance(scale, Tensor) and scale == 1:
            loss, gradients = value_and_grad(self.network, None, self.weights)(*inputs)
        else:
            (_, loss), gradients = value_and_grad(scaled_loss, None, self.weights, has_aux=True)(*inputs)
        return loss, invoke(self.grad_reducer, gradients)

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, self.sens)
        invoke(self.optimizer, gradients)
        if self.return_grad:
            return loss, {weight.name: gradient for weight, gradient in zip(self.weights, gradients, strict=True)}
        return loss
