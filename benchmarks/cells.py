"""How time and memory grow with the atoms in a cell, and real large cells."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from pymatgen.core import Lattice, Structure

import ooddetect
from benchmarks import data
from benchmarks.baseline import Baseline
from benchmarks.measure import against, run, seconds, show
from ooddetect.io.write import write_structures
from ooddetect.testing import transforms

SIZES = {512: (4, 4, 4), 800: (4, 5, 5), 5120: (8, 8, 10)}
# Kernels allocate outside Python's sight, so the resident peak is read, after resetting it.
PROBE = """
import re, sys, time, ooddetect
profile, small, cell = ooddetect.load(sys.argv[1]), ooddetect.read(sys.argv[2]), ooddetect.read(sys.argv[3])
profile.score(small, workers=1)
status = lambda name: int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
open("/proc/self/clear_refs", "w").write("5")
before, times = status("VmRSS"), []
for _ in range(3):
    start = time.process_time()
    assert profile.score(cell, workers=1).error.isna().all()
    times.append(time.process_time() - start)
print(min(times), status("VmHWM") - before)
"""


def salt(kind: str, size: tuple[int, int, int]) -> ooddetect.StructureBatch:
    structure = (
        Structure.from_spacegroup(225, Lattice.cubic(5.69), ["Na", "Cl"], [[0, 0, 0], [0.5] * 3]) * size
    )
    if kind == "with a vacancy":
        del structure[0]
    noise = {"with 0.02 Å of noise": 0.02, "warm (0.15 Å)": 0.15}.get(kind, 0)
    return transforms.shaken(ooddetect.read(structure), np.random.default_rng(0), noise)


def main(folder: Path) -> None:
    training, queries = data.mp_holdout()
    profile = ooddetect.fit(training)
    profile.save(folder / "p.ood")
    write_structures(queries[:200], folder / "small.parquet")
    for kind in ("perfect", "with 0.02 Å of noise", "warm (0.15 Å)", "with a vacancy"):
        figures = {}
        for atoms, size in SIZES.items():
            write_structures(salt(kind, size), folder / "cell.parquet")
            done = run(
                sys.executable,
                "-c",
                PROBE,
                *(folder / name for name in ("p.ood", "small.parquet", "cell.parquet")),
            )
            figures[atoms] = [float(word) for word in done.output.split()[:2]]
        cells = "   ".join(
            f"{atoms:,}: {time * 1e3:.0f} ms +{memory:.0f} MiB" for atoms, (time, memory) in figures.items()
        )
        show(f"rock salt, {kind}", f"{cells}   time ×{figures[5120][0] / figures[512][0]:.1f}")

    large = ooddetect.read(sorted(data.path_of("large").glob("*.cif")))
    times = np.array(
        [seconds(lambda row=row: profile.score(large[row], workers=1)) for row in range(len(large))]
    )
    show(
        f"{len(large)} frameworks of up to {large.site_counts.max():,} atoms",
        f"median {np.median(times) * 1e3:.0f} ms, most {times.max() * 1e3:.0f} ms",
    )
    smaller = np.flatnonzero(large.site_counts <= 400)
    usual = Baseline(training).seconds_per_structure(large[smaller])
    show(f"the {len(smaller)} of up to 400 atoms", against(times[smaller].mean(), usual, "baseline"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
