"""Telling frames of one cell from copies of one crystal.

The standard tolerances match a cell with its strained and vibrating self. For an interatomic potential
those are separate data points, so `dedup` must not drop them unasked.
"""

import numpy as np

from ooddetect.batch import StructureBatch

MIN_FRAMES_WITH_ENERGIES = 3
MIN_FRAMES = 10
MAX_SERIES = 16  # that are looked for among structures with the same atoms
SAME_ENERGY = 1e-6  # relative
MAX_STRAIN = 0.25
MAX_RMS = 0.25  # in (V/N)^⅓
DOMINANT_SHARE = 0.25  # With this many frames, the whole input is such a training set.


def find_frames(batch: StructureBatch) -> np.ndarray:
    """Return which structures are frames: one of many with the same atoms in the same order and place."""
    energies, frames, bounds = _energies(batch), np.zeros(len(batch), bool), batch.offsets.tolist()
    same_atoms: dict[bytes, list[int]] = {}
    for row in range(len(batch)):
        same_atoms.setdefault(batch.numbers[bounds[row] : bounds[row + 1]].tobytes(), []).append(row)
    for rows in (np.array(rows) for rows in same_atoms.values() if len(rows) >= MIN_FRAMES_WITH_ENERGIES):
        for _ in range(MAX_SERIES):
            in_register = _in_register(batch, rows)
            series, rows = rows[in_register], rows[~in_register]
            values = np.sort(energies[series])
            distinct = 1 + np.count_nonzero(np.diff(values) > SAME_ENERGY * np.abs(values[1:]))
            frames[series] = distinct >= MIN_FRAMES_WITH_ENERGIES or np.isnan(values).sum() >= MIN_FRAMES
            if len(rows) < MIN_FRAMES_WITH_ENERGIES:
                break
    return frames | (frames.mean() >= DOMINANT_SHARE)


def _energies(batch: StructureBatch) -> np.ndarray:
    """The total energy. Databases give true duplicates formation energies, which always differ."""
    energies = np.full(len(batch), np.nan)
    for name, column in batch.columns.items():
        words = name.lower()
        if (
            "energy" in words
            and "form" not in words
            and "hull" not in words
            and column.dtype.kind == "f"
            and column.ndim == 1
        ):
            energies = np.where(np.isnan(energies), column, energies)
    return energies


def _in_register(batch: StructureBatch, rows: np.ndarray) -> np.ndarray:
    """Whether each is the first one's cell as given, a little strained or with its atoms moved."""
    sites, lattice = batch.site_counts[rows[0]], batch.lattices[rows[0]]
    coords = batch.frac_coords[batch.offsets[rows, None] + np.arange(sites)]
    strain = np.linalg.norm(batch.lattices[rows] - lattice, axis=(1, 2)) / np.linalg.norm(lattice)
    moves = ((coords - coords[0] + 0.5) % 1 - 0.5) @ lattice
    rms = np.sqrt(np.mean(np.sum(moves**2, axis=2), axis=1)) / np.cbrt(batch.volumes[rows[0]] / sites)
    return (strain < 1e-6) | ((strain < MAX_STRAIN) & (rms < MAX_RMS))
