"""`select`: a diverse or a random subset without duplicates."""

import os
import warnings
from collections.abc import Sequence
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
from ooddetect.errors import SettingsError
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

    `structures` may be a profile, whose stored features are then used. With `profile`, choose those that
    extend its training set most, and no duplicate of an entry. The first k ranks are the answer for `n=k`. If
    fewer than `n` can be chosen, all are, with a warning. `preset` and further keywords are those of `dedup`.
    """
    request, tolerances = Request(n, method, seed), asked_tolerances(preset, options)
    known = profile if profile is None or isinstance(profile, Profile) else load(profile)
    source = as_profile(structures) or read(structures, **options)
    size = source.size if isinstance(source, Profile) else len(source)
    candidates = Candidates(
        source, known, tolerances, skip_errors, pool_size(workers, size), workers or all_cores()
    )
    selection = Selection(candidates, request)
    for notice in candidates.notices:
        warnings.warn(notice, stacklevel=2)
    if len(candidates.eligible) < n:
        warnings.warn(selection.summary(), stacklevel=2)
    return to_frame(selection.table())


def as_profile(source: Any) -> Profile | None:
    """Return the profile that `source` is or names, if any."""
    if isinstance(source, Sequence) and not isinstance(source, str) and len(source) == 1:
        source = source[0]
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        with Path(source).open("rb") as file:
            return load(source) if file.read(len(MAGIC)) == MAGIC else None
    return source if isinstance(source, Profile) else None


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
            points = candidates.points[eligible]
            order = diverse_order(
                points, count, request.seed, candidates.gaps(points), candidates.known_count
            )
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
            "row": self.candidates.places[self._chosen],
        }
        if (gaps := self.candidates.gaps(self.candidates.points[self._chosen])) is not None:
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
