"""Teaching a profile one model's errors."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.calibration.layer import Calibration, numbers_in
from ooddetect.calibration.model import fewest_entries
from ooddetect.detectors.knn import KnnDetector
from ooddetect.errors import InputError, SettingsError
from ooddetect.intake import id_order, needing_geometry, usable
from ooddetect.workers.execution import pool_size

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile

MIN_ENTRIES = 30


def calibrate(
    profile: "Profile",
    data: Any,
    *,
    target: str,
    prediction: str,
    coverage: float = 0.9,
    workers: int | None = None,
    skip_errors: bool = False,
    **reading: Any,
) -> "Profile":
    """Return a profile whose scores also have `expected_error`, `error_bound` and `error_bound_reason`.

    `data` holds structures that the model was not trained on, with its `prediction` and the true `target`
    as columns. The bound holds for the share `coverage` of candidates like them. Further keywords go to
    `ooddetect.read`.
    """
    from ooddetect.io import read

    batch = read(data, **reading)
    return teach(profile, batch, target, prediction, coverage, pool_size(workers, len(batch)), skip_errors)


def teach(
    profile: "Profile",
    batch: StructureBatch,
    target: str,
    prediction: str,
    coverage: float,
    workers: int | None,
    skip_errors: bool,
) -> "Profile":
    if not 0.5 <= coverage < 1:
        raise SettingsError(f"The coverage is {coverage}. Give a share from 0.5 to under 1, such as 0.9.")
    if KnnDetector.name not in profile.detectors:
        raise SettingsError(
            "Calibration needs the detector knn. Add it with `ooddetect refit --detectors knn`."
        )
    batch = usable(_with_numbers(needing_geometry(batch), [target, prediction]), skip_errors)
    batch = _scorable(profile, batch, workers, skip_errors)
    if len(batch) < (needed := max(MIN_ENTRIES, fewest_entries(coverage))):
        raise InputError(
            f"There are {len(batch):,} usable entries, and a {coverage:.1%} bound needs {needed:,}. "
            "Give more."
        )
    if np.array_equal(numbers_in(batch, target), numbers_in(batch, prediction)):
        raise InputError(f"{prediction!r} equals {target!r} throughout. Name the model's predictions.")
    labels = target if target in profile.training.columns else profile.about["target"] or ""
    settings = {"target": target, "prediction": prediction, "labels": labels, "coverage": float(coverage)}
    return profile.with_layer(Calibration(settings | {"rules": {}}), batch[id_order(batch)])


def _with_numbers(batch: StructureBatch, names: list[str]) -> StructureBatch:
    """Mark the entries that lack a number in any of these columns as errors."""
    faults: dict[int, str] = {}
    for name in names:
        if (lacking := np.isnan(numbers_in(batch, name))).all():
            numeric = [other for other in batch.columns if not np.isnan(numbers_in(batch, other)).all()]
            raise InputError(
                f"The input has no number column {name!r}. It has: {', '.join(numeric) or 'none'}. "
                "Name one of those, or add it with --join."
            )
        faults |= dict.fromkeys(np.flatnonzero(lacking & batch.ok).tolist(), f"it has no number for {name}.")
    return batch.with_errors(faults)


def _scorable(
    profile: "Profile", batch: StructureBatch, workers: int | None, skip_errors: bool
) -> StructureBatch:
    """Score the entries once, so that any that fail are named."""
    below = [name for name in profile.detectors if name != Calibration.name]
    scores = pa.concat_tables(profile.score_batches([batch], below, workers))
    errors = {row: error for row, error in enumerate(scores["error"].to_pylist()) if error}
    return usable(batch.with_errors(errors), skip_errors)
