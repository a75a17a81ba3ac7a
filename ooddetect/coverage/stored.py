"""The features that a profile holds of its training set."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ooddetect import records
from ooddetect.comparison.forms import Forms, forms
from ooddetect.composition import Composition
from ooddetect.crystal.shells import Graphs
from ooddetect.features import Feature, Features
from ooddetect.features.bonding import graphs
from ooddetect.features.bulk import featurize
from ooddetect.features.cells import Validity, validity
from ooddetect.features.chemistry import composition

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile

_RECORDS: dict[str, type] = {
    composition.name: Composition,
    forms.name: Forms,
    graphs.name: Graphs,
    validity.name: Validity,
}


def stored(held: Mapping[str, Any], feature: Feature[Any]) -> Any:
    """Return a feature's value from `Profile.stored_features`, or None if it is missing or outdated."""
    entry = held.get(feature.name)
    if entry is None or entry["versions"] != feature.versions():
        return None
    value = entry["value"]
    return records.from_dicts(_RECORDS[feature.name], value) if isinstance(value, dict) else value


def training_features(profile: "Profile", wanted: Sequence[Feature[Any]], workers: int | None) -> Features:
    """Compute only those that are not stored."""
    held = profile.stored_features
    values = {feature.name: stored(held, feature) for feature in wanted}
    if missing := [feature for feature in wanted if values[feature.name] is None]:
        computed = featurize(profile.training, missing, False, workers=workers)
        values |= {feature.name: computed[feature] for feature in missing}
    return Features(profile.training, values)
