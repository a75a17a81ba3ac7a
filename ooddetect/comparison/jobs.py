"""`leakage` and `dedup`: matching without a profile."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import STANDARD, STRICT, Collection
from ooddetect.comparison.frames import frames_notice
from ooddetect.comparison.grouping import all_pairs, representatives_of
from ooddetect.crystal.tolerances import Tolerances, asked_tolerances
from ooddetect.io import read
from ooddetect.results import arrow_table, to_frame
from ooddetect.workers import all_cores

if TYPE_CHECKING:
    import pandas as pd

LADDER = {
    "standard": STANDARD,
    "half": STANDARD.tightened(0.5),
    "quarter": STANDARD.tightened(0.25),
    "strict": STRICT,
}
# Warm frames of a large cell take milliseconds a pair at loose tolerances, and are left out of the ladder.
MAX_LADDER_FRAME_SITES = 32


def leakage(
    train: Any,
    test: Any,
    *,
    preset: str | None = None,
    workers: int | None = None,
    skip_errors: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Return every pair of a test and a training structure that are the same crystal.

    `preset` is "standard" or "strict". Further keywords are tolerances (`length`, `angle`, `site`,
    `rescale`, `primitive`, `occupancy`), or go to `ooddetect.read`.
    """
    tolerances = asked_tolerances(preset, options) or STANDARD
    known, tested = (
        Collection.of(read(source, **options), skip_errors, workers or all_cores())
        for source in (train, test)
    )
    return to_frame(leakage_table(known, tested, tolerances))


def dedup(
    structures: Any,
    *,
    preset: str | None = None,
    workers: int | None = None,
    skip_errors: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Return each structure's `group`, its `representative`, and whether it is `kept`.

    The options are those of `leakage`. With no preset or tolerance, frames of one cell match only strictly.
    """
    return to_frame(_deduplication(structures, preset, workers, skip_errors, options).table())


def duplicate_pairs(
    structures: Any,
    *,
    preset: str | None = None,
    workers: int | None = None,
    skip_errors: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Return every pair that `dedup` takes for the same crystal."""
    return to_frame(_deduplication(structures, preset, workers, skip_errors, options).pairs())


def leakage_table(train: Collection, test: Collection, tolerances: Tolerances) -> pa.Table:
    """In the test set's order, and closest first."""
    pairs = test.pairs_with(train, tolerances)
    pairs = pairs.take(np.argsort(test.places[pairs.first], kind="stable"))
    ids = {"test_id": test.batch.ids[pairs.first], "train_id": train.batch.ids[pairs.second]}
    return arrow_table(ids | {"distance": pairs.distances, "volume_ratio": pairs.volume_ratios})


class Deduplication:
    def __init__(
        self, batch: StructureBatch, tolerances: Tolerances | None, skip_errors: bool, threads: int
    ) -> None:
        self.collection = Collection.of(batch, skip_errors, threads)
        self._listings, self.groups = self.collection.relation(tolerances)
        self._tolerances = tolerances or (None if self.collection.frames.any() else STANDARD)
        self.spared_frames = 0 if tolerances else int(self.collection.frames.sum())

    @cached_property
    def representatives(self) -> np.ndarray:
        return representatives_of(self._listings, self.groups)

    @property
    def kept(self) -> np.ndarray:
        return self.representatives == np.arange(len(self.groups))

    @property
    def notice(self) -> str | None:
        return frames_notice(self.spared_frames) if self.spared_frames else None

    def ladder(self) -> tuple[int, dict[str, int]]:
        """Return how many structures were compared, and their groups at ever tighter tolerances."""
        found = self.collection
        compared = ~found.frames | (found.primitive_sizes <= MAX_LADDER_FRAME_SITES)
        groups, counts = np.zeros(len(compared), np.int64), {}
        for name, tolerances in LADDER.items():
            known = tolerances == self._tolerances and compared.all()
            groups = self.groups if known else found.groups(tolerances, np.where(compared, groups, -1))
            counts[name] = len(np.unique(groups[compared]))
        return int(compared.sum()), counts

    def table(self) -> pa.Table:
        """In input order."""
        ids, order = self.collection.batch.ids, np.argsort(self.collection.places)
        numbers = np.unique(self.groups, return_inverse=True)[1]
        columns = {
            "id": ids,
            "group": numbers,
            "representative": ids[self.representatives],
            "kept": self.kept,
        }
        return arrow_table({name: values[order] for name, values in columns.items()})

    def pairs(self) -> pa.Table:
        pairs, ids = (
            all_pairs(self._listings, self.groups, self.collection.threads),
            self.collection.batch.ids,
        )
        return arrow_table({"a": ids[pairs.first], "b": ids[pairs.second], "distance": pairs.distances})


def _deduplication(
    structures: Any, preset: str | None, workers: int | None, skip_errors: bool, options: dict[str, Any]
) -> Deduplication:
    tolerances = asked_tolerances(preset, options)
    found = Deduplication(read(structures, **options), tolerances, skip_errors, workers or all_cores())
    if found.notice:
        warnings.warn(found.notice, stacklevel=3)
    return found
