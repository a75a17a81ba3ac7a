"""The funnel for generated structures: how many are valid, then unique, then novel, then in distribution."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import STANDARD, Collection
from ooddetect.comparison.grouping import representatives_of
from ooddetect.errors import InputError
from ooddetect.io import read
from ooddetect.results import arrow_table, dimensions, to_frame
from ooddetect.workers import all_cores

if TYPE_CHECKING:
    import pandas as pd

KNOWN_BY = ("leak_duplicate", "leak_ordering", "leak_without_hydrogen")


def triage(
    candidates: Any, scores: "pd.DataFrame", *, by: str | None = None, **reading: Any
) -> "pd.DataFrame":
    """Count the candidates that pass each test and all before it, for each value of the column `by`."""
    return to_frame(triage_table(read(candidates, **reading), pa.Table.from_pandas(scores), by, all_cores()))


def triage_table(batch: StructureBatch, scores: pa.Table, by: str | None, threads: int) -> pa.Table:
    """A candidate is unique if it represents its duplicates among those with the same value of `by`."""
    if scores["id"].to_pylist() != batch.ids.tolist():
        raise InputError(
            "The scores are not those of these candidates. Give both whole, and in the same order."
        )
    scored = scores.filter(scores["valid"].is_valid()).filter(pc.field("error").is_null())
    if not dimensions(scores.schema) or scored["leak_duplicate"].null_count:
        raise InputError(
            "Triage needs leak_duplicate and at least one dimension. Score with those detectors."
        )
    if by and by not in batch.columns:
        raise InputError(f"The input has no column {by!r}. It has: {', '.join(batch.columns) or 'none'}.")
    labels, classes = np.unique(batch.labels(by) if by else ["all"] * len(batch), return_inverse=True)

    def where(column: str, value: object) -> np.ndarray:
        return np.array([cell == value for cell in scores[column].to_pylist()], bool)

    valid = where("valid", True) & where("error", None)
    unique = np.zeros(len(batch), bool)
    if valid.any():
        found, rows = Collection.of(batch[valid], False, threads), np.flatnonzero(valid)
        rows = rows[found.places]
        groups = np.unique(found.groups(STANDARD) * len(labels) + classes[rows], return_inverse=True)[1]
        unique[rows] = representatives_of([found.listing(STANDARD)], groups) == np.arange(len(rows))
    novel = unique & ~np.any([where(flag, True) for flag in KNOWN_BY if flag in scores.schema.names], axis=0)
    out = np.any([where(f"{name}_status", "out") for name in dimensions(scores.schema)], axis=0)
    stages = {
        "rows": np.ones(len(batch), bool),
        "valid": valid,
        "unique": unique,
        "novel": novel,
        "in_distribution": novel & ~out,
    }
    counts = {name: np.bincount(classes[passed], minlength=len(labels)) for name, passed in stages.items()}
    return arrow_table({by or "set": labels.astype(object)} | counts)
