"""Making a profile from a training set, and adding structures to one."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from ooddetect import __version__, records
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.detectors.leaks.duplicate import SOURCE_COLUMN
from ooddetect.detectors.leaks.shared import GroupLeak
from ooddetect.errors import InputError
from ooddetect.features import Features
from ooddetect.features.bulk import featurize
from ooddetect.intake import Progress, first_copies, id_order, needing_geometry, sorted_by_id, usable
from ooddetect.io import read
from ooddetect.profile import settings
from ooddetect.profile.fitting import configured, features_of, fit_detectors, fit_to, unfitted
from ooddetect.profile.profile import Profile
from ooddetect.profile.scoring import Layer
from ooddetect.workers.execution import pool_size

LIBRARIES = ("numpy", "numba", "spglib", "faiss-cpu")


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
    batch = sorted_by_id(read(training, **reading))
    return build(batch, target, preset, config, detectors, group, pool_size(workers, len(batch)), skip_errors)


def _prepared(batch: StructureBatch, detectors: Sequence[Detector], skip_errors: bool) -> StructureBatch:
    """Return the entries that the detectors can use, sorted by id."""
    batch = usable(
        needing_geometry(batch) if any(d.needs_geometry for d in detectors) else batch, skip_errors
    )
    columns = {name: column for name, column in batch.columns.items() if name != SOURCE_COLUMN}
    batch = sorted_by_id(replace(batch, columns=columns))
    distinct = first_copies(batch, np.arange(len(batch)))
    return batch if len(distinct) == len(batch) else batch[distinct]


def build(
    batch: StructureBatch,
    target: str | None,
    preset: str,
    config: settings.Config | None,
    selection: settings.Selection,
    group: str | None,
    workers: int | None,
    skip_errors: bool,
    progress: Progress | None = None,
) -> Profile:
    """`fit`, with so many supervised workers or, with None, in this process. A sorted batch is not copied."""
    classes = settings.detector_classes(selection)
    changes, wanted = settings.read_config(config, classes), settings.as_list(selection)
    if group:
        changes, wanted = {**changes, GroupLeak.name: {"column": group}}, [*wanted, GroupLeak.name]
    only_formulas = batch.ok.any() and not batch.has_geometry[batch.ok].any()
    defaults = [
        name
        for name, item in classes.items()
        if item.by_default and not (only_formulas and item.needs_geometry)
    ]
    detectors = configured(
        [classes[name] for name in settings.select(wanted, classes, defaults)], preset, changes
    )
    batch = _prepared(batch, detectors, skip_errors)
    numeric = [name for name, column in batch.columns.items() if column.dtype != object and column.ndim == 1]
    if target and target not in numeric:
        raise InputError(
            f"The training set has no number column {target!r}. It has: {', '.join(numeric) or 'none'}."
        )
    features = fit_detectors(detectors, batch, workers, skip_errors, progress)
    return _assemble(features, detectors, {"preset": preset, "config": changes, "target": target})


def extend(
    profile: Profile,
    batch: StructureBatch,
    workers: int | None,
    skip_errors: bool,
    progress: Progress | None = None,
) -> Profile:
    detectors = [
        unfitted(detector) for detector in profile.detectors.values() if not isinstance(detector, Layer)
    ]
    wanted, stored = features_of(detectors), profile.stored_features
    new = featurize(
        _prepared(batch, detectors, skip_errors), wanted, skip_errors, workers=workers, progress=progress
    )
    current = [f for f in wanted if stored.get(f.name, {}).get("versions") == f.versions()]
    old = {f.name: records.shaped_like(new[f], records.as_dicts(stored[f.name]["value"])) for f in current}
    if outdated := [feature for feature in wanted if feature.name not in old]:
        computed = featurize(profile.training, outdated, False, workers=workers)
        old |= {feature.name: computed[feature] for feature in outdated}

    together = StructureBatch.concatenate([profile.training, new.batch])
    order = first_copies(together, id_order(together))
    known = {f.name: records.take(records.concatenate([old[f.name], new[f]]), order) for f in wanted}
    features = Features(together[order], known, threads=workers or 1)
    fit_to(detectors, features)
    extended = _assemble(features, detectors, profile.about)

    return extended.with_references(profile.references).with_layers_of(profile)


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
