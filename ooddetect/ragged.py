"""Rows of unequal length, stored as flat values and the offsets at which each row starts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def offsets_from_counts(counts: ArrayLike) -> np.ndarray:
    """Return int64 offsets, one more than there are rows."""
    counts = np.asarray(counts)
    offsets = np.zeros(len(counts) + 1, np.int64)
    offsets[1:] = counts.cumsum()
    return offsets


def counts_of(offsets: np.ndarray) -> np.ndarray:
    return offsets[1:] - offsets[:-1]


def owners(offsets: np.ndarray) -> np.ndarray:
    """Return the row that each flat value belongs to."""
    return np.arange(len(offsets) - 1).repeat(counts_of(offsets))


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the integers of every range [start, stop) end to end, and the offsets of the ranges."""
    counts = stops - starts
    offsets = offsets_from_counts(counts)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(counts), offsets


def select_rows(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat positions of the given rows' values, and the offsets of that selection."""
    return ranges(offsets[rows], offsets[rows + 1])


def join_offsets(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return the offsets of several ragged arrays laid end to end."""
    return offsets_from_counts(np.concatenate([np.diff(offsets) for offsets in parts]))


def argmin_rows(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the flat position of each row's first least value. No row may be empty."""
    return np.lexsort((values, owners(offsets)))[offsets[:-1]]


def equal_ranges(ascending: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where the run of each value starts and stops."""
    return ascending.searchsorted(values), ascending.searchsorted(values, side="right")
