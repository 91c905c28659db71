"""Emits the call of a GPU's fused attention."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mscc.codegen import syntax
from mscc.ir.dtypes import bool_
from mscc.loops.attention import Lines, TiledScores

if TYPE_CHECKING:
    from mscc.codegen.statements import Statements


def _braces(*items: object) -> str:
    return syntax.braces(map(str, items))


def tiled_scores(printer: Statements, scores: TiledScores) -> list[str]:
    def lines(x: Lines) -> str:
        return _braces(printer.emit(x.data), printer.dim(x.stride), x.width)

    printer.headers.add("cuda/attention")
    tiles, totals = scores.tiles, [printer.emit(total) for total in scores.totals]
    maxima = totals.pop() if scores.softmax else "nullptr"
    element = syntax.scalar_type(scores.streams[0].data.dtype)
    result = syntax.scalar_type(scores.weighted[0][0].dtype) if scores.weighted else "float"
    counts = ", ".join(str(len(each)) for each in (scores.products, scores.streams, scores.weighted, totals))
    fields = [
        f"{printer.dim(scores.rows)}, {printer.dim(scores.cols)}",
        _braces(*(_braces(lines(own), stream) for own, stream in scores.products)),
        _braces(*map(lines, scores.streams)),
        _braces(*(_braces(printer.emit(to), stream, scores.streams[stream].width) for to, stream in scores.weighted)),
        f"{_braces(*totals)}, {maxima}",
    ]
    shape = f"{element}, {len(scores.products)}, {tiles.width}, {tiles.across}"
    unit = f"ScoresByMma<{shape}>" if tiles.on_tensor_cores else f"ScoresByFma<{shape}, {tiles.down // 32}>"
    softmax = f"gpu::Softmax::k{scores.softmax.value.title() if scores.softmax else 'None'}"
    template = f"gpu::{unit}, {tiles.stages}, {softmax}, {syntax.literal(scores.is_normalized, bool_)}"
    name = printer.namer.fresh("scores")
    with printer.namer.scope():
        params = printer.lambda_params(*scores.params)
        return [
            f"const gpu::Scores<{element}, {result}, {counts}> {name} = {{",
            *(f"    {field}," for field in fields),
            "};",
            f"gpu::reduce_scores<{template}>({name}, {printer.name(scores.top)}, [&]({params}) {{",
            *printer.block(scores.body),
            "});",
        ]
