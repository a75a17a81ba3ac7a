"""Making a profile from a training set."""

import hashlib
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from ooddetect import __version__
from ooddetect.batch import StructureBatch
from ooddetect.detectors.leaks.duplicate import SOURCE_COLUMN
from ooddetect.detectors.leaks.shared import GroupLeak
from ooddetect.errors import InputError
from ooddetect.intake import Progress, id_order, needing_geometry, usable
from ooddetect.io import read
from ooddetect.profile import settings
from ooddetect.profile.fitting import fit_detectors
from ooddetect.profile.profile import Profile, detector_classes, pool_size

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
    batch = read(training, **reading)
    return build(batch, target, preset, config, detectors, group, pool_size(workers, len(batch)), skip_errors)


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
    classes = detector_classes(selection)
    changes, wanted = settings.read_config(config, classes), settings.as_list(selection)
    if group:
        changes, wanted = {**changes, GroupLeak.name: {"column": group}}, [*wanted, GroupLeak.name]
    only_formulas = batch.ok.any() and not batch.has_geometry[batch.ok].any()
    defaults = [
        name
        for name, item in classes.items()
        if item.by_default and not (only_formulas and item.needs_geometry)
    ]
    chosen = [classes[name] for name in settings.select(wanted, classes, defaults)]
    detectors = [item(settings.resolve(item, preset, changes)) for item in chosen]
    if any(item.needs_geometry for item in chosen):
        batch = needing_geometry(batch)
    batch = usable(batch, skip_errors)
    if target and (
        target not in batch.columns or batch.columns[target].dtype == object or batch.columns[target].ndim > 1
    ):
        numeric = [
            name for name, column in batch.columns.items() if column.dtype != object and column.ndim == 1
        ]
        raise InputError(
            f"The training set has no number column {target!r}. It has: {', '.join(numeric) or 'none'}."
        )
    columns = {name: column for name, column in batch.columns.items() if name != SOURCE_COLUMN}
    training = fit_detectors(
        detectors, replace(batch, columns=columns)[id_order(batch)], workers, skip_errors, progress
    )
    about = {
        "preset": preset,
        "target": target,
        "training_hash": _hash(training),
        "versions": {"ooddetect": __version__} | {name: version(name) for name in LIBRARIES},
    }
    return Profile(training, detectors, about)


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
