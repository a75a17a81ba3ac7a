"""Exact nearest neighbours in descriptor space.

FAISS searches short sketches of the points, whose distances never exceed the true ones. Its candidates are
measured again in full, in float64, and the search widens until no point beyond them could be nearer. The
answer therefore doesn't depend on FAISS's rounding, which changes with the size of a batch.
"""

from typing import NamedTuple

import faiss
import numpy as np

from ooddetect.crystal.jit import kernel

SKETCH_AXES = 47
EXTRA_CANDIDATES = 24
FLOAT32_ERROR = 2e-5  # of a squared distance from FAISS, relative to the squared lengths
DECIMALS = 6  # Descriptors are float32, so closer distances are ties.


class PointIndex(NamedTuple):
    points: np.ndarray  # (points, dimensions) float32, centred
    axes: np.ndarray  # (dimensions, axes): the leading principal axes
    sketches: np.ndarray  # (points, axes + 1) float32: along those axes, then the length of the rest


def index_points(points: np.ndarray) -> PointIndex:
    sample = points[:: 1 + len(points) // 20_000].astype(np.float64)
    axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample).eigenvectors[:, ::-1][:, :SKETCH_AXES])
    sketches = [_sketch(points[start : start + 8192], axes) for start in range(0, len(points), 8192)]
    return PointIndex(points, axes, np.concatenate(sketches))


def nearest_points(
    index: PointIndex, queries: np.ndarray, k: int, excluded: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the k nearest points, the first of equals, and their distances: both (queries, k).

    `excluded` gives each query a range [start, stop) of points to pass over.
    """
    nearest, distances = np.zeros((len(queries), k), np.int64), np.full((len(queries), k), np.inf)
    excluded = np.zeros((len(queries), 2), np.int64) if excluded is None else excluded
    sketches, pending, width = _sketch(queries, index.axes), np.arange(len(queries)), k + EXTRA_CANDIDATES
    while len(pending):
        width = min(width, len(index.points))
        for rows in np.array_split(pending, 1 + len(pending) * width // 4_000_000):
            bounds, candidates = _search(sketches[rows], index.sketches, width)
            slack = FLOAT32_ERROR * (2 * np.sum(sketches[rows] ** 2, axis=1) + bounds[:, -1])
            _rerank(
                index.points, queries, rows, candidates, bounds - slack[:, None], excluded, nearest, distances
            )
            sure = (bounds[:, -1] - slack > (distances[rows, -1] + 10.0**-DECIMALS) ** 2) | (
                width == len(index.points)
            )
            pending = np.setdiff1d(pending, rows[sure], assume_unique=True)
        width *= 8
    return nearest, distances


def _sketch(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    exact = points.astype(np.float64)
    along = exact @ axes
    rest = np.sqrt(np.maximum(np.sum(exact**2, axis=1) - np.sum(along**2, axis=1), 0))
    return np.column_stack([along, rest]).astype(np.float32)


def _search(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # `workers` decides how many cores are used.
    try:
        return faiss.knn(queries, points, k)
    finally:
        faiss.omp_set_num_threads(threads)


@kernel
def _rerank(
    points: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    candidates: np.ndarray,
    bounds: np.ndarray,
    excluded: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    for found, query in enumerate(rows):
        best, least = nearest[query], distances[query]
        least[:] = np.inf
        for rank, point in enumerate(candidates[found]):
            if bounds[found, rank] > (least[-1] + 10.0**-DECIMALS) ** 2:
                break
            if point < 0 or excluded[query, 0] <= point < excluded[query, 1]:
                continue
            square = 0.0
            for axis in range(points.shape[1]):
                square += (np.float64(points[point, axis]) - queries[query, axis]) ** 2
            distance, place = np.rint(np.sqrt(square) * 10.0**DECIMALS) / 10.0**DECIMALS, len(best)
            while place and (distance, point) < (least[place - 1], best[place - 1]):
                place -= 1
                if place + 1 < len(best):
                    least[place + 1], best[place + 1] = least[place], best[place]
            if place < len(best):
                least[place], best[place] = distance, point
