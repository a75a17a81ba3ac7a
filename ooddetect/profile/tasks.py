"""What worker processes run. Each `start_…` prepares a worker and returns its task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ooddetect import records
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.errors import ProfileError
from ooddetect.features import Feature, Features
from ooddetect.profile.isolation import isolated
from ooddetect.profile.settings import Selection
from ooddetect.profile.warm_up import warm_up

Computed = tuple[np.ndarray, dict[str, Any] | None]


def start_scoring(path: str | Path, digest: str, detectors: Selection | None = None) -> Callable[..., Any]:
    """The task is `Profile.run`. The caller has opened the file, and so has checked it for damage."""
    from ooddetect.profile.profile import Profile

    profile = Profile.open(Path(path), detectors, verify=False)
    if profile.digest != digest:
        raise ProfileError(f"The profile {path} was replaced while it was in use. Run again.")
    warm_up()
    return profile.run


def start_featurizing(detectors: Sequence[Detector], warm: bool) -> Callable[[StructureBatch], Computed]:
    """The task returns each row's error, and the features of the rows that have none."""
    if warm:
        warm_up()
    wanted = {feature.name: feature for detector in detectors for feature in detector.features()}
    return lambda batch: featurize(list(wanted.values()), batch)


def featurize(wanted: Sequence[Feature[Any]], batch: StructureBatch) -> Computed:
    errors, rows, parts = batch.errors.copy(), np.flatnonzero(batch.ok), []
    if len(rows):
        for part, values in isolated(
            lambda features: [features[f] for f in wanted], Features(batch[rows]), rows
        ):
            if isinstance(values, str):
                errors[part] = values
            else:
                parts.append(values)
    if not parts:
        return errors, None
    return errors, {
        feature.name: records.concatenate([part[i] for part in parts]) for i, feature in enumerate(wanted)
    }
