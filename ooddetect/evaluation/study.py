"""The parts of a split, with everything that the detectors and the matcher say of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa

from ooddetect import ragged, results
from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import STANDARD, Collection
from ooddetect.comparison.grouping import all_pairs
from ooddetect.crystal.components import components
from ooddetect.detectors.knn import KnnDetector
from ooddetect.detectors.leaks.duplicate import DuplicateLeak
from ooddetect.elements import TABLE_SIZE
from ooddetect.evaluation.inputs import checked
from ooddetect.evaluation.settings import Settings
from ooddetect.evaluation.statistics import Sample
from ooddetect.features.bonding import geometry
from ooddetect.features.bulk import featurize
from ooddetect.features.cells import lasting_symmetry, symmetry
from ooddetect.features.chemistry import composition, magpie
from ooddetect.intake import usable
from ooddetect.profile.building import Choices, build
from ooddetect.profile.training_set import Incoming, Run
from ooddetect.splits import labels
from ooddetect.splits.folds import PARTS

FOUR_DIMENSIONS = ("composition", "structure", "scale", "condition")
FRAME_CLAIMS = ("block", "only-condition")  # These compare frames of one cell on purpose.
LABELS = {
    "composition": labels.formula,
    "chemical-system": labels.chemical_system,
    "family": labels.family,
    "prototype": labels.prototype,
    "space-group": labels.space_group,
    "point-group": labels.point_group,
    "crystal-system": labels.crystal_system,
}
SHOWN_POINTS = 2000


class Study:
    """`batch` holds all parts, and `train`, `val` and `test` are its rows. `scores` are the test rows'."""

    def __init__(self, given: Mapping[str, StructureBatch], settings: Settings, workers: int | None) -> None:
        self.settings, skip = settings, settings.skip_errors
        parts = {name: checked(batch, name, settings) for name, batch in given.items()}
        choices = Choices(preset=settings.preset, config=settings.config)
        self.profile = build(Incoming([parts["train"]]), choices, Run(workers, skip))
        parts["train"], self.knn = self.profile.training, cast(KnnDetector, self.profile.detectors["knn"])
        for name in [name for name in ("val", "test") if name in parts]:  # The test set's table is kept.
            table = pa.concat_tables(self.profile.score_batches([parts[name]], workers=workers))
            errors = {row: text for row, text in enumerate(table["error"].to_pylist()) if text}
            parts[name], table = (
                usable(parts[name].with_errors(errors), skip),
                table.filter(table["error"].is_null()),
            )
        self.left_out = {name: len(given[name]) - len(part) for name, part in parts.items()}
        self.scores = {name: table[name].to_numpy() for name in table.schema.names}
        self.dimensions = results.dimensions(table.schema)

        self.batch = StructureBatch.concatenate(
            [_without_vectors(parts[name]) for name in PARTS if name in parts]
        )
        self.part = np.repeat(list(PARTS), [len(parts.get(name, ())) for name in PARTS])
        self.train, self.val, self.test = (np.flatnonzero(self.part == name) for name in PARTS)
        self.features = featurize(
            self.batch, [composition, magpie, geometry, symmetry, lasting_symmetry], False
        )
        self.labels = {name: label(self.features) for name, label in LABELS.items()}
        self.target = self.batch.quantity(settings.target or "")
        self.binary = set(self.target[~np.isnan(self.target)].tolist()) == {0, 1}
        self.train_has_target = not np.isnan(self.target[self.train]).any()
        self.runs = np.array(self.batch.labels(settings.group), object) if settings.group else None
        self._threads = workers or 1
        self._tolerances = cast(DuplicateLeak, self.profile.detectors[DuplicateLeak.name]).tolerances
        self._match()

    def _match(self) -> None:
        """Find the duplicate groups as `dedup` does, and each matching pair, closest first."""
        tolerances, threads = self._tolerances, self._threads
        whole = Collection.of(self.batch, False, threads)
        listings, groups = whole.relation(None if tolerances == STANDARD else tolerances)
        pairs, order = all_pairs(listings, groups, threads), np.argsort(whole.places)
        self.duplicate_groups, self.frames = groups[order], whole.frames[order]
        ends = np.sort(whole.places[np.stack([pairs.first, pairs.second])], axis=0)
        self._earlier, self._later = ends[:, np.argsort(pairs.distances, kind="stable")]

    def matches(self, part: str, earlier_part: str) -> np.ndarray:
        """For each row of a part, its closest duplicate among the earlier rows of a part, or -1."""
        wanted = (self.part[self._later] == part) & (self.part[self._earlier] == earlier_part)
        rows, firsts = np.unique(self._later[wanted], return_index=True)
        found = np.full(len(self.batch), -1)
        found[rows] = self._earlier[wanted][firsts]
        return found[self.part == part]

    def duplicates(self, part: str, earlier_part: str) -> np.ndarray:
        """Which rows of a part are duplicates of an earlier part's, by the same criterion as `leaked`."""
        if self.settings.claim in FRAME_CLAIMS or not self.frames.any():
            return self.matches(part, earlier_part) >= 0
        ours, theirs = (
            Collection.of(self.batch[self.part == name], False, self._threads)
            for name in (part, earlier_part)
        )
        return np.isin(
            np.arange(len(ours.batch)), ours.places[ours.pairs_with(theirs, self._tolerances).first]
        )

    @cached_property
    def leaked(self) -> np.ndarray:
        """Which test rows are duplicates of training rows."""
        if self.settings.claim in FRAME_CLAIMS:
            return self.duplicates("test", "train")
        return self.scores["leak_duplicate"].astype(bool)

    def shared(self, values: np.ndarray) -> np.ndarray:
        """Which test rows have a value that some training row has. An empty one is unknown."""
        known = set(values[self.train]) - {""}
        return np.array([value in known for value in values[self.test]], bool)

    def new(self, values: np.ndarray) -> np.ndarray:
        return ~self.shared(values) & (values[self.test] != "")

    def has_status(self, dimension: str, *statuses: str) -> np.ndarray:
        return np.isin(self.scores[f"{dimension}_status"], statuses)

    def elsewhere(self, dimension: str, *statuses: str) -> np.ndarray:
        """Which test rows have such a status in another of the four dimensions."""
        return np.any([self.has_status(d, *statuses) for d in FOUR_DIMENSIONS if d != dimension], axis=0)

    def groups(self, *also: np.ndarray) -> np.ndarray:
        """Rows that are not independent: duplicates, frames of a run, and those equal in one of `also`."""
        keys = [self.duplicate_groups, *also, *([] if self.runs is None else [self.runs])]
        uniques = (np.unique(key, return_index=True, return_inverse=True) for key in keys)
        leaders = np.concatenate([firsts[slots] for _, firsts, slots in uniques])
        return components(len(self.batch), np.tile(np.arange(len(self.batch)), len(keys)), leaders)

    @cached_property
    def sample(self) -> Sample:
        """The test rows."""
        return Sample(self.groups()[self.test], self.settings.seed)

    @cached_property
    def holds(self) -> np.ndarray:
        """Whether each row holds each element."""
        own, holds = self.features[composition], np.zeros((len(self.batch), TABLE_SIZE), bool)
        holds[ragged.owners(own.offsets), own.numbers] = True
        return holds

    def some(self, count: int, limit: int = SHOWN_POINTS) -> np.ndarray:
        """At most `limit` of so many rows, always the same ones."""
        return np.sort(np.random.default_rng(self.settings.seed).permutation(count)[:limit])


def _without_vectors(batch: StructureBatch) -> StructureBatch:
    """A per-atom list passes for a vector in a part of equal cells, and has another length in the next."""
    return replace(batch, columns={name: c for name, c in batch.columns.items() if c.ndim == 1})
