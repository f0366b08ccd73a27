"""Small HTML and SVG pieces for the report. Every value passes through `text`."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

MAX_TEXT = 140


def text(value: object) -> str:
    words = "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return html.escape(words if len(words) <= MAX_TEXT else words[: MAX_TEXT - 1] + "…")


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> str:
    def cell(value: object) -> str:
        content = "<br>".join(map(text, value)) if isinstance(value, list) else text(value)
        return f"<td class=n>{content}" if isinstance(value, int | float) else f"<td>{content}"

    rows = list(rows)
    if not rows:
        return f"<p class=quiet>{text(empty)}</p>"
    numeric = [isinstance(value, int | float) for value in rows[0]]
    top = "".join(f"<th{' class=n' * number}>{text(head)}" for head, number in zip(heads, numeric, strict=True))
    return f"<table><tr>{top}{''.join('<tr>' + ''.join(map(cell, row)) for row in rows)}</table>"


def bars(counts: Mapping[str, int]) -> str:
    most = max(counts.values(), default=0) or 1
    rows = (
        f'<span>{text(name)}</span><span><i style="width:{100 * count / most:.1f}%"></i></span><b>{count:,}</b>'
        for name, count in counts.items()
    )
    return f"<div class=bars>{''.join(rows)}</div>" if counts else "<p class=quiet>None.</p>"


def running_total(points: Sequence[tuple[datetime, int]]) -> str:
    if not points:
        return "<p class=quiet>Nothing has been fetched.</p>"
    (first, _), (last, total) = points[0], points[-1]
    span = (last - first).total_seconds() or 1
    line = " ".join(
        f"{60 + 430 * (at - first).total_seconds() / span:.1f},{170 - 155 * n / total:.1f}" for at, n in points
    )
    return (
        '<svg viewBox="0 0 500 195" role=img aria-label="Pages over time"><path class=axis d="M60 15V170H490"/>'
        f'<polyline class=line points="60,170 {line}"/>'
        f"<text x=54 y=20 text-anchor=end>{total:,}</text><text x=54 y=173 text-anchor=end>0</text>"
        f"<text x=60 y=188>{first:%Y-%m-%d %H:%M:%S}</text>"
        f"<text x=490 y=188 text-anchor=end>{last:%Y-%m-%d %H:%M:%S} UTC</text></svg>"
    )


def ring_graph(edges: Sequence[tuple[str, str, int]]) -> str:
    """Hosts on a ring, as large as their inlinks, with a curve for each pair as heavy as its links."""
    if not edges:
        return "<p class=quiet>No page links to another host.</p>"
    inlinks = dict.fromkeys((host for source, target, _ in edges for host in (source, target)), 0)
    for _, target, count in edges:
        inlinks[target] += count
    hosts = sorted(inlinks, key=lambda host: (-inlinks[host], host))
    angles = {host: 2 * math.pi * (place + 0.5) / len(hosts) - math.pi / 2 for place, host in enumerate(hosts)}

    def at(host: str, radius: float = 130) -> tuple[int, int]:
        return round(250 + radius * math.cos(angles[host])), round(165 + radius * math.sin(angles[host]))

    heaviest, parts = max(count for *_, count in edges), []
    for source, target, count in edges:
        path = "M{} {}Q250 165 {} {}".format(*at(source), *at(target))
        parts.append(f'<path class=edge stroke-width="{0.5 + 4 * count / heaviest:.1f}" d="{path}"/>')
    for host in hosts:
        (x, y), (label_x, label_y) = at(host), at(host, 147)
        parts.append(f'<circle cx={x} cy={y} r="{2 + 9 * math.sqrt(inlinks[host] / inlinks[hosts[0]]):.1f}"/>')
        side = "start" if label_x >= 250 else "end"
        parts.append(f"<text x={label_x} y={label_y + 3} text-anchor={side}>{text(host[-22:])}</text>")
    return f'<svg viewBox="0 0 500 330" role=img aria-label="Links between hosts">{"".join(parts)}</svg>'
