"""Renders tables and sentences as text, HTML, Markdown and LaTeX. Users' text stays text."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Grid:
    """A table of ready-formatted cells. Columns of numbers align right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    def numeric(self) -> list[bool]:
        return [
            all(re.fullmatch(r"[-+<\d.,%e ]*", row[column]) for row in self.rows)
            for column in range(len(self.header))
        ]


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str]


Block = str | Grid | Bullets


def figure(value: float | None, spec: str = ".4f") -> str:
    """A number for a table cell; a dash where there is none."""
    return "-" if value is None or not math.isfinite(value) else format(value, spec)


def span(interval: Sequence[float | None], spec: str = ".4f") -> str:
    low, high = (figure(end, spec) for end in interval)
    return "-" if low == high == "-" else f"[{low}, {high}]"


def p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 0.0001 else figure(value)


def counted(count: int, noun: str) -> str:
    """``1 query``, ``1,200 queries``."""
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def brief(value: Any) -> str:
    """A setting's value as its flag spells it."""
    if isinstance(value, Mapping):
        return ",".join(f"{brief(key)}={brief(entry)}" for key, entry in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(brief, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def labelled(id: Any, text: str | None, most: int = 40) -> str:
    """An id, followed by the first ``most`` characters of its text if it has any."""
    if not text or text == str(id):
        return str(id)
    return f"{id}: {text[: most - 3]}..." if len(text) > most else f"{id}: {text}"


def natural(value: Any) -> tuple[Any, ...]:
    """A sort key: numbers by size, then text with its digits read as numbers, then ``None``.

    So ``6-10`` comes before ``11-20``, and ``week 2`` before ``week 10``.
    """
    text = str(value)
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return 0, float(text), text
    pieces = re.split(r"(\d+(?:\.\d+)?)", text)
    read = [float(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
    return 1 + (value is None), read, text


def settings(values: Mapping[str, Any]) -> str:
    given = {name: v for name, v in values.items() if v is not None and v is not False and v != ()}
    return ", ".join(f"{name}={brief(value)}" for name, value in given.items())


def printable(text: str) -> str:
    """``text`` with control characters spelled out, so that it cannot drive a terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda m: ascii(m[0])[1:-1], text
    )


def as_text(blocks: Sequence[Block]) -> str:
    def render(block: Block) -> list[str]:
        if isinstance(block, str):
            return [printable(block)]
        title = [printable(block.title)] if block.title else []
        if isinstance(block, Bullets):
            return title + [f"  - {printable(line)}" for line in block.lines]
        rows = [[printable(cell) for cell in row] for row in (block.header, *block.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        layout = list(zip(widths, block.numeric(), strict=True))
        return title + [
            "  ".join(_pad(cell, *how) for cell, how in zip(row, layout, strict=True)).rstrip()
            for row in rows
        ]

    return "\n\n".join("\n".join(render(block)) for block in blocks)


def as_html(blocks: Sequence[Block], svg: str = "") -> str:
    """``svg`` goes before the first table, so that any warning and verdict come first."""
    from html import escape

    def each(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    def render(block: Block) -> str:
        if isinstance(block, str):
            return each("p", [block])
        title = each("h4", [block.title] if block.title else [])
        if isinstance(block, Bullets):
            return f"{title}<ul>{each('li', block.lines)}</ul>"
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in block.rows)
        head = f"<thead><tr>{each('th', block.header)}</tr></thead>"
        return f"{title}<table>{head}<tbody>{body}</tbody></table>"

    parts = [*map(render, blocks)]
    parts.insert(next((i for i, b in enumerate(blocks) if isinstance(b, Grid)), len(parts)), svg)
    return f'<div class="rankgauge tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def as_markdown(blocks: Sequence[Block]) -> str:
    def escape(text: str) -> str:
        special = r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])|(?<!\w)@|:(?=//)|(?<=www)\."
        return re.sub(special, r"\\\g<0>", printable(text))

    def render(block: Block) -> list[str]:
        if isinstance(block, str):
            return [escape(block)]
        title = [f"**{escape(block.title)}**", ""] if block.title else []
        if isinstance(block, Bullets):
            return title + [f"- {escape(line)}" for line in block.lines]
        rows = [[escape(cell) for cell in row] for row in (block.header, *block.rows)]
        rows.insert(1, ["--:" if right else ":--" for right in block.numeric()])
        return title + [f"| {' | '.join(row)} |" for row in rows]

    return "\n\n".join("\n".join(render(block)) for block in blocks)


def as_latex(blocks: Sequence[Block], note: str = "") -> str:
    """Tables for the ``booktabs`` package, each above the ``note``. The rest becomes comments."""
    named = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
    named |= {"<": "less", ">": "greater", "|": "bar"}
    escapes = {char: rf"\text{name}{{}}" for char, name in named.items()}
    escapes |= {char: "\\" + char for char in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}
    table = str.maketrans(escapes)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(printable(cell).translate(table) for cell in cells) + r" \\"

    def comments(*texts: str) -> list[str]:
        return [f"% {printable(text)}" for text in texts if text]

    def render(block: Block) -> list[str]:
        if isinstance(block, str):
            return comments(block)
        if isinstance(block, Bullets):
            return comments(block.title, *block.lines)
        columns = "".join("r" if right else "l" for right in block.numeric())
        head = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(block.header), r"\midrule"]
        below = [rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {note}}} \\"] * bool(note)
        foot = [r"\bottomrule", *below, r"\end{tabular}"]
        return comments(block.title) + head + [*map(line, block.rows)] + foot

    return "\n\n".join("\n".join(render(block)) for block in blocks)


def _width(text: str) -> int:
    """Terminal cells: two for a wide character, none for a combining accent."""
    letters = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in letters)


def _pad(text: str, width: int, right: bool) -> str:
    fill = " " * (width - _width(text))
    return fill + text if right else text + fill
