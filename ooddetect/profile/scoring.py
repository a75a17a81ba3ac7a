"""The one scoring path: a batch and fitted detectors in, the result table out."""

from collections.abc import Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector, Scores
from ooddetect.detectors.rules import judge
from ooddetect.errors import PluginError
from ooddetect.features import Feature, Features
from ooddetect.features.cells import validity
from ooddetect.features.isolation import described, isolated
from ooddetect.profile.table import Layout, Table
from ooddetect.results import VERDICT_COLUMNS

Columns = dict[str, Any]
FAULTS = "faults"  # among a detector's columns: why it failed on each row, or None
ALL_IN = "no rule fired"
BARE_FORMULA = "only a formula was given"


class Layer(Detector):
    """A stage on top of a profile's detectors, such as a calibration. Unlike them, it may read results.

    Its `training` is its own data. It is fitted again whenever a detector below it is.
    """

    by_default = False
    below: Mapping[str, Detector]


def results_of(detector: Detector) -> Feature[Columns]:
    """A detector's columns, as a feature, so that a layer gets them without scoring again."""
    return Feature(f"{detector.name}.results", partial(detector_columns, detector))


def score_batch(layout: Layout, batch: StructureBatch) -> pa.Table:
    table, views = Table(layout, batch), Views(batch)
    for rows, result in views.run(itemgetter(validity), batch.ok & batch.has_geometry):
        if isinstance(result, Exception):
            table.fail(rows, described(result))
        else:
            table.fill(rows, {"valid": result.valid})
    for detector in layout.detectors:
        asked, skipped = asked_about(detector, batch)
        if detector.rules:
            table.fill(
                slice(None), {f"{detector.name}_status": "unknown", f"{detector.name}_reason": skipped}
            )
        for rows, result in views.run(itemgetter(results_of(detector)), asked):
            if isinstance(result, Exception):
                result = {
                    FAULTS: [described(result)],
                    f"{detector.name}_reason": f"it failed: {described(result)}",
                }
            table.fill(rows, result)
            for row, fault in zip(rows, result.get(FAULTS, ()), strict=False):
                if fault:
                    table.fail([row], fault, detector.name)
    return table.finish()


def asked_about(detector: Detector, batch: StructureBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return which structures a detector is asked about and, for others that were read, why not."""
    asked, reasons = batch.ok, np.empty(len(batch), object)
    needs = [(batch.has_geometry, BARE_FORMULA)] * detector.needs_geometry
    for met, reason in needs + [
        (batch.states(name), f"it has no {name!r} column") for name in detector.inputs()
    ]:
        reasons[asked & ~met], asked = reason, asked & met
    return asked, reasons


def detector_columns(detector: Detector, features: Features) -> Columns:
    scores, count = detector.score(features), len(features)
    if not isinstance(scores, Scores):
        raise PluginError(f"its `score` returned {type(scores).__name__}, and must return ooddetect.Scores")
    for finding in scores.findings:
        if finding.rule not in detector.settings["rules"] or finding.margins.shape != (count,):
            raise PluginError(
                f"its finding {finding.rule!r} must be of a declared rule, "
                f"and has shape {finding.margins.shape} for {count} structures"
            )
    columns = {
        name: _checked(scores.columns[name], kind, count, name) for name, kind in detector.columns.items()
    }
    if not detector.rules:
        return columns
    shift, p = _checked(scores.shift, float, count, "shift"), _checked(scores.p, float, count, "p")
    statuses, margins, rules, reasons = judge(scores.findings, detector.severities, count)
    remarks = [""] * count if scores.remarks is None else list(scores.remarks)
    reasons = [f"{a}; {b}" if a and b else a or b or ALL_IN for a, b in zip(reasons, remarks, strict=True)]
    unknown = ~np.isfinite(shift) | np.isnan(p)
    if unknown.any():
        faults = np.full(count, None)
        for row in np.flatnonzero(unknown).tolist():
            faults[row] = None if remarks[row] else "it gave NaN"
            rules[row], reasons[row] = "", remarks[row] or "it failed: it gave NaN"
        statuses[unknown], columns[FAULTS] = "unknown", faults
        shift, margins, p = np.where(unknown, np.nan, [shift, margins, p])
    verdict = zip(VERDICT_COLUMNS, (statuses, shift, margins, p, rules, reasons), strict=True)
    return columns | {f"{detector.name}_{name}": values for name, values in verdict}


def _checked(values: Any, kind: type, count: int, name: str) -> np.ndarray:
    """Return floats with NaN, or objects with None, for what is unknown."""
    values = np.asanyarray(values, object if kind is str else np.float64)
    if values.shape != (count,):
        raise PluginError(f"its {name} has shape {values.shape} for {count} structures")
    if kind is str:
        return np.array([None if value is None else str(value) for value in values.tolist()], object)
    return values if type(values) is np.ndarray else np.ma.filled(values, np.nan)


class Views:
    """The features of each subset of a batch that some detector needs, so that those detectors share them."""

    def __init__(self, batch: StructureBatch) -> None:
        self._batch, self._features = batch, dict[bytes, Features]()

    def run(self, work: Any, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        rows, key = np.flatnonzero(wanted), wanted.tobytes()
        if len(rows):
            if key not in self._features:
                self._features[key] = Features(self._batch if wanted.all() else self._batch[rows])
            yield from isolated(work, self._features[key], rows)
