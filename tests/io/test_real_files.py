import csv

import ase.io
import numpy as np
import pytest
from pymatgen.core import Composition

from ooddetect.io import inspect_table, read

# Where the libraries behind expected.csv misread a file in the same way.
CORRECTIONS = {
    # Its hydrogen is a dummy at -1 -1 -1, which is not a position.
    "cod_1100015.cif": {"formula": "Al8.73Fe0.27K3O36Si9", "sites": "57"},
    # It leaves out x,y,z from its four operations, and states 40 atoms.
    "cod_8103382.cif": {"sites": "40"},
}


@pytest.mark.filterwarnings("ignore:Repeated ids")
@pytest.mark.parametrize("folder", ["formats", "experimental", "experimental_rebuilt", "large"])
def test_every_file_gives_its_expected_values(folder, data):
    for row in csv.DictReader((data / folder / "expected.csv").read_text("utf-8").splitlines()):
        name = row["file"]
        row |= CORRECTIONS.get(name, {})
        batch = read(data / folder / name)
        first = inspect_table(batch).to_pylist()[0]
        if row["note"].startswith(("refuse", "no cell")):
            assert ("no elements" if "refuse" in row["note"] else "no cell") in first["error"], name
        elif row["formula"]:
            assert batch.ok.all(), name
            assert (len(batch), first["sites"]) == (int(row["structures"]), int(row["sites"])), name
            found, wanted = (Composition(r["formula"]).fractional_composition for r in (first, row))
            assert found.almost_equals(wanted, rtol=0, atol=1e-4), name
        if first["error"] is None:
            for column in "temperature_k", "pressure_gpa":
                assert first[column] == (pytest.approx(float(row[column])) if row[column] else None), name


def test_extended_xyz_agrees_with_ase(data):
    for path in [*data.glob("md/*.extxyz"), data / "formats" / "chemfiles_extended.xyz"]:
        batch, frames = read(path), ase.io.read(path, ":")
        np.testing.assert_equal(batch.lattices, [atoms.cell.array for atoms in frames])
        np.testing.assert_equal(batch.numbers, np.concatenate([atoms.numbers for atoms in frames]))
        expected = np.concatenate([atoms.get_scaled_positions(wrap=False) for atoms in frames])
        np.testing.assert_allclose(batch.frac_coords, expected, atol=1e-10)
        temperatures = [atoms.info.get("temperature", np.nan) for atoms in frames]
        np.testing.assert_equal(batch.quantity("temperature_k"), temperatures)
