"""The features of a whole data set, computed chunk by chunk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ooddetect import packing, records
from ooddetect.batch import StructureBatch
from ooddetect.errors import PluginError
from ooddetect.features.base import Feature, Features, versions_of
from ooddetect.features.isolation import described, isolated
from ooddetect.intake import Progress, usable
from ooddetect.piles import ArrayPile, Pile, pile_of
from ooddetect.workers.execution import on_cluster, open_pool
from ooddetect.workers.journal import Codec, resumed_chunks


class Computed(NamedTuple):
    errors: np.ndarray  # of each row
    values: dict[str, Any]  # of the rows without one; empty if there are none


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
    errors, values = computed([batch], wanted, workers, progress)
    kept = usable(batch.with_errors({row: error for row, error in enumerate(errors) if error}), skip_errors)
    return Features(kept, values, threads)


def computed(
    batches: Iterable[StructureBatch],
    wanted: Sequence[Feature[Any]],
    workers: int | None,
    progress: Progress | None,
) -> Computed:
    """Pile up the features of batches as they come."""
    wanted = list({feature.name: feature for feature in wanted}.values())
    codec = Codec[Computed](packing.to_bytes, partial(_decode, wanted), lambda part: len(part.errors))
    errors, piles = ArrayPile(np.empty(0, object)), dict[str, Pile]()
    with open_pool(partial(_start, wanted, supervised=bool(workers) or on_cluster()), workers) as pool:
        for part in resumed_chunks(repr(versions_of(wanted)), batches, pool.map, codec):
            errors.add(part.errors)
            for name, value in part.values.items():
                if name in piles:
                    piles[name].add(value)
                else:
                    piles[name] = pile_of(value)
            if progress:
                progress(len(part.errors))
    return Computed(errors.whole(), {name: pile.whole() for name, pile in piles.items()})


def _start(wanted: Sequence[Feature[Any]], supervised: bool) -> Callable[[StructureBatch], Computed]:
    if supervised:
        from ooddetect.features.warm_up import warm_up

        warm_up()
    return partial(_compute, wanted)


def _compute(wanted: Sequence[Feature[Any]], batch: StructureBatch) -> Computed:
    def values_of(features: Features) -> dict[str, Any]:
        return {feature.name: _value(feature, features) for feature in wanted}

    errors, rows, runs = batch.errors.copy(), np.flatnonzero(batch.ok), []
    sound = batch if len(rows) == len(batch) else batch[rows]
    for part, values in isolated(values_of, Features(sound), rows) if len(rows) else ():
        if isinstance(values, PluginError):
            raise values
        if isinstance(values, Exception):
            errors[part] = described(values)
        else:
            runs.append(values)
    return Computed(
        errors,
        {name: records.concatenate([*map(itemgetter(name), runs)]) for name in runs[0]} if runs else {},
    )


def _value(feature: Feature[Any], features: Features) -> Any:
    """A plugin's failure stops the job. Leaving a sound structure out would hide its duplicates."""
    try:
        return features[feature]
    except Exception as error:
        if feature.is_built_in:
            raise
        raise PluginError(
            f"The feature {feature.name} failed on {features.batch.ids[0]}: {described(error).rstrip('.')}. "
            "Fix it, or leave its detector out with `--detectors`."
        ) from error


def _decode(wanted: Sequence[Feature[Any]], data: bytes, chunk: StructureBatch) -> Computed:
    errors, stored = packing.from_bytes(data).values()
    return Computed(errors, shaped(wanted, stored, smallest_of(chunk)) if stored else {})


def smallest_of(batch: StructureBatch) -> Features:
    return Features(batch[np.flatnonzero(batch.ok)[np.argmin(batch.site_counts[batch.ok])]])


def shaped(wanted: Sequence[Feature[Any]], stored: Mapping[str, Any], model: Features) -> dict[str, Any]:
    """Give stored values their types back, which those of other structures show."""
    return {
        f.name: records.shaped_like(model[f], value) if isinstance(value := stored[f.name], dict) else value
        for f in wanted
    }
