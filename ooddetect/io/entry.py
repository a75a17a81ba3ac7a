"""One structure as a reader finds it, and many of them gathered into a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ooddetect.batch import StructureBatch
from ooddetect.checks import MAX_SITES
from ooddetect.errors import InputError
from ooddetect.io.columns import columns_from_records
from ooddetect.io.symbols import atomic_number

NO_CELL = "it has no cell, so it is not a crystal. Give three lattice vectors."


class NoStructuresError(InputError):
    """A file holds something else. In a folder or an archive it is skipped."""


@dataclass(slots=True)
class Entry:
    """The arguments of `StructureBatch.from_arrays` for one structure. `columns["id"]` names it."""

    lattice: Any  # (3, 3); rows in Å
    numbers: Any
    frac_coords: Any  # (sites, 3)
    occupancies: Any = None
    occupant_counts: Any = None
    columns: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    has_geometry: bool = True

    def __post_init__(self) -> None:
        self.lattice = np.asarray(self.lattice, np.float64).reshape(3, 3)
        self.frac_coords = np.asarray(self.frac_coords, np.float64).reshape(-1, 3)
        self.numbers = np.asarray(self.numbers, np.int64).ravel()
        sites, occupants = len(self.frac_coords), len(self.numbers)
        shares, counts = self.occupancies, self.occupant_counts
        self.occupancies = np.ones(occupants) if shares is None else np.asarray(shares, np.float64).ravel()
        self.occupant_counts = np.ones(sites, int) if counts is None else np.asarray(counts, int).ravel()
        counted = sites if counts is None else self.occupant_counts.clip(0).sum()
        if not (len(self.occupant_counts) == sites and counted == occupants == len(self.occupancies)):
            raise InputError(f"it has {occupants} atoms but {sites} positions. Give one position for each.")

    @classmethod
    def from_sites(
        cls, lattice: ArrayLike, sites: Iterable[Iterable[tuple[str, float]]], coords: Any
    ) -> Self:
        """Build an entry from each site's element symbols and their shares."""
        held = [[(atomic_number(symbol), share) for symbol, share in site if share != 0] for site in sites]
        numbers = [number for site in held for number, _ in site]
        shares = [share for site in held for _, share in site]
        return cls(lattice, numbers, coords, shares, [len(site) for site in held])

    @classmethod
    def from_formula(cls, amounts: Mapping[int, float]) -> Self:
        nowhere = np.zeros((len(amounts), 3))
        return cls(np.eye(3), list(amounts), nowhere, list(amounts.values()), has_geometry=False)

    @classmethod
    def failed(cls, cause: Exception | str) -> Self:
        if not isinstance(cause, str | InputError):
            cause = (
                f"it can't be read ({type(cause).__name__}: {' '.join(str(cause).split())[:200]}). "
                "Check that it is complete and in the format that its name suggests, with text in UTF-8."
            )
        return cls(np.eye(3), [], [], error=str(cause))


def attempt(build: Callable[..., Entry], *arguments: Any) -> Entry:
    """Return the entry, or one that says why it could not be built."""
    try:
        with np.errstate(all="ignore"):
            return build(*arguments)
    except Exception as error:  # Parsers raise anything at all on a damaged file.
        return Entry.failed(error)


def fractional(lattice: ArrayLike, positions: ArrayLike) -> np.ndarray:
    """Convert Cartesian positions. A flat cell gives zeros, and is refused by the batch's checks."""
    cell = np.asarray(lattice, np.float64).reshape(3, 3)
    points = np.asarray(positions, np.float64).reshape(-1, 3)
    try:
        return points @ np.linalg.inv(cell)
    except np.linalg.LinAlgError:
        return np.zeros_like(points)


def require_periodic(lattice: ArrayLike | None, periodic: Iterable[object]) -> None:
    if lattice is None or not np.any(lattice):
        raise InputError(NO_CELL)
    if not any(periodic):
        raise InputError("it is periodic in no direction, so it is not a crystal. If it is one, set its pbc.")


def require_site_count(count: int) -> None:
    """Refuse a stated count before any memory is spent on it."""
    if not 0 <= count <= MAX_SITES:
        raise InputError(f"it states {count:,} sites (the limit is {MAX_SITES:,}). Use a smaller cell.")


def gather(ids: Sequence[str], entries: Sequence[Entry]) -> StructureBatch:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(entry, name) for entry in entries])

    batch = StructureBatch.from_arrays(
        ids,
        joined("lattice"),
        [len(entry.frac_coords) for entry in entries],
        joined("numbers"),
        joined("frac_coords"),
        occupancies=joined("occupancies"),
        occupant_counts=joined("occupant_counts"),
        errors=[entry.error for entry in entries],
        has_geometry=[entry.has_geometry for entry in entries],
    )
    return batch.with_columns(columns_from_records([entry.columns for entry in entries]))
