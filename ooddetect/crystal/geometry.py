"""The geometry descriptor: what each site's surroundings look like, and their summary over a cell."""

import math

import numpy as np

from ooddetect import ragged
from ooddetect.crystal.bonds import RADIAL_RANGE, Bonds, Surroundings
from ooddetect.crystal.jit import kernel, leaf
from ooddetect.crystal.vectors import add, dot, norm, put, row, scale
from ooddetect.elements import COVALENT_RADII, ELECTRONEGATIVITIES

# A site's columns, in order:
BONDING = (
    7  # bond length over the radii's sum (least, most, mean, range), polarity, nearest distance, packing
)
ANGULAR = 5  # the bond-orientational order: q₁, and the squares of q₂, q₃, q₄ and q₆
RADIAL = 12  # neighbour density by scale-free distance
RADIAL_START = 0.45  # and last the logarithms of the shell counts.
SIGMA_FLOOR = 0.02  # Every column is of order 1, and smaller spreads than this are noise.


def site_descriptors(around: Surroundings, bonds: Bonds, shells: np.ndarray) -> np.ndarray:
    """Return one row a site."""
    numbers, units = around.cells.numbers, around.units[ragged.owners(around.cells.offsets)]
    out = np.zeros((len(numbers), BONDING + ANGULAR + RADIAL + shells.shape[1]))
    _describe_bonds(bonds, COVALENT_RADII[numbers], ELECTRONEGATIVITIES[numbers], units, out)
    _describe_distances(around.neighbors.offsets, around.neighbors.hits, units, out)
    out[:, -shells.shape[1] :] = np.log1p(shells)
    return out


def cell_descriptors(offsets: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Return each cell's mean of every column, then the σ, least and most of the bonding columns."""
    out = np.zeros((len(offsets) - 1, sites.shape[1] + 3 * BONDING))
    _summarize(offsets, sites, out)
    return out.astype(np.float32)


@kernel
def _summarize(offsets: np.ndarray, sites: np.ndarray, out: np.ndarray) -> None:
    width = sites.shape[1]
    for cell in range(len(out)):
        start, stop = offsets[cell], offsets[cell + 1]
        for site in range(start, stop):
            for column in range(width):
                out[cell, column] += sites[site, column] / (stop - start)
        for column in range(BONDING):
            squares, least, most = 0.0, math.inf, -math.inf
            for site in range(start, stop):
                value = sites[site, column]
                squares, least, most = (
                    squares + (value - out[cell, column]) ** 2,
                    min(least, value),
                    max(most, value),
                )
            for part, value in enumerate((math.sqrt(squares / (stop - start)), least, most)):
                out[cell, width + part * BONDING + column] = value


@kernel
def _describe_distances(offsets: np.ndarray, hits: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    """Share each neighbour between its two nearest bins, so that the result moves smoothly with it."""
    for site in range(len(units)):
        for hit in range(offsets[site], offsets[site + 1]):
            distance = max(math.sqrt(hits[hit, 3]) / units[site], RADIAL_START)
            place = (distance - RADIAL_START) * (RADIAL / (RADIAL_RANGE - RADIAL_START))
            low, weight = int(place), 1 / distance**2
            if low < RADIAL:
                out[site, BONDING + ANGULAR + low] += (low + 1 - place) * weight
            if low + 1 < RADIAL:
                out[site, BONDING + ANGULAR + low + 1] += (place - low) * weight


@kernel
def _describe_bonds(
    bonds: Bonds, radii: np.ndarray, pull: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    offsets, ends, _, vectors = bonds
    directions = np.empty((len(ends), 3))
    for site in range(len(radii)):
        start, stop = offsets[site], offsets[site + 1]
        if start == stop:
            continue
        least, most, total, polarity, nearest = math.inf, 0.0, 0.0, 0.0, math.inf
        for bond in range(start, stop):
            length = norm(row(vectors, bond))
            stretch = length / (radii[site] + radii[ends[bond]])
            least, most, total, nearest = (
                min(least, stretch),
                max(most, stretch),
                total + stretch,
                min(nearest, length),
            )
            polarity += abs(pull[site] - pull[ends[bond]])
            put(directions, bond, scale(row(vectors, bond), 1 / length))
        count, packing = stop - start, 4 / 3 * math.pi * (radii[site] / units[site]) ** 3
        bonding = (least, most, total / count, most - least, polarity / count, nearest / units[site], packing)
        for column, value in enumerate(bonding + _angular_order(directions, start, stop)):
            out[site, column] = value


@leaf
def _angular_order(directions: np.ndarray, start: int, stop: int) -> tuple[float, float, float, float, float]:
    """The mean of a Legendre polynomial over all pairs of bonds is q² (Steinhardt et al., PRB 28, 784, 1983)."""
    count = stop - start
    lean, q2, q3, q4, q6 = (0.0, 0.0, 0.0), float(count), float(count), float(count), float(count)
    for bond in range(start, stop):
        lean = add(lean, row(directions, bond))
        for other in range(start, bond):  # Each pair stands for both of its orders.
            x = dot(row(directions, bond), row(directions, other))
            y = x * x
            q2 += 3 * y - 1
            q3 += x * (5 * y - 3)
            q4 += ((35 * y - 30) * y + 3) / 4
            q6 += (((231 * y - 315) * y + 105) * y - 5) / 8
    return norm(lean) / count, q2 / count**2, q3 / count**2, q4 / count**2, q6 / count**2
