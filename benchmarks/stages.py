"""What each stage of `score` costs, beside the fastest library made for it alone."""

from collections import Counter

import faiss
import moyopy
import numpy as np
import vesin

import ooddetect
from benchmarks import data
from benchmarks.measure import against, seconds, show
from ooddetect.crystal.cells import cells_of
from ooddetect.crystal.neighbors import neighbors_within
from ooddetect.features import Features, bonding, cells, chemistry
from ooddetect.profile.scoring import results_of

STAGES = {
    "primitive cells and validity": (cells.folds, cells.validity),
    "symmetry": (cells.symmetry,),
    "parents, order and vacuum": (cells.lasting_symmetry, cells.bragg_intensity),
    "neighbours and bonds": (bonding.bonds,),
    "bond graphs": (bonding.graphs, bonding.coordination),
    "descriptors": (bonding.geometry, chemistry.magpie),
}


def main() -> None:
    training, queries = data.mp_holdout()
    profile, count, costs = ooddetect.fit(training, workers=2), len(queries), Counter()
    profile.score(training[:20], workers=1)
    stages = STAGES | {
        f"detector {name}": (results_of(detector),) for name, detector in profile.detectors.items()
    }
    chunks = list(queries.chunks(256, 10_000))
    for features in map(Features, chunks):  # One at a time, or fresh memory would be timed too.
        for name, wanted in stages.items():
            costs[name] += (
                seconds(lambda features=features, wanted=wanted: [features[f] for f in wanted]) / count
            )
    for name, cost in costs.items():
        if cost > 2e-6:
            show(name, f"{cost * 1e3:8.3f} ms   {cost / costs.total():.0%}")

    bounds = zip(queries.offsets[:-1], queries.offsets[1:], strict=True)
    each = [
        (lattice, queries.frac_coords[a:b], queries.numbers[a:b])
        for lattice, (a, b) in zip(queries.lattices, bounds, strict=True)
    ]
    prepared = [moyopy.Cell(*(part.tolist() for part in cell)) for cell in each]
    theirs = seconds(lambda: [moyopy.MoyoDataset(cell, symprec=0.1) for cell in prepared]) / count
    show(
        "space group, with the primitive cell",
        against(costs["symmetry"] + costs["primitive cells and validity"], theirs, "moyopy"),
    )

    calculator, points = (
        vesin.NeighborList(cutoff=5.0, full_list=True),
        [(coords @ lattice, lattice) for lattice, coords, _ in each],
    )
    theirs = seconds(lambda: [calculator.compute(xyz, box, True, "ijD") for xyz, box in points]) / count
    ours = (
        seconds(lambda: [neighbors_within(cells_of(c), np.full(len(c), 5.0)) and None for c in chunks])
        / count
    )
    show("neighbours within 5 Å", against(ours, theirs, "vesin"))

    knn = profile.detectors["knn"]
    blocks = [knn.points(Features(chunk)) for chunk in chunks]
    ours, everything = (
        seconds(lambda: [knn.index.nearest(block, 5) for block in blocks]) / count,
        np.concatenate(blocks),
    )
    theirs = seconds(lambda: faiss.knn(everything, knn.index.points, 5)) / count
    show("5 nearest descriptors, approximate", against(ours, theirs, "FAISS flat, exact"))


if __name__ == "__main__":
    main()
