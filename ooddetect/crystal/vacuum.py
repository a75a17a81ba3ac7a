"""Vacuum: whether a cell is bulk, a slab, a wire or a cluster."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged
from ooddetect.crystal.cells import Cells

MIN_VACUUM_ANGSTROM = 6.5  # between planes of nuclei; the sheets of layered crystals are 3 to 6 Å apart
STANDARD_VACUUM_ANGSTROM = 5.0
SHAPES = ("a cluster in vacuum", "a wire in vacuum", "a slab in vacuum", "a bulk crystal")
# In a reduced cell, the widely spaced lattice planes are among these.
_PLANES = np.array(
    [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, -1, 0], [1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]
)


class Vacuum(NamedTuple):
    dimensions: np.ndarray  # in how many directions the atoms go on: 3 for bulk, 2 for a slab
    widths: np.ndarray  # Å; of the widest empty layer, 0 in bulk
    planes: np.ndarray  # (cells, 3); its Miller indices
    floors: np.ndarray  # the height of the first atoms after it, as a fraction of the plane spacing


def vacuum_of(cells: Cells) -> Vacuum:
    count = len(cells.lattices)
    spacings = 1 / np.linalg.norm(np.linalg.inv(cells.lattices) @ _PLANES.T, axis=1)
    owner, plane = np.nonzero(spacings > MIN_VACUUM_ANGSTROM)
    vacuum = Vacuum(np.full(count, 3), np.zeros(count), np.zeros((count, 3), np.int64), np.zeros(count))
    if not len(owner):
        return vacuum
    sites, offsets = ragged.select_rows(cells.offsets, owner)
    layer = ragged.owners(offsets)
    heights = (cells.coords[sites] * _PLANES[plane[layer]]).sum(axis=1) % 1 % 1  # −1e-20 % 1 is 1.
    heights = heights[np.argsort(heights + 2 * layer)]
    gaps = heights - np.roll(heights, 1)
    gaps[offsets[:-1]] = heights[offsets[:-1]] + 1 - heights[offsets[1:] - 1]
    gaps *= spacings[owner, plane][layer]

    empty: dict[int, list[int]] = {}
    for gap in np.flatnonzero(gaps > MIN_VACUUM_ANGSTROM).tolist():
        row, index = owner[layer[gap]], plane[layer[gap]]
        empty.setdefault(row, []).append(index)
        if gaps[gap] > vacuum.widths[row]:
            vacuum.widths[row], vacuum.planes[row], vacuum.floors[row] = (
                gaps[gap],
                _PLANES[index],
                heights[gap],
            )
    for row, found in empty.items():
        vacuum.dimensions[row] = 3 - np.linalg.matrix_rank(_PLANES[found])
    return vacuum


def with_standard_vacuum(cells: Cells, vacuum: Vacuum, slabs: np.ndarray) -> Cells:
    """Return these slabs stacked straight above one another, with the same gap between all."""
    standard = cells.take(slabs)
    for index, row in enumerate(slabs.tolist()):
        lattice, plane = cells.lattices[row], vacuum.planes[row]
        coords = standard.coords[standard.offsets[index] : standard.offsets[index + 1]]
        across = np.flatnonzero(plane)[0]  # Each of `_PLANES` has a 1 there.
        within = np.delete(np.eye(3) - np.outer(plane, np.eye(3)[across]), across, axis=0) @ lattice
        coords[:, across] -= np.floor(coords @ plane - vacuum.floors[row] + 1e-6)
        normal = np.linalg.inv(lattice) @ plane
        spacing = 1 / np.linalg.norm(normal)
        height = spacing - vacuum.widths[row] + STANDARD_VACUUM_ANGSTROM
        standard.lattices[index] = [*within, normal * spacing * height]
        coords[:] = coords @ lattice @ np.linalg.inv(standard.lattices[index])
    return standard
