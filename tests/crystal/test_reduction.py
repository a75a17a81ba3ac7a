import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Lattice

import ooddetect
from ooddetect.features import Features
from ooddetect.features.cells import folds, primitive
from tests import crystals
from tests.crystals import as_pymatgen, disguised, random_cells, seeds

matrices = st.lists(st.integers(-2, 2), min_size=9, max_size=9).map(lambda m: np.reshape(m, (3, 3)))
supercells = matrices.filter(lambda m: 0 < abs(round(np.linalg.det(m))) <= 12)


@given(seeds, supercells)
def test_any_supercell_reduces_to_pymatgens_niggli_cell(seed, matrix):
    batch = random_cells(seed, sites=(3, 8))
    cell = Features(disguised(batch, np.random.default_rng(seed), matrix))[primitive]
    expected = as_pymatgen(batch).lattice.get_niggli_reduced_lattice()
    assert len(cell.kinds) == batch.site_counts[0]
    assert np.linalg.det(cell.lattices[0]) > 0
    np.testing.assert_allclose(Lattice(cell.lattices[0]).parameters, expected.parameters, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "sites"), [(crystals.spinel, 14), (crystals.fcc, 1), (crystals.graphite, 4)]
)
def test_noise_is_averaged_out(build, sites):
    chain = Features(disguised(ooddetect.read(build()), np.random.default_rng(0), (2, 3, 2), noise=0.02))[
        folds
    ]
    assert chain.cells.site_counts[[0, -1]].tolist() == [12 * len(build()), sites]


def test_a_vacancy_leaves_nothing_to_fold():
    structure = crystals.rock_salt() * 4
    del structure[7]
    assert Features(ooddetect.read(structure))[folds].cells.site_counts.tolist() == [511]
