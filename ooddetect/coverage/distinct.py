"""Duplicates among structures whose forms are at hand."""

from typing import TYPE_CHECKING

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.comparison.collection import STANDARD, Collection
from ooddetect.comparison.forms import Forms
from ooddetect.comparison.grouping import representatives_of
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.detectors.leaks.duplicate import DuplicateLeak

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile


class Compared(Collection):
    """A collection of usable structures, already in order."""

    def __init__(self, batch: StructureBatch, forms: Forms, threads: int) -> None:
        self.batch, self._forms, self.threads, self._listings = batch, forms, threads, {}

    def kept(self, tolerances: Tolerances | None, among: np.ndarray) -> np.ndarray:
        """Return which ones `dedup` keeps of those in the mask `among`. No two of them match."""
        listings, groups = self.relation(tolerances)
        # Each of the others is set apart, or it might stand for one that is wanted.
        groups = np.where(among, groups, len(groups) + np.arange(len(groups)))
        wanted = [listing.within(np.where(among, 0, -1)) for listing in listings]
        return among & (representatives_of(wanted, groups) == np.arange(len(groups)))


def profile_tolerances(profile: "Profile") -> Tolerances | None:
    """Return those of `leak_duplicate` or, if they are the standard ones, None, which spares frames."""
    detector = profile.detectors.get(DuplicateLeak.name)
    if isinstance(detector, DuplicateLeak) and detector.tolerances != STANDARD:
        return detector.tolerances
    return None
