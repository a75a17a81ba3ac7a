"""The audit's page and model card. They show its figures, and compute none."""

from collections.abc import Mapping
from typing import Any

from ooddetect.report import audit_charts, charts
from ooddetect.report.audit_charts import Entrant
from ooddetect.report.rendering import Destination, render

GREYS = ["#c3c9d0", "#a4acb5", "#7d8792", "#49535e", "#1d2733"]


def write_audit_page(figures: Mapping[str, Any], path: Destination) -> None:
    """Write the result of `ooddetect.audit` as one HTML page that works offline."""
    render("audit.html", path, charts=charts, plots=audit_charts, **_context(figures))


def write_model_card(figures: Mapping[str, Any], path: Destination) -> None:
    """Write the result of `ooddetect.audit` as a short model card in Markdown."""
    render("card.md", path, **_context(figures))


def _context(figures: Mapping[str, Any]) -> dict[str, Any]:
    points = figures["points"]
    baselines = {
        name: Entrant(found["description"], found, points["baselines"][name], grey, True)
        for (name, found), grey in zip(figures["baselines"].items(), GREYS, strict=False)
    }
    models = [
        Entrant(name, found, points["models"][name], charts.COLORS[place % len(charts.COLORS)], False)
        for place, (name, found) in enumerate(figures["models"].items())
    ]
    best = [
        baselines[name]._replace(name="best baseline")
        for name in baselines
        if name == figures["best_baseline"]
    ]
    unit = f" ({figures['unit']})" if figures["unit"] else ""
    return {
        "audit": figures,
        "title": f"Audit of {figures['target']}" if figures["target"] else "Audit of a split",
        "ladder": [*baselines.values(), *models],
        "compared": [*models, *best] if models else list(baselines.values())[:0:-1],
        "metrics": {"roc_auc": "ROC-AUC"}
        if figures["binary"]
        else {"mae": f"MAE{unit}", "rmse": "RMSE", "bias": "Bias", "r2": "R²"},
        "in_unit": unit,
        "error_name": "1 − ROC-AUC" if figures["binary"] else f"MAE{unit}",
    }
