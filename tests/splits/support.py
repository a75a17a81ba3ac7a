"""Crystals whose groups are known by construction, and pymatgen's word on which are duplicates."""

from functools import cache
from itertools import combinations

import numpy as np
from pymatgen.analysis.structure_matcher import StructureMatcher
from pymatgen.core import Lattice, Structure

import ooddetect

PARTS = ("train", "val", "test")
CATIONS = ["Li", "Na", "K", "Mg", "Ca", "Sr", "Ba", "Ti", "Zr", "Mn", "Fe", "Ni", "Cu", "Zn", "Al", "La"]
FAMILIES = {"O": "oxide", "N": "nitride", "F": "halide", "Cl": "halide", "S": "chalcogenide", "H": "hydride"}
# Space group, lattice, the cations' positions and then the anion's.
TYPES = [
    (225, Lattice.cubic(4.8), [[0, 0, 0], [0.5, 0.5, 0.5]]),
    (221, Lattice.cubic(3.2), [[0, 0, 0], [0.5, 0.5, 0.5]]),
    (216, Lattice.cubic(5.2), [[0, 0, 0], [0.25, 0.25, 0.25]]),
    (221, Lattice.cubic(4.3), [[0, 0, 0], [0.5, 0.5, 0.5], [0.5, 0.5, 0]]),
    (194, Lattice.hexagonal(3.5, 5.6), [[0, 0, 0], [1 / 3, 2 / 3, 0.25]]),
    (186, Lattice.hexagonal(3.7, 6.0), [[1 / 3, 2 / 3, 0], [1 / 3, 2 / 3, 0.375]]),
    (136, Lattice.tetragonal(5.2, 3.4), [[0, 0, 0], [0.305, 0.305, 0]]),
    (164, Lattice.hexagonal(3.6, 5.4), [[0, 0, 0], [1 / 3, 2 / 3, 0.25]]),
]


@cache
def template(kind):
    group, lattice, sites = TYPES[kind]
    return Structure.from_spacegroup(
        group, lattice, [*["Rb", "Cs"][: len(sites) - 1], "I"], sites
    ).to_primitive()


@cache
def crystals():
    """300 crystals; 40 strained copies, of lower symmetry and with their own columns; and 30 supercells."""
    rng, found = np.random.default_rng(0), {}
    while len(found) < 330:
        kind, (a, b), anion = (
            rng.integers(len(TYPES)),
            rng.choice(CATIONS, 2, False),
            rng.choice(list(FAMILIES)),
        )
        structure = template(kind).copy()
        swaps = {"Rb": str(a), "Cs": str(b), "I": str(anion)}
        structure.replace_species({old: new for old, new in swaps.items() if old in structure.symbol_set})
        found[kind, structure.reduced_formula] = structure
    structures = list(found.values())
    structures[300:] = [structure * (3, 2, 2) for structure in structures[300:]]
    structures += [structure.apply_strain([0.08, 0, 0], inplace=False) for structure in structures[:40]]
    return structures


@cache
def batch():
    rng, size = np.random.default_rng(1), len(crystals())
    return ooddetect.read({f"c{row}": structure for row, structure in enumerate(crystals())}).with_columns(
        {
            "y": rng.lognormal(0, 1.5, size),
            "year": rng.integers(2000, 2020, size).astype(float),
            "source": rng.choice([f"lab {n}" for n in range(9)], size).astype(object),
            "temperature_k": rng.choice([0.0, 50.0, 100.0, 900.0], size, p=[0.3, 0.3, 0.28, 0.12]),
        }
    )


@cache
def duplicates():
    structures, fit = crystals(), StructureMatcher().fit
    formulas = [structure.reduced_formula for structure in structures]
    pairs = [(i, j) for i, j in combinations(range(len(structures)), 2) if formulas[i] == formulas[j]]
    return [
        (i, j) for i, j in pairs if fit(structures[i], structures[j]) or fit(structures[j], structures[i])
    ]


def split(by=None, data=None, **options):
    return ooddetect.split(batch() if data is None else data, by, **{"workers": 1, "describe": 0} | options)


def folds_of(made):
    """Each fold's parts, inner folds too, from the table."""
    return list(made.to_frame()["part"].to_numpy(object).reshape(-1, len(made.batch)))


def trajectories(lengths, noise, seed=0):
    """Frames of eight atoms, each drawn anew. With much noise no two are the same crystal."""
    rng, cell = np.random.default_rng(seed), Structure(Lattice.cubic(3), ["Na"], [[0, 0, 0]]) * 2
    size = sum(lengths)
    return ooddetect.StructureBatch.from_arrays(
        [f"f{row}" for row in range(size)],
        [cell.lattice.matrix] * size,
        [8] * size,
        [3, 4, 11, 12, 13, 14, 19, 20] * size,
        cell.frac_coords + rng.normal(0, noise / 6, (size, 8, 3)),
        columns={"run": np.repeat(np.arange(len(lengths)), lengths).astype(float)},
    )
