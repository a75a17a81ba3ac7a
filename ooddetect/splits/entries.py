"""The usable entries of a data set: their features, their duplicate groups and their columns."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import Collection
from ooddetect.comparison.frames import find_frames
from ooddetect.crystal.matching import TIGHT_SITE_TOLERANCE
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.features import Feature
from ooddetect.features.bulk import featurize
from ooddetect.features.chemistry import composition
from ooddetect.intake import Progress, id_order, needing_geometry, usable
from ooddetect.keys import formula_keys
from ooddetect.splits.plan import SplitError
from ooddetect.workers import all_cores
from ooddetect.workers.execution import pool_size

_PLACE = "\0row"  # a column that no file can have
MANY_FRAMES = 500
FRAMES_ADVICE = (
    "The standard tolerances take a solid's frames for one crystal, which no split may part. "
    "To treat them as distinct, ask for the preset `strict`."
)

log = logging.getLogger(__name__)


def only_formulas(batch: StructureBatch) -> bool:
    return bool(batch.ok.any()) and not batch.has_geometry[batch.ok].any()


def require_column(batch: StructureBatch, name: str) -> None:
    if name not in batch.columns or batch.columns[name].ndim > 1 or not batch.states(name).any():
        known = [n for n, values in batch.columns.items() if values.ndim == 1 and n not in (name, _PLACE)]
        raise SplitError(
            f"No entry has a value in the column {name!r}. The input has: {', '.join(known) or 'no others'}. "
            "Name one of those, or add it with --join."
        )


class Entries:
    """Sorted by id, so that no split depends on the input's order."""

    def __init__(
        self,
        batch: StructureBatch,
        wanted: Sequence[Feature[Any]],
        tolerances: Tolerances,
        skip_errors: bool,
        workers: int | None,
        progress: Progress | None,
    ) -> None:
        self.only_formulas, self.tolerances = only_formulas(batch), tolerances
        self.threads = workers or all_cores()
        batch = batch.with_columns({_PLACE: np.arange(len(batch))})
        batch = usable(batch if self.only_formulas else needing_geometry(batch), skip_errors)
        self.features = featurize(
            batch[id_order(batch)],
            [composition, *wanted],
            skip_errors,
            workers=pool_size(workers, len(batch)),
            progress=progress,
        )
        self.batch = self.features.batch
        self.places = self.batch.columns[_PLACE]  # each one's row in the input

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def are_frames(self) -> bool:
        return not self.only_formulas and bool(find_frames(self.batch).all())

    @property
    def advice(self) -> str:
        """What to do about frames that count as duplicates."""
        return FRAMES_ADVICE if self.tolerances.site >= TIGHT_SITE_TOLERANCE and self.are_frames else ""

    @cached_property
    def groups(self) -> np.ndarray:
        """Each one's duplicate group, numbered from 0. Bare formulas are duplicates where they are equal."""
        if self.only_formulas:
            keys = formula_keys(self.features[composition])
        else:
            if self.advice and len(self) > MANY_FRAMES:
                log.warning("Comparing %s frames can take minutes. The preset `strict` is quick.", len(self))
            found = Collection.of(self.batch, False, self.threads)
            keys = found.groups(self.tolerances)[np.argsort(found.places)]
        return np.unique(keys, return_inverse=True)[1]

    def unleaked(self, held: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Return the held rows whose group has no member among the kept ones."""
        return held[~np.isin(self.groups[held], self.groups[kept])]
