"""The audit's charts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ooddetect.report.charts import (
    COLORS,
    DIVERGING,
    ORANGES,
    STATUS_COLORS,
    Chart,
    axis,
    chart,
    label,
    periodic_table,
    status_bars,
)
from ooddetect.report.rendering import described

Figures = Mapping[str, Any]
COLOR_RANGE = 0.95  # quantile; one wild element must not bleach the rest


class Entrant(NamedTuple):
    """A user's model or a baseline."""

    name: str
    figures: Figures
    predictions: Sequence[float]  # for the audit's `points`
    color: str
    is_baseline: bool


def verdicts(shift: Figures) -> Chart:
    return status_bars({name: found["counts"] for name, found in shift.items()})


def ladder(entrants: Sequence[Entrant], title: str) -> Chart:
    errors = [entrant.figures["error"] for entrant in entrants]
    bars = _with_intervals("x", errors) | {
        "type": "bar",
        "orientation": "h",
        "y": [label(entrant.name) for entrant in entrants],
        "marker": {"color": [entrant.color for entrant in entrants]},
    }
    names = axis(type="category", autorange="reversed", ticksuffix=" ")
    return chart([bars], axis(title, rangemode="tozero"), names)


def by_region(entrants: Sequence[Entrant], kind: str, title: str, error_name: str) -> Chart | None:
    traces = []
    for entrant in entrants:
        regions = entrant.figures["by"][kind]
        names = [
            f"{name.replace('-', '−')}<br>n = {region['error']['n']:,}" for name, region in regions.items()
        ]
        errors = [region["error"] for region in regions.values()]
        traces.append(_series(entrant.name, entrant.color, names, errors, "markers"))
    x, y = axis(title, type="category", tickfont={"size": 11}), axis(error_name, rangemode="tozero")
    return chart(traces, x, y, scattermode="group", scattergap=0.6, showlegend=True) if regions else None


def learning_curves(curves: Figures, baselines: Figures, error_name: str) -> Chart:
    traces = [
        _series(baselines[name]["description"], color, curve["sizes"], curve["errors"], "lines+markers")
        | {"line": {"dash": "solid" if split == "random" else "dash"}, "showlegend": place == 0}
        for place, (split, found) in enumerate(curves.items())
        for (name, curve), color in zip(found["baselines"].items(), COLORS, strict=False)
    ]
    sizes = axis("training rows", type="log", tickvals=traces[0]["x"])
    return chart(traces, sizes, axis(error_name, rangemode="tozero"))


def descriptor_map(found: Figures, points: Figures) -> Chart:
    dots = {"mode": "markers", "marker": {"size": 4, "color": "#c3c9d0"}, "hoverinfo": "skip"}
    training = dots | {"name": "training", "x": found["train"][0], "y": found["train"][1]}
    colors = {f"test, {status}": color for status, color in (STATUS_COLORS | {"in": COLORS[0]}).items()}
    classes = [f"test, {status}" for status in points["knn_status"]]
    x, y = (
        axis(f"principal axis {place} ({share:.0%})", zeroline=False)
        for place, share in enumerate(found["explained"], 1)
    )
    return chart([training, *_dots(points, found["test"][0], found["test"][1], classes, colors)], x, y)


def residuals(entrant: Entrant, points: Figures, title: str) -> Chart:
    differences = np.subtract(entrant.predictions, points["target"]).round(6)
    colors = {"test": COLORS[0], "duplicate of a training row": COLORS[1]}
    classes = [list(colors)[leaked] for leaked in points["leaked"]]
    dots = _dots(points, points["target"], differences, classes, colors)
    return chart(dots, axis(title, zeroline=False), axis("predicted − true"), showlegend=True)


def by_element(entrant: Entrant, elements: Figures, quantity: str) -> Chart:
    found = {symbol: region[quantity] for symbol, region in entrant.figures["by"]["element"].items()}
    values = {symbol: figure["value"] for symbol, figure in found.items() if figure["value"] is not None}
    notes = {
        symbol: f"{described(figure)}; {elements[symbol]['train']:,} in training"
        for symbol, figure in found.items()
    }
    top = float(np.quantile(np.abs([*values.values()] or [1]), COLOR_RANGE)) or 1
    scale, bottom = (DIVERGING, -top) if quantity == "bias" else (ORANGES, 0)
    return periodic_table(values, notes, colorscale=scale, zmin=bottom, zmax=top)


def _dots(points: Figures, x: Any, y: Any, classes: Sequence[str], colors: Mapping[str, str]) -> list[Chart]:
    names = np.array([label(f"{a} {b}") for a, b in zip(points["id"], points["formula"], strict=True)])
    return [
        {
            "name": name,
            "mode": "markers",
            "marker": {"size": 4, "color": color, "opacity": 0.65},
            "x": np.array(x)[rows].tolist(),
            "y": np.array(y)[rows].tolist(),
            "text": names[rows].tolist(),
        }
        for name, color in colors.items()
        if (rows := np.array(classes) == name).any()
    ]


def _series(name: str, color: str, x: Sequence[Any], figures: Sequence[Figures], mode: str) -> Chart:
    style = {"type": "scatter", "mode": mode, "marker": {"color": color, "size": 7}}
    return style | {"name": label(name), "x": x} | _with_intervals("y", figures, color)


def _with_intervals(side: str, figures: Sequence[Figures], color: str = "#1d2733") -> Chart:
    def reach(end: str, sign: int) -> list[float | None]:
        return [None if f[end] is None else sign * (f[end] - f["value"]) for f in figures]

    bars = {
        "array": reach("high", 1),
        "arrayminus": reach("low", -1),
        "color": color,
        "thickness": 1.2,
        "width": 2,
    }
    return {
        side: [figure["value"] for figure in figures],
        f"error_{side}": bars,
        "hovertext": list(map(described, figures)),
        "hoverinfo": "text",
    }
