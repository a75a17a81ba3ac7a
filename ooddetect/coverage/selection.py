"""`select`: a diverse or a random subset without duplicates."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.composition import formulas
from ooddetect.coverage.candidates import Candidates
from ooddetect.coverage.diversity import diverse_order
from ooddetect.crystal.tolerances import asked_tolerances
from ooddetect.errors import InputError, SettingsError
from ooddetect.io import read
from ooddetect.packing import MAGIC
from ooddetect.profile.profile import Profile, load
from ooddetect.results import arrow_table, to_frame
from ooddetect.workers import all_cores
from ooddetect.workers.execution import pool_size

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("diverse", "random")


def select(
    structures: Any,
    n: int,
    *,
    method: str = "diverse",
    profile: Profile | str | os.PathLike[str] | None = None,
    seed: int = 0,
    preset: str | None = None,
    workers: int | None = None,
    skip_errors: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Choose `n` sound structures, no two of them duplicates. Return their `id`, `rank`, `formula` and `row`.

    `structures` may be a profile, whose stored features are then used; there is no `row` then. With
    `profile`, choose those that extend its training set most, and no duplicate of an entry. The first k ranks
    are the answer for `n=k`. If fewer than `n` can be chosen, all are, with a warning. `preset` and further
    keywords are those of `dedup`.
    """
    request, tolerances = Request(n, method, seed), asked_tolerances(preset, options)
    known = None if profile is None else _opened(profile)
    source = as_profile(structures, options) or read(structures, **options)
    size = source.size if isinstance(source, Profile) else len(source)
    candidates = Candidates(
        source,
        known,
        tolerances,
        skip_errors=skip_errors,
        workers=pool_size(workers, size),
        threads=workers or all_cores(),
    )
    selection = Selection(candidates, request)
    for notice in candidates.notices:
        warnings.warn(notice, stacklevel=2)
    if len(candidates.eligible) < n:
        warnings.warn(selection.summary(), stacklevel=2)
    return to_frame(selection.table())


def as_profile(source: Any, reading: Mapping[str, Any]) -> Profile | None:
    """Return the profile that `source` is or names, if any."""
    parts = source if isinstance(source, list | tuple) else [source]
    if not any(map(_is_profile, parts)):
        return None
    if len(parts) > 1:
        raise InputError(
            "A profile must be the only input. To extend its training set, give it as --profile."
        )
    if given := [name for name, value in reading.items() if value not in (None, (), [])]:
        raise SettingsError(f"The option {given[0]!r} doesn't apply to a profile as the input. Leave it out.")
    return _opened(parts[0])


def _is_profile(source: Any) -> bool:
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        with suppress(OSError), Path(source).open("rb") as file:  # The reader reports a file that won't open.
            return file.read(len(MAGIC)) == MAGIC
    return isinstance(source, Profile)


def _opened(profile: Profile | str | os.PathLike[str]) -> Profile:
    return profile if isinstance(profile, Profile) else load(profile)


@dataclass(frozen=True)
class Request:
    count: int
    method: str
    seed: int

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SettingsError(f"There is no method {self.method!r}. Choose from: {', '.join(METHODS)}.")
        for name, value, least in ("number to choose", self.count, 1), ("seed", self.seed, 0):
            if not isinstance(value, Integral) or value < least:
                raise SettingsError(f"The {name} is {value!r}. Give a whole number, {least} or more.")


class Selection:
    def __init__(self, candidates: Candidates, request: Request) -> None:
        self.candidates, self._request = candidates, request
        eligible = candidates.eligible
        count = min(request.count, len(eligible))
        if request.method == "random" or not count:
            order = np.random.default_rng(request.seed).permutation(len(eligible))[:count]
        else:
            points, gaps = candidates.points[eligible], candidates.gaps(eligible)
            order = diverse_order(points, count, request.seed, gaps, candidates.known_count)
        self._chosen = eligible[order]

    def structures(self) -> StructureBatch:
        """By rank, with all of their columns."""
        return self.candidates.given[self.candidates.places[self._chosen]]

    def table(self) -> pa.Table:
        chosen = self.structures()
        columns = {
            "id": chosen.ids,
            "rank": np.arange(1, len(chosen) + 1),
            "formula": np.array(formulas(chosen) if len(chosen) else [], object),
        }
        if not self.candidates.from_profile:  # Its order is not that of the table that it was fitted on.
            columns["row"] = self.candidates.places[self._chosen]
        if (gaps := self.candidates.gaps(self._chosen)) is not None:
            columns["training_distance"] = gaps
        return arrow_table(columns)

    def summary(self) -> str:
        count, asked = len(self._chosen), self._request.count
        passed = ", ".join(
            f"{number:,} {why}" for why, number in self.candidates.passed_over.items() if number
        )
        return (
            f"Chose {count:,} of {len(self.candidates.places):,} structures"
            + (f": all that can be chosen, and fewer than the {asked:,} asked for." if count < asked else ".")
            + (f" Passed over: {passed}." if passed else "")
        )
