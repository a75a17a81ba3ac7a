"""A sweep's tables, and its page."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import pyarrow as pa
from plotly.offline import get_plotlyjs

from ooddetect import __version__
from ooddetect.atomic import atomic_write
from ooddetect.cli.terminal import write_table
from ooddetect.report.charts import COLORS, Chart, axis, chart, label
from ooddetect.report.rendering import number
from ooddetect_subspace.data import Dataset
from ooddetect_subspace.summary import EXPERIMENT, TOLERANCE, curves_of, summary_of
from ooddetect_subspace.sweep import Plan

FILES = ("runs.csv", "curves.csv", "summary.csv", "report.html")
BOUND_SIGNS = {"upper": "≤ ", "lower": "> "}

Row = Mapping[Any, Any]
Cells = tuple[list[str], list[list[str]]]


def write_report(runs: pd.DataFrame, data: Dataset, plan: Plan, folder: Path) -> pd.DataFrame:
    """Write `FILES`, and return the summary."""
    curves = curves_of(runs)
    summary = summary_of(curves, list(plan.projections), data.binary).assign(metric_name=data.metric_name)
    *tables, page = (folder / name for name in FILES)
    for path, table in zip(tables, (runs, curves, summary), strict=True):
        write_table(path, pa.Table.from_pandas(table, preserve_index=False))
    loader = jinja2.ChoiceLoader(
        [jinja2.PackageLoader(name) for name in ("ooddetect_subspace", "ooddetect.report")]
    )
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = number
    text = environment.get_template("subspace.html").render(
        title=f"Intrinsic dimension of {data.target}",
        version=__version__,
        plotly=get_plotlyjs,
        data=data,
        plan=plan,
        summary=summary_cells(summary),
        points=_curve_cells(curves, data.metric_name),
        ratios=_ratio_chart(curves, data),
        metrics=_curve_chart(curves, "metric", f"test {data.metric_name}"),
    )
    with atomic_write(page) as file:
        file.write(text.encode(errors="replace"))
    return summary


def experiment_name(row: Row) -> str:
    data = f", {row['subset']} {100 * row['fraction']:.3g}%" if row["fraction"] < 1 else ""
    return f"{row['model']} {row['width']}{data}"


def summary_cells(summary: pd.DataFrame) -> Cells:
    def cells(row: Row) -> list[str]:
        sign, found = BOUND_SIGNS.get(row["bound"], ""), not pd.isna(row["d10"])
        return [
            _curve_name(row),
            f"{row['D']:,}",
            f"{sign}{row['d10']:,}" if found else "unknown",
            f"{sign}{100 * row['d10_over_D']:.3g}%" if found else "unknown",
            _spread(row, "full_metric"),
            _spread(row, "direct_metric"),
            number(row["constant_metric"]),
            "" if pd.isna(row["note"]) else row["note"],
        ]

    metric = summary["metric_name"].iloc[0]
    headers = ["model, width", "D", "d₁₀", "d₁₀/D", f"{metric} at d = D", "direct", "constant", "note"]
    return headers, [cells(row) for row in summary.to_dict("records")]


def _curve_cells(curves: pd.DataFrame, metric: str) -> Cells:
    rows = [
        [
            _curve_name(row),
            f"{row['d']:,}",
            f"{100 * row['d_over_D']:.3g}%",
            _spread(row, "metric"),
            _spread(row, "ratio"),
        ]
        for row in curves.sort_values([*EXPERIMENT, "projection", "d"]).to_dict("records")
    ]
    return ["model, width", "d", "d/D", metric, "ratio"], rows


def _curve_name(row: Row) -> str:
    return experiment_name(row) + ("" if row["projection"] == "fastfood" else f", {row['projection']}")


def _spread(row: Row, name: str) -> str:
    value, sd = row[name], row[f"{name}_sd"]
    if math.isnan(value):
        return "diverged"
    return number(value) if math.isnan(sd) else f"{number(value)} ± {sd:#.2g}"


def _ratio_chart(curves: pd.DataFrame, data: Dataset) -> Chart:
    limit = 1 - TOLERANCE if data.binary else 1 + TOLERANCE
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit, "y1": limit}
    line["line"] = {"dash": "dash", "width": 1, "color": "#5d6875"}
    return _curve_chart(curves, "ratio", f"{data.metric_name} over that at d = D", shapes=[line])


def _curve_chart(curves: pd.DataFrame, name: str, title: str, **layout: Any) -> Chart:
    def finite(values: pd.Series) -> list[float | None]:
        return [value if math.isfinite(value) else None for value in values]

    traces = []
    for index, (_, experiment) in enumerate(curves.groupby(EXPERIMENT, sort=False)):
        for symbol, (projection, points) in enumerate(
            experiment.sort_values("d").groupby("projection", sort=False)
        ):
            is_direct, color = projection == "direct", COLORS[index % len(COLORS)]
            traces.append(
                {
                    "name": label(_curve_name(points.iloc[0].to_dict())),
                    "mode": "markers" if is_direct else "lines+markers",
                    "showlegend": not is_direct,
                    "legendgroup": str(index),
                    "x": (100 * points["d_over_D"]).tolist(),
                    "y": finite(points[name]),
                    "error_y": {"array": finite(points[f"{name}_sd"]), "thickness": 1, "color": color},
                    "marker": {
                        "color": color,
                        "symbol": "star-open" if is_direct else symbol,
                        "size": 13 if is_direct else 7,
                    },
                }
            )
    shares = axis("d/D", type="log", ticksuffix="%", dtick="D2", minorloglabels="complete")
    return chart(traces, shares, axis(title), height=420, **layout)
