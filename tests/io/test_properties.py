"""Whatever is written reads back, and whatever is damaged gives a row, not an exception."""

import io

import ase.io
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pymatgen.core import Lattice, Structure

from ooddetect.io import inspect_table, read

reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def extended_xyz(structure):
    text = io.StringIO()
    ase.io.write(text, structure.to_ase_atoms(), "extxyz")
    return text.getvalue()


WRITERS = {
    "a.cif": lambda structure: structure.to(fmt="cif"),
    "POSCAR": lambda structure: (
        structure.to_ase_atoms().write(text := io.StringIO(), "vasp") or text.getvalue()
    ),
    "a.xyz": extended_xyz,
    "a.json": lambda structure: structure.to_json(),
    "a.csv": lambda structure: pd.DataFrame({"cif": [structure.to(fmt="cif")]}).to_csv(lineterminator="\n"),
}


@st.composite
def structures(draw):
    lengths = [draw(st.floats(2, 30)) for _ in range(3)]
    angles = [draw(st.floats(65, 115)) for _ in range(3)]
    places = draw(st.lists(st.tuples(*[st.integers(0, 22)] * 3), min_size=1, max_size=6, unique=True))
    numbers = [draw(st.integers(19, 35)) for _ in places]
    return Structure(Lattice.from_parameters(*lengths, *angles), numbers, np.array(places) / 23 - 0.3)


@pytest.mark.parametrize("name", WRITERS)
@reusing_fixtures
@given(
    structure=structures(), ending=st.sampled_from(["\n", "\r\n", "\r"]), mark=st.sampled_from(["", "\ufeff"])
)
def test_any_structure_with_any_line_ends(name, save, assert_same, structure, ending, mark):
    text = mark + WRITERS[name](structure).rstrip().replace("\n", ending)
    assert_same(read(save(name, text)), structure)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_anywhere_is_refused_or_right(name, crystal, save, assert_same):
    text = WRITERS[name](crystal)
    batch = read([save(f"{length}/{name}", text[:length]) for length in range(len(text))])
    for row in np.flatnonzero(batch.ok):
        assert_same(batch[row], crystal)


@pytest.mark.parametrize("name", WRITERS)
@reusing_fixtures
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from([b"nan", b"e999"])
        ),
        min_size=1,
        max_size=4,
    )
)
def test_damage_gives_rows_that_name_the_file(name, crystal, save, edits):
    content = bytearray(WRITERS[name](crystal).encode())
    for place, length, replacement in edits:
        start = int(place * len(content))
        content[start : start + length] = replacement
    for row in inspect_table(read(save(name, bytes(content)))).to_pylist():
        assert row["formula"] or row["error"].startswith(f"in {name}")
