"""Characterizing a training set."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ooddetect import records
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.errors import InputError, OODDetectError, PluginError
from ooddetect.features import Features
from ooddetect.intake import Progress, usable
from ooddetect.profile.tasks import start_featurizing
from ooddetect.workers import InlinePool, WorkerPool


def fit_detectors(
    detectors: Sequence[Detector],
    training: StructureBatch,
    workers: int | None,
    skip_errors: bool = False,
    progress: Progress | None = None,
) -> StructureBatch:
    """Fit them in place, and return the training structures that they used.

    With `workers=None`, everything runs in this process.
    """
    for detector in detectors:
        if missing := [name for name in detector.inputs() if not training.states(name).any()]:
            raise InputError(
                f"{detector.name} needs the column {missing[0]!r}, which the training set lacks. "
                f"It has: {', '.join(training.columns) or 'none'}. Add it with `--join`."
            )
    features = _training_features(detectors, training, workers, skip_errors, progress)
    for detector in detectors:
        detector.training = features.batch
        try:
            detector.state = records.as_dicts(detector.fit(features))
        except OODDetectError:
            raise
        except Exception as error:
            raise PluginError(
                f"The detector {detector.name} failed to fit: {type(error).__name__}: {error}. "
                "Fix it, or leave it out with `--detectors`."
            ) from error
    return features.batch


def _training_features(
    detectors: Sequence[Detector],
    training: StructureBatch,
    workers: int | None,
    skip_errors: bool,
    progress: Progress | None,
) -> Features:
    start = partial(start_featurizing, detectors, warm=workers is not None)
    errors, parts = [], dict[str, list[Any]]()
    with InlinePool(start) if workers is None else WorkerPool(start, workers) as pool:
        for chunk_errors, values in pool.map([training]):
            errors += chunk_errors.tolist()
            for name, value in (values or {}).items():
                parts.setdefault(name, []).append(value)
            if progress:
                progress(len(chunk_errors))
    failed = {row: error for row, error in enumerate(errors) if error}
    known = {name: records.concatenate(parts.pop(name)) for name in list(parts)}
    return Features(usable(training.with_errors(failed), skip_errors), known, threads=workers or 1)
