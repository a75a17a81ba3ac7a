"""Redundancy and coverage of a profile's training set, from what the profile holds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ooddetect import records
from ooddetect.composition import composition_of
from ooddetect.coverage import spacing
from ooddetect.coverage.duplicates import duplicate_share
from ooddetect.coverage.tolerances import profile_tolerances
from ooddetect.crystal.graph_search import graph_keys
from ooddetect.crystal.nearest import PointIndex
from ooddetect.detectors.base import Detector
from ooddetect.detectors.knn import KnnDetector
from ooddetect.detectors.leaks.duplicate import DuplicateLeak
from ooddetect.detectors.leaks.shared import CompositionLeak, PrototypeLeak
from ooddetect.errors import WorkLimitError
from ooddetect.features.bonding import graphs
from ooddetect.keys import formula_keys
from ooddetect.profile.stored import is_stored, training_features

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile

D = TypeVar("D", bound=Detector)
Figures = dict[str, Any]


class NotMeasuredError(Exception):
    """Says why."""


def coverage(profile: "Profile") -> dict[str, Any]:
    """Return JSON values. A measure that can't be taken is None, with its reason under "not_measured"."""
    found: dict[str, Any] = dict.fromkeys(MEASURES)
    reasons = {}
    for name, measure in MEASURES.items():
        try:
            found[name] = measure(profile)
        except NotMeasuredError as reason:
            reasons[name] = str(reason)
    return found | {"not_measured": reasons}


def effective_number(counts: np.ndarray) -> Figures:
    """How many equally common kinds would have the same Shannon entropy."""
    shares = counts / counts.sum()
    effective = round(float(np.exp(-np.sum(shares * np.log(shares)))), 2)
    return {"effective": effective, "distinct": len(counts), "entries": int(counts.sum())}


def _duplicates(profile: "Profile") -> Figures:
    detector = _detector(profile, DuplicateLeak)
    forms = detector.known.catalog.forms
    if len(detector.training) > profile.size:  # Further known sets follow the training set.
        forms = records.take(forms, np.arange(profile.size))
    try:
        return duplicate_share(profile.training, forms, profile_tolerances(profile))
    except WorkLimitError as error:
        raise NotMeasuredError("a cell is too much work to compare; `ooddetect dedup` names it") from error


def _compositions(profile: "Profile") -> Figures:
    if detector := profile.detectors.get(CompositionLeak.name):
        return effective_number(detector.state["counts"])
    return effective_number(np.unique(formula_keys(composition_of(profile.training)), return_counts=True)[1])


def _prototypes(profile: "Profile") -> Figures:
    if not len(counts := _detector(profile, PrototypeLeak).state["counts"]):
        raise NotMeasuredError("no entry has a prototype")
    return effective_number(counts)


def _graphs(profile: "Profile") -> Figures:
    _require_crystals(profile)
    if not is_stored(profile, graphs):
        raise NotMeasuredError("it needs a new `fit` with the detector structure")
    keys = graph_keys(training_features(profile, [graphs], None)[graphs])
    return effective_number(np.unique(keys, return_counts=True)[1])


def _neighbor_distance(profile: "Profile") -> Figures:
    return spacing.neighbor_curve(_index(profile).points)


def _intrinsic_dimension(profile: "Profile") -> Figures:
    if figures := spacing.intrinsic_dimension(_index(profile)):
        return figures
    raise NotMeasuredError("most entries have too few distinct ones among their nearest neighbours")


def _index(profile: "Profile") -> PointIndex:
    knn = _detector(profile, KnnDetector)
    if profile.size < spacing.MIN_POINTS:
        raise NotMeasuredError(f"it needs at least {spacing.MIN_POINTS} structures")
    return knn.index


def _detector(profile: "Profile", kind: type[D]) -> D:
    if not isinstance(detector := profile.detectors.get(kind.name), kind):
        _require_crystals(profile)
        raise NotMeasuredError(f"it needs `refit --detectors {kind.name}`")
    return detector


def _require_crystals(profile: "Profile") -> None:
    if not profile.training.has_geometry.all():
        raise NotMeasuredError("the training set holds bare formulas")


MEASURES: dict[str, Callable[["Profile"], Figures]] = {
    "duplicates": _duplicates,
    "compositions": _compositions,
    "prototypes": _prototypes,
    "graphs": _graphs,
    "neighbor_distance": _neighbor_distance,
    "intrinsic_dimension": _intrinsic_dimension,
}
