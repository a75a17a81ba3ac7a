"""The crystal under a warm or defective supercell, recovered from that cell alone.

Translations that carry nearly every site close to a like one give a smaller lattice. Folding the sites into
it leaves a cluster at each site of the underlying crystal, and a few strays.
"""

import math
from typing import NamedTuple

import numpy as np

from ooddetect.crystal.cells import Cell, Cells, cell_at, kind_counts, reduced, room_for, store
from ooddetect.crystal.grid import Grid, Sphere, build_grid, nearest_site, sites_near, sphere
from ooddetect.crystal.jit import helper, integer, kernel, leaf
from ooddetect.crystal.lattice import niggli, spacing
from ooddetect.crystal.vectors import (
    Matrix,
    Vector,
    add,
    cross,
    determinant,
    dot,
    inverse,
    norm,
    product,
    put,
    rounded,
    row,
    scale,
    subtract,
    times,
)

# Lengths are in (V/N)^⅓. Solids lie 0.04 to 0.14 RMS from their mean positions, and melts about 0.5.
MAX_RMS = 0.17
REACH = 0.5
SITES_PER_MISS = 7  # One site in so many may find no partner, having met a defect.
SAMPLED_SITES = 256
MIN_CLUSTER_RADIUS_ANGSTROM = 0.6
# A tilted perovskite nearly repeats as the cubic one does, but its true translations are smoother. How much
# rougher than the smoothest the others may be: a factor, and a margin in Å.
ROUGHNESS = ((1.12, 0.01), (1.4, 0.05), (1.0, math.inf))


class Averages(NamedTuple):
    """A few for each cell: by its smoothest translations, and then by ever rougher ones."""

    owners: np.ndarray
    cells: Cells  # a site for each cluster
    repeats: np.ndarray  # how many times the supercell holds it
    rms: np.ndarray  # about the clusters' centres, over (V/N)^⅓
    members: np.ndarray  # (clusters,); how many sites fell in each


def averages_of(cells: Cells) -> Averages:
    most, sites = len(ROUGHNESS) * len(cells.lattices), len(ROUGHNESS) * len(cells.kinds)
    owners, repeats = np.empty((2, most), np.int64)
    out = Averages(owners, room_for(most, sites), repeats, np.empty(most), np.empty(sites, np.int64))
    count = _average_all(cells, out)
    found = out.cells.head(count)
    return Averages(owners[:count], found, repeats[:count], out.rms[:count], out.members[: found.offsets[-1]])


@kernel
def _average_all(cells: Cells, out: Averages) -> int:
    stored = 0
    for index in range(len(cells.lattices)):
        cell = cell_at(cells, index)
        shifts = _rough_translations(cell)
        smoothest, previous = math.inf, 1
        for shift in range(len(shifts)):
            smoothest = min(smoothest, shifts[shift, 3])
        for factor, margin in ROUGHNESS:
            limit = factor * smoothest + margin
            lattice, repeats = _finer_lattice(cell.lattice, shifts, limit)
            if repeats <= previous:
                continue
            unit, previous = spacing(cell.lattice, len(cell.kinds)), repeats
            radius = min(0.45 * unit, max(MIN_CLUSTER_RADIUS_ANGSTROM, 2.2 * smoothest))
            members = out.members[out.cells.offsets[stored] :]
            average, rms = _clusters(reduced(cell, lattice), radius, members)
            store(out.cells, stored, average)
            out.owners[stored], out.repeats[stored], out.rms[stored] = index, repeats, rms / unit
            stored += 1
    return stored


@helper
def _rough_translations(cell: Cell) -> np.ndarray:
    """Return rows of a fractional translation and its RMS miss in Å."""
    # The rarest kind has the fewest translations to try, but one as rare as a defect may be a dopant.
    counts, host = kind_counts(cell.kinds), -1
    for site in range(len(counts)):
        if (
            counts[site] * SITES_PER_MISS > len(counts)
            and counts[site] > 1
            and (host < 0 or counts[site] < counts[host])
        ):
            host = site
    if host < 0:
        return np.empty((0, 4))
    found, count, anchors = np.empty((2 * counts[host], 4)), 0, 0
    grid, hits = build_grid(cell), np.empty((64, 5))
    unit = spacing(cell.lattice, len(counts))
    within = sphere(cell.lattice, REACH * unit)
    # Translations start from two sites, since one may be an interstitial or face a vacancy.
    for anchor in range(host, len(counts)):
        if cell.kinds[anchor] != cell.kinds[host]:
            continue
        for site in range(len(counts)):
            if site != anchor and cell.kinds[site] == cell.kinds[anchor]:
                guess = subtract(row(cell.coords, site), row(cell.coords, anchor))
                shift, rms = _refined(cell, grid, guess, within, hits)
                if rms < math.sqrt(2) * MAX_RMS * unit:
                    put(found, count, subtract(shift, rounded(shift)))
                    found[count, 3] = rms
                    count += norm(times(row(found, count), cell.lattice)) > 0.7 * unit
        anchors += 1
        if anchors == 2:
            break
    return found[:count]


