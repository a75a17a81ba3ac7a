"""Finding the matching pairs between two listings."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged, records
from ooddetect.comparison.catalog import Catalog
from ooddetect.comparison.disorder import Listing, disordered_candidates, ordering_of, same_within_occupancy
from ooddetect.crystal.matching import Alignment, Matches, match_ranges, side_of
from ooddetect.crystal.tolerances import Tolerances

DISTANCE_DECIMALS = 6  # Coordinates are rounded to about this, so closer distances are ties.


class Pairs(NamedTuple):
    """Matching structures, each pair once, and the forms in which they are closest."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray  # RMS displacement over (V/N)^⅓
    volume_ratios: np.ndarray  # volume per site, first over second
    first_forms: np.ndarray
    second_forms: np.ndarray

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(field[rows] for field in self))


def lay_on(
    sources: Catalog, targets: Catalog, forms: np.ndarray, tolerances: Tolerances, spanning: bool = False
) -> Matches:
    """Test one direction for these ordered forms of `sources`, against all ordered forms of `targets`."""
    starts, stops = ragged.equal_ranges(targets.keys, sources.keys[forms])
    others = stops - starts > (sources is targets)
    forms, starts, stops = forms[others], starts[others], stops[others]
    if not len(forms):
        return Matches(forms, forms, np.zeros(0))
    involved = sharing_keys(targets, sources.keys[forms])
    ours = side_of(sources.cells.take(forms), sources.owners[forms], tolerances)
    theirs = side_of(targets.cells.take(involved), targets.owners[involved], tolerances)
    found = match_ranges(ours, theirs, *np.searchsorted(involved, [starts, stops]), tolerances, spanning)
    return Matches(forms[found.first], involved[found.second], found.distances)


def sharing_keys(catalog: Catalog, keys: np.ndarray) -> np.ndarray:
    """Return the ordered forms that have any of these keys."""
    return ragged.ranges(*ragged.equal_ranges(catalog.keys, np.unique(keys)))[0]


def disordered_matches(first: Listing, second: Listing, forms: np.ndarray, tolerances: Tolerances) -> Matches:
    """Test both directions for these forms of `first`, wherever either cell is disordered."""
    found = []
    for form, others in disordered_candidates(first, second, forms):
        own, offsets = first.mixed_cell(form), second.catalog.cells.offsets
        for other in others[offsets[others + 1] - offsets[others] == own.sites.sum()].tolist():
            theirs = second.mixed_cell(other)
            for source, target in ((own, theirs), (theirs, own)):
                if laid := same_within_occupancy(source, target, tolerances):
                    found.append((form, other, laid.distance))
    return _as_matches(found)


def duplicates(first: Listing, second: Listing, tolerances: Tolerances, spanning: bool = False) -> Pairs:
    """Return the pairs that are the same crystal, in either direction. `second` may be far the larger."""
    ours, theirs = first.catalog, second.catalog
    shared = sharing_keys(theirs, ours.keys)
    if not (len(shared) or len(ours.disordered) or len(theirs.disordered)):
        return as_pairs(first, second, _as_matches([]))
    backward = lay_on(theirs, ours, shared, tolerances, spanning)
    parts = [
        lay_on(ours, theirs, np.arange(len(ours.keys)), tolerances, spanning),
        Matches(backward.second, backward.first, backward.distances),
        disordered_matches(first, second, np.arange(len(ours.owners)), tolerances),
    ]
    return as_pairs(first, second, records.concatenate(parts))


def orderings(first: Listing, second: Listing, tolerances: Tolerances) -> Pairs:
    """Return the pairs in which one structure is an ordering of the other."""
    found = []
    for form, others in disordered_candidates(first, second, np.arange(len(first.catalog.owners))):
        own, is_ordered = first.mixed_cell(form), form < len(first.catalog.keys)
        for other in others[(others < len(second.catalog.keys)) != is_ordered].tolist():
            theirs = second.mixed_cell(other)
            if laid := ordering_of(*((theirs, own) if is_ordered else (own, theirs)), tolerances):
                found.append((form, other, laid.distance))
    return as_pairs(first, second, _as_matches(found))


def closest_alignment(
    first: Listing, second: Listing, pair: Pairs, tolerances: Tolerances
) -> tuple[Alignment, bool]:
    """Return how one matching pair lies together, and whether the first structure is the source."""
    ours, theirs = first.mixed_cell(pair.first_forms[0]), second.mixed_cell(pair.second_forms[0])
    ways = [
        (same_within_occupancy(ours, theirs, tolerances), True),
        (same_within_occupancy(theirs, ours, tolerances), False),
    ]
    return min(((laid, forward) for laid, forward in ways if laid), key=lambda way: round(way[0].distance, 9))


def as_pairs(first: Listing, second: Listing, matches: Matches) -> Pairs:
    """Return matches of forms as pairs of structures, sorted by the first and then closest first.

    Averaging makes unlike cells equal, so among equal distances the less averaged pair is the closer. After
    that the volumes decide, and then the order of `second`.
    """
    ours, theirs = first.catalog, second.catalog
    a, b = ours.owners[matches.first], theirs.owners[matches.second]
    distances = np.round(np.hypot(matches.distances, ours.blur[matches.first]), DISTANCE_DECIMALS)
    ratios = np.round(
        ours.site_volumes[matches.first] / theirs.site_volumes[matches.second], DISTANCE_DECIMALS
    )
    averaging = np.round(ours.fold_errors[matches.first] + theirs.fold_errors[matches.second], 3)
    order = np.lexsort((b, np.round(np.abs(np.log(ratios)), 5), averaging, np.round(distances, 5), a))
    kept = order[np.sort(np.unique(a[order] * len(second.batch) + b[order], return_index=True)[1])]
    return Pairs(a, b, distances, ratios, matches.first, matches.second).take(kept)


def closest(pairs: Pairs) -> Pairs:
    """Keep each first structure's closest pair."""
    return pairs.take(np.flatnonzero(np.diff(pairs.first, prepend=-1)))


def _as_matches(found: list[tuple[int, int, float]]) -> Matches:
    first, second, distances = np.array(found, np.float64).reshape(-1, 3).T
    return Matches(first.astype(np.int64), second.astype(np.int64), distances)
