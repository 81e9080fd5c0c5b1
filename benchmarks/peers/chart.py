"""The README's chart. It has no background, and its colours have enough contrast on both white and black."""

from collections.abc import Mapping
from html import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 720, 230, 60, 40, 34
_TEXT, _OURS, _THEIRS = "#757b84", "#2f81f7", "#8c959f"
_TITLE = "CPU ms for a turn of a real conversation, less is better"


def draw(bars: Mapping[str, float]) -> str:
    scale, height = (_WIDTH - _LEFT - _RIGHT) / max(bars.values()), _TOP + _ROW * len(bars)
    described = escape("; ".join(f"{label}: {value:.2g}" for label, value in bars.items()))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="15" fill="{_TEXT}">',
        f"<title>{_TITLE}. {described}</title>",
        f'<text x="{_LEFT}" y="20" font-weight="600">{_TITLE}</text>',
    ]
    for row, (label, value) in enumerate(bars.items()):
        top, length = _TOP + row * _ROW, value * scale
        colour = _OURS if label.startswith("harnest-otel") else _THEIRS
        lines += [
            f'<text x="{_LEFT - 12}" y="{top + 17}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{length:.1f}" height="24" rx="3" fill="{colour}"/>',
            f'<text x="{_LEFT + length + 8:.1f}" y="{top + 17}" font-weight="600">{value:.2f}</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])
