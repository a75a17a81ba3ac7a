"""The SOAP power spectrum of a crystal's sites, whatever their elements."""

from functools import cache
from typing import Any

import numpy as np

from ooddetect import Features, feature
from ooddetect.errors import WorkLimitError
from ooddetect.features.cells import primitive

CUTOFF_ANGSTROM = 5.0
SIGMA_ANGSTROM = 0.5
RADIAL_FUNCTIONS = 6
MAX_DEGREE = 4
# DScribe copies the cell out to its reach, and bins the space that the copies fill, in unchecked memory.
REACH_ANGSTROM = CUTOFF_ANGSTROM + 4 * SIGMA_ANGSTROM
MAX_COPIED_SITES = 2_000_000
MAX_BINS = 10_000_000


@feature(primitive)
def soap(features: Features) -> np.ndarray:
    """The mean spectrum of the sites. It isn't normalized, since a crushed cell would then look usual."""
    cells = features[primitive]
    coords = np.split(cells.coords, cells.offsets[1:-1])
    return np.array([_spectrum(*cell) for cell in zip(cells.lattices, coords, strict=True)])


def _spectrum(lattice: np.ndarray, frac_coords: np.ndarray) -> np.ndarray:
    from ase import Atoms

    copies = 2 * np.ceil(REACH_ANGSTROM * np.linalg.norm(np.linalg.inv(lattice), axis=0)) + 1
    if copies.prod() * len(frac_coords) > MAX_COPIED_SITES:
        raise WorkLimitError("its cell is too thin or too dense for SOAP. Check that lengths are in Å.")
    if np.prod(copies @ np.abs(lattice) / REACH_ANGSTROM) > MAX_BINS:
        raise WorkLimitError("its cell is too large for SOAP. Use a smaller one, or less vacuum.")
    # DScribe makes as many copies on either side, so the sites must lie inside the cell.
    atoms = Atoms(numbers=np.ones(len(frac_coords)), scaled_positions=frac_coords % 1, cell=lattice, pbc=True)
    return _calculator().create(atoms)


@cache
def _calculator() -> Any:
    from dscribe.descriptors import SOAP  # It takes seconds, which only those who use SOAP should wait for.

    return SOAP(
        r_cut=CUTOFF_ANGSTROM,
        n_max=RADIAL_FUNCTIONS,
        l_max=MAX_DEGREE,
        sigma=SIGMA_ANGSTROM,
        species=[1],
        periodic=True,
        average="outer",
    )
