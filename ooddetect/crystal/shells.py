"""The bond graph as each site sees it: counts over its two-bond neighbourhood in the infinite crystal."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged
from ooddetect.crystal.bonds import IMAGE_STRIDE, Bonds
from ooddetect.crystal.cells import Cells
from ooddetect.crystal.jit import kernel, leaf

SHELL_COUNTS = (
    "first-shell sites",
    "second-shell sites",
    "bonds within the first shell",
    "bonds between the shells",
    "bonds within the second shell",
    "bonds to like species",
)
COUNT_BITS = 10
CENTER, FIRST, SECOND = 0, 1, 2


class Graphs(NamedTuple):
    """Each structure's distinct neighbourhoods and their proportions, in lowest terms and a fixed order."""

    offsets: np.ndarray  # (structures + 1,)
    counts: np.ndarray  # (neighbourhoods, 6) int16, as in SHELL_COUNTS
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Graphs":
        kept, offsets = ragged.select_rows(self.offsets, rows)
        return Graphs(offsets, self.counts[kept], self.weights[kept])


def shell_counts(cells: Cells, bonds: Bonds) -> np.ndarray:
    """Return (sites, 6) int16, as in SHELL_COUNTS."""
    counts = np.zeros((len(cells.kinds), len(SHELL_COUNTS)), np.int64)
    nodes = 1 + int(bonds.coordination.max(initial=0)) ** 2
    _count_shells(bonds, cells.numbers, nodes, 1 << (4 * nodes).bit_length(), counts)
    return np.minimum(counts, (1 << COUNT_BITS) - 1).astype(np.int16)


def graphs_of(cells: Cells, counts: np.ndarray) -> Graphs:
    owner = ragged.owners(cells.offsets)
    packed = counts.astype(np.int64) @ (1 << COUNT_BITS * np.arange(len(SHELL_COUNTS)))
    order = np.lexsort((packed, owner))
    starts = np.flatnonzero(np.diff(packed[order], prepend=-1) | np.diff(owner, prepend=-1))
    weights, owner = np.diff(starts, append=len(order)), owner[starts]
    offsets = ragged.offsets_from_counts(np.bincount(owner))
    return Graphs(offsets, counts[order[starts]], weights // np.gcd.reduceat(weights, offsets[:-1])[owner])


@leaf
def _slot(table: np.ndarray, center: int, site: int, image: int) -> int:
    """Find a node in a hash table of (center, node, shell). Entries of earlier centers count as empty."""
    node = site * IMAGE_STRIDE**3 + image
    slot = ((node * 0x2545F4914F6CDD1D) >> 40) & (len(table) - 1)
    while table[slot, 0] == center and table[slot, 1] != node:
        slot = (slot + 1) & (len(table) - 1)
    if table[slot, 0] != center:
        table[slot, 1] = node
    return slot


@kernel
def _count_shells(bonds: Bonds, numbers: np.ndarray, most: int, slots: int, counts: np.ndarray) -> None:
    offsets, ends, images, _ = bonds
    table, queue = np.full((slots, 3), -1), np.empty((most + 1 + int(np.sqrt(most)), 3), np.int64)
    edges = np.empty((3, 3), np.int64)
    for center in range(len(numbers)):
        slot = _slot(table, center, center, np.int64(0))
        table[slot, 0], table[slot, 2] = center, CENTER
        queue[0, 0], queue[0, 1], queue[0, 2] = center, 0, CENTER
        edges[:] = 0
        done, queued = 0, 1
        while done < queued:
            site, image, shell = queue[done, 0], queue[done, 1], queue[done, 2]
            done += 1
            for bond in range(offsets[site], offsets[site + 1]):
                slot = _slot(table, center, ends[bond], image + images[bond])
                if table[slot, 0] == center:
                    edges[shell, table[slot, 2]] += 1
                elif shell != SECOND:
                    table[slot, 0], table[slot, 2] = center, shell + 1
                    queue[queued, 0], queue[queued, 1] = ends[bond], image + images[bond]
                    queue[queued, 2] = shell + 1
                    edges[shell, shell + 1] += 1
                    queued += 1
        first = offsets[center + 1] - offsets[center]
        counts[center, 0], counts[center, 1] = first, queued - 1 - first
        counts[center, 2], counts[center, 3] = edges[FIRST, FIRST] // 2, edges[FIRST, SECOND]
        counts[center, 4] = edges[SECOND, SECOND] // 2
        for bond in range(offsets[center], offsets[center + 1]):
            counts[center, 5] += numbers[ends[bond]] == numbers[center]
