"""Layers that turn ids into vectors."""

from __future__ import annotations

from typing import Any

from mscc.common.initializer import initializer
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive
from mscc.ops.arrays.creation import one_hot
from mscc.ops.math.elementwise import cast
from mscc.ops.neural.embedding import embedding, look_up
from mscc.ops.operands import check_choice
from mscc.ops.training.clipping import shortened
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor


class Embedding(Cell):
    """Looks up a row of `embedding_table` for each index. The row at `padding_idx` starts as zeros."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        check_positive(vocab_size=vocab_size, embedding_size=embedding_size)
        self.vocab_size, self.embedding_size, self.padding_idx = vocab_size, embedding_size, padding_idx
        self.embedding_table = Parameter(initializer(embedding_table, (vocab_size, embedding_size), dtype))
        if padding_idx is not None:
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Any:
        return self._cast_float(embedding(ids, self.embedding_table))

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}"


class EmbeddingLookup(Embedding):
    """Computes `Embedding` that gives zeros for an id outside the table, and shortens its results to `max_norm`.

    The table is not sliced, and its gradient is an ordinary tensor. With `sparse`, the optimizers that have a sparse
    form leave alone each row whose gradient is zero: `Adam(use_lazy=True)`, `LazyAdam`, `FTRL` and `ProximalAdagrad`.
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        dtype: Any = float32,
    ) -> None:
        super().__init__(vocab_size, embedding_size, embedding_table=param_init, dtype=dtype)
        check_choice("target", target, "CPU", "DEVICE")
        check_choice("slice_mode", slice_mode, "batch_slice")
        check_choice("manual_shapes", manual_shapes, None)
        self.max_norm, self.embedding_table._is_sparse = max_norm, sparse

    def construct(self, indices: Tensor) -> Any:
        rows = look_up(self.embedding_table, indices)
        return self._cast_float(rows if self.max_norm is None else shortened(rows, self.max_norm, -1))


class OneHot(Cell):
    """Computes `on_value` at each index along a new axis of `depth`, and `off_value` elsewhere."""

    def __init__(
        self, axis: int = -1, depth: int = 1, on_value: float = 1.0, off_value: float = 0.0, dtype: Any = float32
    ) -> None:
        super().__init__()
        self.axis, self.depth, self.on_value, self.off_value, self.dtype = axis, depth, on_value, off_value, dtype

    def construct(self, indices: Any) -> Tensor:
        return one_hot(
            indices, self.depth, cast(self.on_value, self.dtype), cast(self.off_value, self.dtype), self.axis
        )
