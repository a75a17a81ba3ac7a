"""Characterizing a training set."""

from collections.abc import Sequence

from ooddetect import records
from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.errors import InputError, OODDetectError, PluginError
from ooddetect.features.bulk import featurize
from ooddetect.intake import Progress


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
    wanted = [feature for detector in detectors for feature in detector.features()]
    features = featurize(
        training, wanted, skip_errors, workers=workers, threads=workers or 1, progress=progress
    )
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
