"""How the test set as a whole differs from the training set."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA

from ooddetect.detectors.distance import Scaler
from ooddetect.elements import SYMBOLS
from ooddetect.evaluation.study import Study
from ooddetect.results import STATUSES

SIGNIFICANCE = 0.01
MIN_EFFECT = 0.15  # Cliff's δ below this is usually called negligible.
MIN_SHARE_CHANGE = 0.2
MIN_PROBING_ROWS = 20
SHOWN_CHANGES = 5


def dimension_shift(study: Study, name: str) -> dict[str, Any]:
    """Compare the test rows' scores with those of training entries, each left out in turn."""
    statuses, sample = Counter(study.scores[f"{name}_status"]), study.sample
    rules = Counter(
        rule for fired in study.scores[f"{name}_rules"] for rule in (fired or "").split(";") if rule
    )
    outs = np.flatnonzero(study.has_status(name, "out"))[:1]
    judged, held_out = (
        sample.where(~study.has_status(name, "unknown")),
        study.profile.detectors[name].state.get("held_out"),
    )
    # Leaving an entry out nudges its score, which must not break ties.
    values = study.scores.get(f"{name}_distance", study.scores[f"{name}_score"]).round(2)
    p, effect = None, np.full(len(values), np.nan)
    if len(judged) and held_out is not None:
        reference = np.round(held_out, 2)
        p = float(
            np.nan_to_num(
                stats.mannwhitneyu(values[judged.rows], reference, alternative="greater").pvalue, nan=1
            )
        )
        effect = (
            sum(np.searchsorted(reference, values, side) for side in ("left", "right")) / len(reference) - 1
        )
    figure = judged.figure(judged.mean(effect))
    return {
        "counts": {status: statuses[status] for status in STATUSES},
        "rules": dict(rules.most_common()),
        "example": next(
            (f"{study.scores['id'][row]}: {study.scores[f'{name}_reason'][row]}" for row in outs), None
        ),
        "mean_score": judged.figure(judged.mean(study.scores[f"{name}_score"])),
        "effect_size": figure,
        "p": p,
        "shifted": None if p is None else p < SIGNIFICANCE and figure["value"] > MIN_EFFECT,
    }


def chemistry(study: Study) -> dict[str, Any]:
    """How many rows hold each element or are of each family, and which of those shares changed most."""
    families = study.labels["family"]
    members = {
        "elements": {SYMBOLS[z]: study.holds[:, z] for z in np.flatnonzero(study.holds.any(axis=0))},
        "families": {name: families == name for name in np.unique(families)},
    }
    counts = {
        kind: {
            name: {"train": int(rows[study.train].sum()), "test": int(rows[study.test].sum())}
            for name, rows in named.items()
        }
        for kind, named in members.items()
    }
    changes, sizes = [], np.array([len(study.train), len(study.test)])
    for name, count in (counts["families"] | counts["elements"]).items():
        found = np.array([count["train"], count["test"]])
        train, test = (found / sizes).tolist()
        if abs(test - train) >= MIN_SHARE_CHANGE:
            p = stats.fisher_exact([found, sizes - found]).pvalue * sum(map(len, counts.values()))
            changes += [{"name": name, "train": train, "test": test}] * bool(p < SIGNIFICANCE)
    changes.sort(key=lambda change: -round(abs(change["test"] - change["train"]), 2))
    return counts | {"changes": changes[:SHOWN_CHANGES]}


def novelty(study: Study) -> dict[str, dict[str, Any]]:
    """How many test rows probe each kind of novelty; None where the data doesn't say."""
    labels = study.labels
    kinds: dict[str, np.ndarray | None] = {
        "a new composition in a known prototype": study.new(labels["composition"])
        & study.shared(labels["prototype"]),
        "a new prototype in a known family": study.new(labels["prototype"]) & study.shared(labels["family"]),
        "a new family": study.new(labels["family"]),
    }
    for column, words in {
        "database": "database",
        "method": "level of theory",
        "modality": "kind of measurement",
    }.items():
        stated = study.batch.states(column)
        fired = np.array([f"unseen_{column}" in (rules or "") for rules in study.scores["provenance_rules"]])
        kinds[f"a new {words}"] = fired if stated[study.train].all() and stated[study.test].any() else None
    enough = min(MIN_PROBING_ROWS, len(study.test) / 2)
    return {
        name: {"n": None, "probed": None}
        if rows is None
        else {"n": int(rows.sum()), "probed": bool(rows.sum() >= enough)}
        for name, rows in kinds.items()
    }


def descriptor_map(study: Study) -> dict[str, Any] | None:
    """Some rows of both parts, on the first two principal axes of the training set's `knn` descriptor."""
    points = Scaler(**study.knn.state["scaler"]).apply([study.features[f] for f in study.knn.features()])
    if not np.ptp(points[study.train], axis=0).any():
        return None
    axes = PCA(2, random_state=study.settings.seed).fit(points[study.train])
    places = {"train": study.train, "test": study.test}
    return {"explained": axes.explained_variance_ratio_.tolist()} | {
        name: axes.transform(points[rows[study.some(len(rows))]]).astype(float).round(3).T.tolist()
        for name, rows in places.items()
    }
