"""The one scoring path: a batch and fitted detectors in, the result table out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.composition import formulas
from ooddetect.detectors.base import Detector
from ooddetect.detectors.rules import judge
from ooddetect.errors import PluginError
from ooddetect.features import Feature, Features
from ooddetect.features.cells import validity
from ooddetect.features.isolation import isolated
from ooddetect.results import COLUMN_TYPES, ENTRY_COLUMNS, LEAK_FLAGS, VERDICT_COLUMNS, arrow_array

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


def columns_of(detector: Detector) -> dict[str, type]:
    verdict = (
        {f"{detector.name}_{name}": kind for name, kind in VERDICT_COLUMNS.items()} if detector.rules else {}
    )
    return verdict | dict(detector.columns)


def schema_of(detectors: Sequence[Detector]) -> pa.Schema:
    columns: dict[str, type] = dict(ENTRY_COLUMNS)
    for detector in detectors:
        for name, kind in columns_of(detector).items():
            if name in columns or kind not in COLUMN_TYPES:
                raise PluginError(
                    f"The column {name!r} of {detector.name} is taken, or is not str, float, int or bool. Change it."
                )
            columns[name] = kind
    # A flag that wasn't checked is there all the same, and null.
    return pa.schema(
        [(name, COLUMN_TYPES[kind]) for name, kind in (columns | dict.fromkeys(LEAK_FLAGS, bool)).items()]
    )


def score_batch(detectors: Sequence[Detector], schema: pa.Schema, batch: StructureBatch) -> pa.Table:
    table = _Table(schema, batch)
    views = Views(batch)
    for rows, result in views.run(lambda features: features[validity].valid, batch.ok & batch.has_geometry):
        table.fail(rows, result) if isinstance(result, str) else table.fill(rows, {"valid": result})
    for detector in detectors:
        skipped = skip_reasons(detector, batch)
        if detector.rules:
            table.fill(
                slice(None), {f"{detector.name}_status": "unknown", f"{detector.name}_reason": skipped}
            )
        for rows, result in views.run(itemgetter(results_of(detector)), batch.ok & (skipped == None)):  # noqa: E711
            if isinstance(result, str):
                result = {
                    FAULTS: np.array([result], object),
                    f"{detector.name}_reason": f"it failed: {result}",
                }
            faults = result.get(FAULTS, ())
            table.fill(rows, result)
            for row, fault in zip(rows, faults, strict=False):
                if fault:
                    table.fail([row], fault, detector.name)
    return table.finish()


def skip_reasons(detector: Detector, batch: StructureBatch) -> np.ndarray:
    """Return why a detector isn't asked about each structure that was read, or None."""
    reasons = np.full(len(batch), None)
    for name in detector.inputs():
        reasons[batch.ok & ~batch.states(name)] = f"it has no {name!r} column"
    if detector.needs_geometry:
        reasons[batch.ok & ~batch.has_geometry] = BARE_FORMULA
    return reasons


def detector_columns(detector: Detector, features: Features) -> Columns:
    scores, count = detector.score(features), len(features)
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
    if np.shape(values) != (count,):
        raise PluginError(f"its {name} has shape {np.shape(values)} for {count} structures")
    if kind is str:
        return np.array(
            [None if value is None else str(value) for value in np.asanyarray(values, object).tolist()],
            object,
        )
    return np.ma.filled(np.asanyarray(values).astype(np.float64), np.nan)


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


class _Table:
    """Result columns while they are being filled: text as objects, and everything else as floats."""

    def __init__(self, schema: pa.Schema, batch: StructureBatch) -> None:
        self._schema, text = schema, COLUMN_TYPES[str]
        blanks = {True: np.full(len(batch), None), False: np.full(len(batch), np.nan)}
        self._columns = {
            name: blanks[kind == text].copy() for name, kind in zip(schema.names, schema.types, strict=True)
        }
        self.fill(slice(None), {"id": batch.ids, "formula": formulas(batch), "error": batch.errors})

    def fill(self, rows: np.ndarray | slice, columns: Mapping[str, Any]) -> None:
        for name, values in columns.items():
            if name in self._columns:
                self._columns[name][rows] = values

    def fail(self, rows: Sequence[int] | np.ndarray, message: str, detector: str = "") -> None:
        errors, text = self._columns["error"], f"{detector}: {message}" if detector else message
        for row in rows:
            if message not in (errors[row] or ""):
                errors[row] = f"{errors[row]}; {text}" if errors[row] else text

    def finish(self) -> pa.Table:
        arrays = [
            arrow_array(values, kind)
            for values, kind in zip(self._columns.values(), self._schema.types, strict=True)
        ]
        return pa.Table.from_arrays(arrays, schema=self._schema)
