"""The report's charts, as plotly.js figures."""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from typing import Any

from hyoban.report.facts import Facts, Rows

Chart = dict[str, Any]
Words = Mapping[str, str]

# No red: neither an aspect nor a corpus is bad in itself.
COLOURS = ("#2563a8", "#d98a1f", "#2a9583", "#8561b5", "#64748b", "#59a9dc", "#8a6a45", "#c574a8")
_GRID = "#e6e9ee"
_MOST_TICKS = 6
_LONGEST_NAME = 12  # characters; one long name would stack the whole legend
_LARGEST_MARKER = 38  # pixels


def draw(facts: Facts, words: Words) -> dict[str, Chart]:
    """By the id of the element that shows each. A chart with no data is left out."""
    charts = {}
    if facts.trend:
        charts["average"] = _trend(facts, "average", {"range": [0.9, 5.1], "dtick": 1, "hoverformat": ".2f"})
        charts["low_share"] = _trend(facts, "low_share", {"rangemode": "tozero", "tickformat": ".1~%"})
    if facts.corpora:
        charts["profiles"] = _triangle(facts, words) if facts.triangle else _labels(facts.corpora)
    if facts.diffusion:
        charts["diffusion"] = _diffusion(facts.diffusion, words)
    return charts


def _plain(name: str) -> str:
    """plotly reads tags, links among them, in any text."""
    return escape(name, quote=False)


def _chart(traces: list[dict[str, Any]], **layout: Any) -> Chart:
    common = {
        "margin": {"l": 44, "r": 24, "t": 36, "b": 36},
        "font": {"family": "system-ui, sans-serif", "color": "#475569"},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
    return {"data": traces, "layout": common | layout}


def _line(name: str, points: Mapping[Any, float | None], colour: str, dash: str = "solid") -> dict[str, Any]:
    return {
        "name": _plain(name),
        "x": [day.isoformat() for day in points],
        "y": list(points.values()),
        "mode": "lines+markers",
        "line": {"color": colour, "width": 2, "dash": dash},
        "marker": {"size": 5},
        "cliponaxis": False,
    }


def _over_time(lines: list[dict[str, Any]], unit: str, y_axis: dict[str, Any], **layout: Any) -> Chart:
    x_axis: dict[str, Any] = {
        "type": "date",
        "showgrid": False,
        "nticks": _MOST_TICKS,
        "tickformat": "%Y-%m" if unit == "month" else "%Y-%m-%d",
    }
    days = sorted({day for line in lines for day in line["x"]})
    if len(days) <= _MOST_TICKS:  # plotly would put ticks between the points, and repeat their labels
        x_axis["tickvals"] = days
    y_axis = y_axis | {"gridcolor": _GRID, "zeroline": False}
    return _chart(lines, xaxis=x_axis, yaxis=y_axis, hovermode="x unified", showlegend=True, **layout)


def _trend(facts: Facts, measure: str, y_axis: dict[str, Any]) -> Chart:
    lines = []
    for aspect, colour in zip(facts.aspects, cycle(COLOURS)):
        name = aspect if len(aspect) <= _LONGEST_NAME else f"{aspect[:_LONGEST_NAME]}…"
        points = {row.period: getattr(row, measure) for row in facts.trend if row.aspect == aspect}
        lines.append(_line(name, points, colour))
    return _over_time(lines, facts.unit, y_axis)


def _diffusion(rows: Rows, words: Words) -> Chart:
    lines = []
    for question, colour in zip(("present", "outlook", "other"), COLOURS, strict=False):
        for measure, dash in (("predicted", "solid"), ("reported", "dot")):
            points = {row.month: getattr(row, measure) for row in rows if row.question == question}
            if any(value is not None for value in points.values()):
                lines.append(_line(f"{words[question]} ({words[measure]})", points, colour, dash))
    level = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 50, "y1": 50, "line": {"width": 1}}
    return _over_time(lines, "month", {"hoverformat": ".1f"}, shapes=[level | {"opacity": 0.5}])


def _triangle(facts: Facts, words: Words) -> Chart:
    most = max(cell.messages for cell in facts.triangle)
    traces, axes = [], {}
    for corpus, side, colour in zip(facts.corpora, "abc", COLOURS, strict=False):
        cells = [cell for cell in facts.triangle if cell.label == corpus.label]
        sizes = [max(5, _LARGEST_MARKER * (cell.messages / most) ** 0.5) for cell in cells]
        traces.append(
            {
                "type": "scatterternary",
                "mode": "markers",
                "name": _plain(corpus.label),
                **{axis: [getattr(cell, axis) for cell in cells] for axis in "abc"},
                "text": [f"{words['messages']}: {cell.messages:,}" for cell in cells],
                "marker": {"size": sizes, "color": colour, "opacity": 0.6},
                "cliponaxis": False,
            }
        )
        axes[f"{side}axis"] = {
            "title": {"text": _plain(corpus.label), "font": {"size": 16, "color": colour}},
            "gridcolor": _GRID,
            "linecolor": "#94a3b8",
            "tickvals": [0.2, 0.4, 0.6, 0.8],
            "hoverformat": ".2f",
            "ticks": "",
        }
    return _chart(traces, ternary=axes, showlegend=False, margin=dict.fromkeys("lrtb", 48))


def _labels(corpora: Rows) -> Chart:
    """For a profiler with two corpora, or more than three."""
    bars = {
        "type": "bar",
        "x": [_plain(corpus.label) for corpus in corpora],
        "y": [corpus.messages for corpus in corpora],
        "marker": {"color": [colour for _, colour in zip(corpora, cycle(COLOURS))]},
    }
    return _chart([bars], xaxis={"type": "category"}, yaxis={"gridcolor": _GRID})
