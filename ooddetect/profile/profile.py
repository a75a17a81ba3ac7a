"""A characterized training set."""

import copy
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from ooddetect import results
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.detectors.leaks.duplicate import SOURCE_COLUMN, DuplicateLeak
from ooddetect.detectors.statistics import summary
from ooddetect.errors import PluginError, SettingsError
from ooddetect.features.base import versions_of
from ooddetect.intake import id_order, needing_geometry, usable
from ooddetect.io import read
from ooddetect.plugins import FILE_MODULE_PREFIX, installed
from ooddetect.profile import settings, storage
from ooddetect.profile.explaining import explain_batch
from ooddetect.profile.fitting import fit_detectors
from ooddetect.profile.scoring import Layer, schema_of, score_batch
from ooddetect.profile.settings import Selection
from ooddetect.profile.tasks import start_scoring
from ooddetect.workers import InlinePool, WorkerPool, all_cores

if TYPE_CHECKING:
    import pandas as pd

STRUCTURES_PER_WORKER = 5_000  # Starting a worker takes about as long as scoring this many.

log = logging.getLogger(__name__)


def load(path: str | os.PathLike[str], detectors: Selection | None = None) -> "Profile":
    """Open a saved profile: whole, or only some detectors. Give the class of one that no plugin offers."""
    return Profile.open(Path(path), detectors)


