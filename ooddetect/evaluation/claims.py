"""Whether a split is of the kind that a claim needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ooddetect.errors import InputError
from ooddetect.evaluation.checks import Check, check, share
from ooddetect.evaluation.inputs import as_numbers
from ooddetect.evaluation.settings import CLAIMS
from ooddetect.evaluation.study import LABELS, Study

NEXT_FRAME = 1.5  # in a run's smallest steps


def claim_check(study: Study, figures: Mapping[str, Any]) -> Check:
    claim = study.settings.claim
    if claim is None:
        return check("not checked", "No claim was declared. Name it with --claim.")
    found, leaks = _held_out(study, claim, figures), figures["leakage"]
    # No claim survives duplicates, nor one about new runs a shared run.
    faults = [leaks[name]["evidence"] for name in ("duplicates", "runs") if leaks[name]["status"] == "failed"]
    evidence = " ".join(filter(None, [f"The claim is {CLAIMS[claim]}.", found["evidence"], *faults]))
    return check("failed" if faults else found["status"], evidence)


def _held_out(study: Study, claim: str, figures: Mapping[str, Any]) -> Check:
    if claim in ("random", "stratified"):
        return check("passed", "" if study.leaked.any() else "No test row is a duplicate of a training row.")
    if claim in LABELS:
        return _disjoint(study, study.labels[claim], claim.replace("-", " "))
    if claim == "joint":
        known = study.shared(study.labels["composition"]) | study.shared(study.labels["prototype"])
        if not known.any() and (study.labels["prototype"][study.test] == "").all():
            return check("not checked", "No test row has a known prototype.")
        return _none_of(known, "share their formula or their prototype with training")
    if claim == "element":
        return _none_of(
            study.scores["composition_novel_elements"] == 0, "hold only elements of the training set"
        )
    if claim == "cluster":
        shift = figures["shift"]["knn"]
        evidence = f"Test rows lie farther from training than its own entries do by δ = {shift['effect_size']['value']:.2f}"
        return check("passed" if shift["shifted"] else "failed", f"{evidence} (p = {shift['p']:.2g}).")
    if claim.startswith("only-"):
        name = claim.removeprefix("only-")
        own, other = study.has_status(name, "out"), study.elsewhere(name, "out")
        evidence = f"{share(own)} are out in {name}, and {other.sum():,} in another dimension."
        # The rest may be an in-distribution control, but a few stray rows are no test of a shift.
        return check("passed" if own.mean() >= 0.2 and not other.any() else "failed", evidence)
    column = study.settings.column
    if claim == "block" and study.runs is not None and not study.shared(study.runs).any():
        return check("passed", "The test rows come from runs of their own.")
    if column is None or (claim == "block" and study.runs is None):
        needs = {"time": "dates", "column": "sources", "block": "frame numbers"}[claim]
        return check(
            "not checked",
            f"Name the column of {needs} with --column{', and of runs with --group' * (claim == 'block')}.",
        )
    if claim == "column":
        return _disjoint(study, np.array(study.batch.labels(column), object), column)
    times = _times(study, column)
    if claim == "time":
        return _none_of(
            times[study.test] <= times[study.train].max(), f"are no later than the last training {column}"
        )
    return _none_of(_next_to_training(study, times), "are next to a training frame of their run")


def _none_of(rows: np.ndarray, fault: str) -> Check:
    return check("failed" if rows.any() else "passed", f"{share(rows)} {fault}.")


def _disjoint(study: Study, labels: np.ndarray, words: str) -> Check:
    unknown = labels[study.test] == ""
    if unknown.all():
        return check("not checked", f"No test row has a known {words}.")
    return _none_of(
        study.shared(labels),
        f"share their {words} with training" + f"; for {unknown.sum():,} it is unknown" * bool(unknown.any()),
    )


def _times(study: Study, column: str) -> np.ndarray:
    times = as_numbers(study.batch.columns[column])
    if np.isnan(times).any():
        dates = pd.to_datetime(study.batch.labels(column), format="ISO8601", errors="coerce", utc=True)
        for row in np.flatnonzero(dates.isna()):
            raise InputError(
                f"{study.batch.ids[row]}: its {column} is {study.batch.labels(column)[row]!r}. "
                "Give numbers, or dates such as 2021-03-31."
            )
        times = (dates - dates.min()).total_seconds().to_numpy()
    return times


def _next_to_training(study: Study, times: np.ndarray) -> np.ndarray:
    frames = pd.DataFrame({"run": study.runs, "time": times}).sort_values("time")
    known = frames["time"].where(study.part[frames.index] == "train").groupby(frames["run"])
    gaps = np.fmin(frames["time"] - known.ffill(), known.bfill() - frames["time"])
    steps = frames.groupby("run")["time"].diff()
    smallest = steps.where(steps > 0).groupby(frames["run"]).transform("min").fillna(0)
    return (gaps <= NEXT_FRAME * smallest).sort_index().to_numpy()[study.test]