@leaf
def _refined(cell: Cell, grid: Grid, shift: Vector, within: Sphere, hits: np.ndarray) -> tuple[Vector, float]:
    to_fractional, sampled = inverse(cell.lattice), min(len(cell.kinds), SAMPLED_SITES)
    paired, missed, squares = 0, 0, 0.0
    for step in range(sampled):
        site = step * len(cell.kinds) // sampled
        point = add(row(cell.coords, site), shift)
        partner, miss, _ = nearest_site(grid, point, within, integer(cell.kinds[site]), hits)
        if partner < 0:
            missed += 1
            if missed > min(sampled // SITES_PER_MISS, 3 + step // 3):
                return shift, math.inf
            continue
        paired += 1  # Welford's running mean and variance
        squares += dot(miss, miss) * (paired - 1) / paired
        shift = add(shift, times(scale(miss, 1 / paired), to_fractional))
    rms = math.sqrt(squares / max(paired - 1, 1))
    # One or two misses are what a defect costs any translation. More suggest a false one.
    return shift, math.hypot(rms, within.radius * math.sqrt(max(missed - 2, 0) / sampled))


@leaf
def _finer_lattice(lattice: Matrix, shifts: np.ndarray, limit: float) -> tuple[Matrix, int]:
    """Return the lattice of the three shortest independent translations, and how often the cell holds it."""
    a = b = c = (0.0, 0.0, 0.0)
    for rank in range(3):
        shortest, best = math.inf, a
        for shift in range(-1, len(shifts)):
            if shift >= 0 and shifts[shift, 3] > limit:
                continue
            start = row(shifts, shift) if shift >= 0 else (0.0, 0.0, 0.0)
            for image in range(27 if len(shifts) else 0):
                v = times(add(start, (image // 9 - 1.0, image // 3 % 3 - 1.0, image % 3 - 1.0)), lattice)
                size = norm(v)
                if not 0 < size < shortest:
                    continue
                # The next vector of a reduced basis stands well clear of those before it.
                if rank == 1 and norm(cross(a, v)) < 0.5 * norm(a) * size:
                    continue
                if rank == 2 and abs(dot(cross(a, b), v)) < 0.4 * norm(cross(a, b)) * size:
                    continue
                shortest, best = size, v
        if shortest == math.inf:
            return lattice, 0
        a, b, c = (best, b, c) if rank == 0 else (a, best, c) if rank == 1 else (a, b, best)
    rough = product(lattice, inverse((a, b, c)))
    whole = rounded(rough[0]), rounded(rough[1]), rounded(rough[2])
    repeats = int(abs(determinant(whole)))
    if (
        repeats == 0
        or max(
            norm(subtract(rough[0], whole[0])),
            norm(subtract(rough[1], whole[1])),
            norm(subtract(rough[2], whole[2])),
        )
        > 0.3
    ):
        return lattice, 0
    return niggli(product(inverse(whole), lattice)), repeats


@helper
def _clusters(cell: Cell, radius: float, members: np.ndarray) -> tuple[Cell, float]:
    count, to_fractional = len(cell.kinds), inverse(cell.lattice)
    grid, within, hits = build_grid(cell), sphere(cell.lattice, radius), np.empty((2 * count + 64, 5))
    coords, kinds, sources = np.empty((count, 3)), np.empty(count, np.int32), np.empty(count, np.int32)
    done, clusters, squares = np.zeros(count, np.bool_), 0, 0.0
    for seed in range(count):
        if done[seed]:
            continue
        center = row(cell.coords, seed)
        for step in range(4):  # Move to the middle of the cluster, then claim it.
            near = min(
                sites_near(grid, center, within, integer(cell.kinds[seed]), hits, integer(0)), len(hits)
            )
            total, size = (0.0, 0.0, 0.0), 0
            for hit in range(near):
                if not done[int(hits[hit, 4])]:
                    total, size = add(total, row(hits, hit)), size + 1
                    if step == 3:
                        done[int(hits[hit, 4])], squares = True, squares + hits[hit, 3]
            center = add(center, times(scale(total, 1 / max(size, 1)), to_fractional))
        if size:
            put(coords, clusters, center)
            kinds[clusters], sources[clusters], members[clusters] = cell.kinds[seed], cell.sources[seed], size
            clusters += 1
    rms = math.sqrt(squares / max(count - clusters, 1))
    return Cell(cell.lattice, coords[:clusters], kinds[:clusters], sources[:clusters]), rms
