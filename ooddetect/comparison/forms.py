"""The cells under which a structure is compared.

Whether two sites fold into one is decided at a tolerance, and noise can tip it. A structure near that
tolerance is therefore compared both folded and not. A slab is also compared with a standard vacuum.
"""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged, records
from ooddetect.batch import StructureBatch
from ooddetect.crystal.cells import KINDS_PER_MIX, Cells, cells_of, room_for
from ooddetect.crystal.order import LIQUID_INTENSITY
from ooddetect.crystal.primitive import Folds, fold
from ooddetect.crystal.vacuum import Vacuum, with_standard_vacuum
from ooddetect.features.base import Features, feature
from ooddetect.features.cells import bragg_intensity, folds, parents, primitive, symmetry, vacuum
from ooddetect.features.chemistry import missing_hydrogen
from ooddetect.keys import hashed

DISORDERED = 0  # the key of a form with partial occupancy


class Forms(NamedTuple):
    offsets: np.ndarray  # (structures + 1,)
    cells: Cells
    errors: np.ndarray  # (forms,) Å; of the folding that led here
    next_errors: np.ndarray  # of the next fold; infinite if there is none
    keys: np.ndarray  # equal where forms have the same sites, and both or neither are slabs
    slabs: np.ndarray  # whether its vacuum was made standard
    blur: np.ndarray  # RMS over (V/N)^⅓ that averaging has already removed


def forms_of(chains: Folds, owners: np.ndarray, count: int, slabs: bool = False) -> Forms:
    """Return folds as forms of `count` structures. `owners` ascends, and says whose each chain is."""
    next_errors = np.append(chains.errors[1:], np.inf)
    next_errors[chains.offsets[1:] - 1] = np.inf
    offsets = chains.offsets[np.searchsorted(owners, np.arange(count + 1))]
    size, kinds, starts = len(chains.errors), chains.cells.kinds, chains.cells.offsets[:-1]
    keys = (np.add.reduceat(hashed(kinds), starts) + slabs) * (
        np.maximum.reduceat(kinds, starts) < KINDS_PER_MIX
    )
    return Forms(
        offsets, chains.cells, chains.errors, next_errors[:size], keys, np.full(size, slabs), np.zeros(size)
    )


def no_forms(count: int) -> Forms:
    none = np.zeros(0)
    return Forms(
        np.zeros(count + 1, np.int64), room_for(0, 0), none, none, none.astype(np.uint64), none > 0, none
    )


def select(forms: Forms, rows: np.ndarray, owners: np.ndarray, count: int) -> Forms:
    """Return some forms. `owners` ascends, and says whose each now is."""
    offsets = ragged.offsets_from_counts(np.bincount(owners, minlength=count))
    return Forms(offsets, forms.cells.take(rows), *(field[rows] for field in forms[2:]))


def _merged(first: Forms, second: Forms) -> Forms:
    owners = np.concatenate([ragged.owners(first.offsets), ragged.owners(second.offsets)])
    order = np.argsort(owners, kind="stable")
    return select(records.concatenate([first, second]), order, owners[order], len(first.offsets) - 1)


def _with_slabs(chains: Folds, cells: Cells, empty: Vacuum) -> Forms:
    count = len(cells.lattices)
    bulk, slabs = forms_of(chains, np.arange(count), count), np.flatnonzero(empty.dimensions == 2)
    if not len(slabs):
        return bulk
    return _merged(bulk, forms_of(fold(with_standard_vacuum(cells, empty, slabs)), slabs, count, slabs=True))


@feature(folds, vacuum)
def forms(features: Features) -> Forms:
    return _with_slabs(features[folds], features[primitive], features[vacuum])


@feature(parents, symmetry)
def parent_forms(features: Features) -> Forms:
    """The forms of the perfect crystals that each structure may come from.

    A superstructure with a symmetry of its own and no defect is a polymorph, and no snapshot.
    """
    found = features[parents]
    owners = ragged.owners(found.offsets)
    shaken = (features[symmetry].space_groups <= 1) | (ragged.counts_of(features[folds].offsets) > 1)
    rows = np.flatnonzero(shaken[owners] | (found.defects > 0))
    if not len(rows):
        return no_forms(len(features))
    chains = fold(found.cells.take(rows))
    plain = forms_of(chains, owners[rows], len(features))
    return plain._replace(blur=found.rms[rows].repeat(ragged.counts_of(chains.offsets)))


@feature(forms, symmetry, parents, bragg_intensity)
def asymmetric_forms(features: Features) -> Forms:
    """The forms of what may be a snapshot of a single cell: a crystal in P1 that is no supercell."""
    if not (features[symmetry].space_groups == 1).any():
        return no_forms(len(features))
    own = features[forms]
    owners = ragged.owners(own.offsets)
    single = (features[symmetry].space_groups == 1) & (ragged.counts_of(features[parents].offsets) == 0)
    rows = np.flatnonzero((single & ~(features[bragg_intensity] < LIQUID_INTENSITY))[owners])
    return select(own, rows, owners[rows], len(features))


def without_hydrogen(batch: StructureBatch, wanted: np.ndarray) -> Forms:
    """Return the forms that the wanted structures have with their hydrogen left out."""
    if not wanted.any():
        return no_forms(len(batch))
    kept = (batch.numbers != 1) & wanted[ragged.owners(batch.offsets)]
    cells = cells_of(batch).keep_sites(kept)
    rows = np.flatnonzero(cells.site_counts)
    return forms_of(fold(cells.take(rows)), rows, len(batch))


def holds_hydrogen(batch: StructureBatch) -> np.ndarray:
    return np.bincount(ragged.owners(batch.offsets)[batch.numbers == 1], minlength=len(batch)) > 0


@feature(folds, missing_hydrogen)
def heavy_forms(features: Features) -> Forms:
    """For structures that hold hydrogen, located or not, their forms without it."""
    return without_hydrogen(features.batch, holds_hydrogen(features.batch) | features[missing_hydrogen])
