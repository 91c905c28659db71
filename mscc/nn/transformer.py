"""The layers of a Transformer (Vaswani and others, 2017). Shapes and masks are those of `MultiheadAttention`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from mscc.common.initializer import initializer
from mscc.ir.dtypes import float32
from mscc.nn.activations import GELU, ReLU
from mscc.nn.attention import MultiheadAttention
from mscc.nn.cell import Cell
from mscc.nn.containers import CellList
from mscc.nn.dropout import Dropout
from mscc.nn.layers import Dense, check_positive
from mscc.nn.normalization import LayerNorm
from mscc.ops.operands import check_choice
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import invoke


def _attend(attention: Cell, x: Tensor, source: Tensor, mask: Any, padding: Any) -> Any:
    return invoke(attention, x, source, source, key_padding_mask=padding, need_weights=False, attn_mask=mask)[0]


class _Layer(Cell):
    _attentions: tuple[str, ...]
    self_attn: Cell
    multihead_attn: Cell

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        if not callable(activation):
            check_choice("activation", activation, "relu", "gelu")
            activation = ReLU() if activation == "relu" else GELU(approximate=False)
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype))
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        for block in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{block}", LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype))
            setattr(self, f"dropout{block}", Dropout(p=dropout))
        self.activation, self.norm_first = activation, norm_first

    def _feed_forward(self, x: Tensor) -> Any:
        for stage in (self.dense1, self.activation, self.dropout, self.dense2):
            x = invoke(stage, x)
        return x

    def _through(self, x: Tensor, *blocks: Callable[[Tensor], Tensor]) -> Tensor:
        """Adds each block's result to its input, and normalizes before the block or after the sum."""
        for number, block in enumerate((*blocks, self._feed_forward), 1):
            norm, drop = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + invoke(drop, block(invoke(norm, x) if self.norm_first else x))
            x = x if self.norm_first else invoke(norm, x)
        return x


class TransformerEncoderLayer(_Layer):
    """Applies self-attention, then a feed-forward network, each with a residual connection and a LayerNorm."""

    _attentions = ("self_attn",)

    def construct(self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None) -> Tensor:
        return self._through(src, lambda x: _attend(self.self_attn, x, x, src_mask, src_key_padding_mask))


class TransformerDecoderLayer(_Layer):
    """Applies self-attention, attention to `memory`, then a feed-forward network."""

    _attentions = ("self_attn", "multihead_attn")

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Tensor:
        return self._through(
            tgt,
            lambda x: _attend(self.self_attn, x, x, tgt_mask, tgt_key_padding_mask),
            lambda x: _attend(self.multihead_attn, x, memory, memory_mask, memory_key_padding_mask),
        )


class _Stack(Cell):
    def __init__(self, layer: Cell, num_layers: int, norm: Any) -> None:
        super().__init__()
        check_positive(num_layers=num_layers)
        self.layers = CellList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = invoke(layer, x, *args, **kwargs)
        return x if self.norm is None else invoke(self.norm, x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer` in sequence, then perhaps `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Any = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None) -> Any:
        return self._through(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer` in sequence, then perhaps `norm`. It is called as that layer is."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Any = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(self, tgt: Tensor, *args: Any, **kwargs: Any) -> Any:
        return self._through(tgt, *args, **kwargs)


class Transformer(Cell):
    """Encodes `src`, and decodes `tgt` with attention to the result. Every matrix starts by Xavier's rule."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, dtype
        norms = [LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype) for _ in range(2)]
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(TransformerEncoderLayer(*settings), num_encoder_layers, norms[0])
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(TransformerDecoderLayer(*settings), num_decoder_layers, norms[1])
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        memory = invoke(self.encoder, src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        paddings = {"tgt_key_padding_mask": tgt_key_padding_mask, "memory_key_padding_mask": memory_key_padding_mask}
        return invoke(self.decoder, tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, **paddings)
