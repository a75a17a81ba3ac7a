"""A whole set of structures, ready to be compared with itself or another."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.comparison.catalog import catalog_of
from ooddetect.comparison.disorder import Listing
from ooddetect.comparison.forms import Forms, forms
from ooddetect.comparison.frames import find_frames
from ooddetect.comparison.grouping import groups_of, representatives_of
from ooddetect.comparison.search import Pairs, duplicates
from ooddetect.crystal.tolerances import PRESETS, Tolerances
from ooddetect.errors import WorkLimitError
from ooddetect.features.bulk import featurize
from ooddetect.intake import PLACE, needing_geometry, usable_by_id

T = TypeVar("T")
STANDARD, STRICT = PRESETS["standard"], PRESETS["strict"]


class Collection:
    def __init__(self, batch: StructureBatch, forms: Forms, threads: int) -> None:
        self.batch, self._forms, self.threads = batch, forms, threads
        self._listings: dict[Tolerances, Listing] = {}

    @classmethod
    def of(cls, batch: StructureBatch, skip_errors: bool, threads: int) -> Self:
        """The usable structures of a batch, sorted by id so that no result depends on the input's order."""
        features = featurize(usable_by_id(needing_geometry(batch), skip_errors), [forms], skip_errors)
        return cls(features.batch, features[forms], threads)

    @property
    def places(self) -> np.ndarray:
        """Each one's row in the batch that `of` was given."""
        return self.batch.columns[PLACE]

    @cached_property
    def primitive_sizes(self) -> np.ndarray:
        return self._forms.cells.site_counts[self._forms.offsets[:-1]]

    def listing(self, tolerances: Tolerances) -> Listing:
        if tolerances not in self._listings:
            self._listings[tolerances] = Listing(catalog_of(self._forms, tolerances), self.batch, tolerances)
        return self._listings[tolerances]

    def groups(self, tolerances: Tolerances, within: np.ndarray | None = None) -> np.ndarray:
        """The first structure of each one's group, among those of one class `within`."""
        listing = self.listing(tolerances) if within is None else self.listing(tolerances).within(within)
        return self._naming_faults(lambda: groups_of([listing], self.threads), listing, listing)

    @cached_property
    def frames(self) -> np.ndarray:
        return find_frames(self.batch)

    def relation(self, tolerances: Tolerances | None) -> tuple[list[Listing], np.ndarray]:
        """Return what matches what, and the groups. With no tolerances, frames match only strictly."""
        if tolerances is None and self.frames.any():
            listings = [self.listing(STANDARD).within(np.where(self.frames, -1, 0)), self.listing(STRICT)]
            return listings, groups_of(listings, self.threads)
        return [self.listing(tolerances or STANDARD)], self.groups(tolerances or STANDARD)

    def kept(self, tolerances: Tolerances | None, among: np.ndarray) -> np.ndarray:
        """Return which ones `dedup` keeps of those in the mask `among`. No two of them match."""
        listings, groups = self.relation(tolerances)
        # Each of the others is set apart, or it might stand for one that is wanted.
        groups = np.where(among, groups, len(groups) + np.arange(len(groups)))
        wanted = [listing.within(np.where(among, 0, -1)) for listing in listings]
        return among & (representatives_of(wanted, groups) == np.arange(len(groups)))

    def pairs_with(self, other: "Collection", tolerances: Tolerances) -> Pairs:
        ours, theirs = self.listing(tolerances), other.listing(tolerances)
        return self._naming_faults(
            lambda: duplicates(ours, theirs, tolerances, threads=self.threads), ours, theirs
        )

    def _naming_faults(self, work: Callable[[], T], ours: Listing, theirs: Listing) -> T:
        """Run a search. If it hits a work limit, find the structure to blame."""
        try:
            return work()
        except WorkLimitError as error:
            suspects = np.arange(len(self.batch))
            while len(suspects) > 1:
                suspects, rest = np.array_split(suspects, 2)
                with suppress(WorkLimitError):
                    duplicates(_only(ours, suspects), theirs, ours.tolerances)
                    suspects = rest
            raise WorkLimitError(f"{self.batch.ids[suspects[0]]}: {error} Or leave it out.") from error


def _only(listing: Listing, rows: np.ndarray) -> Listing:
    classes = np.full(len(listing.batch), -1)
    classes[rows] = 0
    return listing.within(classes)
