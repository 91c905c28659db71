"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from mscc.common.initializer import initializer
from mscc.ir import Shape
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import Dense, check_positive
from mscc.ops.arrays.joining import cat
from mscc.ops.arrays.layout import dims_of, reshaped, swapaxes
from mscc.ops.linalg.matmul import dense, matmul
from mscc.ops.math.elementwise import cast, where
from mscc.ops.math.reductions import mean
from mscc.ops.neural.activations import softmax
from mscc.ops.neural.dropout import dropout
from mscc.ops.operands import check_choice, read
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import broadcast_to, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap
from mscc.tensors.trace import invoke


def _as_bias(name: str, mask: Any, given: Shape, shape: Shape, like: Tensor) -> Tensor:
    """Returns what a mask, which must have the shape `given`, adds to the scores: itself, or -inf where it is True."""
    tensor, own = as_tensor(mask), dims_of(mask)
    if tensor.dtype.is_integer:
        raise TypeError(f"{name} holds bools or floats, not {tensor.dtype.name}")
    for a, b in zip((len(own), *own), (len(given), *given), strict=False):
        require_equal(a, b, f"{name} has shape ", own, ", but must have ", given)
    return reshaped(cast(where(tensor, -math.inf, 0.0) if tensor.dtype.is_bool else tensor, like.dtype), shape)


def _with_one_more(x: Tensor, item: Any, axis: int) -> Tensor:
    shape = tuple(1 if at == axis else size for at, size in enumerate(dims_of(x)))
    return cat([x, wrap(broadcast_to(read(cast(item, x.dtype)), shape))], axis)


class MultiheadAttention(Cell):
    """Computes scaled dot-product attention in `num_heads` heads. Gives `(output, weights)`, or `(output,)`.

    Inputs are (length, batch, features), (batch, length, features) with `batch_first`, or (length, features).
    A mask of bools hides the keys where it is True, and one of floats is added to the scores. `key_padding_mask` is
    (batch, keys), and `attn_mask` is (queries, keys) or (batch * num_heads, queries, keys).
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        self.kdim, self.vdim = embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim
        check_positive(embed_dim=embed_dim, num_heads=num_heads, kdim=self.kdim, vdim=self.vdim)
        if embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features cannot be split evenly among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def new(is_wanted: bool, init: str, *shape: int) -> Any:
            return Parameter(initializer(init, shape, dtype)) if is_wanted else None

        is_joined = self.kdim == self.vdim == embed_dim
        self.q_proj_weight = new(not is_joined, "xavier_uniform", embed_dim, embed_dim)
        self.k_proj_weight = new(not is_joined, "xavier_uniform", embed_dim, self.kdim)
        self.v_proj_weight = new(not is_joined, "xavier_uniform", embed_dim, self.vdim)
        self.in_proj_weight = new(is_joined, "xavier_uniform", 3 * embed_dim, embed_dim)
        self.in_proj_bias = new(has_bias, "zeros", 3 * embed_dim)
        self.bias_k = new(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.bias_v = new(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.out_proj = Dense(embed_dim, embed_dim, has_bias=has_bias, dtype=dtype)

    def _thirds(self, joined: Tensor, axis: int) -> list[Tensor]:
        return [
            joined[(slice(None),) * axis + (slice(at * self.embed_dim, (at + 1) * self.embed_dim),)] for at in range(3)
        ]

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        weight, bias = self._cast_float(self.in_proj_weight), self._cast_float(self.in_proj_bias)
        if weight is not None and query is key is value:
            return self._thirds(dense(query, weight, bias), query.ndim - 1)
        apart = map(self._cast_float, (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight))
        weights = apart if weight is None else self._thirds(weight, 0)
        return list(map(dense, (query, key, value), weights, [None] * 3 if bias is None else self._thirds(bias, 0)))

    def _by_head(self, x: Tensor) -> Tensor:
        return swapaxes(reshaped(x, (*dims_of(x)[:2], self.num_heads, self.head_dim)), 1, 2)

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        query, key, value = as_tensor(query), as_tensor(key), as_tensor(value)
        check_choice("the ranks of query, key and value", (query.ndim, key.ndim, value.ndim), (2, 2, 2), (3, 3, 3))
        is_batched = query.ndim == 3
        q, k, v = (
            x[None] if not is_batched else x if self.batch_first else swapaxes(x, 0, 1)
            for x in self._projected(query, key, value)
        )
        (batch, queries, _), keys, heads = dims_of(q), dims_of(k)[1], self.num_heads
        for own, wanted in zip((*dims_of(k)[:2], *dims_of(v)[:2]), (batch, keys) * 2, strict=True):
            require_equal(
                own,
                wanted,
                "query ",
                dims_of(query),
                ", key ",
                dims_of(key),
                " and value ",
                dims_of(value),
                " do not fit",
            )

        biases = []
        if key_padding_mask is not None:
            given = (batch, keys) if is_batched else (keys,)
            biases.append(_as_bias("key_padding_mask", key_padding_mask, given, (batch, 1, 1, keys), q))
        if attn_mask is not None and as_tensor(attn_mask).ndim == 3:
            biases.append(
                _as_bias("attn_mask", attn_mask, (batch * heads, queries, keys), (batch, heads, queries, keys), q)
            )
        elif attn_mask is not None:
            biases.append(_as_bias("attn_mask", attn_mask, (queries, keys), (1, 1, queries, keys), q))
        extras: list[tuple[Any, Any]] = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            extras.append((0, 0))
        for extra_key, extra_value in extras:
            k, v = _with_one_more(k, extra_key, 1), _with_one_more(v, extra_value, 1)
            biases = [_with_one_more(bias, 0, 3) for bias in biases]

        scores = matmul(self._by_head(q * self.head_dim**-0.5), swapaxes(self._by_head(k), 2, 3))
        weights = dropout(softmax(sum(biases, scores)), self.dropout, self.training)
        joined = reshaped(swapaxes(matmul(weights, self._by_head(v)), 1, 2), (batch, queries, self.embed_dim))
        output = invoke(self.out_proj, joined)
        results = [output if self.batch_first or not is_batched else swapaxes(output, 0, 1)]
        if need_weights:
            results.append(mean(weights, 1) if average_attn_weights else weights)
        return tuple(result if is_batched else result[0] for result in results)
