"""From a stream of batches to a training set that is sorted by id, with its features.

Structures are featurized as they are read. Both go onto piles, which are put in order at the end.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ooddetect import records
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.detectors.leaks.duplicate import SOURCE_COLUMN
from ooddetect.features import Feature, Features
from ooddetect.features.bulk import computed, featurize
from ooddetect.intake import Progress, first_copies, id_order, needing_geometry, require_usable
from ooddetect.io.reading import with_plain_text
from ooddetect.piles import PART_ROWS, PART_SITES, BatchPile, by_parts, piled
from ooddetect.profile.fitting import features_of


class Run(NamedTuple):
    """How a fit is carried out, which doesn't change the profile of sound input."""

    workers: int | None = None  # supervised ones; with None, the work stays in this process
    skip_errors: bool = False
    progress: Progress | None = None


class Incoming:
    """Batches to go through once. `head` holds those that have been read ahead: at least the first."""

    def __init__(self, batches: Iterable[StructureBatch]) -> None:
        self._rest = iter(batches)
        self.head = next(self._rest)

    def read_ahead(self, count: float = math.inf) -> None:
        """Make `head` at least so many structures, or all that there are."""
        pile = BatchPile(self.head)
        while pile.length < count and (batch := next(self._rest, None)) is not None:
            pile.add(batch)
        self.head = with_plain_text(pile.whole())

    def __iter__(self) -> Iterator[StructureBatch]:
        yield from self.head.chunks(PART_ROWS, PART_SITES)
        yield from self._rest


def training_set(incoming: Incoming, detectors: Sequence[Detector], run: Run) -> Features:
    """Return the entries that the detectors can use, with their features."""
    wanted, structures = features_of(detectors), BatchPile(_prepared(incoming.head[:0], detectors))

    def to_featurize() -> Iterator[StructureBatch]:
        sound = True  # Once an error is sure to stop the fit, the rest is read only to count them all.
        for batch in incoming:
            structures.add(prepared := _prepared(batch, detectors))
            if sound := sound and (run.skip_errors or bool(prepared.ok.all())):
                yield structures.with_all_columns(prepared)

    errors, values = computed(to_featurize(), wanted, run.workers, run.progress)
    batch = structures.whole()
    batch.errors[: len(errors)] = errors
    order = id_order(batch)
    require_usable(batch, run.skip_errors, order)
    return _in_order(batch, order[batch.ok[order]], wanted, values, run)


def merged(old: Features, new: Features, wanted: Sequence[Feature[Any]], run: Run) -> Features:
    batch = piled([old.batch, new.batch])
    return _in_order(batch, id_order(batch), wanted, {f.name: piled([old[f], new[f]]) for f in wanted}, run)


def _prepared(batch: StructureBatch, detectors: Sequence[Detector]) -> StructureBatch:
    columns = {name: column for name, column in batch.columns.items() if name != SOURCE_COLUMN}
    batch = replace(batch, columns=columns)
    return needing_geometry(batch) if any(detector.needs_geometry for detector in detectors) else batch


def _in_order(
    batch: StructureBatch, order: np.ndarray, wanted: Sequence[Feature[Any]], values: dict[str, Any], run: Run
) -> Features:
    """Return these rows without repeats. `values` are of the rows without errors, and are used up."""
    batch = with_plain_text(batch)
    order = first_copies(batch, order)
    if np.array_equal(order, np.arange(len(batch))):
        return Features(batch, values, run.workers or 1)
    rows, count, known = np.cumsum(batch.ok)[order] - 1, int(batch.ok.sum()), {}
    for name in list(values):
        if records.has_rows(value := values.pop(name), count):
            known[name] = by_parts(partial(records.take, value), rows)
    batch = by_parts(batch.__getitem__, order)
    # One with a row for each site, say, doesn't tell whose rows they are.
    if rest := [feature for feature in wanted if feature.name not in known]:
        again = featurize(batch, rest, False, workers=run.workers)
        known |= {feature.name: again[feature] for feature in rest}
    return Features(batch, known, run.workers or 1)
