"""Many crystal structures in a few flat arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ooddetect import ragged
from ooddetect.elements import TABLE_SIZE
from ooddetect.errors import InputError

FULL_OCCUPANCY = 0.999  # Files round, so a site this full counts as full.


@dataclass(frozen=True, eq=False, repr=False)
class StructureBatch:
    """Structures, their sites, and the elements that occupy each site.

    Build one with `ooddetect.read` or `StructureBatch.from_arrays`. Indexing gives another batch.
    An entry that could not be read keeps its place: it has a message in `errors`, and no sites.
    """

    # Per structure
    ids: np.ndarray  # str objects
    lattices: np.ndarray  # (structures, 3, 3); rows are the lattice vectors in Å
    offsets: np.ndarray  # (structures + 1,); where each structure's sites start
    errors: np.ndarray  # str objects, or None
    has_geometry: np.ndarray  # False for a bare formula: one site an element, its amount as the occupancy
    # Per site
    frac_coords: np.ndarray  # (sites, 3)
    occupant_offsets: np.ndarray  # (sites + 1,); where each site's occupants start
    # Per occupant; a site's main element comes first
    occupant_numbers: np.ndarray
    occupancies: np.ndarray
    # Per structure: numbers (NaN where unstated), text (objects, None where unstated) or 2-D vectors
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_arrays(
        cls,
        ids: Sequence[str] | np.ndarray,
        lattices: ArrayLike,
        site_counts: ArrayLike,
        numbers: ArrayLike,
        frac_coords: ArrayLike,
        *,
        occupancies: ArrayLike | None = None,
        occupant_counts: ArrayLike | None = None,
        columns: Mapping[str, np.ndarray] | None = None,
        errors: Sequence[str | None] | np.ndarray | None = None,
        has_geometry: ArrayLike | None = None,
    ) -> Self:
        """Build a checked batch. A structure that is unusable gets an error, and the rest are kept.

        `numbers` and `occupancies` hold one value a site or, with `occupant_counts`, that many for each.
        """
        from ooddetect.checks import find_faults

        count = len(ids)
        coords = np.ascontiguousarray(frac_coords, dtype=np.float64).reshape(-1, 3)
        elements = np.asarray(numbers, dtype=np.int64).ravel()
        shares = np.ones(len(elements)) if occupancies is None else np.asarray(occupancies, np.float64)
        per_site = np.ones(len(coords), np.int64) if occupant_counts is None else occupant_counts
        offsets, occupant_offsets = map(ragged.offsets_from_counts, (site_counts, per_site))
        cells = np.ascontiguousarray(lattices, dtype=np.float64).reshape(-1, 3, 3)
        if not (
            count == len(cells) == len(offsets) - 1
            and offsets[-1] == len(coords) == len(occupant_offsets) - 1
            and occupant_offsets[-1] == len(elements) == len(shares)
            and all(len(column) == count for column in (columns or {}).values())
        ):
            raise InputError(
                f"The arrays disagree: {count} ids, {len(cells)} lattices, {offsets[-1]} sites counted, "
                f"{len(coords)} positions and {len(elements)} atomic numbers. Give one lattice, site count "
                "and column value for each id, and one position and atomic number for each site."
            )
        if len(elements) > len(coords):
            order = np.lexsort((elements, -shares, ragged.owners(occupant_offsets)))
            elements, shares = elements[order], shares[order]
        batch = cls(
            ids=_objects([str(name) for name in ids]),
            lattices=cells,
            offsets=offsets,
            errors=_objects([None] * count if errors is None else errors),
            has_geometry=np.ones(count, bool) if has_geometry is None else np.asarray(has_geometry, bool),
            frac_coords=coords,
            occupant_offsets=occupant_offsets,
            occupant_numbers=elements,
            occupancies=shares,
            columns=dict(columns or {}),
        )
        stated = {row: error for row, error in enumerate(batch.errors.tolist()) if error is not None}
        return batch.with_errors(find_faults(batch) | stated)._with_shared_sites_joined()

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join batches in order. A column that some lack is unstated there."""
        if len(batches) == 1:
            return batches[0]
        if not batches:
            return cls.from_arrays([], [], [], [], [])

        def joined(name: str) -> np.ndarray:
            parts = [getattr(batch, name) for batch in batches]
            return ragged.join_offsets(parts) if name.endswith("offsets") else np.concatenate(parts)

        names = dict.fromkeys(name for batch in batches for name in batch.columns)
        return cls(
            **{name: joined(name) for name in cls.__dataclass_fields__ if name != "columns"},
            columns={name: _join_column(name, batches) for name in names},
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<StructureBatch of {len(self):,} structures, {len(self.frac_coords):,} sites>"

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Self:
        if isinstance(index, slice):
            rows = np.arange(*index.indices(len(self)))
        else:
            rows = np.atleast_1d(np.arange(len(self))[index])
        return self._select(rows, *ragged.select_rows(self.offsets, rows))

    def chunks(self, structures: int, sites: int) -> Iterator[Self]:
        """Yield consecutive parts within both limits; a structure over `sites` comes alone."""
        if 0 < len(self) <= structures and self.site_total <= sites:
            yield self
            return
        start = 0
        while start < len(self):
            fitting = int(np.searchsorted(self.offsets, self.offsets[start] + sites, side="right")) - 1
            stop = max(start + 1, min(start + structures, fitting))
            yield self[start:stop]
            start = stop

    def with_errors(self, messages: Mapping[int, str]) -> Self:
        """Return a batch in which the given rows have these errors, and no sites."""
        if not messages:
            return self
        rows = list(messages)
        errors, stops, lattices = self.errors.copy(), self.offsets[1:].copy(), self.lattices.copy()
        errors[rows], stops[rows], lattices[rows] = list(messages.values()), self.offsets[rows], np.eye(3)
        emptied = self._select(np.arange(len(self)), *ragged.ranges(self.offsets[:-1], stops))
        return replace(emptied, errors=errors, lattices=lattices)

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> Self:
        """Return a batch with these columns added or replaced."""
        return replace(self, columns={**self.columns, **columns}) if columns else self

    def mixes(self, sites: np.ndarray) -> np.ndarray:
        """Return each of these sites' occupancy by atomic number."""
        occupants, offsets = ragged.select_rows(self.occupant_offsets, sites)
        mixes = np.zeros((len(sites), TABLE_SIZE))
        np.add.at(
            mixes, (ragged.owners(offsets), self.occupant_numbers[occupants]), self.occupancies[occupants]
        )
        return mixes

    def quantity(self, name: str) -> np.ndarray:
        """Return a number column as float64, NaN where it is unstated or absent."""
        column = self.columns.get(name)
        return np.full(len(self), np.nan) if column is None else np.asarray(column, dtype=np.float64)

    def states(self, name: str) -> np.ndarray:
        """Return whether each structure has a value in a column."""
        column = self.columns.get(name)
        if column is None or column.dtype == object:
            return np.array([bool(label) for label in self.labels(name)], dtype=bool)
        return ~np.isnan(column.reshape(len(self), -1)).any(axis=1)

    def labels(self, name: str) -> list[str]:
        """Return a column as trimmed text, empty where it is unstated or absent. 7 and 7.0 are both "7"."""
        if name not in self.columns:
            return [""] * len(self)
        return [
            ""
            if value is None or value != value
            else f"{value:.15g}"
            if isinstance(value, float)
            else str(value).strip()
            for value in self.columns[name].tolist()
        ]

    @property
    def site_total(self) -> int:
        return len(self.frac_coords)

    @cached_property
    def ok(self) -> np.ndarray:
        """Whether each structure is free of errors."""
        return np.array([error is None for error in self.errors], dtype=bool)

    @cached_property
    def crystals(self) -> np.ndarray:
        """Whether each is free of errors, and more than a bare formula."""
        return self.ok & self.has_geometry

    @cached_property
    def site_counts(self) -> np.ndarray:
        return ragged.counts_of(self.offsets)

    @cached_property
    def volumes(self) -> np.ndarray:
        """Cell volumes in Å³. Left-handed cells are valid."""
        with np.errstate(all="ignore"):
            return np.abs(np.linalg.det(self.lattices))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The atomic number of each site's main element."""
        return self.occupant_numbers[self.occupant_offsets[:-1]]

    @cached_property
    def main_occupancies(self) -> np.ndarray:
        """How much of each site its main element fills."""
        return self.occupancies[self.occupant_offsets[:-1]]

    @cached_property
    def ordered(self) -> np.ndarray:
        """Whether every site of each structure is filled by one element."""
        partial = ragged.owners(self.offsets)[self.main_occupancies < FULL_OCCUPANCY]
        return np.bincount(partial, minlength=len(self)) == 0

    def _with_shared_sites_joined(self) -> Self:
        """Partly occupied sites at one position are one mixed site, if together they fit in it."""
        if self.ordered.all():
            return self
        owner = ragged.owners(self.offsets)
        partial = np.flatnonzero((self.main_occupancies < FULL_OCCUPANCY) & self.has_geometry[owner])
        if len(partial) < 2:
            return self
        places = np.column_stack([owner[partial], np.rint(self.frac_coords[partial] * 1e5) % 1e5])
        _, firsts, slots = np.unique(places, axis=0, return_index=True, return_inverse=True)
        homes, site_of = np.arange(len(owner)), ragged.owners(self.occupant_offsets)
        filled = np.bincount(slots, np.bincount(site_of, self.occupancies)[partial])
        homes[partial] = np.where(filled[slots] <= 1 / FULL_OCCUPANCY, partial[firsts[slots]], partial)
        kept = homes == np.arange(len(owner))
        if kept.all():
            return self
        keys, slots = np.unique(homes[site_of] * TABLE_SIZE + self.occupant_numbers, return_inverse=True)
        (sites, numbers), shares = np.divmod(keys, TABLE_SIZE), np.bincount(slots, self.occupancies)
        order = np.lexsort((numbers, -shares, sites))
        return replace(
            self,
            offsets=ragged.offsets_from_counts(kept)[self.offsets],
            frac_coords=self.frac_coords[kept],
            occupant_offsets=ragged.offsets_from_counts(np.bincount(sites, minlength=len(kept))[kept]),
            occupant_numbers=numbers[order],
            occupancies=shares[order],
        )

    def _select(self, rows: np.ndarray, sites: np.ndarray, offsets: np.ndarray) -> Self:
        occupants, occupant_offsets = ragged.select_rows(self.occupant_offsets, sites)
        return type(self)(
            ids=self.ids[rows],
            lattices=self.lattices[rows],
            offsets=offsets,
            errors=self.errors[rows],
            has_geometry=self.has_geometry[rows],
            frac_coords=self.frac_coords[sites],
            occupant_offsets=occupant_offsets,
            occupant_numbers=self.occupant_numbers[occupants],
            occupancies=self.occupancies[occupants],
            columns={name: column[rows] for name, column in self.columns.items()},
        )


def _objects(values: Sequence[object] | np.ndarray) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


def _join_column(name: str, batches: Sequence[StructureBatch]) -> np.ndarray:
    present = [batch.columns[name] for batch in batches if name in batch.columns]
    shapes = {column.shape[1:] for column in present}
    if len(shapes) > 1:
        raise InputError(
            f"Column {name!r} holds vectors of different lengths. Give it one length throughout."
        )
    model = next((column for column in present if column.dtype == object), present[0])
    return np.concatenate(
        [b.columns[name] if name in b.columns else unstated(model, len(b)) for b in batches]
    )


def unstated(column: np.ndarray, count: int) -> np.ndarray:
    """Return so many rows of such a column, none with a value."""
    return np.full((count, *column.shape[1:]), None if column.dtype == object else np.nan)
