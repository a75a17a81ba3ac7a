"""What `select` may choose from, and where each one lies in descriptor space."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import STANDARD, Collection
from ooddetect.comparison.forms import forms
from ooddetect.comparison.frames import frames_notice
from ooddetect.coverage.tolerances import profile_tolerances
from ooddetect.crystal.nearest import PointIndex, index_points
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.detectors.distance import Scaler
from ooddetect.detectors.knn import SIGMA_FLOORS, KnnDetector
from ooddetect.detectors.leaks.duplicate import DuplicateLeak
from ooddetect.features import Feature, Features
from ooddetect.features.bonding import geometry
from ooddetect.features.bulk import featurize
from ooddetect.features.cells import validity
from ooddetect.features.chemistry import composition, formula_key, magpie
from ooddetect.intake import PLACE, Progress, needing_geometry, usable_by_id
from ooddetect.keys import formula_keys
from ooddetect.profile.profile import Profile
from ooddetect.profile.stored import training_features


class Candidates:
    """Sorted by id, so that no choice depends on the input's order.

    `known` is the training set to extend. `workers` is None to compute features in this process.
    """

    def __init__(
        self,
        source: StructureBatch | Profile,
        known: Profile | None,
        tolerances: Tolerances | None,
        *,
        skip_errors: bool,
        workers: int | None,
        threads: int,
        progress: Progress | None = None,
    ) -> None:
        self.given = source.training if isinstance(source, Profile) else source
        self.from_profile = isinstance(source, Profile)
        self._known, self._workers, self._threads = known, workers, threads
        self.known_count = known.size if known else 0
        self._are_crystals = _has_crystals(source)
        self._by_geometry = self._are_crystals and (known is None or _has_crystals(known))

        guide = known or (source if isinstance(source, Profile) else None)
        self._tolerances = tolerances or (profile_tolerances(guide) if guide else None)
        knn = guide.detectors.get(KnnDetector.name) if guide and self._by_geometry else None
        self._knn = knn if isinstance(knn, KnnDetector) else None

        wanted: list[Feature[Any]] = [composition, *self._descriptors]
        wanted += [forms, validity] if self._are_crystals else []
        if isinstance(source, Profile):
            self._features, self.places = training_features(source, wanted, workers), np.arange(source.size)
        else:
            batch = usable_by_id(needing_geometry(source) if self._are_crystals else source, skip_errors)
            self._features = featurize(
                batch, wanted, skip_errors, workers=workers, threads=threads, progress=progress
            )
            self.places = self._features.batch.columns[PLACE]  # each one's row in the input

        self.notices: list[str] = []
        sound = self._features[validity].valid if self._are_crystals else np.ones(len(self.places), bool)
        new = sound & ~self._in_training(known) if known else sound
        self.eligible = np.flatnonzero(self._distinct(new))
        self.passed_over = {
            "with overlapping atoms or an impossible density": int(np.sum(~sound)),
            "already in training": int(np.sum(sound & ~new)),
            "duplicating another": int(new.sum()) - len(self.eligible),
        }

    @cached_property
    def points(self) -> np.ndarray:
        """In the units of the training set, or else of the candidates."""
        if self._knn:
            return self._knn.points(self._features)
        return self._scaler.apply([self._features[descriptor] for descriptor in self._descriptors])

    def gaps(self, rows: np.ndarray) -> np.ndarray | None:
        """Return each one's distance to the nearest training entry, or None without a training set."""
        if self._known is None:
            return None
        index = self._knn.index if self._knn else self._own_index
        points, threaded = self.points, Features(self.given, threads=self._threads)
        return threaded.in_parallel(lambda part: index.nearest(points[rows[part]], 1)[1][:, 0], len(rows))

    @property
    def _descriptors(self) -> Sequence[Feature[Any]]:
        if self._knn:
            return self._knn.features()
        return [magpie, geometry] if self._by_geometry else [magpie]

    @cached_property
    def _reference_blocks(self) -> list[np.ndarray]:
        known = self._known
        features = training_features(known, self._descriptors, self._workers) if known else self._features
        return [features[descriptor] for descriptor in self._descriptors]

    @cached_property
    def _scaler(self) -> Scaler:
        return Scaler.fit(self._reference_blocks, [SIGMA_FLOORS[f.name] for f in self._descriptors])

    @cached_property
    def _own_index(self) -> PointIndex:
        return PointIndex(index_points(self._scaler.apply(self._reference_blocks)))

    @cached_property
    def _compared(self) -> Collection:
        return Collection(self._features.batch, self._features[forms], self._threads)

    def _in_training(self, known: Profile) -> np.ndarray:
        """As `leak_duplicate` says. Where either side has bare formulas, an equal formula may be one."""
        if not self._by_geometry:
            theirs = training_features(known, [composition], self._workers)[composition]
            return np.isin(self._features[formula_key], formula_keys(theirs))
        if isinstance(detector := known.detectors.get(DuplicateLeak.name), DuplicateLeak):
            batch, their_forms = detector.training, detector.known.catalog.forms
        else:
            batch, their_forms = known.training, training_features(known, [forms], self._workers)[forms]
        pairs = self._compared.pairs_with(Collection(batch, their_forms, 1), self._tolerances or STANDARD)
        found = np.bincount(pairs.first, minlength=len(self.places)) > 0
        if self._tolerances is None and (frames := np.sum(found & self._compared.frames)):
            self.notices.append(
                f"{frames:,} frames of a simulation match a training entry at the standard tolerances. "
                "To choose among them too, ask for the preset `strict`."
            )
        return found

    def _distinct(self, among: np.ndarray) -> np.ndarray:
        if self._are_crystals:
            if (
                self._tolerances is None
                and not self.notices
                and (frames := np.sum(among & self._compared.frames))
            ):
                self.notices.append(frames_notice(int(frames)))
            return self._compared.kept(self._tolerances, among)
        rows, kept = np.flatnonzero(among), np.zeros(len(among), bool)
        kept[rows[np.unique(self._features[formula_key][rows], return_index=True)[1]]] = True
        return kept


def _has_crystals(source: StructureBatch | Profile) -> bool:
    """A bare formula among an input's crystals is an error. A profile that holds one knows only formulas."""
    if isinstance(source, Profile):
        return bool(source.training.has_geometry.all())
    return bool(source.has_geometry[source.ok].any())
