"""The cells under which a structure is compared.

Whether two sites fold into one is decided at a tolerance, and noise can tip it. A structure near that
tolerance is therefore compared both folded and not. A slab is also compared with a standard vacuum,
and a disordered cell with nearly equal sites taken as equal.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ooddetect import ragged, records
from ooddetect.batch import StructureBatch
from ooddetect.crystal.cells import KINDS_PER_MIX, Cells, cells_of, room_for
from ooddetect.crystal.hashing import hashed
from ooddetect.crystal.order import LIQUID_INTENSITY
from ooddetect.crystal.primitive import Folds, fold
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.features.base import Features, feature
from ooddetect.features.cells import bragg_intensity, folds, parents, primitive, slab_folds, symmetry, vacuum
from ooddetect.features.chemistry import missing_hydrogen

BLENDED_OCCUPANCY = Tolerances().occupancy + 1e-6
DISORDERED = 0  # the key of a form with partial occupancy


class Forms(NamedTuple):
    offsets: np.ndarray  # (structures + 1,)
    cells: Cells
    errors: np.ndarray  # (forms,) Å; of the folding that led here
    next_errors: np.ndarray  # of the next fold; infinite if there is none
    keys: np.ndarray  # equal where forms have the same sites, and both or neither are slabs
    slabs: np.ndarray  # whether its vacuum was made standard
    mix_errors: np.ndarray  # how far apart the occupancies of folded sites may be
    blur: np.ndarray  # RMS over (V/N)^⅓ that averaging has already removed


def forms_of(chains: Folds, owners: np.ndarray, count: int, slabs: np.ndarray | bool = False) -> Forms:
    """Return folds as forms of `count` structures. `owners` ascends, and says whose each chain is."""
    size, kinds, starts = len(chains.errors), chains.cells.kinds, chains.cells.offsets[:-1]
    next_errors = np.empty(size)
    next_errors[:-1], next_errors[chains.offsets[1:] - 1] = chains.errors[1:], np.inf
    offsets = chains.offsets[owners.searchsorted(np.arange(count + 1))]
    keys = (np.add.reduceat(hashed(kinds), starts) + slabs) * (
        np.maximum.reduceat(kinds, starts) < KINDS_PER_MIX
    )
    return Forms(
        offsets,
        chains.cells,
        chains.errors,
        next_errors,
        keys,
        np.full(size, slabs),
        *np.zeros((2, size)),
    )


@lru_cache(maxsize=16)
def no_forms(count: int) -> Forms:
    none = np.zeros(0)
    return Forms(
        np.zeros(count + 1, np.int64),
        room_for(0, 0),
        none,
        none,
        none.astype(np.uint64),
        none > 0,
        none,
        none,
    )


def select(forms: Forms, rows: np.ndarray, owners: np.ndarray, count: int) -> Forms:
    """Return some forms. `owners` ascends, and says whose each now is."""
    offsets = ragged.offsets_from_counts(np.bincount(owners, minlength=count))
    return Forms(offsets, forms.cells.take(rows), *(field[rows] for field in forms[2:]))


def _merged(first: Forms, second: Forms) -> Forms:
    owners = np.concatenate([ragged.owners(first.offsets), ragged.owners(second.offsets)])
    order = np.argsort(owners, kind="stable")
    return select(records.concatenate([first, second]), order, owners[order], len(first.offsets) - 1)


def _blended(batch: StructureBatch, cells: Cells) -> Forms:
    """The smaller cells that appear once sites of nearly equal occupancy count as one kind."""
    rows = np.flatnonzero(~batch.ordered)
    cells, spreads = cells.take(rows), np.zeros(len(rows))
    for index, row in enumerate(rows.tolist()):
        sites = slice(*cells.offsets[index : index + 2])
        kinds, firsts, slots = np.unique(cells.kinds[sites], return_index=True, return_inverse=True)
        mixes = batch.mixes(batch.offsets[row] + cells.sources[sites][firsts])
        gaps, order = np.abs(mixes[:, None] - mixes).max(axis=2), np.lexsort(mixes.T)
        leaders = np.full(len(kinds), -1)
        for leader in order:
            leaders[(leaders < 0) & (gaps[leader] <= BLENDED_OCCUPANCY) & (leaders[leader] < 0)] = leader
        spreads[index] = gaps[leaders[:, None] == leaders].max()
        cells.kinds[sites] = (kinds[leaders] % KINDS_PER_MIX + KINDS_PER_MIX * (1 + leaders))[slots]
    blended = forms_of(fold(cells), np.arange(len(rows)), len(rows))
    owners = ragged.owners(blended.offsets)
    kept = np.flatnonzero((spreads[owners] > 0) & (blended.cells.site_counts < cells.site_counts[owners]))
    return select(blended._replace(mix_errors=spreads[owners]), kept, rows[owners[kept]], len(batch))


@feature(folds, slab_folds)
def forms(features: Features) -> Forms:
    count, slabs = len(features), features[vacuum].slabs
    found = forms_of(features[folds], np.arange(count), count)
    if len(slabs):
        found = _merged(found, forms_of(features[slab_folds], slabs, count, slabs=True))
    return (
        found
        if features.batch.ordered.all()
        else _merged(found, _blended(features.batch, features[primitive]))
    )


@feature(parents, symmetry)
def parent_forms(features: Features) -> Forms:
    """The forms of the perfect crystals that each structure may come from.

    A superstructure with a symmetry of its own and no defect is a polymorph, and no snapshot.
    """
    found = features[parents]
    if not len(found.rms):
        return no_forms(len(features))
    owners = ragged.owners(found.offsets)
    shaken = (features[symmetry].space_groups <= 1) | (ragged.counts_of(features[folds].offsets) > 1)
    rows = np.flatnonzero(shaken[owners] | (found.defects > 0))
    if not len(rows):
        return no_forms(len(features))
    chains = fold(found.cells.take(rows))
    chain_of = ragged.owners(chains.offsets)
    plain = forms_of(
        chains, owners[rows], len(features), (features[vacuum].dimensions[owners[rows]] == 2)[chain_of]
    )
    return plain._replace(blur=found.rms[rows][chain_of])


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
