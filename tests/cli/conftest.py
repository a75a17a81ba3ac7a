import subprocess
import sys

import pytest

import ooddetect
from ooddetect.io.write import write_structures
from tests import crystals

COMMAND = [sys.executable, "-m", "ooddetect"]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    candidates = {
        "=known": crystals.perovskite() * 2,
        "fluoride": crystals.fluorite(),
        "new": crystals.perovskite("Sr", "Ba"),
    }
    write_structures(crystals.perovskites(), folder / "train.parquet")
    write_structures(
        crystals.named(candidates, generator=["a", "a", "b"], gap=[1, 2, 3]), folder / "candidates.parquet"
    )
    write_structures(crystals.named({"fine": crystals.perovskite(edge=4.01)}), folder / "fine.cif")
    (folder / "cut.cif").write_text((folder / "fine.cif").read_text()[:120])
    (folder / "formulas.csv").write_text("formula\nBaTiO3\nSrTiO3\n")
    ooddetect.fit(crystals.perovskites()).save(folder / "p.ood")
    return folder


@pytest.fixture
def run(files, tmp_path):
    """Run the command line in a fresh folder that holds the files."""
    for file in files.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())

    def run(line, status=0):
        done = subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
