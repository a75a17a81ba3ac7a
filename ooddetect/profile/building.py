"""Making a profile from a training set, and adding structures to one."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from ooddetect import __version__
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.detectors.leaks.shared import GroupLeak
from ooddetect.errors import InputError
from ooddetect.features import Features
from ooddetect.intake import id_order, require_usable
from ooddetect.io import ReadReport
from ooddetect.io.columns import as_numbers
from ooddetect.io.reading import read_batches
from ooddetect.piles import spilling
from ooddetect.profile import settings
from ooddetect.profile.fitting import configured, features_of, fit_to, require_inputs, unfitted
from ooddetect.profile.profile import Profile
from ooddetect.profile.scoring import Layer
from ooddetect.profile.stored import training_features
from ooddetect.profile.training_set import Incoming, Run, merged, training_set
from ooddetect.workers.execution import STRUCTURES_PER_WORKER, pool_size

LIBRARIES = ("numpy", "numba", "spglib", "faiss-cpu")


class Choices(NamedTuple):
    """What a profile is to hold, as the keywords of `fit`."""

    target: str | None = None
    preset: str = "default"
    config: settings.Config | None = None
    detectors: settings.Selection = "default"
    group: str | None = None


def fit(
    training: Any,
    *,
    target: str | None = None,
    preset: str = "default",
    config: settings.Config | None = None,
    detectors: settings.Selection = "default",
    group: str | None = None,
    workers: int | None = None,
    skip_errors: bool = False,
    **reading: Any,
) -> Profile:
    """Characterize a training set: paths, a DataFrame, pymatgen or ASE objects, or a StructureBatch.

    `config` is a TOML file or the same as a dict. `detectors` takes names and classes, such as
    `["default", "environment"]`. `group` names the column for `leak_group`. `workers=1` stays in this
    process; by default, large inputs use all cores. Further keywords go to `ooddetect.read`.
    """
    with spilling():
        incoming, run = _opened(training, reading, workers, skip_errors)
        return build(incoming, Choices(target, preset, config, detectors, group), run)


def update(
    profile: Profile, structures: Any, reading: Mapping[str, Any], workers: int | None, skip_errors: bool
) -> Profile:
    """`Profile.with_structures`."""
    with spilling():
        return extend(profile, *_opened(structures, reading, workers, skip_errors))


def _opened(
    source: Any, reading: Mapping[str, Any], workers: int | None, skip_errors: bool
) -> tuple[Incoming, Run]:
    """Start reading, and choose the number of workers. A long input of unknown length gets all cores."""
    report, many = ReadReport(), 2 * STRUCTURES_PER_WORKER
    incoming = Incoming(read_batches(source, reading, report))
    size = report.expected_total
    if size is None and workers is None:
        incoming.read_ahead(many)
        size = len(incoming.head) if len(incoming.head) < many else sys.maxsize
    return incoming, Run(pool_size(workers, size or 0), skip_errors)


def build(incoming: Incoming, choices: Choices, run: Run) -> Profile:
    """Fit a profile. What the first structures leave open is settled by reading on, before any work."""
    classes = settings.detector_classes(choices.detectors)
    changes, wanted = settings.read_config(choices.config, classes), settings.as_list(choices.detectors)
    if choices.group:
        changes, wanted = {**changes, GroupLeak.name: {"column": choices.group}}, [*wanted, GroupLeak.name]
    if not _has_geometry(incoming.head):
        incoming.read_ahead()
    only_formulas = incoming.head.ok.any() and not _has_geometry(incoming.head)
    defaults = [
        name
        for name, item in classes.items()
        if item.by_default and not (only_formulas and item.needs_geometry)
    ]
    detectors = configured(
        [classes[name] for name in settings.select(wanted, classes, defaults)], choices.preset, changes
    )
    try:
        _require_columns(incoming.head, choices.target, detectors)
    except InputError:
        incoming.read_ahead()
        if not incoming.head.ok.any():  # That is why the column is missing.
            require_usable(incoming.head, False, id_order(incoming.head))
        _require_columns(incoming.head, choices.target, detectors)
    features = training_set(incoming, detectors, run)
    _require_columns(features.batch, choices.target, detectors)
    fit_to(detectors, features)
    return _assemble(features, detectors, choices._replace(config=changes)._asdict())


def extend(profile: Profile, incoming: Incoming, run: Run) -> Profile:
    detectors = [
        unfitted(detector) for detector in profile.detectors.values() if not isinstance(detector, Layer)
    ]
    wanted, new = features_of(detectors), training_set(incoming, detectors, run)
    features = merged(training_features(profile, wanted, run.workers, new), new, wanted, run)
    _require_columns(features.batch, profile.about["target"], detectors)
    fit_to(detectors, features)
    extended = _assemble(features, detectors, profile.about)
    return extended.with_references(profile.references).with_layers_of(profile)


def _has_geometry(batch: StructureBatch) -> bool:
    return bool(batch.has_geometry[batch.ok].any())


def _require_columns(batch: StructureBatch, target: str | None, detectors: Sequence[Detector]) -> None:
    numeric = [name for name, column in batch.columns.items() if column.dtype != object and column.ndim == 1]
    if target and target not in numeric:
        _refuse_text(batch, target)
        raise InputError(
            f"The training set has no number column {target!r}. It has: {', '.join(numeric) or 'none'}."
        )
    require_inputs(detectors, batch)


def _refuse_text(batch: StructureBatch, name: str) -> None:
    if name in batch.columns and (column := batch.columns[name]).dtype == object:
        for row in np.flatnonzero(np.isnan(as_numbers(column)) & batch.states(name)):
            raise InputError(
                f"The target {name!r} is no number column: {batch.ids[row]} has {column[row]!r}. "
                "Leave that cell empty, or the entry out."
            )


def _assemble(features: Features, detectors: Sequence[Detector], choices: Mapping[str, Any]) -> Profile:
    about = {
        **{name: choices[name] for name in ("preset", "config", "target")},
        "training_hash": _hash(features.batch),
        "versions": {"ooddetect": __version__} | {name: version(name) for name in LIBRARIES},
    }
    stored = {f.name: {"versions": f.versions(), "value": features[f]} for f in features_of(detectors)}
    return Profile(features.batch, detectors, about, stored)


def _hash(batch: StructureBatch) -> str:
    digest = hashlib.sha256("\n".join(batch.ids).encode(errors="replace"))
    for array in (
        batch.lattices,
        batch.offsets,
        batch.frac_coords,
        batch.occupant_numbers,
        batch.occupancies,
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
