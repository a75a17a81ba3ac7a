"""How time and memory grow with the atoms in a cell, and real large cells."""

import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

import numba
import numpy as np
from pymatgen.core import Lattice, Structure

import ooddetect
from benchmarks import data
from benchmarks.baseline import Baseline
from benchmarks.measure import against, seconds, show
from ooddetect.testing import transforms

SIZES = {512: (4, 4, 4), 800: (4, 5, 5), 5120: (8, 8, 10)}


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that a call allocates in Python, NumPy and the kernels. spglib and FAISS go unseen."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def sees_kernels() -> bool:
    allocate = numba.njit(lambda count: np.ones(count, np.uint8).sum())
    allocate(1)
    return peak_bytes(lambda: allocate(1 << 20)) >= 1 << 20


def salt(kind: str, size: tuple[int, int, int]) -> ooddetect.StructureBatch:
    structure = (
        Structure.from_spacegroup(225, Lattice.cubic(5.69), ["Na", "Cl"], [[0, 0, 0], [0.5] * 3]) * size
    )
    if kind == "with a vacancy":
        del structure[0]
    noise = {"with 0.02 Å of noise": 0.02, "warm (0.15 Å)": 0.15}.get(kind, 0)
    return transforms.shaken(ooddetect.read(structure), np.random.default_rng(0), noise)


def main() -> None:
    if not sees_kernels():
        sys.exit("tracemalloc doesn't see what this numba allocates, so memory can't be measured.")
    training, queries = data.mp_holdout()
    profile = ooddetect.fit(training)
    profile.score(queries[:200], workers=1)
    for kind in ("perfect", "with 0.02 Å of noise", "warm (0.15 Å)", "with a vacancy"):
        costs, peaks = {}, {}
        for atoms, size in SIZES.items():
            score = partial(profile.score, salt(kind, size), workers=1)
            if (error := score().error.dropna()).size:
                sys.exit(f"{atoms} atoms, {kind}: {error.iloc[0]}")
            costs[atoms], peaks[atoms] = seconds(score, repeats=5), peak_bytes(score)
        cells = [f"{n:,}: {costs[n] * 1e3:.1f} ms, {peaks[n] / 2**20:.2f} MiB" for n in SIZES]
        growth = f"time ×{costs[5120] / costs[512]:.1f}, memory ×{peaks[5120] / peaks[512]:.1f}"
        show(f"rock salt, {kind}", "   ".join([*cells, growth]))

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
    main()