def pool_size(workers: int | None, structures: int) -> int | None:
    """Return how many workers to start, or None to stay in this process."""
    size = min(all_cores(), structures // STRUCTURES_PER_WORKER) if workers is None else workers
    return None if size == 1 or (size == 0 and workers is None) else size


def detector_classes(selection: Selection | None) -> dict[str, type[Detector]]:
    """Return every detector that a plugin offers or that the selection brings along."""
    offered = {name: offer.item for name, offer in installed().named("ooddetect_detectors").items()}
    classes = offered | {
        item.name: item for item in settings.as_list(selection or ()) if not isinstance(item, str)
    }
    for name, item in classes.items():
        if not (isinstance(item, type) and issubclass(item, Detector)):
            raise PluginError(
                f"The detector {name!r} is not a subclass of ooddetect.Detector. Return the class itself."
            )
    return classes


class Profile:
    """Make one with `ooddetect.fit` or `ooddetect.load`."""

    def __init__(
        self, training: StructureBatch, detectors: Sequence[Detector], about: Mapping[str, Any]
    ) -> None:
        self.training = training  # sorted by id
        self.detectors = {detector.name: detector for detector in _stacked(detectors)}
        self.about = about
        self._file: tuple[Path, os.stat_result] | None = None
        self._schemas = {tuple(self.detectors): schema_of(list(self.detectors.values()))}

    def __repr__(self) -> str:
        return f"<Profile of {self.size:,} structures: {', '.join(self.detectors)}>"

    @property
    def size(self) -> int:
        return len(self.training)

    @cached_property
    def digest(self) -> str:
        """A hash of everything that the profile holds."""
        return self._packed().digest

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
        batch, schema = read(candidates, **reading), self.schema(detectors)
        tables = self.score_batches([batch], detectors, pool_size(workers, len(batch)))
        return results.to_frame(pa.concat_tables([*tables] or [schema.empty_table()]))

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
        self, structures: Any, *, detectors: Selection | None = None, workers: int = 1, **reading: Any
    ) -> list[dict[str, Any]]:
        """Return, for each structure, every rule with its value and limit, and the nearest training entries."""
        return list(self.explain_batches([read(structures, **reading)], detectors, pool_size(workers, 0)))

    def explain_batches(
        self,
        batches: Iterable[StructureBatch],
        detectors: Selection | None = None,
        workers: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        with self._pool(workers) as pool:
            for part in pool.map(batches, self._names(detectors), True):
                yield from part

    def run(self, batch: StructureBatch, detectors: Selection | None = None, explain: bool = False) -> Any:
        """Score or explain one chunk, here and now."""
        chosen = [self.detectors[name] for name in self._names(detectors)]
        return explain_batch(chosen, batch) if explain else score_batch(chosen, self.schema(detectors), batch)

    def schema(self, detectors: Selection | None = None) -> pa.Schema:
        """The result's columns."""
        names = self._names(detectors)
        if names not in self._schemas:
            self._schemas[names] = schema_of([self.detectors[name] for name in names])
        return self._schemas[names]

    def info(self) -> dict[str, Any]:
        """The training distribution and every boundary, as JSON values."""
        info = {"size": self.size, "hash": self.digest, "format": storage.FORMAT_VERSION, **self.about}
        if target := self.about["target"]:
            info["target"] = {"column": target} | summary(self.training.quantity(target))
        return info | {
            "notes": self.notes(),
            "detectors": {n: _describe(d) for n, d in self.detectors.items()},
        }

    def notes(self) -> list[str]:
        """What fitting assumed and adapted, as sentences."""
        notes = []
        for name, detector in self.detectors.items():
            notes += [f"{name}: {note}" for note in detector.state.get("notes", [])]
            notes += [
                f"{name}: {rule} is `near` rather than `out`, since {share:.1%} of training breaks it"
                for rule, share in detector.state.get("relaxed", {}).items()
            ]
        return notes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically."""
        self._packed().write(Path(path))

    def with_detectors(
        self, detectors: Selection, *, config: settings.Config | None = None, workers: int | None = None
    ) -> "Profile":
        """Return a profile with these detectors added or refitted. The others are left as they are."""
        classes = detector_classes(detectors)
        changes = settings.read_config(config, classes)
        names = settings.select(
            detectors, classes, [name for name, item in classes.items() if item.by_default]
        )
        added = [
            classes[name](settings.resolve(classes[name], self.about["preset"], changes)) for name in names
        ]
        fit_detectors(added, self.training, pool_size(workers, self.size))
        return self._with(added)

    def with_references(
        self, references: Mapping[str, Any], *, workers: int | None = None, skip_errors: bool = False
    ) -> "Profile":
        """Return a profile whose duplicate search also covers these named sets. Training entries win ties."""
        if DuplicateLeak.name not in self.detectors:
            raise SettingsError(
                f"References need the detector {DuplicateLeak.name}, which is not in use. Add it."
            )
        old = self.detectors[DuplicateLeak.name]
        sets = [
            old.training if SOURCE_COLUMN in old.training.columns else _from_source(old.training, "training")
        ]
        for name, source in references.items():
            batch = usable(needing_geometry(read(source)), skip_errors)
            sets.append(_from_source(batch[id_order(batch)], name))
        known, new = StructureBatch.concatenate(sets), type(old)(old.settings)
        fit_detectors([new], known, pool_size(workers, len(known)), skip_errors)
        return self._with([new])

    def with_layer(self, layer: Layer, data: StructureBatch, skip_errors: bool = False) -> "Profile":
        """Return a profile with this layer fitted on `data`, in place of any of its name."""
        layer.below = {name: d for name, d in self.detectors.items() if not isinstance(d, Layer)}
        fit_detectors([layer], data, None, skip_errors)
        return Profile(self.training, list((self.detectors | {layer.name: layer}).values()), self.about)

    def _with(self, fitted: Sequence[Detector]) -> "Profile":
        profile = Profile(
            self.training, list((self.detectors | {d.name: d for d in fitted}).values()), self.about
        )
        profile._refit_layers()
        return profile

    def _refit_layers(self) -> None:
        for layer in self.detectors.values():
            if isinstance(layer, Layer):
                fit_detectors([layer], layer.training, None)

    @classmethod
    def open(cls, path: Path, selection: Selection | None = None, verify: bool = True) -> Self:
        tree, digest = storage.read(path, verify)
        training, stored, classes = (
            StructureBatch(**tree["training"]),
            tree["detectors"],
            detector_classes(selection),
        )
        names = settings.select(selection, stored, stored) if selection else list(stored)
        if any(issubclass(classes.get(name, Detector), Layer) for name in names):
            names = list(stored)
        detectors, stale = [], []
        for name in names:
            entry = stored[name]
            if name not in classes:
                raise PluginError(
                    f"The profile {path} needs the detector {name!r}, from {entry['plugin']}. Install that plugin, "
                    "give its file with `--plugin`, or leave it out with `--detectors`."
                )
            defaults = settings.defaults_of(classes[name], tree["about"]["preset"])
            detector = classes[name](settings.updated(entry["settings"], defaults))
            if entry["version"] > detector.version:
                raise PluginError(
                    f"The profile {path} needs version {entry['version']} of the detector {name!r}, from "
                    f"{entry['plugin']}, and version {detector.version} is installed. Upgrade it."
                )
            detector.training = StructureBatch(**entry["training"]) if "training" in entry else training
            detector.state = entry["state"]
            detectors.append(detector)
            if (entry["version"], entry["features"]) != (detector.version, versions_of(detector.features())):
                stale.append(detector)
        for detector in stale:
            log.warning(
                "Refitting %s, which has changed since %s was saved. `ooddetect refit` saves that.",
                detector.name,
                path,
            )
            if not isinstance(detector, Layer):
                fit_detectors([detector], detector.training, None)
        profile = cls(training, detectors, tree["about"])
        if stale:
            profile._refit_layers()
        profile.digest, profile._file = digest, None if stale else (path, path.stat())
        return profile

    def _names(self, selection: Selection | None) -> tuple[str, ...]:
        return tuple(
            self.detectors
            if selection is None
            else settings.select(selection, self.detectors, self.detectors)
        )

    def _packed(self) -> storage.Packed:
        detectors = {
            name: {
                "plugin": _origin(detector),
                "version": detector.version,
                "features": versions_of(detector.features()),
                "settings": detector.settings,
                "state": detector.state,
                **({} if detector.training is self.training else {"training": _fields(detector.training)}),
            }
            for name, detector in self.detectors.items()
        }
        return storage.Packed(
            {"about": self.about, "training": _fields(self.training), "detectors": detectors}
        )

    @contextmanager
    def _pool(self, workers: int | None) -> Iterator[InlinePool[Any] | WorkerPool[Any]]:
        if workers is None:
            yield InlinePool(lambda: self.run)
            return
        with ExitStack() as stack:
            if (
                self._file
                and self._file[0].exists()
                and os.path.samestat(self._file[0].stat(), self._file[1])
            ):
                path, digest = self._file[0], self.digest
            else:
                path, packed = (
                    Path(stack.enter_context(tempfile.TemporaryDirectory()), "profile.ood"),
                    self._packed(),
                )
                packed.write(path)
                digest = packed.digest
            classes = [type(detector) for detector in self.detectors.values()]
            yield stack.enter_context(WorkerPool(partial(start_scoring, path, digest, classes), workers))


def _stacked(detectors: Sequence[Detector]) -> list[Detector]:
    """Return the detectors, and after them a copy of each layer that rests on them."""
    below = {detector.name: detector for detector in detectors if not isinstance(detector, Layer)}
    layers = [copy.copy(detector) for detector in detectors if isinstance(detector, Layer)]
    for layer in layers:
        layer.below = below
    return [*below.values(), *layers]


def _from_source(batch: StructureBatch, name: str) -> StructureBatch:
    return replace(batch, columns={SOURCE_COLUMN: np.full(len(batch), name, object)})


def _origin(detector: Detector) -> str:
    module = type(detector).__module__
    return (
        f"the file {module.split('__')[1]}.py"
        if module.startswith(FILE_MODULE_PREFIX)
        else module.split(".")[0]
    )


def _describe(detector: Detector) -> dict[str, Any]:
    severities = detector.severities
    rules = {
        rule.name: {
            "description": rule.description,
            **detector.settings["rules"][rule.name],
            "severity": severities[rule.name],
        }
        for rule in detector.rules
    }
    return {
        "description": detector.description(),
        "plugin": _origin(detector),
        "version": detector.version,
        "settings": {key: value for key, value in detector.settings.items() if key != "rules"},
        "rules": rules,
        "training": detector.describe(),
    }


def _fields(batch: StructureBatch) -> dict[str, Any]:
    return {field.name: getattr(batch, field.name) for field in fields(batch)}
