"""The nearest of many bond graphs. Three ever tighter lower bounds leave few to be solved exactly."""

import math
from typing import NamedTuple

import numpy as np

from ooddetect.crystal.edit_distance import edit_plan, site_cost, site_costs, total_weight
from ooddetect.crystal.hashing import hashed
from ooddetect.crystal.jit import helper, kernel, leaf, unsigned
from ooddetect.crystal.shells import Graphs, packed

LANDMARKS = 64
TIE = 1e-9
STEPS = 255  # A bearing is kept in one byte.
FIRST_BAND = 10
FLOAT32_SLACK = 1e-5
BLOCK = 256  # neighbourhoods whose costs are worked out together


class GraphIndex(NamedTuple):
    """Graphs, and each one's mean cost to a few landmark neighbourhoods.

    The cost is a metric (the weighted Jaccard distance), so by the triangle inequality two graphs are at
    least as far apart as their mean costs to any landmark.
    """

    graphs: Graphs
    landmarks: np.ndarray  # (landmarks, 6)
    bearings: np.ndarray  # (landmarks, graphs), in STEPS
    keys: np.ndarray  # ascending hashes, which find an identical graph at once
    keyed: np.ndarray  # the graph of each


def index_graphs(graphs: Graphs) -> GraphIndex:
    landmarks = _spread_out(graphs.counts[:: 1 + len(graphs.counts) // 4096])
    keys = graph_keys(graphs)
    return GraphIndex(graphs, landmarks, _bearings(graphs, landmarks), np.sort(keys), np.argsort(keys))


def nearest_graphs(
    index: GraphIndex, queries: Graphs, excluded: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's nearest graph, the first of equals, and the distance. One each may be excluded."""
    keys = graph_keys(queries)
    slots = index.keys[:-1].searchsorted(keys)
    nearest, distances = index.keyed[slots], np.zeros(len(keys))
    excluded = np.full(len(keys), -1) if excluded is None else excluded
    new = ((index.keys[slots] != keys) | (nearest == excluded)).nonzero()[0]
    if len(new):
        rest = queries.take(new) if len(new) < len(keys) else queries
        nearest[new], distances[new] = _search(index, rest, _bearings(rest, index.landmarks), excluded[new])
    return nearest, distances.round(12)


def graph_keys(graphs: Graphs) -> np.ndarray:
    """Return numbers that are equal where graphs are."""
    sites = hashed(hashed(packed(graphs.counts)) + graphs.weights.astype(np.uint64))
    return np.add.reduceat(sites, graphs.offsets[:-1])


def _spread_out(counts: np.ndarray) -> np.ndarray:
    """Choose landmarks as k-means++ does, so that they follow the data and keep apart."""
    random, chosen, gaps = np.random.default_rng(0), list[int](), np.ones(len(counts))
    while len(chosen) < LANDMARKS and gaps.any():
        chosen.append(random.choice(len(counts), p=gaps**2 / np.sum(gaps**2)))
        gaps = np.minimum(gaps, site_costs(counts, counts[chosen[-1:]])[:, 0])
    return counts[chosen]


def _bearings(graphs: Graphs, landmarks: np.ndarray) -> np.ndarray:
    bearings = np.empty((len(landmarks), len(graphs.offsets) - 1), np.uint8)
    _take_bearings(graphs, landmarks, bearings)
    return bearings


@kernel
def _take_bearings(graphs: Graphs, landmarks: np.ndarray, bearings: np.ndarray) -> None:
    for graph in range(bearings.shape[1]):
        for landmark in range(len(landmarks)):
            total = 0.0
            for kind in range(graphs.offsets[graph], graphs.offsets[graph + 1]):
                total += graphs.weights[kind] * site_cost(landmarks, landmark, graphs.counts, kind)
            bearings[landmark, graph] = int(STEPS * total / total_weight(graphs, graph))


@helper
def _bounds(graphs: Graphs, band: np.ndarray, queries: Graphs, query: int, enough: float) -> np.ndarray:
    """Return a lower bound for each graph of the band, as tight as it takes to pass `enough`."""
    own = queries.counts[queries.offsets[query] : queries.offsets[query + 1]]
    own_weights = queries.weights[queries.offsets[query] : queries.offsets[query + 1]]
    room = 0
    for graph in band:
        room = max(room, BLOCK + graphs.offsets[graph + 1] - graphs.offsets[graph])
    counts, costs = np.empty((6, room), np.float32), np.empty((len(own) + 1, room), np.float32)
    bounds, prices, start = np.empty(len(band)), np.empty(room), 0
    while start < len(band):
        stop, filled = start, 0
        while stop < len(band) and filled < BLOCK:
            for kind in range(graphs.offsets[band[stop]], graphs.offsets[band[stop] + 1]):
                for k in range(6):
                    counts[k, unsigned(filled)] = graphs.counts[unsigned(kind), k]
                filled += 1
            stop += 1
        _block_costs(own, counts, filled, costs)
        filled = 0
        for rank in range(start, stop):
            first, last = graphs.offsets[band[rank]], graphs.offsets[band[rank] + 1]
            bound = _dual_bound(costs, filled, own_weights, graphs.weights, first, last, enough, prices)
            bounds[rank], filled = bound - FLOAT32_SLACK, filled + last - first
        start = stop
    return bounds


@leaf
def _block_costs(own: np.ndarray, counts: np.ndarray, size: int, costs: np.ndarray) -> None:
    """`site_cost` vectorized, by 2 max(a, b) = a + b + |a − b|. The last row gets the least."""
    cheapest = costs[len(own)]
    for kind in range(size):
        cheapest[kind] = 1
    for index in range(len(own)):
        a, b, c = np.float32(own[index, 0]), np.float32(own[index, 1]), np.float32(own[index, 2])
        d, e, f = np.float32(own[index, 3]), np.float32(own[index, 4]), np.float32(own[index, 5])
        out, base = costs[index], np.float32(2) + a + a + b + c + d + e + f
        for kind in range(size):
            u, v, w = counts[0, kind], counts[1, kind], counts[2, kind]
            x, y, z = counts[3, kind], counts[4, kind], counts[5, kind]
            edits = abs(u - a) + abs(u - a) + abs(v - b) + abs(w - c) + abs(x - d) + abs(y - e) + abs(z - f)
            out[kind] = (edits + edits) / (base + u + u + v + w + x + y + z + edits)
        for kind in range(size):
            cheapest[kind] = out[kind] if out[kind] < cheapest[kind] else cheapest[kind]


@leaf
def _dual_bound(
    costs: np.ndarray,
    column: int,
    own_weights: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    enough: float,
    prices: np.ndarray,
) -> float:
    """One side's sites each pay their cheapest cost, and the other's the least that is then left of any.

    By duality no transport is cheaper. Both sides take a turn at paying first.
    """
    rows, size, own_sites, sites, theirs_first = len(own_weights), last - first, 0, 0, 0.0
    for kind in range(size):
        weight = weights[unsigned(first + kind)]
        sites, theirs_first = sites + weight, theirs_first + weight * costs[rows, unsigned(column + kind)]
        prices[kind] = 1.0
    theirs_first /= sites
    if theirs_first > enough + FLOAT32_SLACK:
        return theirs_first
    for index in range(rows):
        own_sites += own_weights[index]
    ours_first = 0.0
    for index in range(rows):
        cheapest = left = np.float32(1)
        for kind in range(size):
            cost = costs[index, unsigned(column + kind)]
            cheapest, left = min(cheapest, cost), min(left, cost - costs[rows, unsigned(column + kind)])
        share = own_weights[index] / own_sites
        ours_first, theirs_first = ours_first + share * cheapest, theirs_first + share * left
        if max(ours_first, theirs_first) > enough + FLOAT32_SLACK:
            return max(ours_first, theirs_first)
        for kind in range(size):
            prices[kind] = min(prices[kind], costs[index, unsigned(column + kind)] - cheapest)
    for kind in range(size):
        ours_first += weights[first + kind] * prices[kind] / sites
    return max(ours_first, theirs_first)


@leaf
def _steps_apart(known: np.ndarray, own: np.ndarray, steps: np.ndarray) -> None:
    for graph in range(len(steps)):
        steps[graph] = 0
    for landmark in range(len(known)):
        bearing, theirs = own[landmark], known[landmark]
        for graph in range(len(steps)):
            steps[graph] = max(
                steps[graph], np.uint8(max(theirs[graph], bearing) - min(theirs[graph], bearing))
            )


@kernel
def _search(
    index: GraphIndex,
    queries: Graphs,
    bearings: np.ndarray,
    excluded: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    nearest, distances = np.empty(len(excluded), np.int64), np.empty(len(excluded))
    graphs, count = index.graphs, index.bearings.shape[1]
    steps, band = np.empty(count, np.uint8), np.empty(count + 1, np.int64)
    waiting, bounds = np.empty(count + 1, np.int64), np.empty(count + 1)
    for query in range(len(nearest)):
        _steps_apart(index.bearings, bearings[:, query], steps)
        # Bearings n steps apart put a graph more than n − 1 steps away. Graphs are taken in widening bands
        # of that bound, and wait with a better one. The likeliest is solved after each band, the rest last.
        best, least, low, high, queued = -1, 1.0, 0, FIRST_BAND, 0
        while queued or low <= STEPS * least + 1:
            if low <= STEPS * least + 1:
                high, size = min(high, int(STEPS * least) + 2), 0
                for graph in range(count):
                    band[unsigned(size)] = graph
                    size += (low <= steps[graph]) & (steps[graph] < high)
                for graph, bound in zip(band[:size], _bounds(graphs, band[:size], queries, query, least)):  # noqa: B905
                    waiting[queued], bounds[queued] = graph, bound
                    queued += bound <= least and graph != excluded[query]
                low, high = high, high + max(high, FIRST_BAND)
            if queued:
                first = 0
                for rank in range(1, queued):
                    first = rank if bounds[rank] < bounds[first] else first
                graph, bound, queued = waiting[first], bounds[first], queued - 1
                waiting[first], bounds[first] = waiting[queued], bounds[queued]
                if bound > least + TIE:
                    queued = 0
                    continue
                distance = edit_plan(queries, query, graphs, graph, least + 2 * TIE)[0]
                if distance < least - TIE or (distance <= least + TIE and graph < best):
                    best, least = graph, distance
        nearest[query], distances[query] = best, least if best >= 0 else math.nan
    return nearest, distances
