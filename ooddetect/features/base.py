"""What a feature is, and the cache that holds a batch's features."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Generic, TypeVar

import numpy as np

from ooddetect import records
from ooddetect.batch import StructureBatch

T = TypeVar("T")
ROWS_PER_THREAD = 1024


@dataclass(frozen=True)
class Feature(Generic[T]):
    """Something computed from structures alone: an array with a row for each, or a named tuple of arrays.

    Raise `version` whenever its values change. Profiles that hold the old ones are then refitted on opening.
    """

    name: str
    compute: Callable[["Features"], T]
    version: int = 1
    needs: tuple["Feature[Any]", ...] = ()

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.compute, FunctionType) and self.compute.__module__.startswith("ooddetect.")

    def versions(self) -> dict[str, int]:
        """Return its version, and that of everything it is computed from."""
        return versions_of(self.needs) | {self.name: self.version}


def versions_of(features: Iterable[Feature[Any]]) -> dict[str, int]:
    return {name: version for feature in features for name, version in feature.versions().items()}


def feature(*needs: Feature[Any], version: int = 1) -> Callable[[Callable[["Features"], T]], Feature[T]]:
    """Turn a function into the feature of that name."""
    return lambda compute: Feature(compute.__name__, compute, version, needs)


class Features:
    """A batch with no rows in error. Index it with a feature to get that feature's value."""

    def __init__(self, batch: StructureBatch, known: dict[str, Any] | None = None, threads: int = 1) -> None:
        self.batch = batch
        self._known = known or {}
        self._threads = threads

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, feature: Feature[T]) -> T:
        if feature.name not in self._known:
            self._known[feature.name] = feature.compute(self)
        return self._known[feature.name]

    def in_parallel(self, work: Callable[[np.ndarray], T], count: int) -> T:
        """Join `work(rows)` over parts of `range(count)`. For code that releases the GIL, during `fit`."""
        parts = np.array_split(np.arange(count), 1 + count // ROWS_PER_THREAD)
        with ThreadPoolExecutor(self._threads) as threads:
            return records.concatenate(list(threads.map(work, parts)))
