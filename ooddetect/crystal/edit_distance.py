"""Graph-edit distance per site, and the search for the nearest of many graphs.

Two sites with shell counts a and b cost Σ|a − b| / (1 + Σ max(a, b)), a first-shell site counting twice for
its bond to the centre. Two crystals are as far apart as the cheapest transport of sites to sites.
"""

import math
from typing import NamedTuple

import numpy as np

from ooddetect.crystal.jit import helper, kernel, leaf
from ooddetect.crystal.shells import Graphs
from ooddetect.crystal.transport import Routes, transport

LANDMARKS = 24
TIE = 1e-9
FLOAT32_SLACK = 1e-5


class GraphIndex(NamedTuple):
    """Graphs, and each one's mean cost to a few landmark neighbourhoods.

    The cost is a metric (the weighted Jaccard distance), so by the triangle inequality two graphs are at
    least as far apart as their mean costs to any landmark.
    """

    graphs: Graphs
    landmarks: np.ndarray  # (landmarks, 6)
    bearings: np.ndarray  # (landmarks, graphs) float32


def index_graphs(graphs: Graphs) -> GraphIndex:
    landmarks = _spread_out(graphs.counts[:: 1 + len(graphs.counts) // 4096])
    return GraphIndex(graphs, landmarks, _bearings(graphs, landmarks))


def nearest_graphs(
    index: GraphIndex, queries: Graphs, excluded: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's nearest graph, the first of equals, and the distance. One each may be excluded."""
    count = len(queries.offsets) - 1
    nearest, distances = np.empty(count, np.int64), np.empty(count)
    excluded = np.full(count, -1) if excluded is None else excluded
    _search(index, queries, _bearings(queries, index.landmarks), excluded, nearest, distances)
    return nearest, np.round(distances, 12)


def site_costs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cost between each neighbourhood of `a` and each of `b`."""
    costs = np.empty((len(a), len(b)))
    _fill_costs(a, b, costs)
    return costs


@kernel
def edit_plan(a: Graphs, i: int, b: Graphs, j: int) -> tuple[float, np.ndarray]:
    """Return the distance between two graphs, and the share of sites that goes between each neighbourhood."""
    m, n = a.offsets[i + 1] - a.offsets[i], b.offsets[j + 1] - b.offsets[j]
    supplies, demands = np.empty(m, np.int64), np.empty(n, np.int64)
    routes = Routes(np.empty(m + 1, np.int64), np.empty(m * n, np.int64), np.empty(m * n))
    a_sites, b_sites = _sites(a, i), _sites(b, j)
    routes.offsets[0] = 0
    for source in range(m):
        routes.offsets[source + 1], supplies[source] = (
            (source + 1) * n,
            a.weights[a.offsets[i] + source] * b_sites,
        )
        for sink in range(n):
            routes.sinks[source * n + sink] = sink
            routes.costs[source * n + sink] = _cost(
                a.counts, a.offsets[i] + source, b.counts, b.offsets[j] + sink
            )
    for sink in range(n):
        demands[sink] = b.weights[b.offsets[j] + sink] * a_sites
    flows, shares = np.empty(m * n, np.int64), np.empty((m, n))
    total = transport(routes, supplies, demands, flows)
    for route in range(m * n):
        shares[route // n, route % n] = flows[route] / (a_sites * b_sites)
    return total / (a_sites * b_sites), shares


@leaf
def _sites(graphs: Graphs, index: int) -> int:
    total = 0
    for kind in range(graphs.offsets[index], graphs.offsets[index + 1]):
        total += graphs.weights[kind]
    return total


@leaf
def _cost(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    edits, size = abs(a[i, 0] - b[j, 0]), 1 + max(a[i, 0], b[j, 0])
    for k in range(6):
        edits += abs(a[i, k] - b[j, k])
        size += max(a[i, k], b[j, k])
    return edits / size


@kernel
def _fill_costs(a: np.ndarray, b: np.ndarray, costs: np.ndarray) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            costs[i, j] = _cost(a, i, b, j)


def _spread_out(counts: np.ndarray) -> np.ndarray:
    """Choose landmarks as k-means++ does, so that they follow the data and keep apart."""
    random, chosen, gaps = np.random.default_rng(0), [], np.ones(len(counts))
    while len(chosen) < LANDMARKS and gaps.any():
        chosen.append(random.choice(len(counts), p=gaps**2 / np.sum(gaps**2)))
        gaps = np.minimum(gaps, site_costs(counts, counts[chosen[-1:]])[:, 0])
    return counts[chosen]


def _bearings(graphs: Graphs, landmarks: np.ndarray) -> np.ndarray:
    starts = graphs.offsets[:-1]
    totals = np.add.reduceat(site_costs(landmarks, graphs.counts) * graphs.weights, starts, axis=1)
    return np.ascontiguousarray(totals / np.add.reduceat(graphs.weights, starts), dtype=np.float32)


@helper
def _cheapest_exits(a: Graphs, i: int, b: Graphs, j: int, enough: float) -> float:
    """A lower bound: each site of `a` goes to its cheapest partner, however full. Stops past `enough`."""
    sites, total = _sites(a, i), 0.0
    for source in range(a.offsets[i], a.offsets[i + 1]):
        cheapest = 1.0
        for sink in range(b.offsets[j], b.offsets[j + 1]):
            cheapest = min(cheapest, _cost(a.counts, source, b.counts, sink))
        total += cheapest * a.weights[source]
        if total > enough * sites:
            break
    return total / sites


@kernel
def _search(
    index: GraphIndex,
    queries: Graphs,
    bearings: np.ndarray,
    excluded: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    graphs, known = index.graphs, index.bearings
    bounds = np.empty(known.shape[1], np.float32)
    for query in range(len(nearest)):
        bounds[:] = 0
        for landmark in range(len(known)):
            own, theirs = bearings[landmark, query], known[landmark]
            for graph in range(len(bounds)):
                bounds[graph] = max(bounds[graph], abs(theirs[graph] - own))
        if excluded[query] >= 0:
            bounds[excluded[query]] = math.inf
        # Graphs are tried in widening bands of their bound, until the band passes the best distance.
        best, least, low, high = -1, 2.0, -1.0, FLOAT32_SLACK
        while low < least + FLOAT32_SLACK and least > TIE:
            for graph in range(len(bounds)):
                if not low < bounds[graph] <= min(high, least + FLOAT32_SLACK):
                    continue
                enough = least + TIE
                if (
                    _cheapest_exits(queries, query, graphs, graph, enough) <= enough
                    and _cheapest_exits(graphs, graph, queries, query, enough) <= enough
                ):
                    distance = edit_plan(queries, query, graphs, graph)[0]
                    if distance < least - TIE or (distance <= enough and graph < best):
                        best, least = graph, distance
            low, high = high, max(2 * high, 0.01)
        nearest[query], distances[query] = best, least if best >= 0 else math.nan
