"""A set of structures, arranged so that the possible matches of any cell are found at once.

The only prefilter is one that no match can fail: the same number of sites of each element.
"""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged
from ooddetect.comparison.forms import Forms
from ooddetect.crystal.cells import KINDS_PER_MIX, Cells
from ooddetect.crystal.primitive import EXACT_ANGSTROM
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.keys import hashed

# A fold this far within the tolerance stays within it under noise, so the unfolded cell is not needed.
SURE_FOLD = 0.3
CLASS_STRIDE = np.uint64(0xD1342543DE82EF95)  # Any large odd number; class 0 leaves a key as it is.


class Catalog(NamedTuple):
    """Forms, the ordered ones first and by rising key."""

    cells: Cells
    owners: np.ndarray  # the structure that each is a form of
    keys: np.ndarray  # of the ordered ones; equal where they have the same sites
    slabs: np.ndarray
    blur: np.ndarray
    fold_errors: np.ndarray
    site_volumes: np.ndarray  # Å³

    @property
    def disordered(self) -> np.ndarray:
        return np.arange(len(self.keys), len(self.owners))

    def within(self, classes: np.ndarray) -> "Catalog":
        """Keep the structures of class 0 and up, with ordered ones matching only others of their class."""
        ordered = len(self.keys)
        kept = np.flatnonzero(classes[self.owners] >= 0)
        front = kept[kept < ordered]
        keys = self.keys[front] + classes[self.owners[front]].astype(np.uint64) * CLASS_STRIDE
        order = np.argsort(keys, kind="stable")
        rows = np.concatenate([front[order], kept[kept >= ordered]])
        return Catalog(
            self.cells.take(rows), self.owners[rows], keys[order], *(field[rows] for field in self[3:])
        )


def catalog_of(forms: Forms, tolerances: Tolerances) -> Catalog:
    cells, limit = forms.cells, max(tolerances.primitive, EXACT_ANGSTROM)
    usable = np.flatnonzero((forms.errors <= limit) & (forms.next_errors > SURE_FOLD * limit))
    starts = cells.offsets[:-1]
    keys = (np.add.reduceat(hashed(cells.kinds), starts) + forms.slabs)[usable]
    mixed = (np.maximum.reduceat(cells.kinds, starts) >= KINDS_PER_MIX)[usable]
    order = np.lexsort((keys, mixed))
    rows = usable[order]
    owners = ragged.owners(forms.offsets)[rows]
    ordered = keys[order[: np.count_nonzero(~mixed)]]
    kept = cells.take(rows)
    return Catalog(
        kept, owners, ordered, forms.slabs[rows], forms.blur[rows], forms.errors[rows], kept.spacings**3
    )
