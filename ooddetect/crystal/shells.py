"""The bond graph as each site sees it: counts over its two-bond neighbourhood in the infinite crystal."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged
from ooddetect.crystal.bonds import IMAGE_STRIDE, Bonds
from ooddetect.crystal.cells import Cells
from ooddetect.crystal.jit import integer, kernel, leaf

SHELL_COUNTS = (
    "first-shell sites",
    "second-shell sites",
    "bonds within the first shell",
    "bonds between the shells",
    "bonds within the second shell",
    "bonds to like species",
)
COUNT_BITS = 10
_PLACES = 1 << COUNT_BITS * np.arange(len(SHELL_COUNTS))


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
    _count_shells(bonds, cells.numbers, nodes, 1 << (8 * nodes).bit_length(), counts)
    return np.minimum(counts, (1 << COUNT_BITS) - 1).astype(np.int16)


def packed(counts: np.ndarray) -> np.ndarray:
    """Return each row of counts as one integer."""
    return counts.astype(np.int64) @ _PLACES


def graphs_of(cells: Cells, counts: np.ndarray) -> Graphs:
    owner = ragged.owners(cells.offsets)
    codes = packed(counts)
    order = np.lexsort((codes, owner))
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1) | np.diff(owner, prepend=-1))
    weights, owner = np.diff(starts, append=len(order)), owner[starts]
    offsets = ragged.offsets_from_counts(np.bincount(owner))
    return Graphs(offsets, counts[order[starts]], weights // np.gcd.reduceat(weights, offsets[:-1])[owner])


@leaf
def _slot(nodes: np.ndarray, marks: np.ndarray, node: int, fresh: int) -> np.uint64:
    """Find a node's place in a hash table. Marks under `fresh` are of earlier centres, and count as empty."""
    slot = (np.uint64(node) * np.uint64(0x2545F4914F6CDD1D)) >> np.uint64(40) & np.uint64(len(nodes) - 1)
    while (marks[slot] >= fresh) & (nodes[slot] != node):
        slot = (slot + np.uint64(1)) & np.uint64(len(nodes) - 1)
    return slot


@kernel
def _count_shells(bonds: Bonds, numbers: np.ndarray, most: int, slots: int, counts: np.ndarray) -> None:
    """A node is a site in some cell, as one integer, so that following a bond adds a fixed step to it."""
    offsets, ends, images, _ = bonds
    steps = np.empty(len(ends), np.int64)
    for site in range(len(numbers)):
        for bond in range(offsets[site], offsets[site + 1]):
            steps[bond] = (ends[bond] - site) * IMAGE_STRIDE**3 + images[bond]
            counts[site, 5] += numbers[ends[bond]] == numbers[site]
    nodes, marks, queue = np.zeros(slots, np.int64), np.full(slots, -1), np.empty((2 * most, 2), np.int64)
    for center in range(len(numbers)):
        fresh = 3 * center  # A node's mark is this plus its shell.
        slot = _slot(nodes, marks, integer(0), fresh)
        nodes[slot], marks[slot], queue[0, 0], queue[0, 1] = 0, fresh, center, 0
        start, stop, queued = 0, 1, 1
        for shell in range(3):
            within = outward = 0
            for member in range(start, stop):
                site, node = queue[member, 0], queue[member, 1]
                for bond in range(offsets[site], offsets[site + 1]):
                    slot = _slot(nodes, marks, node + steps[bond], fresh)
                    if shell < 2 and marks[slot] < fresh:
                        nodes[slot], marks[slot] = node + steps[bond], fresh + shell + 1
                        queue[queued, 0], queue[queued, 1] = ends[bond], nodes[slot]
                        queued += 1
                    within += marks[slot] == fresh + shell
                    outward += marks[slot] == fresh + shell + 1
            if shell == 1:
                counts[center, 2], counts[center, 3] = within // 2, outward
            counts[center, shell if shell < 2 else 4] = queued - stop if shell < 2 else within // 2
            start, stop = stop, queued
