"""A characterized training set."""

import copy
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ooddetect import results
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.detectors.leaks.duplicate import SOURCE_COLUMN, TRAINING
from ooddetect.detectors.leaks.matched import MatchingDetector
from ooddetect.errors import SettingsError
from ooddetect.intake import needing_geometry, sorted_by_id, usable
from ooddetect.io import read
from ooddetect.packing import Packed
from ooddetect.profile import describing, persistence, settings, storage
from ooddetect.profile.explaining import explain_batch
from ooddetect.profile.fitting import configured, fit_detectors, unfitted
from ooddetect.profile.panel import Panel
from ooddetect.profile.scoring import Layer, score_batch
from ooddetect.profile.settings import Selection
from ooddetect.profile.tasks import ScoringPool
from ooddetect.results.table import Table
from ooddetect.workers import InlinePool
from ooddetect.workers.execution import on_cluster, pool_size
from ooddetect.workers.pool import chunks_of

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def load(path: str | os.PathLike[str], detectors: Selection | None = None) -> "Profile":
    """Open a saved profile: whole, or only some detectors. Give the class of one that no plugin offers."""
    return Profile.open(storage.ProfileFile(Path(path)), detectors)


class Profile:
    """Make one with `ooddetect.fit` or `ooddetect.load`. It never changes: each `with_…` returns another."""

    def __init__(
        self,
        training: StructureBatch,
        detectors: Sequence[Detector],
        about: Mapping[str, Any],
        features: Mapping[str, Any] | storage.ProfileFile,
    ) -> None:
        self.training = training  # sorted by id
        self.detectors = {detector.name: detector for detector in _stacked(detectors)}
        self.about = about
        self._features = features
        self._file: storage.ProfileFile | None = None  # if that holds exactly this profile
        self._panels = {tuple(self.detectors): Panel(list(self.detectors.values()))}

    @classmethod
    def open(cls, file: storage.ProfileFile, selection: Selection | None = None) -> "Profile":
        training = StructureBatch(**file.section("training"))
        detectors, stale = persistence.restore_detectors(file, training, selection)
        for detector in stale:
            log.warning(
                "Refitting %s, which has changed since %s was saved. `ooddetect refit` saves that.",
                detector.name,
                file.path,
            )
            if not isinstance(detector, Layer):
                fit_detectors([detector], detector.training, None)
        profile = cls(training, detectors, file.section("about"), file)
        if stale:
            profile = profile.with_layers_of(profile)
        profile.digest, profile._file = file.digest, None if stale else file
        return profile

    def __repr__(self) -> str:
        return f"<Profile of {self.size:,} structures: {', '.join(self.detectors)}>"

    @property
    def size(self) -> int:
        return len(self.training)

    @cached_property
    def digest(self) -> str:
        """A hash of everything that the profile holds."""
        return self._packed().digest

    @cached_property
    def stored_features(self) -> Mapping[str, Any]:
        """The training set's features and their versions, by name, which an update starts from."""
        return (
            self._features.section("features")
            if isinstance(self._features, storage.ProfileFile)
            else self._features
        )

    def score(
        self,
        candidates: Any,
        *,
        detectors: Selection | None = None,
        workers: int | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """Return one row for each structure, in input order.

        `workers=1` stays in this process; by default, large inputs use all cores. Further keywords go to
        `ooddetect.read`.
        """
        batch = read(candidates, **reading)
        if (size := pool_size(workers, len(batch))) or on_cluster():
            return results.to_frame(pa.concat_tables(self.score_batches([batch], detectors, size)))
        names = self._names(detectors)
        return Table.concatenate([self.table(chunk, names) for chunk in chunks_of([batch])]).to_frame()

    def score_batches(
        self,
        batches: Iterable[StructureBatch],
        detectors: Selection | None = None,
        workers: int | None = None,
    ) -> Iterator[pa.Table]:
        """Yield results as they come: from so many supervised workers or, with None, from this process."""
        with self._pool(workers) as pool:
            yield from pool.map(batches, self._names(detectors))

    def explain(
        self, structures: Any, *, detectors: Selection | None = None, **reading: Any
    ) -> list[dict[str, Any]]:
        """Return, for each structure, every rule's value and limit, and the nearest entries."""
        parts = InlinePool(lambda: self.run).map([read(structures, **reading)], detectors, True)
        return [explanation for part in parts for explanation in part]

    def run(self, batch: StructureBatch, detectors: Selection | None = None, explain: bool = False) -> Any:
        """Score or explain one chunk, here and now."""
        if explain:
            return explain_batch(self.panel(detectors), batch)
        return self.table(batch, detectors).to_arrow()

    def table(self, batch: StructureBatch, detectors: Selection | None = None) -> Table:
        """Score one chunk, and leave the results in NumPy."""
        return score_batch(self.panel(detectors), batch)

    def panel(self, detectors: Selection | None = None) -> Panel:
        if (names := self._names(detectors)) not in self._panels:
            self._panels[names] = Panel([self.detectors[name] for name in names])
        return self._panels[names]

    def schema(self, detectors: Selection | None = None) -> pa.Schema:
        """The result's columns."""
        return self.panel(detectors).layout.schema

    def info(self) -> dict[str, Any]:
        """The training distribution and every boundary, as JSON values."""
        return describing.info(self)

    def notes(self) -> list[str]:
        """What fitting assumed and adapted, as sentences."""
        return describing.notes(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically."""
        storage.write(self._packed(), Path(path))

    def with_structures(
        self, structures: Any, *, workers: int | None = None, skip_errors: bool = False, **reading: Any
    ) -> "Profile":
        """Return what a fresh fit with these added would give. Only their features are computed."""
        from ooddetect.profile.building import update

        return update(self, structures, reading, workers, skip_errors)

    def with_detectors(
        self, detectors: Selection, *, config: settings.Config | None = None, workers: int | None = None
    ) -> "Profile":
        """Return a profile with these detectors added or refitted. `config` adds to the earlier settings."""
        classes = settings.detector_classes(detectors)
        changes = settings.merged(self.about["config"], settings.read_config(config, classes))
        names = settings.select(
            detectors, classes, [name for name, item in classes.items() if item.by_default]
        )
        added = configured([classes[name] for name in names], self.about["preset"], changes)
        fit_detectors(added, self.training, pool_size(workers, self.size))
        profile = self._with(added)
        profile.about = {**self.about, "config": changes}
        if self.references and any(isinstance(detector, MatchingDetector) for detector in added):
            return profile.with_references(self.references, workers=workers)
        return profile.with_layers_of(self)

    @property
    def references(self) -> dict[str, StructureBatch]:
        """The further known sets that matches are looked for in, by name."""
        for detector in self.detectors.values():
            if isinstance(detector, MatchingDetector) and SOURCE_COLUMN in detector.training.columns:
                sources = detector.training.columns[SOURCE_COLUMN]
                return {
                    name: detector.training[sources == name]
                    for name in dict.fromkeys(sources)
                    if name != TRAINING
                }
        return {}

    def with_references(
        self, references: Mapping[str, Any], *, workers: int | None = None, skip_errors: bool = False
    ) -> "Profile":
        """Return a profile that looks for matches in these named sets too. Training entries win ties."""
        matching = [unfitted(d) for d in self.detectors.values() if isinstance(d, MatchingDetector)]
        if not references:
            return self
        if not matching or TRAINING in references:
            raise SettingsError(
                f"A reference needs leak_duplicate to be in use, and another name than {TRAINING!r}."
            )
        sets = [_from_source(self.training, TRAINING)]
        for name, source in {**self.references, **references}.items():
            sets.append(_from_source(sorted_by_id(usable(needing_geometry(read(source)), skip_errors)), name))
        known = StructureBatch.concatenate(sets)
        fit_detectors(matching, known, pool_size(workers, len(known)), skip_errors)
        return self._with(matching).with_layers_of(self)

    def with_layer(self, layer: Layer, data: StructureBatch, skip_errors: bool = False) -> "Profile":
        """Return a profile with this layer fitted on `data`, in place of any of its name."""
        layer.below = {
            name: detector for name, detector in self.detectors.items() if not isinstance(detector, Layer)
        }
        fit_detectors([layer], data, None, skip_errors)
        return self._with([layer])

    def with_layers_of(self, other: "Profile") -> "Profile":
        """Return a profile with another's layers, each fitted anew on its own data."""
        profile = self
        for layer in other.detectors.values():
            if isinstance(layer, Layer):
                profile = profile.with_layer(unfitted(layer), layer.training)
        return profile

    def _with(self, fitted: Sequence[Detector]) -> "Profile":
        detectors = self.detectors | {detector.name: detector for detector in fitted}
        return Profile(self.training, list(detectors.values()), self.about, self._features)

    def _names(self, selection: Selection | None) -> tuple[str, ...]:
        if selection is None or (isinstance(selection, tuple) and selection in self._panels):
            return selection or tuple(self.detectors)
        return tuple(settings.select(selection, self.detectors, self.detectors))

    def _packed(self) -> Packed:
        return storage.pack(
            {
                "about": self.about,
                "training": persistence.batch_record(self.training),
                "detectors": {
                    name: persistence.detector_record(d, self.training) for name, d in self.detectors.items()
                },
                "features": self.stored_features,
            }
        )

    @contextmanager
    def _pool(self, workers: int | None) -> Iterator[InlinePool[Any] | ScoringPool]:
        if workers is None and not on_cluster():
            yield InlinePool(lambda: self.run)
            return
        with ExitStack() as stack:
            file = self._file
            if not (file and file.is_in_place()):
                self.save(path := Path(stack.enter_context(tempfile.TemporaryDirectory()), "profile.ood"))
                file = storage.ProfileFile(path, verify=False)
            classes = [type(detector) for detector in self.detectors.values()]
            yield stack.enter_context(ScoringPool(file, classes, workers or 1))


def _stacked(detectors: Sequence[Detector]) -> list[Detector]:
    """Return the detectors, and after them a copy of each layer that rests on them."""
    below = {detector.name: detector for detector in detectors if not isinstance(detector, Layer)}
    layers = [copy.copy(detector) for detector in detectors if isinstance(detector, Layer)]
    for layer in layers:
        layer.below = below
    return [*below.values(), *layers]


def _from_source(batch: StructureBatch, name: str) -> StructureBatch:
    kept = {key: column for key, column in batch.columns.items() if key == "stated_formula"}
    return replace(batch, columns=kept | {SOURCE_COLUMN: np.full(len(batch), name, object)})
