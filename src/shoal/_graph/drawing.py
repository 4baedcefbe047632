"""A graph for people: as an outline, in Graphviz's language, and as a picture."""

import html
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from shoal._graph.nodes import HostCall, Loop, Node
from shoal._graph.recorded import Recorded

_MOST_PICTURED = 300
_LETTER, _ROW, _GAP = 7.3, 26, 16


def outline(recorded: Recorded) -> str:
    numbers = recorded.numbers

    def lines(block: list[Node], indent: str) -> Iterator[str]:
        for node in block:
            after = ", ".join(str(numbers[block[at]]) for at in node.after)
            place = f"{PurePath(node.line.file).name}:{node.line.number}"
            notes = [*[f"after {after}"] * bool(after), _plain(place)]
            yield f"{indent}{_label(node, numbers)}  ({'; '.join(notes)})"
            for title, inner in _sections(node):
                yield f"{indent}  {title}:"
                yield from lines(inner, indent + "    ")

    return "\n".join([f"graph on {recorded.device}", *lines(recorded.root, "  ")])


def dot(recorded: Recorded) -> str:
    numbers = recorded.numbers

    def lines(block: list[Node]) -> Iterator[str]:
        for node in block:
            label = (
                _label(node, numbers)
                .replace("\\", "\\\\")
                .replace('"', '\\"')
                .replace("&", "&amp;")
            )
            shape = "hexagon" if node.blocks else "box"
            yield f'n{numbers[node]} [label="{label}", shape={shape}];'
            yield from (f"n{numbers[block[at]]} -> n{numbers[node]};" for at in node.after)
            for title, inner in _sections(node):
                yield f'subgraph cluster_{numbers[inner[0]]} {{ label="{title}";'
                yield from lines(inner)
                yield f"}}\nn{numbers[node]} -> n{numbers[inner[0]]} [style=dashed];"

    return "\n".join(["digraph shoal {", *lines(recorded.root), "}\n"])


class _Picture(NamedTuple):
    """A fragment of SVG and its size."""

    width: float
    height: float
    body: str


def svg(recorded: Recorded) -> str | None:
    """A picture, or None for a large graph. It is laid out here, so as to need no Graphviz."""
    if len(recorded.nodes) > _MOST_PICTURED:
        return None
    width, height, body = _block_picture(recorded.root, recorded.numbers)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width + 2:.0f}" '
        f'height="{height + 2:.0f}" font-family="monospace" font-size="12">'
        f"{_at(1, 1, body)}</svg>"
    )


def _block_picture(block: list[Node], numbers: dict[Node, int]) -> _Picture:
    """Each node is one row below the lowest that it follows."""
    depths: list[int] = []
    rows: dict[int, list[int]] = {}
    for at, node in enumerate(block):
        depths.append(max((depths[earlier] + 1 for earlier in node.after), default=0))
        rows.setdefault(depths[-1], []).append(at)
    pictures = [_node_picture(node, numbers) for node in block]
    corners: dict[int, tuple[float, float]] = {}
    width = y = 0.0
    for row in rows.values():
        x = 0.0
        for at in row:
            corners[at], x = (x, y), x + pictures[at].width + _GAP
        width, y = max(width, x - _GAP), y + max(pictures[at].height for at in row) + _GAP
    edges = (
        f'<path d="M{corners[a][0] + pictures[a].width / 2:.0f} '
        f"{corners[a][1] + pictures[a].height:.0f} "
        f'L{corners[b][0] + pictures[b].width / 2:.0f} {corners[b][1]:.0f}" stroke="#789"/>'
        for b, node in enumerate(block)
        for a in node.after
    )
    boxes = (_at(*corners[at], picture.body) for at, picture in enumerate(pictures))
    return _Picture(width, max(0, y - _GAP), "".join([*edges, *boxes]))


def _node_picture(node: Node, numbers: dict[Node, int]) -> _Picture:
    label = _label(node, numbers)
    width, height, body = _LETTER * len(label) + _GAP, float(_ROW), _text(label)
    for title, inner in _sections(node):
        picture = _block_picture(inner, numbers)
        body += _at(0, height - 8, _text(f"{title}:")) + _at(_GAP, height + _GAP, picture.body)
        width, height = max(width, picture.width + 2 * _GAP), height + picture.height + 2 * _GAP
    fill = "#fdf6e3" if node.blocks else "#e3eefd"
    box = f'<rect width="{width:.0f}" height="{height:.0f}" rx="5" fill="{fill}" stroke="#567"/>'
    return _Picture(width, height, box + body)


def _at(x: float, y: float, body: str) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{body}</g>'


def _text(text: str) -> str:
    return f'<text x="8" y="17">{html.escape(text)}</text>'


def _sections(node: Node) -> list[tuple[str, list[Node]]]:
    titles = ("guard", "each pass") if isinstance(node, Loop) else ("then", "otherwise")
    return [(title, block) for title, block in zip(titles, node.blocks, strict=False) if block]


def _label(node: Node, numbers: dict[Node, int]) -> str:
    text = f"{numbers[node]} {node.name.lstrip('_')}"
    if isinstance(node, Loop):
        text += f", {'at most ' if node.guard else ''}{node.limit:,} passes"
    text += " on the host" * isinstance(node, HostCall)
    return _plain(text + "".join(f" [{name}]" for name in dict.fromkeys(node.members)))


def _plain(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
