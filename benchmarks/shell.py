"""How long the command line takes to answer, beside importing pandas."""

import sys
import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.measure import OODDETECT, run, show


def main(folder: Path) -> None:
    profile, cif = folder / "mp.ood", data.path_of("formats/LiFePO4.cif")
    run(*OODDETECT, "fit", data.path_of("mp_2018.parquet"), "-o", profile)
    unit = run(sys.executable, "-c", "import pandas", repeats=7).wall
    show("import pandas", f"{unit:8.2f} s")
    for name, command in {"--help": ["--help"], "score one CIF": ["score", profile, cif]}.items():
        wall = run(*OODDETECT, *command, repeats=7).wall
        show(name, f"{wall:8.2f} s    {wall / unit:.2f} imports")
    first = run(*OODDETECT, "score", profile, cif, env={"NUMBA_CACHE_DIR": str(folder / "empty")})
    show("the same on a first run", f"{first.wall:8.2f} s    says so: {'compiling' in first.output}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
