"""Parents: the perfect crystals that a warm or defective supercell may come from, and its defects."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged, records
from ooddetect.crystal.average import MAX_RMS, Averages, averages_of
from ooddetect.crystal.cells import Cells, room_for

MAX_STRAYS = 0.13  # of the sites; beyond this it is another compound, or a melt
# Many ordered compounds lack one site in twenty, so that many defects count only with further evidence.
DILUTE_DENSITY, MAX_DENSITY = 0.025, 0.07
MIN_CELLS_PER_DEFECT = 8
UNRELAXED_RMS = 0.002
COLD_RMS = 0.04  # Below this, a site out of place is a defect rather than a vibration.


class Parents(NamedTuple):
    offsets: np.ndarray  # (structures + 1,); a structure's likeliest parent comes first
    cells: Cells
    rms: np.ndarray  # (parents,); of the sites about the parent's, over (V/N)^⅓
    defect_densities: np.ndarray  # (structures,); defects per site of the parent, 0 where none is found

    def take(self, rows: np.ndarray) -> "Parents":
        kept, offsets = ragged.select_rows(self.offsets, rows)
        return Parents(offsets, self.cells.take(kept), self.rms[kept], self.defect_densities[rows])


def parents_of(cells: Cells) -> Parents:
    averages, densities = averages_of(cells), np.zeros(len(cells.lattices))
    parents, owners, spreads = [room_for(0, 0)], [], []
    for index in np.flatnonzero(averages.rms <= MAX_RMS).tolist():
        owner, repeats = int(averages.owners[index]), averages.repeats[index]
        for hosts, defects in _readings(averages, index):
            density = defects / (repeats * hosts.sum())
            isolated = repeats >= MIN_CELLS_PER_DEFECT * defects or averages.rms[index] < UNRELAXED_RMS
            if owners[-1:] != [owner] and density <= (MAX_DENSITY if isolated else DILUTE_DENSITY):
                densities[owner] = density
            parents.append(averages.cells.take(np.array([index])).keep_sites(hosts))
            owners.append(owner)
            spreads.append(averages.rms[index])
    offsets = ragged.offsets_from_counts(np.bincount(np.array(owners, np.int64), minlength=len(densities)))
    return Parents(offsets, records.concatenate(parents), np.array(spreads, np.float64), densities)


def _readings(averages: Averages, index: int) -> list[tuple[np.ndarray, int]]:
    """Return each way to tell an average's host sites from its strays, with the count of defects."""
    span = slice(*averages.cells.offsets[index : index + 2])
    members, kinds, repeats = averages.members[span], averages.cells.kinds[span], averages.repeats[index]
    choices = [2 * members > repeats]
    if (
        tied := 2 * members == repeats
    ).any():  # A half-filled site is a substitution, vacancy or interstitial.
        native = np.bincount(kinds, choices[0])[kinds] > 0
        choices = [choices[0] | (tied & native), choices[0] | tied, choices[0]]
    readings = []
    for hosts in {choice.tobytes(): choice for choice in choices}.values():
        surplus = members - repeats * hosts
        strays = max(surplus[surplus > 0].sum(), -surplus[surplus < 0].sum())
        if hosts.any() and strays <= MAX_STRAYS * members.sum():
            balance = np.bincount(kinds, surplus)
            unbalanced = max(balance[balance > 0].sum(), -balance[balance < 0].sum())
            readings.append((hosts, int(strays if averages.rms[index] < COLD_RMS else unbalanced)))
    return readings
