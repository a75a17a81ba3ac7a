"""Matching many cells against many."""

import math
from typing import NamedTuple

import numpy as np

from ooddetect.crystal.alignment import align, source_of
from ooddetect.crystal.cells import Cell, Cells, cell_at
from ooddetect.crystal.jit import helper, kernel, leaf
from ooddetect.crystal.lattice import (
    Shape,
    all_bases,
    angles,
    find_bases,
    lattice_vectors,
    lengths,
    shape_within,
    spacing,
)
from ooddetect.crystal.primitive import MAX_FOLD_ANGSTROM
from ooddetect.crystal.vectors import Matrix, matrix, put, put_matrix, row, scale, scale_matrix

EQUAL_KINDS = np.zeros((0, 0), np.bool_)


class Tolerances(NamedTuple):
    """The defaults are those of pymatgen's StructureMatcher."""

    length: float = 0.2  # relative
    angle: float = 5.0  # degrees
    site: float = 0.3  # in (V/N)^⅓
    rescale: bool = True  # to equal volumes first
    primitive: float = MAX_FOLD_ANGSTROM  # how far apart, in Å, sites may be and still be folded into one
    occupancy: float = 0.1


class Matches(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray  # RMS displacement over (V/N)^⅓


class Alignment(NamedTuple):
    distance: float
    basis: np.ndarray  # the target's lattice vectors in terms of the source's
    partners: np.ndarray  # the source site of each target site
    displacements: np.ndarray  # (sites,) in (V/N)^⅓


def match_ranges(
    sources: Cells,
    targets: Cells,
    starts: np.ndarray,
    stops: np.ndarray,
    tolerances: Tolerances,
    closest: bool = True,
) -> Matches:
    """Lay the targets in [start, stop) on each source. The test is not symmetric, so callers try both ways.

    Cells must be Niggli-reduced, and each range must hold cells with as many sites as its source.
    """
    found = _match_ranges(sources, targets, starts, stops, tolerances, EQUAL_KINDS, 1, closest)[0]
    return Matches(found[:, 0].astype(np.int64), found[:, 1].astype(np.int64), found[:, 2])


def alignment(
    source: Cells, target: Cells, tolerances: Tolerances, alike: np.ndarray, copies: int = 1
) -> Alignment | None:
    """Return how the target lies on a supercell of so many copies of the source, if it does."""
    found, best = _match_ranges(source, target, np.array([0]), np.array([1]), tolerances, alike, copies, True)
    if not len(found):
        return None
    distance, misses = found[0, 2], np.linalg.norm(best[:-3, :3], axis=1)
    in_units = misses * distance / max(np.sqrt(np.mean(misses**2)), 1e-300)
    return Alignment(distance, best[-3:, :3].astype(np.int64), best[:-3, 3].astype(np.int64), in_units)


@leaf
def _scaled(lattice: Matrix, copies: int, rescale: bool) -> Matrix:
    """Bring so many copies of a cell to a volume of 1000 Å³, a usual size for what is stated in Å."""
    return scale_matrix(lattice, 10 / (spacing(lattice, 1) * copies ** (1 / 3))) if rescale else lattice


@helper
def _cell(cells: Cells, index: int, lattice: Matrix) -> Cell:
    _, coords, kinds, sources = cell_at(cells, index)
    return Cell(lattice, coords, kinds, sources)


@kernel
def _match_ranges(
    sources: Cells,
    targets: Cells,
    starts: np.ndarray,
    stops: np.ndarray,
    tolerances: Tolerances,
    alike: np.ndarray,
    copies: int,
    closest: bool,
) -> tuple[np.ndarray, np.ndarray]:
    stretch, slack = 1 + tolerances.length, math.radians(tolerances.angle)
    shapes, lattices = np.empty((len(targets.lattices), 4, 3)), np.empty((len(targets.lattices), 3, 3))
    for index in range(len(shapes)):
        lattice = _scaled(matrix(targets.lattices[index]), np.int64(1), tolerances.rescale)
        put_matrix(lattices[index], lattice)
        sides = lengths(lattice)
        shape = shape_within(
            scale(sides, 1 / stretch), scale(sides, stretch), angles(lattice), (slack, slack, slack)
        )
        for part in range(4):
            put(shapes[index], part, shape[part])

    found, count, best = np.empty((256, 3)), 0, np.empty((0, 4))
    room, possible = np.empty((48, 3, 3)), np.empty(len(shapes), np.int64)
    for index in range(len(starts)):
        lattice = _scaled(matrix(sources.lattices[index]), copies, tolerances.rescale)
        # No basis is shorter than the Niggli basis, vector by vector.
        a, b, c = scale(lengths(lattice), 0.999)
        candidates, radius = 0, 0.0
        for target in range(starts[index], stops[index]):
            longest = row(shapes[target], 1)
            if a < longest[0] and b < longest[1] and c < longest[2]:
                possible[candidates] = target
                candidates, radius = candidates + 1, max(radius, max(longest))
        if candidates == 0:
            continue
        sites = targets.offsets[possible[0] + 1] - targets.offsets[possible[0]]
        source = source_of(_cell(sources, index, lattice), sites)
        vectors, best = lattice_vectors(lattice, radius), source.best
        for target in possible[:candidates]:
            limits = shapes[target]
            shape = Shape(row(limits, 0), row(limits, 1), row(limits, 2), row(limits, 3))
            ways = find_bases(vectors, shape, copies, room)
            if ways == 0:
                continue
            bases = room[:ways] if ways <= len(room) else all_bases(vectors, shape, copies)
            cell = _cell(targets, target, matrix(lattices[target]))
            distance = align(source, cell, bases, tolerances.site, alike, closest)
            if distance < math.inf:
                if count == len(found):
                    found = np.concatenate((found, found))
                put(found, count, (float(index), float(target), distance))
                count += 1
    return found[:count], best
