"""CPU time to read CIF and extended XYZ, beside pymatgen and ASE, on one core.

Run `python -m benchmarks.readers`. The data folder is OODDETECT_DATA, or ../shared/data.
"""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import ase.io
from pymatgen.io.cif import CifParser

import ooddetect

DATA = Path(os.environ.get("OODDETECT_DATA", Path(__file__).parents[2] / "shared" / "data"))
ROUNDS = 3

Read = Callable[[list[Path]], object]


def with_pymatgen(paths: list[Path]) -> None:
    for path in paths:
        with suppress(ValueError):  # It refuses a few of the files.
            CifParser(path).parse_structures(primitive=False)


def with_ase(paths: list[Path]) -> None:
    for path in paths:
        ase.io.read(path, ":")


def cpu_seconds(read: Read, paths: list[Path]) -> float:
    start = time.thread_time()
    read(paths)
    return time.thread_time() - start


def compare(title: str, paths: list[Path], peer: str, baseline: Read) -> None:
    """Print the best of a few alternating rounds, after one that pays for imports."""
    count = len(ooddetect.read(paths))
    baseline(paths[:1])
    rounds = [(cpu_seconds(ooddetect.read, paths), cpu_seconds(baseline, paths)) for _ in range(ROUNDS)]
    ours, theirs = (1000 * min(seconds) / count for seconds in zip(*rounds, strict=True))
    print(
        f"{title}, {count:,} structures: ooddetect {ours:.3f} ms each, {peer} {theirs:.3f} ms, "
        f"{theirs / ours:.1f} times as fast"
    )


def main() -> None:
    warnings.simplefilter("ignore")
    compare("Experimental CIF", sorted(DATA.glob("experimental/*.cif")), "pymatgen", with_pymatgen)
    compare("Extended XYZ", sorted(DATA.glob("md/*.extxyz")), "ASE", with_ase)


if __name__ == "__main__":
    main()
