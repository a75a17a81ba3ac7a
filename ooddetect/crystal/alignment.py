"""Whether one cell lies on another, by the test of pymatgen's StructureMatcher.

The source's lattice is given a basis shaped like the target's, and the target is shifted so that one site
lands on a like one. Sites are paired at least squared distance in the mean lattice. The cells match if,
with the mean displacement removed, no site is further than the tolerance from its partner.

The basis may span several source cells. Each source site then takes up to that many partners.
"""

import math
from typing import NamedTuple

import numpy as np

from ooddetect.crystal.cells import Cell, anchor_site
from ooddetect.crystal.grid import ANY_KIND, Grid, Sphere, build_grid, sites_near, sphere
from ooddetect.crystal.jit import helper, integer, leaf
from ooddetect.crystal.lattice import angles, from_parameters, lengths, spacing
from ooddetect.crystal.overlay import SMALL_CELL, falls_in_hole
from ooddetect.crystal.transport import Routes, transport
from ooddetect.crystal.vectors import (
    Matrix,
    Vector,
    add,
    determinant,
    dot,
    inverse,
    matrix,
    product,
    put,
    put_matrix,
    row,
    scale,
    subtract,
    times,
)
from ooddetect.errors import WorkLimitError

# Work is counted in site look-ups, of about 50 ns each.
MAX_LOOKUPS = 400_000_000
# A large, nearly periodic cell matches in thousands of almost equal ways. Once it has matched, this much
# work goes to finding the closest, and after that only a near-exact copy is looked for.
LOOKUPS_TO_IMPROVE = 50_000
NEAR_EXACT = 0.15  # as a share of the site tolerance
IDENTICAL = 1e-7
HITS_PER_SITE = 24


class Source(NamedTuple):
    """A cell that others are laid on, with the work space for it."""

    cell: Cell
    grid: Grid
    hits: np.ndarray  # the candidate partners of each target site
    offsets: np.ndarray
    chosen: np.ndarray  # (sites,) into `hits`
    taken: np.ndarray
    hole: np.ndarray
    best: np.ndarray  # (sites + 3, 4): each target site's displacement and partner, then the basis


@helper
def source_of(cell: Cell, count: int) -> Source:
    """Prepare a cell for targets of `count` sites."""
    return Source(
        cell,
        build_grid(cell),
        np.empty((HITS_PER_SITE * count + 256, 5)),
        np.zeros(count + 1, np.int64),
        np.empty(count, np.int64),
        np.empty(len(cell.kinds), np.int64),
        np.zeros((1, 4)),
        np.zeros((count + 3, 4)),
    )


@helper
def align(
    source: Source, target: Cell, bases: np.ndarray, tolerance: float, alike: np.ndarray, closest: bool
) -> float:
    """Return the RMS displacement over (V/N)^⅓ of the first or closest match, or infinity.

    `alike[target kind, source kind]` says which sites may pair; where it is empty, equal kinds do.
    """
    count, anchor = len(target.kinds), anchor_site(target.kinds)
    target_sides, target_corners = lengths(target.lattice), angles(target.lattice)
    check_holes = count > SMALL_CELL and alike.size == 0
    target_grid = build_grid(target) if check_holes else source.grid
    least, lookups, matched_at = math.inf, 0, 0
    for share in (1.0, NEAR_EXACT):
        for candidate in range(len(bases)):
            basis = matrix(bases[candidate])
            rebased, copies = product(basis, source.cell.lattice), int(abs(determinant(basis)))
            sides = scale(add(lengths(rebased), target_sides), 0.5)
            mean = from_parameters(sides, scale(add(angles(rebased), target_corners), 0.5))
            unit = spacing(mean, count)
            # Two sites, each within the tolerance of its partner, are off by at most twice that together.
            within = sphere(product(inverse(basis), mean), 2 * share * tolerance * unit)
            moved = times(row(target.coords, anchor), basis)
            for site in range(len(source.cell.kinds)):
                if not _may_pair(alike, target.kinds[anchor], source.cell.kinds[site]):
                    continue
                if share == 1 and least < math.inf and lookups - matched_at > LOOKUPS_TO_IMPROVE:
                    break
                if lookups > MAX_LOOKUPS:
                    raise WorkLimitError(
                        "comparing it with a similar cell hit the work limit. Use a smaller cell."
                    )
                shift = subtract(row(source.cell.coords, site), moved)
                lookups += 1
                if check_holes and falls_in_hole(
                    target, target_grid, source.grid, basis, shift, within, source.hole, source.hits
                ):
                    continue
                paired = _gather(source, target, basis, shift, within, alike)
                lookups += paired
                if paired < count or not (_pair_nearest(source, copies) or _pair_optimally(source, copies)):
                    continue
                center, rms, largest = _spread(source)
                if largest < tolerance * unit and rms < least * unit:
                    matched_at = lookups if least == math.inf else matched_at
                    least = rms / unit
                    _record(source, basis, center)
                    if not closest or least < IDENTICAL:
                        return least
        if least == math.inf or lookups - matched_at <= LOOKUPS_TO_IMPROVE:
            break
    return least


