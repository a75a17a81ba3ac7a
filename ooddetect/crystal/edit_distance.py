"""Graph-edit distance per site.

Two sites with shell counts a and b cost Σ|a − b| / (1 + Σ max(a, b)), a first-shell site counting twice for
its bond to the centre. Two crystals are as far apart as the cheapest transport of sites to sites.
"""

import numpy as np

from ooddetect.crystal.jit import kernel, leaf
from ooddetect.crystal.shells import Graphs
from ooddetect.crystal.transport import Routes, transport


def site_costs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cost between each neighbourhood of `a` and each of `b`."""
    costs = np.empty((len(a), len(b)))
    _fill_costs(a, b, costs)
    return costs


@kernel
def edit_plan(a: Graphs, i: int, b: Graphs, j: int, enough: float) -> tuple[float, np.ndarray]:
    """Return the distance between two graphs, and the share of sites that goes between each neighbourhood.

    A distance over `enough` may be given as infinity.
    """
    m, n = a.offsets[i + 1] - a.offsets[i], b.offsets[j + 1] - b.offsets[j]
    supplies, demands = np.empty(m, np.int64), np.empty(n, np.int64)
    routes = Routes(np.empty(m + 1, np.int64), np.empty(m * n, np.int64), np.empty(m * n))
    a_sites, b_sites = total_weight(a, i), total_weight(b, j)
    routes.offsets[0] = 0
    for source in range(m):
        routes.offsets[source + 1], supplies[source] = (
            (source + 1) * n,
            a.weights[a.offsets[i] + source] * b_sites,
        )
        for sink in range(n):
            routes.sinks[source * n + sink] = sink
            routes.costs[source * n + sink] = site_cost(
                a.counts, a.offsets[i] + source, b.counts, b.offsets[j] + sink
            )
    for sink in range(n):
        demands[sink] = b.weights[b.offsets[j] + sink] * a_sites
    flows, shares = np.empty(m * n, np.int64), np.empty((m, n))
    total = transport(routes, supplies, demands, flows, enough * a_sites * b_sites)
    for route in range(m * n):
        shares[route // n, route % n] = flows[route] / (a_sites * b_sites)
    return total / (a_sites * b_sites), shares


@leaf
def total_weight(graphs: Graphs, index: int) -> int:
    total = 0
    for kind in range(graphs.offsets[index], graphs.offsets[index + 1]):
        total += graphs.weights[kind]
    return total


@leaf
def site_cost(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    edits, size = abs(a[i, 0] - b[j, 0]), 1 + max(a[i, 0], b[j, 0])
    for k in range(6):
        edits += abs(a[i, k] - b[j, k])
        size += max(a[i, k], b[j, k])
    return edits / size


@kernel
def _fill_costs(a: np.ndarray, b: np.ndarray, costs: np.ndarray) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            costs[i, j] = site_cost(a, i, b, j)
