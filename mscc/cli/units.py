"""Quantities and tables, as the commands print them."""

from __future__ import annotations

from collections.abc import Container, Sequence


def format_bytes(size: float) -> str:
    if size >= 1e6:
        return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} KB" if size >= 1e3 else f"{size:.0f} bytes"


def format_number(number: float) -> str:
    """Formats a number to three digits, without an exponent."""
    return f"{number:.{0 if number >= 99.95 else 1 if number >= 9.995 else 2}f}"


def format_count(count: int) -> str:
    for prefix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= scale:
            return f"{format_number(count / scale)} {prefix}"
    return f"{count} "


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{format_number(seconds / scale)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def shortened(text: str, width: int) -> str:
    """Fits text on one line, without what a terminal would take as a command."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable if len(printable) <= width else printable[: width - 3] + "..."


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def format_table(rows: Sequence[Sequence[str]], *, left: Container[int]) -> list[str]:
    """Returns indented lines. The columns that are not `left` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = (cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        return f"  {'  '.join(cells)}".rstrip()

    return list(map(line, rows))