@leaf
def _may_pair(alike: np.ndarray, target_kind: int, source_kind: int) -> bool:
    return alike[target_kind, source_kind] if alike.size else target_kind == source_kind


@leaf
def _gather(
    source: Source, target: Cell, basis: Matrix, shift: Vector, within: Sphere, alike: np.ndarray
) -> int:
    """List each target site's possible partners, and return how many sites were done before one had none."""
    hits, count = source.hits, 0
    for site in range(len(target.kinds)):
        point, kind = add(times(row(target.coords, site), basis), shift), integer(target.kinds[site])
        start, count = (
            count,
            sites_near(source.grid, point, within, ANY_KIND if alike.size else kind, hits, count),
        )
        if count > len(hits):
            raise WorkLimitError("its atoms crowd too closely to be compared. Check it, or trim the vacuum.")
        for hit in range(count - 1, start - 1 if alike.size else count, -1):
            if not alike[kind, source.cell.kinds[int(hits[hit, 4])]]:
                count -= 1
                for column in range(5):
                    hits[hit, column] = hits[count, column]
        if count == start:
            put(source.hole, 0, point)
            source.hole[0, 3] = kind
            return site
        source.offsets[site + 1] = count
    return len(target.kinds)


@leaf
def _pair_nearest(source: Source, copies: int) -> bool:
    """Give each site its nearest partner. If none is wanted too often, that is the optimal pairing."""
    hits, offsets, chosen, taken = source.hits, source.offsets, source.chosen, source.taken
    for site in range(len(taken)):
        taken[site] = 0
    for site in range(len(chosen)):
        chosen[site] = offsets[site]
        for hit in range(offsets[site] + 1, offsets[site + 1]):
            if hits[hit, 3] < hits[chosen[site], 3]:
                chosen[site] = hit
        partner = int(hits[chosen[site], 4])
        if taken[partner] == copies:
            return False
        taken[partner] += 1
    return True


@helper
def _pair_optimally(source: Source, copies: int) -> bool:
    count, total = len(source.chosen), source.offsets[-1]
    source.taken[:] = 0
    room = 0
    for hit in range(total):
        room += source.taken[int(source.hits[hit, 4])] < copies
        source.taken[int(source.hits[hit, 4])] += 1
    if room < count:
        return False
    routes, flows = (
        Routes(source.offsets, np.empty(total, np.int64), np.empty(total)),
        np.empty(total, np.int64),
    )
    for hit in range(total):
        routes.sinks[hit], routes.costs[hit] = source.hits[hit, 4], source.hits[hit, 3]
    if transport(routes, np.full(count, 1), np.full(len(source.taken), copies), flows, math.inf) == math.inf:
        return False
    for site in range(count):
        for hit in range(source.offsets[site], source.offsets[site + 1]):
            if flows[hit]:
                source.chosen[site] = hit
    return True


@leaf
def _spread(source: Source) -> tuple[Vector, float, float]:
    """Return the pairs' mean displacement, and the RMS and the largest about it."""
    count, center, total, largest = len(source.chosen), (0.0, 0.0, 0.0), 0.0, 0.0
    for site in range(count):
        center = add(center, scale(row(source.hits, source.chosen[site]), 1 / count))
    for site in range(count):
        miss = subtract(row(source.hits, source.chosen[site]), center)
        total, largest = total + dot(miss, miss), max(largest, dot(miss, miss))
    return center, math.sqrt(total / count), math.sqrt(largest)


@leaf
def _record(source: Source, basis: Matrix, center: Vector) -> None:
    for site in range(len(source.chosen)):
        put(source.best, site, subtract(row(source.hits, source.chosen[site]), center))
        source.best[site, 3] = source.hits[source.chosen[site], 4]
    put_matrix(source.best[len(source.chosen) :], basis)
