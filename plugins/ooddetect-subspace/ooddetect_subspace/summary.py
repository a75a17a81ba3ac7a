"""From runs to curves, and from curves to d₁₀."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

TOLERANCE = 0.10
EXPERIMENT = ["model", "width", "D", "fraction", "subset"]


class Threshold(NamedTuple):
    """d₁₀, and whether the true one is at most (`upper`) or at least (`lower`) that."""

    d: int | None
    bound: str | None = None
    note: str | None = None


def curves_of(runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each d. A ratio is a run's metric over the mean of the Fastfood runs at d = D."""

    def mean(values: pd.Series) -> float:
        return values.mean(skipna=False)  # A seed that diverged must not improve the mean by its absence.

    def sd(values: pd.Series) -> float:
        return values.std(skipna=False)

    full = runs[(runs["projection"] == "fastfood") & (runs["d"] == runs["D"])]
    runs = runs.join(full.groupby(EXPERIMENT)["test"].agg(mean).rename("reference"), on=EXPERIMENT)
    points = runs.assign(ratio=runs["test"] / runs["reference"]).groupby(
        [*EXPERIMENT, "projection", "d"], sort=False
    )
    curves = points.agg(
        seeds=("seed", "size"),
        training_size=("training_size", "min"),
        metric=("test", mean),
        metric_sd=("test", sd),
        ratio=("ratio", mean),
        ratio_sd=("ratio", sd),
        val_metric=("val", mean),
        constant_metric=("constant", mean),
        cpu_seconds=("cpu_seconds", "sum"),
    ).reset_index()
    curves.insert(curves.columns.get_loc("d") + 1, "d_over_D", curves["d"] / curves["D"])
    return curves


def threshold(d: np.ndarray, ratio: np.ndarray, sd: np.ndarray, size: int, binary: bool) -> Threshold:
    """Return the smallest of the ascending `d` whose ratio is within 10% of 1, or better."""
    within = ratio >= 1 - TOLERANCE if binary else ratio <= 1 + TOLERANCE
    if not within.any():
        return Threshold(int(d[-1]), "lower", "no d tried is within 10%")
    first = int(within.argmax())
    if d[first] == size and first:
        return Threshold(int(d[first - 1]), "lower", "only d = D is within 10%")
    if first == 0:
        return Threshold(int(d[0]), "upper", "the smallest d tried is within 10%")
    worsening = -np.diff(ratio) if binary else np.diff(ratio)
    noise = np.nan_to_num(np.fmax(sd[:-1], sd[1:]))
    if not within[first:].all() or np.isnan(ratio).any() or (worsening > noise).any():
        return Threshold(int(d[first]), "upper", "the curve is not monotonic")
    return Threshold(int(d[first]))


def summary_of(curves: pd.DataFrame, projections: list[str], binary: bool) -> pd.DataFrame:
    """Return a row for each curve."""
    rows = []
    for key, points in curves.groupby(EXPERIMENT, sort=False):
        experiment: dict[str, Any] = dict(zip(EXPERIMENT, key, strict=True))
        at_full = points[points["d"] == experiment["D"]].set_index("projection")
        full, direct = at_full.loc["fastfood"], at_full.loc["direct"]
        learned = (
            full["metric"] > full["constant_metric"] if binary else full["metric"] < full["constant_metric"]
        )
        for projection in dict.fromkeys(projections):
            curve = points[points["projection"] == projection].sort_values("d")
            d, ratio, sd = (curve[name].to_numpy() for name in ("d", "ratio", "ratio_sd"))
            found = threshold(d, ratio, sd, experiment["D"], binary)
            if not learned:
                found = Threshold(None, note="the d = D run diverged, or is no better than a constant")
            rows.append(
                experiment
                | {
                    "projection": projection,
                    "seeds": full["seeds"],
                    "training_size": full["training_size"],
                    "d10": found.d,
                    "d10_over_D": found.d / experiment["D"] if found.d else np.nan,
                    "bound": found.bound,
                    "note": found.note,
                    "full_metric": full["metric"],
                    "full_metric_sd": full["metric_sd"],
                    "direct_metric": direct["metric"],
                    "direct_metric_sd": direct["metric_sd"],
                    "constant_metric": full["constant_metric"],
                }
            )
    return pd.DataFrame(rows).astype({"d10": "Int64"})
