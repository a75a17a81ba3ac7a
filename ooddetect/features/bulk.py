"""The features of a whole data set, computed chunk by chunk."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ooddetect import records
from ooddetect.batch import StructureBatch
from ooddetect.features.base import Feature, Features
from ooddetect.features.isolation import isolated
from ooddetect.intake import Progress, usable
from ooddetect.workers import InlinePool, WorkerPool

Computed = tuple[np.ndarray, list[list[Any]]]  # each row's error; the features of runs of rows without one


def featurize(
    batch: StructureBatch,
    wanted: Sequence[Feature[Any]],
    skip_errors: bool,
    *,
    workers: int | None = None,
    threads: int = 1,
    progress: Progress | None = None,
) -> Features:
    """Use so many supervised workers or, with None, this process. Rows that fail stop it, or are left out."""
    wanted = list({feature.name: feature for feature in wanted}.values())
    errors, parts = [], dict[str, list[Any]]()
    with (
        WorkerPool(partial(_start, wanted), workers)
        if workers
        else InlinePool(lambda: partial(_compute, wanted)) as pool
    ):
        for chunk_errors, runs in pool.map([batch]):
            errors += chunk_errors.tolist()
            for values in runs:
                for feature, value in zip(wanted, values, strict=True):
                    parts.setdefault(feature.name, []).append(value)
            if progress:
                progress(len(chunk_errors))
    kept = usable(batch.with_errors({row: error for row, error in enumerate(errors) if error}), skip_errors)
    return Features(kept, {name: records.concatenate(parts.pop(name)) for name in list(parts)}, threads)


def _start(wanted: Sequence[Feature[Any]]) -> Callable[[StructureBatch], Computed]:
    from ooddetect.features.warm_up import warm_up

    warm_up()
    return partial(_compute, wanted)


def _compute(wanted: Sequence[Feature[Any]], batch: StructureBatch) -> Computed:
    errors, rows, runs = batch.errors.copy(), np.flatnonzero(batch.ok), []
    if len(rows):
        for part, values in isolated(
            lambda features: [features[f] for f in wanted], Features(batch[rows]), rows
        ):
            if isinstance(values, str):
                errors[part] = values
            else:
                runs.append(values)
    return errors, runs
