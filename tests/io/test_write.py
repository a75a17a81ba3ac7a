import csv
import json

import ase.io
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pymatgen.core import Structure

from ooddetect.errors import InputError
from ooddetect.io import read
from ooddetect.io.write import TableWriter, write_structures

TABLE = pa.table(
    {
        "id": ["=1+1", "-2+3", "@x", 'Å, "b"\nc', "-1.5"],
        "score": [-0.1 - 0.2, 1e-300, None, 2 / 3, float("nan")],
        "leak": [True, False, None, True, False],
    }
)


def write(path, tables=(TABLE[:2], TABLE[2:])):
    with TableWriter(path, TABLE.schema) as writer:
        for table in tables:
            writer.write(table)
    return path


def test_csv_is_safe_in_a_spreadsheet_and_exact_in_pandas(tmp_path):
    path = write(tmp_path / "a.csv")
    with path.open(newline="", encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)] == ["id", "'=1+1", "'-2+3", "'@x", 'Å, "b"\nc', "-1.5"]
    frame = pd.read_csv(path, float_precision="round_trip")
    np.testing.assert_equal(frame["score"].to_numpy(), TABLE["score"].to_numpy())
    assert [None if pd.isna(flag) else flag for flag in frame["leak"]] == TABLE["leak"].to_pylist()


def test_our_csv_joins_by_the_original_ids(tmp_path):
    entries = pa.table({"id": TABLE["id"][:3], "formula": ["C"] * 3})
    assert read(entries, join=write(tmp_path / "a.csv")).columns["score"][0] == -0.1 - 0.2


def test_parquet_json_lines_and_standard_output(tmp_path, capsysbinary):
    assert pq.read_table(write(tmp_path / "a.PARQUET"))[:4] == TABLE[:4]
    rows = [json.loads(line) for line in write(tmp_path / "a.jsonl").read_bytes().splitlines()]
    assert rows == [*TABLE[:4].to_pylist(), {"id": "-1.5", "score": None, "leak": False}]
    write(None)
    assert capsysbinary.readouterr().out == write(tmp_path / "a.csv").read_bytes()


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_an_interrupted_run_leaves_the_old_file(name, tmp_path):
    def interrupted():
        yield TABLE
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / name, interrupted())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.xlsx", "absent/a.csv", "folder.csv"])
def test_a_wrong_place_is_refused_on_opening(name, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=name):
        write(tmp_path / name, [])


@pytest.mark.parametrize("name", ["a.parquet", "a.extxyz", "a.cif"])
def test_structures_round_trip(name, crystal, alloy, tmp_path, assert_same):
    columns = {
        "pressure_gpa": np.array([2.5, np.nan]),
        "run note": np.array([None, 'a "b"\\'], dtype=object),
        "embedding": np.array([[1.0, 2.0], [0.1, -4.0]]),
    }
    write_structures(read({"a b": crystal, "007": alloy}).with_columns(columns), tmp_path / name)
    batch = read(tmp_path / name)
    assert_same(batch[0], crystal)
    assert_same(batch[1], alloy)
    for column in ["pressure_gpa"] if name == "a.cif" else columns:
        np.testing.assert_equal(batch.columns[column], columns[column])
    assert name == "a.cif" or list(batch.ids) == ["a b", "007"]


def test_other_libraries_read_our_files(crystal, alloy, tmp_path):
    write_structures(read(alloy), tmp_path / "a.cif")
    write_structures(read(crystal), tmp_path / "a.extxyz")
    assert Structure.from_file(tmp_path / "a.cif").matches(alloy)
    np.testing.assert_allclose(ase.io.read(tmp_path / "a.extxyz").positions, crystal.cart_coords)


def test_cif_does_not_mirror_a_left_handed_cell(tmp_path):
    def handedness(batch):
        return np.linalg.det((batch.frac_coords[1:] - batch.frac_coords[0]) @ batch.lattices[0])

    corners = 0.4 + np.array([[0, 0, 0], *np.eye(3) * 0.2])
    batch = read(Structure(np.diag([8, 9, -10]), ["C", "N", "O", "F"], corners))
    write_structures(batch, tmp_path / "a.cif")
    assert handedness(read(tmp_path / "a.cif")) == pytest.approx(handedness(batch))
